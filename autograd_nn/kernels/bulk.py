"""Products, reshapes, scatters and scans, which go to native loops when they are large.

Each function takes any input, and leaves to NumPy what is small or has no loop.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from autograd_nn import kernels
from autograd_nn.kernels.precision import LONGEST_SUM, sum_dtype
from autograd_nn.kernels.sizes import (
    FLOATS,
    HUGE_ARRAY,
    LARGE_ARRAY,
    LARGE_PRODUCT,
    goes_native,
    handles_float_errors,
)

if TYPE_CHECKING:
    from autograd_nn.kernels.schedule import Schedule


def matmul(a: Any, b: Any, bias: Any = None) -> Any:
    """a @ b + bias, where the bias is one row of the product's dtype."""
    if not (type(a) is ndarray and type(b) is ndarray and a.ndim and b.ndim):
        return np.matmul(a, b) if bias is None else np.matmul(a, b) + bias
    if a.itemsize == 2 and a.dtype == b.dtype == np.float16:
        return matmul(a.astype(np.float32), b.astype(np.float32), bias).astype(np.float16)
    if goes_native(a.size * b.shape[-1], LARGE_PRODUCT) and a.dtype == b.dtype in FLOATS:
        if b.ndim == 2 and a.shape[-1] == len(b) and b.shape[1] > 1:
            rows = a.reshape(-1, len(b))
            out = kernels.program.launch(kernels.products.emit_matmul, rows, b, bias)
            return out.reshape(*a.shape[:-1], -1)
        if a.ndim > 2 and b.ndim > 2 and _are_alike_stacks(a, b):
            return kernels.program.launch(kernels.products.emit_stacked_matmul, a, b)
    return numpy_matmul(a, b) if bias is None else numpy_matmul(a, b) + bias


def numpy_matmul(a: ndarray, b: ndarray) -> Any:
    if a.size * b.size < LARGE_PRODUCT:
        return _matmul_in_blocks(a, b)
    # BLAS cannot read a broadcast matrix, such as the gradient that a sum sends back.
    a, b = (x.copy() if 0 in x.strides[-2:] else x for x in (a, b))
    if not handles_float_errors():
        return _matmul_in_blocks(a, b)
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):  # NumPy sees only the errors of the calling thread.
        return _matmul_in_blocks(a, b)


def _matmul_in_blocks(a: ndarray, b: ndarray) -> Any:
    """BLAS keeps running sums too. So a long float32 sum becomes a stack of short ones."""
    depth = a.shape[-1]
    is_long = depth > 2 * LONGEST_SUM and np.result_type(a, b) == np.float32
    if not is_long or b.shape[-min(b.ndim, 2)] != depth:
        return np.matmul(a, b)
    left, right = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
    # The second bound keeps the stack no larger than the factors.
    size = max(LONGEST_SUM, min(left.shape[-2], right.shape[-1]))
    count = depth // size
    stop = count * size
    lefts = left[..., :stop].reshape(*left.shape[:-1], count, size).swapaxes(-2, -3)
    rights = right[..., :stop, :].reshape(*right.shape[:-2], count, size, right.shape[-1])
    total = (lefts @ rights).sum(-3, np.float64) + left[..., stop:] @ right[..., stop:, :]
    added = (-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1)
    return total.astype(np.float32).squeeze(added)[()]


def _are_alike_stacks(a: Any, b: Any) -> bool:
    fit = a.shape[:-2] == b.shape[:-2] and a.shape[-1] == b.shape[-2]
    return fit and a.shape[-2] * b.shape[-1] >= 64 and b.shape[-1] > 1


def is_huge(x: Any) -> bool:
    return type(x) is np.ndarray and goes_native(x.size, HUGE_ARRAY) and x.dtype in FLOATS


def reshape(x: Any, shape: Any) -> Any:
    """Flattening images whose channels lie last has to move every element."""
    if is_huge(x) and x.ndim == 4 and x.strides[1] == x.itemsize and min(x.shape[1:]) > 1:
        into_rows = type(shape) is tuple and len(shape) == 2 and shape[0] == len(x)
        x = kernels.program.launch(kernels.loops.copied, x) if into_rows else x
    return x.reshape(shape)


