"""Reading the arguments that many of NumPy's functions share."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from autograd_nn.core import GraphCutError, Tensor, all_values, as_tensor, constant, value_of
from autograd_nn.core.arrays import StandIn, as_numeric, is_complex, require_room
from autograd_nn.core.loose import stacked
from autograd_nn.core.mode import MODE
from autograd_nn.kernels import precision
from autograd_nn.protocols import (
    Array,
    ArrayLike,
    Axes,
    AxisLike,
    IndexPart,
    Same,
)


def operand(value: object) -> Any:
    """A Tensor as it is, and anything else as an array. Unlike `as_tensor`, this copies nothing."""
    if isinstance(value, Tensor) or isinstance(value := stacked(value), Tensor):
        return value
    try:
        return as_numeric(value)
    except GraphCutError:  # a list with tensors in it
        return as_tensor(value)


def blank_like(x: object) -> np.ndarray:
    """A real array with x's shape and dtype, for asking NumPy what needs no values."""
    array = value_of(x)
    if isinstance(array, StandIn):
        return np.broadcast_to(array.dtype.type(0), array.shape)
    return np.asarray(array)


def detached(x: Array) -> Array:
    """`x` as a constant to compute on: its bare array, which is quickest, if that is at hand."""
    array = value_of(x)
    return constant(x) if isinstance(array, StandIn) or MODE.get().backend else array


def surely(condition: Array | np.bool_) -> bool:
    """Whether it is known to hold throughout, for a shortcut whose other branch is always right.

    Under `vmap` that means for every item. What `compile` has put off is not known.
    """
    if isinstance(value_of(condition), StandIn) and MODE.get().backend:
        return False
    holds = all_values(condition)
    return bool(holds.all() if holds.ndim else holds)


def is_example(x: object) -> bool:
    """Whether its values and its batch size only stand for those that an exported file will get."""
    return getattr(value_of(x), "is_example", False)


def as_float(value: ArrayLike) -> Tensor:
    """`value` as a Tensor of floats or complex numbers. Booleans and integers become float64."""
    tensor = as_tensor(value)
    return tensor if tensor.dtype.kind in "fc" else tensor.astype(np.float64)


def cast(x: Same, dtype: DTypeLike | None) -> Same:
    """`x` in `dtype`, where None asks for no change."""
    if dtype is None or x.dtype == dtype:
        return x
    require_room(x, dtype)
    return x.astype(dtype)


def double_type(*values: object) -> np.dtype:
    """float64, or complex128 if one of the values is complex."""
    return np.dtype(np.complex128 if any(map(is_complex, values)) else np.float64)


def sum_dtype(dtype: np.dtype, terms: int) -> np.dtype:
    """The dtype for a running sum of so many terms, real or complex."""
    if dtype.kind != "c":
        return precision.sum_dtype(dtype, terms)
    return np.promote_types(dtype, precision.sum_dtype(np.finfo(dtype).dtype, terms))


def needs_grad(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def axes_of(x: Array, axis: AxisLike) -> Axes:
    """`axis` as ops take it: None, or a tuple with no negative number."""
    if type(axis) is int:
        # NumPy's reductions let a scalar pass for a vector of one element.
        return (normalize_axis_index(axis, x.ndim or 1),)[: x.ndim]
    if type(axis) is bool:
        raise TypeError(f"An axis is an integer, but got {axis}.")
    return None if axis is None else normalize_axis_tuple(axis, x.ndim)


def flat_or_axis(a: ArrayLike, axis: int | None) -> tuple[Array, int]:
    """The tensor and the axis to work along, for functions where None means flattened."""
    a = as_tensor(a)
    if axis is None or not a.ndim:
        a, axis = a.reshape(-1), axis or 0
    return a, normalize_axis_index(axis, a.ndim)


def count_along(shape: tuple[int, ...], axes: Collection[int] | None) -> int:
    """How many elements a reduction over `axes` turns into one."""
    return math.prod(shape if axes is None else [shape[i] for i in axes])


def along(axis: int, index: IndexPart) -> tuple[IndexPart, ...]:
    """The index that applies `index` to an axis, which must not be negative."""
    return (*(slice(None),) * axis, index)


def require_choice(function: str, keyword: str, found: object, *allowed: object) -> None:
    if found not in allowed:
        raise ValueError(
            f"{function} on a Tensor got {keyword}={found!r}, but supports only "
            f"{', '.join(map(repr, allowed))}."
        )


def as_saved(data: Any, dtype: DTypeLike | None = None) -> np.ndarray:
    """An entry of a state dict as an array, also if it is PyTorch's and of a type NumPy lacks."""
    if hasattr(data, "is_floating_point"):
        data = data.detach().cpu()
        if data.is_floating_point() and data.element_size() < 4:
            data = data.float()  # It holds every bfloat16 and float8 exactly.
        data = data.numpy()
    elif str(getattr(data, "dtype", "")).startswith(("bfloat", "float8")):
        data = np.asarray(data, np.float32)
    return as_numeric(data, dtype)
