"""`Op.reach` for the ops whose outputs reach less than their form says.

Each takes the mask of the used outputs, and gives a mask for each input that broadcasts to it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.protocols import Array


def up_to_here(used: np.ndarray, x: Array, axis: int) -> list[Any]:
    """For a running total."""
    return [np.flip(np.logical_or.accumulate(np.flip(used, axis), axis), axis)]


def rows_and_columns(used: np.ndarray, a: Array, b: Array) -> list[Any]:
    """For `a @ b`."""
    if b.ndim == 1:
        return [used[..., None], used.any()]
    if a.ndim == 1:
        return [used.any(), used[..., None, :]]
    return [used.any(-1, keepdims=True), used.any(-2, keepdims=True)]