def with_long_sums(general: Callable[..., Any]) -> Callable[..., Any]:
    """`general` is NumPy's sum, which adds in pairs only along adjacent elements."""

    def total(x: Any, axis: tuple[int, ...] | None, keepdims: bool) -> Any:
        is_long = type(x) is ndarray and x.size > LONGEST_SUM
        if is_long and not (x.flags.c_contiguous and axis in (None, (x.ndim - 1,))):
            terms = x.size if axis is None else math.prod([x.shape[i] for i in axis])
            if (wide := sum_dtype(x.dtype, terms)) != x.dtype:
                return general(x.astype(wide), axis, keepdims).astype(x.dtype)
        return general(x, axis, keepdims)

    return total


def with_fast_scatter(general: Callable[..., Any]) -> Callable[..., Any]:
    """`general` adds pieces into zeros at any indices. NumPy is slow at adding whole rows."""

    def scatter_add(*pieces: Any, indices: list[Any], shape: tuple[int, ...]) -> Any:
        piece, rows = pieces[0], indices[0]
        size, dtype = math.prod(shape), piece.dtype
        if goes_native(size, HUGE_ARRAY) and size <= 4 * piece.size and dtype in FLOATS:
            basic = tuple(map(_as_ranges, indices))
            if len(pieces) <= 16 and None not in basic:
                return kernels.program.launch(_emit_slices, *pieces, ranges=basic, shape=shape)
        if dtype.itemsize < 8:
            wide = sum_dtype(dtype, sum(map(_most_repeats, indices)))
            if wide != dtype:
                pieces = tuple(piece.astype(wide) for piece in pieces)
                return scatter_add(*pieces, indices=indices, shape=shape).astype(dtype)
        by_rows = type(rows) is np.ndarray and rows.dtype == np.int64 and len(pieces) == 1
        if not (by_rows and goes_native(piece.size, LARGE_ARRAY) and dtype in FLOATS):
            return general(*pieces, indices=indices, shape=shape)
        flat = np.ascontiguousarray(piece).reshape(rows.size, math.prod(shape[1:]))
        total = kernels.program.launch(_emit_add_rows, flat, rows.ravel(), length=shape[0])
        return total.reshape(shape)

    return scatter_add


