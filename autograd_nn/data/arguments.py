"""Checking the sizes and distances that are given for images."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any

Size = tuple[int, int]


def pair_of(name: str, value: object, kind: Any, least: float) -> tuple[Any, Any]:
    pair = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(pair) != 2 or not all(
        isinstance(number, kind) and math.isfinite(number) and number >= least for number in pair
    ):
        numbers = "whole numbers" if kind is Integral else "finite numbers"
        bound = f" of at least {least}" if math.isfinite(least) else ""
        raise ValueError(f"{name} must be one or two {numbers}{bound}, but got {value!r}.")
    return pair[0], pair[1]
