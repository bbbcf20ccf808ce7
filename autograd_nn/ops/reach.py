"""`Op.reach` for the ops that mix elements only within a row, a column or a matrix.

Each takes the mask of the used outputs, and gives a mask for each input that broadcasts to it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.core.primitives import restore_axes


def along_axis(used: np.ndarray, x: Any, axis: Any, **settings: Any) -> list[Any]:
    """For a reduction, or an op such as softmax that keeps the axis."""
    return [restore_axes(used, x.shape, axis).any(axis, keepdims=True)]


def up_to_here(used: np.ndarray, x: Any, axis: int) -> list[Any]:
    """For a running total."""
    return [np.flip(np.logical_or.accumulate(np.flip(used, axis), axis), axis)]


def own_matrix(used: np.ndarray, a: Any, **settings: Any) -> list[Any]:
    """For a function of each matrix of a stack."""
    return [used.reshape(*a.shape[:-2], 1, -1).any(-1, keepdims=True)]


def rows_and_columns(used: np.ndarray, a: Any, b: Any) -> list[Any]:
    """For `a @ b`."""
    if b.ndim == 1:
        return [used[..., None], np.True_]
    if a.ndim == 1:
        return [np.True_, used[..., None, :]]
    return [used.any(-1, keepdims=True), used.any(-2, keepdims=True)]
