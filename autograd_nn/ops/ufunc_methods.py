"""`reduce`, `accumulate` and `outer` of the ufuncs that take two inputs."""

from __future__ import annotations

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from autograd_nn.core import ShapeError, implements
from autograd_nn.core.primitives import widened
from autograd_nn.ops.arguments import along, as_float, axes_of, cast, operand
from autograd_nn.ops.scans import RUNNING_EXTREMES
from autograd_nn.ops.shapes import merge_axes, with_shape
from autograd_nn.protocols import (
    Array,
    ArrayLike,
    AxisLike,
    Method,
)


def _outer(ufunc: np.ufunc) -> None:
    @implements((ufunc, "outer"))
    def outer(A: ArrayLike, B: ArrayLike) -> Array:
        a, b = operand(A), operand(B)
        return ufunc(with_shape(a, a.shape + (1,) * b.ndim), b)


def _reduce(ufunc: np.ufunc, reduction: Method) -> None:
    @implements((ufunc, "reduce"))
    def reduce(
        array: Array, axis: AxisLike = 0, dtype: DTypeLike | None = None, **kwargs: object
    ) -> Array:
        return cast(reduction(cast(array, dtype), axis, **kwargs), dtype)


def _accumulate(ufunc: np.ufunc, scan: Method) -> None:
    @implements((ufunc, "accumulate"))
    def accumulate(array: Array, axis: int = 0, dtype: DTypeLike | None = None) -> Array:
        return cast(scan(cast(array, dtype), axis=normalize_axis_index(axis, array.ndim)), dtype)


def _associative(ufunc: np.ufunc) -> None:
    """Both methods in log₂(n) steps, for a ufunc whose inputs may be grouped in any way."""

    def reduction(a: Array, axis: AxisLike, *, keepdims: bool = False) -> Array:
        axes = axes_of(a, axis)
        a = as_float(a)
        rows = merge_axes(widened(a), axes)
        if not rows.shape[-1]:
            rows = rows.sum(-1, keepdims=True) + ufunc.identity
        elif rows.shape[-1] == 1:
            rows = ufunc(ufunc.identity, rows)
        while (length := rows.shape[-1]) > 1:
            half = length // 2
            paired = ufunc(rows[..., :half], rows[..., half : 2 * half])
            rows = np.concatenate([paired, rows[..., -1:]], -1) if length % 2 else paired
        result = rows[..., 0].astype(a.dtype)
        return (
            np.expand_dims(result, tuple(range(a.ndim)) if axes is None else axes)
            if keepdims
            else result
        )

    def scan(a: Array, axis: int) -> Array:
        a = as_float(a)
        rows, reach = widened(a).swapaxes(axis, 0), 1
        while reach < len(rows):
            rows = np.concatenate([rows[:reach], ufunc(rows[:-reach], rows[reach:])])
            reach *= 2
        return rows.swapaxes(axis, 0).astype(a.dtype)

    _reduce(ufunc, reduction)
    _accumulate(ufunc, scan)


def _inverse(ufunc: np.ufunc, reduction: Method, scan: Method) -> None:
    """Both methods for subtract and divide: the first element, against the total of the rest."""

    def reduce_rest(a: Array, axis: AxisLike, *, keepdims: bool = False) -> Array:
        a, axis = np.atleast_1d(a), (0 if axis is None and a.ndim < 2 else axis)
        if not isinstance(axis, int) or not a.shape[axis]:
            raise ShapeError(
                f"{ufunc.__name__}.reduce needs one axis that is not empty, but got {axis=} for "
                f"shape {a.shape}."
            )
        first, rest = np.split(a, [1], axis)
        result = ufunc(first, reduction(rest, axis, a.dtype, keepdims=True))
        return result if keepdims else result[along(axis % a.ndim, 0)]

    def scan_rest(a: Array, axis: int) -> Array:
        first, rest = np.split(a, [1], axis)
        return np.concatenate([first, ufunc(first, scan(rest, axis, a.dtype))], axis)

    _reduce(ufunc, reduce_rest)
    _accumulate(ufunc, scan_rest)


for _key in vars(np).values():
    if isinstance(_key, np.ufunc) and (_key.nin, _key.nout, _key.signature) == (2, 1, None):
        _outer(_key)

_reduce(np.add, np.sum)
_reduce(np.multiply, np.prod)
_reduce(np.maximum, np.max)
_reduce(np.minimum, np.min)
_reduce(np.fmax, np.nanmax)
_reduce(np.fmin, np.nanmin)
_reduce(np.logical_and, np.all)
_reduce(np.logical_or, np.any)
_accumulate(np.add, np.cumsum)
_accumulate(np.multiply, np.cumprod)
for _ufunc, _scan in RUNNING_EXTREMES.items():
    _accumulate(_ufunc, _scan)
_associative(np.logaddexp)
_associative(np.logaddexp2)
_associative(np.hypot)
_inverse(np.subtract, np.sum, np.cumsum)
_inverse(np.divide, np.prod, np.cumprod)
