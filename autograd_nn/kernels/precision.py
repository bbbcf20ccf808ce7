"""Keeping the rounding error of a sum in proportion to its terms, however many there are.

A running sum of n terms can be off by n roundings, and in float32 it stops growing at 2**24 ones.
So no running sum takes more than `LONGEST_SUM` terms: longer ones go in blocks, or in float64.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

LONGEST_SUM = 512


def sum_dtype(dtype: np.dtype, terms: int) -> np.dtype:
    """The dtype for a running sum of so many terms."""
    if dtype.kind != "f" or dtype.itemsize > 4:
        return dtype
    return np.dtype(np.float64 if terms > LONGEST_SUM else np.float32)


def half_in_single(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Have a function of float16 arrays compute in float32, and round once at its end."""

    @wraps(function)
    def run(*arrays: np.ndarray, **settings: Any) -> np.ndarray:
        if any(x is not None and x.dtype != np.float16 for x in arrays):
            return function(*arrays, **settings)
        singles = [x if x is None else x.astype(np.float32) for x in arrays]
        return function(*singles, **settings).astype(np.float16)

    return run