def _most_repeats(index: Any) -> int:
    """A bound on how often an index names one element."""
    parts = index if type(index) is tuple else (index,)
    arrays = [np.asarray(part) for part in parts if hasattr(part, "__len__")]
    arrays = [array for array in arrays if array.dtype != bool]
    count = np.broadcast(*arrays).size if arrays else 1
    if count <= LONGEST_SUM:
        return count
    # No element is named more often than its place along one axis is.
    places = arrays[0].astype(np.intp, copy=False).ravel()
    lowest = places.min()
    names = 2 if lowest < 0 else 1  # for one place: from the start, and from the end
    return names * int(np.bincount(places - lowest).max()) * (count // places.size)


def _as_ranges(index: Any) -> Any:
    """An index of slices alone, in a hashable form. Otherwise None."""
    parts = index if type(index) is tuple else (index,)
    if not all(type(part) is slice for part in parts):
        return None
    return tuple((part.start, part.stop, part.step) for part in parts)


def _emit_slices(schedule: Schedule, *pieces: Any, ranges: Any, shape: Any) -> np.ndarray:
    indices = [(*(slice(*part) for part in parts), ...) for parts in ranges]
    return kernels.loops.emit_scatter_add(schedule, *pieces, indices=indices, shape=shape)


def _emit_add_rows(schedule: Schedule, piece: np.ndarray, rows: np.ndarray, length: int) -> Any:
    from autograd_nn.kernels.native.scalar import add_rows

    out = schedule.temporary((length, piece.shape[1]), piece.dtype)
    kernels.loops.clear(schedule, out)
    # Each task owns some of the output's rows, so a row that is named twice is added to in order.
    tasks = min(schedule.task_count(piece.size / 8), schedule.threads) if out.shape[1] > 8 else 1
    for part in schedule.blocks(length, math.ceil(length / tasks), tasks):
        kernel = add_rows(piece.dtype.name)
        schedule.call(kernel, piece, rows, out, *piece.shape, length, part.start, part.stop)
    return out


def scan(ufunc: np.ufunc) -> Callable[..., Any]:
    def accumulate(x: Any, axis: int) -> Any:
        dtype = sum_dtype(x.dtype, x.shape[axis]) if ufunc is np.add else x.dtype
        if ufunc in (np.add, np.multiply) and is_huge(x) and x.ndim <= 2 and x.flags.aligned:
            rows = np.atleast_2d(x if axis == x.ndim - 1 else x.T)
            if abs(rows.strides[1]) == x.itemsize:
                multiplies = ufunc is np.multiply
                out = kernels.program.launch(_emit_scan, rows, multiplies=multiplies, dtype=dtype)
                return out.reshape(x.shape) if axis == x.ndim - 1 else out.T
        if dtype == x.dtype:
            return ufunc.accumulate(x, axis)
        return ufunc.accumulate(x, axis, dtype).astype(x.dtype)

    return accumulate


def _emit_scan(schedule: Schedule, x: np.ndarray, multiplies: bool, dtype: np.dtype) -> np.ndarray:
    from autograd_nn.kernels.native.scalar import scan_rows

    rows, out = kernels.loops.converted(schedule, x, dtype), schedule.temporary(x.shape, dtype)
    for part in schedule.split(len(x), x.size):
        kernel = scan_rows(dtype.name, multiplies)
        schedule.call(kernel, rows[part], out[part], *rows[part].shape, *rows.strides)
    return kernels.loops.converted(schedule, out, x.dtype)


def pick(x: Any, picks: Any) -> Any:
    """x[i, picks[i, j]], for two matrices. Each pick must be in range and not negative."""
    if not goes_native(picks.size, LARGE_ARRAY) or x.dtype not in FLOATS:
        return x[np.arange(len(x))[:, None], picks]
    return kernels.program.launch(
        _emit_along_rows, *map(np.ascontiguousarray, (x, picks)), width=None
    )


def place(g: Any, picks: Any, *, width: int) -> Any:
    """The transpose of `pick`: zeros with so many columns, with each of g added at its pick."""
    if (wide := sum_dtype(g.dtype, g.shape[1])) != g.dtype:
        return place(g.astype(wide), picks, width=width).astype(g.dtype)
    if goes_native(len(g) * width + g.size, HUGE_ARRAY) and g.size and g.dtype in FLOATS:
        return kernels.program.launch(
            _emit_along_rows, *map(np.ascontiguousarray, (g, picks)), width=width
        )
    total = np.zeros((len(g), width), g.dtype)
    np.add.at(total, (np.arange(len(g))[:, None], picks), g)
    return total


def _emit_along_rows(schedule: Schedule, x: Any, picks: Any, width: int | None) -> np.ndarray:
    from autograd_nn.kernels.native.scalar import along_rows

    out = schedule.temporary(picks.shape if width is None else (len(x), width), x.dtype)
    wide, few = (x, out) if width is None else (out, x)
    for rows in schedule.split(len(x), picks.size + out.size / 8):
        if width is not None:
            kernels.loops.clear(schedule, out[rows])
        kernel = along_rows(x.dtype.name, width is not None)
        schedule.call(kernel, wide[rows], few[rows], picks[rows], *wide[rows].shape, few.shape[1])
    return out


def with_fast_copy(setitem: Callable[..., Any]) -> Callable[..., Any]:
    """`setitem(x, value, index)` edits a copy of x."""

    def forward(x: Any, value: Any, index: Any) -> Any:
        if not is_huge(x):
            return setitem(x, value, index)
        edited = kernels.program.launch(
            kernels.loops.copied, x, order=kernels.loops.leading_order([x])
        )
        edited[index] = value
        return edited

    return forward
