"""Functions that pick elements by position: takes, diagonals and triangles."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike

from autograd_nn.core import (
    Form,
    Op,
    ShapeError,
    Tensor,
    all_values,
    as_tensor,
    builtin,
    implements,
    primitives,
    value_of,
)
from autograd_nn.core.arrays import StandIn
from autograd_nn.core.primitives import SparseGradient
from autograd_nn.kernels import precision, tuned
from autograd_nn.kernels.indices import picks_of
from autograd_nn.ops.arguments import along, cast, flat_or_axis, is_example, require_choice
from autograd_nn.ops.batching import Flags, batch_size
from autograd_nn.ops.shapes import regroup
from autograd_nn.protocols import Array, ArrayLike, AxisLike


def positions(indices: ArrayLike, length: int, mode: str) -> Array:
    """Indices as `take` and `put` read them. Those out of range are left for indexing to refuse."""
    require_choice("take or put", "mode", mode, "raise", "wrap", "clip")
    indices = _as_index(indices)
    if indices.size:
        np.empty(0, indices.dtype).astype(np.intp, casting="same_kind")  # for its error
    indices = cast(indices, np.intp)
    if mode == "raise" or not length:
        return indices
    return _as_index(indices % length if mode == "wrap" else np.clip(indices, 0, length - 1))


def _as_index(indices: ArrayLike) -> Array:
    """An array, or a Tensor as it is if its values are not at hand."""
    values = value_of(indices)
    return as_tensor(indices) if isinstance(values, StandIn) else np.asarray(values)


@implements(np.take)
def take(a: Array, indices: ArrayLike, axis: int | None = None, *, mode: str = "raise") -> Array:
    a, axis = flat_or_axis(a, axis)
    return a[along(axis, positions(indices, a.shape[axis], mode))]


def index_along_axis(shape: tuple[int, ...], indices: ArrayLike, axis: int) -> tuple[Any, ...]:
    """The index of `take_along_axis`: `indices` on one axis, and every position on the others."""
    indices = _as_index(indices)
    if indices.ndim != len(shape) or indices.dtype.kind not in "iu":
        raise ShapeError(
            f"Indices along an axis of shape {shape} must be integers with {len(shape)} axes, but "
            f"got {indices.dtype} of shape {indices.shape}."
        )
    ranges = np.indices((*shape[:axis], 1, *shape[axis + 1 :]), sparse=True)
    return (*ranges[:axis], indices, *ranges[axis + 1 :])


def _add_at_picks(g: np.ndarray, picks: np.ndarray, width: int) -> np.ndarray:
    total = np.zeros((len(g), width), precision.sum_dtype(g.dtype, g.shape[1]))
    np.add.at(total, (np.arange(len(g))[:, None], picks), cast(g, total.dtype))
    return cast(total, g.dtype)


# x[i, picks[i, j]], for two matrices. Each pick must be in range and not negative.
pick: Op = builtin(
    "pick",
    lambda x, picks: x[np.arange(len(x))[:, None], picks],
    lambda g, out, x, picks: _place(g, picks, width=x.shape[1]),
    None,
    form=Form.PER_SAMPLE,
    drops=True,
    reads="inputs",
    on_complex="direct",
    kernel=tuned.PICK,
    label="pick from rows",
    formula="Takes the given columns from each row, such as each sample's label.",
    gradient="Only the picked elements get a gradient.",
)
_place: Op = builtin(
    "place",
    _add_at_picks,
    lambda h, out, g, picks, width: pick(h, picks),
    None,
    form=Form.PER_SAMPLE,
    routes=True,
    reads="inputs",
    on_complex="direct",
    kernel=tuned.PLACE,
    label="place in rows",
    formula="Adds values into the given columns of rows of zeros.",
    gradient="Each value gets the g of its place.",
)


def _rows_of_all_items(batched: bool, rows: Array, size: int, length: int) -> Array:
    """The rows' numbers once the items, each of so many rows, are put end to end."""
    return rows + np.arange(size).reshape(size, *[1] * (rows.ndim - batched)) * length


def _take_rows_of_batch(batched: Flags, x: Array, rows: Array) -> Array:
    if not batched[0]:
        return take_rows(x, rows)
    size, length, *rest = x.shape
    every = _rows_of_all_items(batched[1], rows, size, length)
    return take_rows(x.reshape(size * length, *rest), every)


