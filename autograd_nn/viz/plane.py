"""A grid of points over a region of the plane."""

from __future__ import annotations

import numpy as np

Limits = tuple[float, float] | None


def grid_around(points: np.ndarray, xlim: Limits, ylim: Limits, size: int) -> np.ndarray:
    """(size, size, 2) points, with x along each row. Limits not given fit the finite `points`."""
    finite = points[np.isfinite(points).all(axis=1)].astype(np.float64)
    if not len(finite):
        raise ValueError("No point is finite, so there is no region to show.")
    low, high = finite.min(axis=0), finite.max(axis=0)
    # Points on one line have no extent across it, so that margin is borrowed.
    margin = 0.15 * np.where(high > low, high - low, max(*(high - low), *abs(high)) or 1)
    fitted = np.transpose([low - margin, high + margin])
    x, y = (
        fit if given is None else given for given, fit in zip((xlim, ylim), fitted, strict=True)
    )
    return np.stack(np.meshgrid(np.linspace(x[0], x[1], size), np.linspace(y[0], y[1], size)), -1)
