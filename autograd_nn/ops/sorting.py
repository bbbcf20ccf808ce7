"""Sorting, medians and quantiles. Equal elements share the gradients of their places equally."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_nn.core import Form, GraphError, as_tensor, builtin, implements, primitives, value_of
from autograd_nn.ops.arguments import as_float, axes_of, flat_or_axis, needs_grad, operand
from autograd_nn.ops.reductions import extreme_share
from autograd_nn.ops.shapes import merge_axes, with_shape


def _unsort(g: Any, ordered: Any, x: Any, axis: int) -> Any:
    """Take the gradient of the sorted elements back to the places that they came from."""
    g, ordered, x = (np.swapaxes(array, axis, -1) for array in (g, value_of(ordered), value_of(x)))
    is_new = np.ones(x.shape, bool)
    is_new[..., 1:] = ordered[..., 1:] != ordered[..., :-1]
    g, runs = g.reshape(-1), np.arange(x.size)
    if not is_new.all():
        runs = np.cumsum(is_new) - 1
        lengths = np.bincount(runs)
        g = primitives.scatter_add(primitives.widened(g), indices=[runs], shape=lengths.shape)
        g = g / lengths
    sources = np.empty(x.shape, np.intp)
    np.put_along_axis(sources, np.argsort(x), runs.reshape(x.shape), -1)
    return np.swapaxes(g[sources], axis, -1)


def _partition_share(g: Any, out: Any, x: Any, kth: Any, axis: int) -> Any:
    order = np.argsort(value_of(out), axis)
    ordered = np.take_along_axis(value_of(out), order, axis)
    return _unsort(np.take_along_axis(g, order, axis), ordered, x, axis)


_sort = builtin(
    "sort",
    lambda x, axis, **method: np.sort(x, axis, **method),
    lambda g, out, x, axis, **method: _unsort(g, out, x, axis),
    form=Form.ALONG_AXIS,
    routes=True,
)
_partition = builtin(
    "partition",
    lambda x, kth, axis: np.partition(x, kth, axis),
    _partition_share,
    form=Form.ALONG_AXIS,
    routes=True,
)


@implements(np.sort)
def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: bool | None = None) -> Any:
    a, axis = flat_or_axis(a, axis)
    return _sort(a, axis=axis, kind=kind, stable=stable)


@implements(np.partition)
def partition(a: Any, kth: Any, axis: int | None = -1) -> Any:
    a, axis = flat_or_axis(a, axis)
    return _partition(a, kth=kth, axis=axis)


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    _, first, inverse, counts = np.unique(ar.numpy(), True, True, True, axis)
    if axis is None:
        values = sort(ar, None)[np.cumsum(counts) - counts]
    else:
        values = np.take(ar, first, axis)
    asked = [(first, return_index), (inverse, return_inverse), (counts, return_counts)]
    extras = [as_tensor(extra) for extra, wanted in asked if wanted]
    return (values, *extras) if extras else values


def _ranked_share(g: Any, out: Any, x: Any, ranks: np.ndarray) -> Any:
    shares = (
        extreme_share(g[..., i], out[..., i], x, (x.ndim - 1,), False) for i in range(g.shape[-1])
    )
    return functools.reduce(operator.add, shares)


_ranked = builtin(
    "order_statistics",
    lambda x, ranks: np.take_along_axis(np.sort(x), ranks, -1),
    _ranked_share,
    drops=True,
)


def _at_ranks(rows: Any, *ranks: np.ndarray) -> list[Any]:
    """For each array of ranks, the elements that sorting each row would put there."""
    every = np.concatenate(ranks, -1)
    # Looking for a few values in a row is quicker than undoing its whole sort.
    few = 0 < every.shape[-1] <= 8
    found = _ranked(rows, ranks=every) if few else np.take_along_axis(sort(rows), every, -1)
    return np.split(found, len(ranks), -1)


def _ranks(counts: np.ndarray, q: Any, method: Any) -> np.ndarray:
    """The fractional place of each quantile in sorted rows: shape (*counts.shape, q.size)."""
    q = np.ravel(value_of(q)).astype(float)
    if method == "linear":
        return np.maximum(counts[..., None] - 1, 0) * q
    lengths, which = np.unique(counts, return_inverse=True)
    table = [np.quantile(np.arange(max(n, 1.0)), q, method=method) for n in lengths]
    return np.reshape(table, (len(lengths), q.size))[which.reshape(counts.shape)]


def _quantiles(a: Any, q: Any, axis: Any, method: str, keepdims: bool, skip_nan: bool) -> Any:
    axes, q = axes_of(a, axis), operand(q)
    rows = merge_axes(a, axes)
    if not rows.shape[-1]:
        rows = np.pad(as_float(rows), [(0, 0)] * (rows.ndim - 1) + [(0, 1)], constant_values=np.nan)
    length = rows.shape[-1]
    counts = np.asarray(length - np.count_nonzero(np.isnan(value_of(rows)), -1))
    ranks = _ranks(counts, q, method)
    if not skip_nan:  # Sorting puts a NaN last, and one NaN makes every quantile NaN.
        ranks[counts < length] = length - 1

    lower, upper = np.floor(ranks).astype(np.intp), np.ceil(ranks).astype(np.intp)
    if np.array_equal(lower, upper):
        (result,) = _at_ranks(rows, lower)
    else:
        below, above = _at_ranks(rows, lower, upper)
        # Halves add up exactly, and keep an infinite element from meeting a weight of 0.
        weight = np.where(value_of(below) == value_of(above), 0.5, ranks - lower)
        result = below * (1 - weight) + above * weight
    if needs_grad(q):
        if method != "linear":
            raise GraphError(f"Only method='linear' has a derivative in q, but got {method!r}.")
        gaps = counts[..., None] - 1
        start = np.minimum(lower, gaps - 1).clip(0)
        below, above = _at_ranks(rows, start, start + (gaps > 0))
        result = result + (q - q.detach()).reshape(-1) * gaps * (above - below)

    reduced = range(a.ndim) if axes is None else axes
    kept = tuple(1 if i in reduced else n for i, n in enumerate(a.shape))
    return with_shape(np.moveaxis(result, -1, 0), q.shape + (kept if keepdims else counts.shape))


def _order_statistics(median: Any, quantile: Any, percentile: Any, skip_nan: bool) -> None:
    # `overwrite_input` only permits NumPy to scramble its input, so either value is honoured.
    @implements(median)
    def middle(
        a: Any, axis: Any = None, *, overwrite_input: bool = False, keepdims: bool = False
    ) -> Any:
        a = as_float(a)
        return _quantiles(a, 0.5, axis, "linear", keepdims, skip_nan).astype(a.dtype)

    def out_of(whole: int, function: Any) -> Callable[..., Any]:
        def at_fraction(
            a: Any,
            q: Any,
            axis: Any = None,
            *,
            overwrite_input: bool = False,
            method: str = "linear",
            keepdims: bool = False,
        ) -> Any:
            a = as_tensor(a)
            # NumPy checks q and the method, and knows the dtype of the result.
            dtype = function(np.zeros(2, a.dtype), value_of(q), method=method).dtype
            found = _quantiles(a, operand(q) / whole, axis, method, keepdims, skip_nan)
            return found.astype(dtype)

        return at_fraction

    implements(quantile)(out_of(1, quantile))
    implements(percentile)(out_of(100, percentile))


_order_statistics(np.median, np.quantile, np.percentile, skip_nan=False)
_order_statistics(np.nanmedian, np.nanquantile, np.nanpercentile, skip_nan=True)
