"""Functions that give the same elements in another shape or order, as views where NumPy's are."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from autograd_nn.core import (
    Form,
    Op,
    ShapeError,
    as_tensor,
    implements,
    primitives,
)
from autograd_nn.ops.arguments import axes_of, blank_like, count_along, require_choice
from autograd_nn.protocols import (
    Array,
    ArrayLike,
    AxisLike,
    Method,
)

transpose_op: Op = primitives.moving(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: transpose_op(g, axes=tuple(map(axes.index, range(len(axes))))),
    batch=lambda _, x, axes: transpose_op(x, axes=(0, *[i + 1 for i in axes])),
    makes_view=True,
)
_copy = primitives.linear("copy", lambda x, order: x.copy(order), lambda g, out, x, order: g)


@implements(np.astype)
def astype(x: Array, dtype: DTypeLike, *, copy: bool = True) -> Array:
    return x if not copy and x.dtype == dtype else primitives.astype(x, dtype=np.dtype(dtype))


@implements(np.copy, np.positive)
def copy(a: Array, order: str = "K") -> Array:
    return _copy(a, order=order)


@implements(np.reshape)
def reshape(
    a: Array, shape: int | Sequence[int], order: str = "C", *, copy: bool | None = None
) -> Array:
    if order != "C":
        # "A" and "K" follow the layout in memory, which an edit of a Tensor may change.
        require_choice("reshape", "order", order, "C", "F")
        return reshape(a.T, tuple(np.ravel(shape).tolist()[::-1]), copy=copy).T
    result = primitives.reshape(_copy(a, order="C") if copy else a, shape=shape)
    if copy is False and a.size > 1 and not np.may_share_memory(result, a):
        raise ValueError(f"Reshaping this tensor to {shape} needs a copy, but copy=False.")
    return result


@implements(np.ravel)
def ravel(a: Array, order: str = "C") -> Array:
    require_choice("ravel", "order", order, "C", "F")
    return _ravel(a if order == "C" else a.T)


# Unlike reshape, it gives no view with gaps in it.
_ravel: Op = primitives.moving(
    "ravel",
    lambda x: x.ravel(),
    lambda g, out, x: primitives.reshape(g, shape=x.shape),
    batch=lambda _, x: primitives.reshape(x, shape=(len(x), math.prod(x.shape[1:]))),
    makes_view=True,
)


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: int | Sequence[int]) -> Array:
    return primitives.broadcast_to(array, shape=np.broadcast_shapes(shape))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: object) -> tuple[Array, ...]:
    tensors = list(map(as_tensor, args))
    shape = np.broadcast_shapes(*(x.shape for x in tensors))
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in tensors)


@implements(np.transpose)
def transpose(a: Array, axes: AxisLike = None) -> Array:
    order = tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return transpose_op(a, axes=order)


@implements(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    order = list(range(a.ndim))
    i, j = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    order[i], order[j] = j, i
    return transpose_op(a, axes=tuple(order))


@implements(np.matrix_transpose)
def matrix_transpose(x: Array) -> Array:
    return swapaxes(x, -1, -2)


def _numbered_axes(a: Array) -> np.ndarray:
    """An empty array whose axis i has length i: its shape shows how NumPy reorders axes."""
    return np.empty(range(a.ndim), bool)


@implements(np.moveaxis)
def moveaxis(a: Array, source: int | Sequence[int], destination: int | Sequence[int]) -> Array:
    return transpose_op(a, axes=np.moveaxis(_numbered_axes(a), source, destination).shape)


@implements(np.rollaxis)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    return transpose_op(a, axes=np.rollaxis(_numbered_axes(a), axis, start).shape)


@implements(np.expand_dims)
def expand_dims(a: Array, axis: int | Sequence[int]) -> Array:
    return reshape(a, np.expand_dims(blank_like(a), axis).shape)


@implements(np.squeeze)
def squeeze(a: Array, axis: AxisLike = None) -> Array:
    return reshape(a, np.squeeze(blank_like(a), axis).shape)


def _at_least(function: Method) -> None:
    def widen(x: Array) -> Array:
        shape = function(blank_like(x)).shape
        return x if shape == x.shape else reshape(x, shape)

    @implements(function)
    def widen_all(*arys: ArrayLike) -> Array | tuple[Array, ...]:
        widened = tuple(widen(as_tensor(x)) for x in arys)
        return widened[0] if len(widened) == 1 else widened


for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _at_least(_function)


@implements(np.flip)
def flip(m: Array, axis: AxisLike = None) -> Array:
    axes = axes_of(m, axis)
    return _flip(m, axis=tuple(range(m.ndim)) if axes is None else axes)


_flip: Op = primitives.moving(
    "flip",
    lambda x, axis: np.flip(x, axis),
    lambda g, out, x, axis: _flip(g, axis=axis),
    form=Form.ALONG_AXIS,
    makes_view=True,
)


@implements(np.flipud)
def flipud(m: Array) -> Array:
    return flip(m, 0)


@implements(np.fliplr)
def fliplr(m: Array) -> Array:
    return flip(m, 1)


@implements(np.rot90)
def rot90(m: Array, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    if len(axes) != 2:
        raise ShapeError(f"rot90 turns in the plane of two axes, but got axes={axes}.")
    i, j = normalize_axis_tuple(axes, m.ndim)
    flipped = flip(m, [(), (j,), (i, j), (i,)][k % 4])
    return swapaxes(flipped, i, j) if k % 2 else flipped


def merge_axes(x: Array, axes: tuple[int, ...] | None) -> Array:
    """`x` with `axes` (by default all) joined into one last axis."""
    axes = tuple(range(x.ndim)) if axes is None else axes
    others = [i for i in range(x.ndim) if i not in axes]
    return regroup(x, *([i] for i in others), axes)


def regroup(x: Array, *groups: Sequence[int]) -> Array:
    """`x` with one axis for each group of its axes. Steps that would change nothing are skipped."""
    order = tuple([i for group in groups for i in group])
    shape = tuple([count_along(x.shape, group) for group in groups])
    if order != tuple(range(x.ndim)):
        x = transpose_op(x, axes=order)
    return with_shape(x, shape)


def with_shape(x: Array, shape: tuple[int, ...]) -> Array:
    """`x` reshaped, if need be. With no axes it is a scalar, not a view, as NumPy's results are."""
    if x.shape == shape:
        return x
    return primitives.reshape(x, shape=shape) if shape else x[(0,) * x.ndim]
