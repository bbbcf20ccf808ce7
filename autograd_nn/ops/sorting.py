"""Sorting, medians and quantiles. Equal elements share the gradients of their places equally."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_nn.core import (
    Form,
    GraphError,
    Op,
    Tensor,
    all_values,
    as_tensor,
    builtin,
    constant,
    implements,
)
from autograd_nn.ops.arguments import (
    as_float,
    axes_of,
    detached,
    double_type,
    flat_or_axis,
    needs_grad,
    operand,
    surely,
)
from autograd_nn.ops.reductions import extreme_share
from autograd_nn.ops.shapes import merge_axes, moveaxis, with_shape
from autograd_nn.protocols import (
    Array,
    ArrayLike,
    AxisLike,
    Method,
)


def _rearranged(g: np.ndarray, old: np.ndarray, new: np.ndarray, axis: int) -> np.ndarray:
    """`g`, moved as the elements of `old` move to give `new`. Where they tie, it is averaged."""
    g, old, new = (x.swapaxes(axis, -1) for x in (g, old, new))
    if not (old[..., 1:] >= old[..., :-1]).all():
        order = np.argsort(old)
        g, old = np.take_along_axis(g, order, -1), np.take_along_axis(old, order, -1)
    is_first = np.ones(old.shape, bool)
    is_first[..., 1:] = old[..., 1:] != old[..., :-1]
    if not is_first.all():
        runs = np.cumsum(is_first) - 1
        totals = np.add.reduceat(g.ravel(), np.flatnonzero(is_first), dtype=double_type(g))
        g = (totals / np.bincount(runs))[runs].reshape(g.shape).astype(g.dtype)
    moved = np.empty(g.shape, g.dtype)
    np.put_along_axis(moved, np.argsort(new), g, -1)
    return moved.swapaxes(axis, -1)


_rearrange: Op = builtin(
    "rearrange",
    _rearranged,
    lambda h, out, g, old, new, axis: _rearrange(h, new, old, axis=axis),
    None,
    None,
    form=Form.ALONG_AXIS,
    routes=True,
    reads="inputs",
    on_complex="direct",
)


def _unsort(g: Array, out: Array, x: Array, axis: int, **method: object) -> Array:
    return _rearrange(g, constant(out), constant(x), axis=axis)


_sort, _partition = (
    builtin(f.__name__, f, _unsort, form=Form.ALONG_AXIS, routes=True, on_complex="direct")
    for f in (np.sort, np.partition)
)


@implements(np.sort)
def sort(
    a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Array:
    a, axis = flat_or_axis(a, axis)
    return _sort(a, axis=axis, kind=kind, stable=stable)


@implements(np.sort_complex)
def sort_complex(a: Array) -> Array:
    return sort(a).astype(np.sort_complex(np.zeros(1, a.dtype)).dtype, copy=False)


@implements(np.partition)
def partition(a: Array, kth: int | Sequence[int], axis: int | None = -1) -> Array:
    a, axis = flat_or_axis(a, axis)
    return _partition(a, kth=kth, axis=axis)


@implements(np.unique)
def unique(
    ar: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Array | tuple[Array, ...]:
    _, first, inverse, counts = np.unique(ar.numpy(), True, True, True, axis)
    if axis is None:
        values = sort(ar, None)[np.cumsum(counts) - counts]
    else:
        values = np.take(ar, first, axis)
    asked = [(first, return_index), (inverse, return_inverse), (counts, return_counts)]
    extras = [as_tensor(extra) for extra, wanted in asked if wanted]
    return (values, *extras) if extras else values


def _ranked_share(g: Array, out: Array, x: Array, ranks: Array, axis: int) -> Array:
    shares = (extreme_share(g[..., i], out[..., i], x, (axis,), False) for i in range(g.shape[-1]))
    return functools.reduce(operator.add, shares)


def _pick_ranks(x: np.ndarray, ranks: np.ndarray, axis: int) -> np.ndarray:
    # Ranks are floats up to here, as `compile` cannot put off integers.
    return np.take_along_axis(np.sort(x), np.fmin(ranks, x.shape[axis] - 1).astype(np.intp), axis)


_ranked = builtin(
    "order_statistics",
    _pick_ranks,
    _ranked_share,
    None,
    form=Form.ALONG_AXIS,
    drops=True,
    on_complex="direct",
)


def _at_ranks(rows: Array, *ranks: Array) -> Sequence[Array]:
    """For each array of ranks, the elements that sorting each row would put there."""
    every = np.concatenate(ranks, -1)
    # Looking for a few values in a row is quicker than undoing its whole sort.
    if 0 < every.shape[-1] <= 8:
        found = _ranked(rows, every, axis=rows.ndim - 1)
    else:
        found = np.take_along_axis(sort(rows), every.astype(np.intp), -1)
    return np.split(found, len(ranks), -1)


def _ranks_forward(
    rows: np.ndarray, q: np.ndarray, axis: int, method: Any, skip_nan: bool
) -> np.ndarray:
    """The fractional place of each quantile in the sorted rows. Both lie along the last axis."""
    length, q = rows.shape[axis], np.fmin(abs(q), 1, dtype=float)
    counts = length - np.isnan(rows).sum(axis, keepdims=True)
    if method == "linear":
        ranks = np.maximum(counts - 1, 0) * q
    else:
        ranks = np.zeros(np.broadcast_shapes(counts.shape, q.shape))
        for n in np.unique(counts):
            places = np.quantile(np.arange(max(n, 1.0)), q.ravel(), method=method)
            np.copyto(ranks, places.reshape(q.shape), where=counts == n)
    # Sorting puts a NaN last, and one NaN makes every quantile NaN.
    return ranks if skip_nan else np.where(counts < length, length - 1, ranks)


_ranks = builtin("quantile_ranks", _ranks_forward, form=Form.ALONG_AXIS, on_complex="direct")


def _quantiles(
    a: Array, q: Array, axis: AxisLike, method: str, keepdims: bool, skip_nan: bool
) -> Array:
    axes = axes_of(a, axis)
    rows = merge_axes(a, axes)
    last = rows.ndim - 1
    if not rows.shape[-1]:
        rows = np.pad(as_float(rows), [(0, 0)] * last + [(0, 1)], constant_values=np.nan)
    fractions = detached(q).reshape((1,) * last + (q.size,))
    ranks = _ranks(detached(rows), fractions, axis=last, method=method, skip_nan=skip_nan)

    lower, upper = np.floor(ranks), np.ceil(ranks)
    # A mean of integers could round, so for them it is worth looking even under `compile`.
    if surely(lower == upper) or (rows.dtype.kind not in "fc" and all_values(lower == upper).all()):
        (result,) = _at_ranks(rows, lower)
    else:
        below, above = _at_ranks(rows, lower, upper)
        # Halves add up exactly, and keep an infinite element from meeting a weight of 0.
        weight = np.where(detached(below) == detached(above), 0.5, ranks - lower)
        result = below * (1 - weight) + above * weight
    if needs_grad(q):
        if method != "linear":
            raise GraphError(f"Only method='linear' has a derivative in q, but got {method!r}.")
        gaps = (~np.isnan(detached(rows))).sum(-1, keepdims=True) - 1
        start = np.minimum(lower, gaps - 1).clip(0)
        below, above = _at_ranks(rows, start, start + (gaps > 0))
        result = result + (q - constant(q)).reshape(-1) * gaps * (above - below)

    reduced = range(a.ndim) if axes is None else axes
    kept = tuple(1 if i in reduced else n for i, n in enumerate(a.shape))
    return with_shape(moveaxis(result, -1, 0), q.shape + (kept if keepdims else rows.shape[:-1]))


def _order_statistics(median: Method, quantile: Method, percentile: Method, skip_nan: bool) -> None:
    # `overwrite_input` only permits NumPy to scramble its input, so either value is honoured.
    @implements(median)
    def middle(
        a: Array, axis: AxisLike = None, *, overwrite_input: bool = False, keepdims: bool = False
    ) -> Array:
        a = as_float(a)
        return _quantiles(a, np.array(0.5), axis, "linear", keepdims, skip_nan).astype(a.dtype)

    def out_of(whole: int, function: Method) -> Method:
        def at_fraction(
            a: Array,
            q: ArrayLike,
            axis: AxisLike = None,
            *,
            overwrite_input: bool = False,
            method: str = "linear",
            keepdims: bool = False,
        ) -> Array:
            a = as_tensor(a)
            # NumPy checks q and the method, and knows the dtype of the result.
            every = all_values(q).ravel() if isinstance(q, Tensor) else q
            dtype = function(np.zeros(2, a.dtype), every, method=method).dtype
            found = _quantiles(a, operand(q) / whole, axis, method, keepdims, skip_nan)
            return found.astype(dtype)

        return at_fraction

    implements(quantile)(out_of(1, quantile))
    implements(percentile)(out_of(100, percentile))


_order_statistics(np.median, np.quantile, np.percentile, skip_nan=False)
_order_statistics(np.nanmedian, np.nanquantile, np.nanpercentile, skip_nan=True)
