"""The mean and spread that the normalisations share, for data of any size and offset.

Taken directly, a mean rounds by more than the spread of data that lie far from 0, and squares
overflow long before the data do. All is measured on x / 2, whose differences are finite.
"""

from __future__ import annotations

import math

import numpy as np

from autograd_nn.core import constant
from autograd_nn.protocols import Array


def mean_along(x: Array, axes: tuple[int, ...]) -> Array:
    return x.sum(axes, keepdims=True) / math.prod([x.shape[i] for i in axes])


def half_moments(x: Array, axes: tuple[int, ...], eps: float) -> tuple[Array, Array, Array, Array]:
    """Four statistics of x / 2 along `axes`, which are kept and not negative.

    They are the rounded mean; the spread, which is sqrt(var(x) + eps) / 2; the rest of the mean,
    which was rounded away; and the part of the spread's square that is variance, from 0 to 1.
    """
    half, each = x * 0.5, 1 / math.prod([x.shape[i] for i in axes])
    # Measured from the first element, equal elements give exactly their value as the mean.
    first = constant(x)[tuple([slice(1 if i in axes else None) for i in range(x.ndim)])] * 0.5
    steps = (half - first) * each
    mean = first + steps.sum(axes, keepdims=True)
    # This unit keeps the squares in range. It cancels, so its derivative is not needed.
    least = math.sqrt(eps) + float(np.finfo(x.dtype).tiny)
    zoom = 1 / (abs(constant(steps)).sum(axes, keepdims=True) + least)
    scaled = (half - mean) * zoom
    rest = mean_along(scaled, axes)  # too small to cancel the mean of the squares
    variance = mean_along(scaled * scaled, axes) - rest * rest
    padded = variance + eps / 4 * zoom * zoom
    return mean, np.sqrt(padded) / zoom, rest / zoom, variance / padded


def standardised(x: Array, mean: Array, spread: Array, rest: Array) -> Array:
    """(x - mean(x)) / sqrt(var(x) + eps), from the first three of `half_moments`."""
    return (x * 0.5 - mean - rest) * (1 / spread)
