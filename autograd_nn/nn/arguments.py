"""Checking and converting what layers are given."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from autograd_nn.core import Tensor


def as_input(x: Any, dtype: Any = None) -> Tensor:
    """A Tensor, array, list or DataFrame as a Tensor of `dtype`; by default, of floats."""
    if not isinstance(x, Tensor):
        x = Tensor(x, dtype=dtype)
    if dtype is None:
        return x if x.dtype.kind == "f" else x.astype(np.float32)
    return x if x.dtype == dtype else x.astype(dtype)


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