def _add_rows_of_batch(batched: Flags, g: Array, rows: Array, length: int) -> Array:
    size = batch_size(batched, (g, rows))
    every = _rows_of_all_items(batched[1], rows, size, length)
    g = g if batched[0] else np.broadcast_to(g, (size, *g.shape))
    total = add_rows(g, every, length=size * length)
    return total.reshape(size, length, *total.shape[1:])


def _rows_share(g: Array, out: Array, x: Array, rows: Array) -> Array | SparseGradient:
    # A sparse gradient's index becomes a setting, which neither a batch nor a trace can follow.
    if isinstance(rows, Tensor | StandIn):
        return add_rows(g, rows, length=len(x))
    return SparseGradient(g, rows)


# x[rows], where the rows are an input, and so may differ from item to item. They must be in range.
take_rows: Op = builtin(
    "take_rows",
    lambda x, rows: np.take(x, rows, 0),
    _rows_share,
    None,
    drops=True,
    reads="inputs",
    on_complex="direct",
    batch=_take_rows_of_batch,
    kernel=tuned.TAKE_ROWS,
    label="take rows",
    formula="Takes the rows that the indices name, such as each token's embedding.",
    gradient="Each row gets the sum of g over the places where it was taken.",
)
add_rows: Op = builtin(
    "add_rows",
    lambda g, rows, length: primitives.scatter_add(
        g, indices=[np.asarray(rows)], shape=(length, *g.shape[rows.ndim :])
    ),
    lambda h, out, g, rows, length: take_rows(h, rows),
    None,
    routes=True,
    reads="inputs",
    on_complex="direct",
    batch=_add_rows_of_batch,
    kernel=tuned.ADD_ROWS,
)


def gather(x: Array, parts: Sequence[Any]) -> Array:
    """`x[parts]`, for an index with integer arrays, by ops that take those as inputs."""
    index, every, axes, first = picks_of(parts, x.ndim)
    view = x[index]
    rows: Any = 0
    for places, axis in zip(map(as_tensor, every), axes, strict=True):
        length = view.shape[axis]
        if places.dtype.kind not in "iu":
            raise IndexError(f"An index must hold integers, not {places.dtype}.")
        if (
            places.size
            and not -length <= all_values(places).min() <= all_values(places).max() < length
        ):
            raise IndexError(f"An index is out of range for an axis of length {length}.")
        rows = rows * length + places.astype(np.int64) % length
    picked = take_rows(regroup(view, axes, *([i] for i in range(view.ndim) if i not in axes)), rows)
    return (
        np.moveaxis(picked, range(rows.ndim), range(first, first + rows.ndim)) if first else picked
    )


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: ArrayLike, axis: int | None = -1) -> Array:
    arr, axis = flat_or_axis(arr, axis)
    index, length = index_along_axis(arr.shape, indices, axis), arr.shape[axis]
    picks = as_tensor(indices)
    places, picks = all_values(picks).astype(np.int64, copy=False), cast(picks, np.int64)
    # Read as unsigned, a negative index is huge, so one maximum checks both ends.
    if places.size and places.view(np.uint64).max() >= length:
        if places.min() < -length or places.max() >= length:
            raise IndexError(f"An index is out of range for axis {axis}, whose length is {length}.")
        picks = picks % length
    elif is_example(picks):
        picks = primitives.where(picks < 0, picks + length, picks)
    if arr.shape[:axis] + arr.shape[axis + 1 :] != picks.shape[:axis] + picks.shape[axis + 1 :]:
        return arr[index]
    if axis != arr.ndim - 1:
        return take_along_axis(arr.swapaxes(axis, -1), picks.swapaxes(axis, -1)).swapaxes(axis, -1)
    if arr.ndim == 2:
        return pick(arr, picks)
    rows = math.prod(arr.shape[:-1])
    return pick(arr.reshape(rows, length), picks.reshape(rows, picks.shape[-1])).reshape(
        picks.shape
    )


@implements(np.compress)
def compress(condition: ArrayLike, a: Array, axis: int | None = None) -> Array:
    if np.ndim(condition) != 1:
        raise ShapeError(f"compress needs a condition of one axis, not {np.shape(condition)}.")
    return take(a, np.flatnonzero(value_of(condition)), axis)


