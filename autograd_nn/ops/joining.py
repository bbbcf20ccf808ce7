"""Joining tensors, and splitting them into views."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from autograd_nn.core import Form, ShapeError, as_tensor, builtin, implements, value_of
from autograd_nn.kernels import FUSED
from autograd_nn.ops.arguments import along, cast, flat_or_axis, operand
from autograd_nn.ops.shapes import moveaxis, with_shape
from autograd_nn.protocols import (
    Array,
    ArrayLike,
    Method,
)

Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]


def _split_shares(g: Array, out: Array, *parts: Array, axis: int) -> list[Array]:
    edges = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    return [g[along(axis, slice(*span))] for span in itertools.pairwise(edges)]


def _stacked(*parts: Array, axis: int) -> np.ndarray:
    # np.stack would spend a microsecond on each scalar, to give it an axis.
    return np.array(parts) if all(map(np.isscalar, parts)) else np.stack(parts, axis)


_concatenate = builtin(
    "concatenate",
    lambda *parts, axis: np.concatenate(parts, axis),
    _split_shares,
    form=Form.ALONG_AXIS,
    kernel=FUSED,
    routes=True,
    reads="shapes",
    on_complex="direct",
    joint=True,
)
_stack = builtin(
    "stack",
    _stacked,
    lambda g, out, *parts, axis: list(moveaxis(g, axis, 0) if axis else g),
    form=Form.ALONG_AXIS,
    kernel=FUSED,
    routes=True,
    reads="shapes",
    on_complex="direct",
    joint=True,
)


def _in_dtype(
    arrays: Sequence[ArrayLike], dtype: DTypeLike | None, casting: Casting
) -> Sequence[ArrayLike]:
    if dtype is None and casting == "same_kind":
        return [operand(part) if type(part) in (list, tuple) else part for part in arrays]
    parts = list(map(operand, arrays))
    dtype = np.result_type(*[part.dtype for part in parts]) if dtype is None else np.dtype(dtype)
    for part in parts:
        if not np.can_cast(part.dtype, dtype, casting):
            raise TypeError(
                f"Cannot join {part.dtype} as {dtype} with {casting=}. Use .astype() first."
            )
    return [cast(part, dtype) for part in parts]


@implements(np.concatenate)
def concatenate(
    arrays: Sequence[ArrayLike],
    axis: int | None = 0,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Array:
    if axis is None:
        return concatenate(
            [operand(part).reshape(-1) for part in arrays], dtype=dtype, casting=casting
        )
    axis = normalize_axis_index(axis, operand(arrays[0]).ndim)
    return _concatenate(*_in_dtype(arrays, dtype, casting), axis=axis)


@implements(np.stack)
def stack(
    arrays: Sequence[ArrayLike],
    axis: int = 0,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Array:
    axis = normalize_axis_index(axis, operand(arrays[0]).ndim + 1)
    return _stack(*_in_dtype(arrays, dtype, casting), axis=axis)


@implements(np.hstack)
def hstack(
    tup: Sequence[ArrayLike], *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Array:
    parts = list(map(np.atleast_1d, tup))
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(
    tup: Sequence[ArrayLike], *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Array:
    return concatenate(list(map(np.atleast_2d, tup)), dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: Sequence[ArrayLike]) -> Array:
    return concatenate(list(map(np.atleast_3d, tup)), 2)


@implements(np.column_stack)
def column_stack(tup: Sequence[ArrayLike]) -> Array:
    return concatenate([x if x.ndim > 1 else x.reshape(-1, 1) for x in map(operand, tup)], 1)


@implements(np.append)
def append(arr: Array, values: ArrayLike, axis: int | None = None) -> Array:
    return concatenate([arr, values], axis)


@implements(np.block)
def block(arrays: Array | list) -> Array:
    def join(nest: ArrayLike) -> tuple[Array, int]:
        """The joined tensor, and how deep the lists went."""
        if not isinstance(nest, list):
            x = as_tensor(nest)
            return with_shape(x, (1,) * (ndim - x.ndim) + x.shape), 0
        parts, depths = zip(*map(join, nest), strict=True)
        if len(set(depths)) > 1:
            raise ShapeError(f"block needs lists of one depth, but got depths {depths}.")
        return concatenate(parts, -1 - depths[0]), depths[0] + 1

    def ndim_of(nest: ArrayLike, depth: int = 0) -> int:
        if isinstance(nest, list):
            return max(ndim_of(item, depth + 1) for item in nest)
        return max(depth, np.ndim(nest))

    ndim = ndim_of(arrays)
    return join(arrays)[0] if isinstance(arrays, list) else arrays.copy()


@implements(np.insert)
def insert(arr: Array, obj: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    arr, axis = flat_or_axis(arr, axis)
    values = cast(as_tensor(values), arr.dtype)
    # NumPy inserts the numbers of the elements, which then say where each value goes.
    old = np.arange(arr.size).reshape(arr.shape)
    new = np.arange(values.size).reshape(values.shape) + arr.size
    return concatenate([arr, values], None)[np.insert(old, value_of(obj), new, axis)]


@implements(np.delete)
def delete(arr: Array, obj: ArrayLike, axis: int | None = None) -> Array:
    arr, axis = flat_or_axis(arr, axis)
    return arr[along(axis, np.delete(np.arange(arr.shape[axis]), value_of(obj)))]


def _splitter(function: Method) -> Method:
    @implements(function)
    def split(ary: Array, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Array]:
        ary = as_tensor(ary)
        axis = normalize_axis_index(axis, ary.ndim)
        runs = function(np.arange(ary.shape[axis]), value_of(indices_or_sections))
        spans = [slice(int(run[0]), int(run[-1]) + 1) if len(run) else slice(0) for run in runs]
        return [ary[along(axis, span)] for span in spans]

    return split


split, array_split = _splitter(np.split), _splitter(np.array_split)


@implements(np.hsplit)
def hsplit(ary: Array, indices_or_sections: int | Sequence[int]) -> list[Array]:
    return split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@implements(np.vsplit)
def vsplit(ary: Array, indices_or_sections: int | Sequence[int]) -> list[Array]:
    if np.ndim(ary) < 2:
        raise ShapeError(f"vsplit needs two axes or more, but got shape {np.shape(ary)}.")
    return split(ary, indices_or_sections, 0)


@implements(np.dsplit)
def dsplit(ary: Array, indices_or_sections: int | Sequence[int]) -> list[Array]:
    return split(ary, indices_or_sections, 2)


def unstack(x: Array, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(moveaxis(x, axis, 0))


if hasattr(np, "unstack"):  # NumPy 2.1
    implements(np.unstack)(unstack)
