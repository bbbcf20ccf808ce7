"""The mean and spread that the normalisations share, for data of any size and offset.

Taken directly, a mean rounds by more than the spread of data that lie far from 0, and squares
overflow long before the data do. All is measured on x / 2, whose differences are finite.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd_nn.core import constant

Axes = tuple[int, ...]


def mean_along(x: Any, axes: Axes) -> Any:
    return x.sum(axes, keepdims=True) / math.prod(x.shape[i] for i in axes)


def half_moments(x: Any, axes: Axes, eps: float) -> list[Any]:
    """Four statistics of x / 2 along `axes`, which are kept.

    The mean comes as two terms: a rounded one, and the rest. Then come the spread, which is
    sqrt(var(x) + eps) / 2, and the part of its square that is variance, from 0 to 1.
    """
    # Measured from the first element, equal elements give exactly their value as the mean.
    first = constant(x)[tuple(slice(1 if i in axes else None) for i in range(x.ndim))] * 0.5
    steps = (x * 0.5 - first) * (1 / math.prod(x.shape[i] for i in axes))
    mean = first + steps.sum(axes, keepdims=True)
    # This unit keeps the squares in range. It cancels, so its derivative is not needed.
    least = math.sqrt(eps) + float(np.finfo(x.dtype).tiny)
    zoom = 1 / (abs(constant(steps)).sum(axes, keepdims=True) + least)
    scaled = (x * 0.5 - mean) * zoom
    rest = mean_along(scaled, axes)  # too small to cancel the mean of the squares
    variance = mean_along(scaled * scaled, axes) - rest * rest
    padded = variance + eps / 4 * zoom * zoom
    return [mean, rest / zoom, np.sqrt(padded) / zoom, variance / padded]


def standardised(x: Any, mean: Any, rest: Any, spread: Any) -> Any:
    """(x - mean(x)) / sqrt(var(x) + eps), from the first three of `half_moments`."""
    return (x * 0.5 - mean - rest) * (1 / spread)
