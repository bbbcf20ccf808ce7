"""Checking and converting what layers are given."""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn.core import ShapeError, Tensor
from autograd_nn.core.loose import stacked
from autograd_nn.ops.edits import assign
from autograd_nn.protocols import ArrayLike, Shape

Sizes: TypeAlias = int | Sequence[int]  # one number for all spatial axes, or one for each
Option = TypeVar("Option")


def as_input(x: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    """A Tensor, array, list or DataFrame as a Tensor of `dtype`; by default, of floats."""
    if not isinstance(x, Tensor) and not isinstance(x := stacked(x), Tensor):
        x = Tensor(x, dtype=dtype)
    own = x.dtype
    if own.kind == "f" if dtype is None else own is dtype or own == dtype:
        return x
    converted = x.astype(np.float32 if dtype is None else dtype)
    if not x.requires_grad:  # The cast is not recorded, so a drawing would lose the name.
        converted.name = x.name
    return converted


def stored(inplace: bool, input: ArrayLike, out: Tensor) -> Tensor:
    """`out` or, with `inplace`, the input Tensor after it has taken `out`'s values."""
    if not inplace or not isinstance(input, Tensor):
        return out
    if input.dtype != out.dtype:
        raise TypeError(
            f"inplace=True cannot store {out.dtype} in a tensor of {input.dtype}. Leave it out, or "
            "convert the tensor with .astype() first."
        )
    assign(input, ..., out, is_temporary=True)
    return input


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, but got {value!r}.")
    return operator.index(value)


def pair(name: str, value: Any, least: int = 1) -> tuple[int, int]:
    """A setting for height and width, given as one number or two."""
    if type(value) is int and value >= least:
        return value, value
    values = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(values) != 2:
        raise ValueError(f"{name} must be one number or two, but got {value!r}.")
    return whole_number(name, values[0], least), whole_number(name, values[1], least)


def probability(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be between 0 and 1, but got {value!r}.")
    return value


def positive(name: str, value: float) -> float:
    """As a Python float, which leaves a float32 computation in float32."""
    if not value > 0:
        raise ValueError(f"{name} must be above 0, but got {value!r}.")
    return float(value)


def choice(name: str, value: Option, options: Collection[object]) -> Option:
    if value not in (options if type(options) is tuple else list(options)):
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {listed}, but got {value!r}.")
    return value


def check_broadcasts(name: str, shape: Shape, to: Shape) -> None:
    """Refuse a mask or weight that would make the result larger than `to`."""
    pairs = zip(shape[::-1], to[::-1], strict=False)
    if len(shape) > len(to) or any(own not in (1, other) for own, other in pairs):
        raise ShapeError(f"{name} has shape {shape}, which does not broadcast to {to}.")