@implements(np.extract)
def extract(condition: ArrayLike, arr: Array) -> Array:
    return take(arr, np.flatnonzero(value_of(condition)))


@implements(np.trim_zeros)
def trim_zeros(filt: Tensor, trim: Any = "fb") -> Array:
    if filt.ndim != 1:
        raise ShapeError(f"trim_zeros on a Tensor needs one axis, but got shape {filt.shape}.")
    values = filt.numpy()
    start = len(values) - len(np.trim_zeros(values, "f")) if "f" in trim.lower() else 0
    return filt[start : start + len(np.trim_zeros(values, trim))]


def _diagonal_index(length: int, offset: int) -> tuple[Any, ...]:
    steps = np.arange(length)
    return (..., steps + max(-offset, 0), steps + max(offset, 0))


_diagonal = builtin(
    "diagonal",
    lambda x, offset: x.diagonal(offset, -2, -1),
    lambda g, out, x, offset: SparseGradient(g, _diagonal_index(g.shape[-1], offset)),
    form=Form.PER_MATRIX,
    drops=True,
    reads="shapes",
    on_complex="direct",
    makes_view=True,
)


@implements(np.diagonal)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    plane = normalize_axis_tuple((axis1, axis2), a.ndim)
    order = [i for i in range(a.ndim) if i not in plane] + list(plane)
    return _diagonal(regroup(a, *([i] for i in order)), offset=offset)


@implements(np.trace)
def trace(
    a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> Array:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    if v.ndim not in (1, 2):
        raise ShapeError(f"diag needs a vector or a matrix, but got shape {v.shape}.")
    return diagonal(v, k) if v.ndim == 2 else diagflat(v, k)


@implements(np.diagflat)
def diagflat(v: Array, k: int = 0) -> Array:
    side, index = v.size + abs(k), _diagonal_index(v.size, k)
    return primitives.scatter_add(regroup(v, range(v.ndim)), indices=[index], shape=(side, side))


def _window_share(g: Array, out: Array, x: Array, **how: Any) -> SparseGradient:
    return SparseGradient(
        g, tuple(sliding_window_view(places, **how) for places in np.indices(x.shape))
    )


_windows = builtin(
    "sliding_window_view",
    lambda x, **how: sliding_window_view(x, **how),
    _window_share,
    drops=True,
    reads="shapes",
    on_complex="direct",
    makes_view=True,
)


@implements(sliding_window_view)
def windows(x: Array, window_shape: int | Sequence[int], axis: AxisLike = None) -> Array:
    return _windows(x, window_shape=window_shape, axis=axis)


_keep_where_ordered = Op(
    "keep_where_ordered",
    lambda x, low, high: np.where(low <= high, x, x.dtype.type(0)),
    form=Form.POINTWISE,
    on_complex="direct",
    is_builtin=True,
)


def _zero_outside(x: Array, k: int, upper: bool) -> Array:
    rows, columns = x.shape[-2:]
    # Positions as floats, which one loop can compare beside the values.
    dtype = np.float32 if x.dtype == np.float32 and rows + columns + abs(k) < 2**24 else np.float64
    row, column = np.arange(k, k + rows, dtype=dtype)[:, None], np.arange(columns, dtype=dtype)
    return _keep_where_ordered(x, row, column) if upper else _keep_where_ordered(x, column, row)


_triangle: Op = builtin(
    "triangle",
    _zero_outside,
    lambda g, out, x, k, upper: _triangle(g, k=k, upper=upper),
    form=Form.PER_MATRIX,
    drops=True,
    reads="shapes",
    on_complex="direct",
)


def _as_matrices(m: Array) -> Array:
    if not m.ndim:
        raise ShapeError("A triangle needs a vector or matrices, but got a tensor with no axes.")
    return m if m.ndim > 1 else np.broadcast_to(m, m.shape * 2)


@implements(np.tril)
def tril(m: Array, k: int = 0) -> Array:
    return _triangle(_as_matrices(m), k=k, upper=False)


@implements(np.triu)
def triu(m: Array, k: int = 0) -> Array:
    return _triangle(_as_matrices(m), k=k, upper=True)
