"""A weighted mean that is taken a batch at a time."""

from __future__ import annotations

import math

import numpy as np


class Mean:
    def __init__(self) -> None:
        self.total = self.count = 0.0

    def add(self, mean: float, count: float) -> None:
        """Add the mean of so many values. That of none may be NaN."""
        if count:
            self.total += mean * count
            self.count += count

    def add_each(self, values: np.ndarray, weights: np.ndarray | None) -> None:
        """Add values whose `weights` broadcast to them, but for last axes of length 1."""
        if weights is None:
            is_flag = values.dtype == bool
            self.total += float(np.count_nonzero(values) if is_flag else values.sum(dtype=float))
            self.count += values.size
            return
        if weights.shape != values.shape:
            weights = np.broadcast_to(weights.reshape(weights.shape[: values.ndim]), values.shape)
        self.total += float((values * weights).sum(dtype=float))
        self.count += float(weights.sum(dtype=float))

    def result(self) -> float:
        return self.total / self.count if self.count else math.nan
