"""The mean and spread that the normalisations share, for data of any size and offset.

Taken directly, a mean rounds by more than the spread of data that lie far from 0, and squares
overflow long before the data do. All is measured on x / 2, whose differences are finite.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from autograd_nn.core import constant
from autograd_nn.protocols import Array


def mean_along(x: Array, axes: tuple[int, ...]) -> Array:
    return x.sum(axes, keepdims=True) / math.prod([x.shape[i] for i in axes])


def in_groups(x: Array, axis: int, groups: int, combine: Callable[[Array], Array]) -> Array:
    """For each channel along `axis`, what `combine` makes of its group, which it gets as a row.

    All the axes after `axis` have length 1.
    """
    rows = x.reshape(*x.shape[:axis], groups, x.shape[axis] // groups)
    return np.broadcast_to(combine(rows), rows.shape).reshape(x.shape)


def half_moments(
    x: Array, axes: tuple[int, ...], eps: float, groups: int = 0
) -> tuple[Array, Array, Array, Array]:
    """Four statistics of x / 2 along `axes`, which are kept and not negative.

    They are the rounded mean; the spread, which is sqrt(var(x) + eps) / 2; the rest of the mean,
    which was rounded away; and the part of the spread's square that is variance, from 0 to 1.

    With `groups`, the axes are the last ones, and the channels just before them pool their
    statistics in so many groups.
    """
    count, channel = math.prod([x.shape[i] for i in axes]), x.ndim - len(axes) - 1
    # Measured from the first element, equal elements give exactly their value as the mean.
    first = constant(x)[tuple([slice(1 if i in axes else None) for i in range(x.ndim)])] * 0.5
    if groups:
        count *= x.shape[channel] // groups
        first = in_groups(first, channel, groups, lambda rows: rows[..., :1])

    def total(terms: Array) -> Array:
        # Channel by channel first: a group is too narrow for a vector if the channels lie last.
        sums = terms.sum(axes, keepdims=True)
        return in_groups(sums, channel, groups, row_sums) if groups else sums

    half = x * 0.5
    steps = (half - first) * (1 / count)
    mean = first + total(steps)
    # This unit keeps the squares in range. It cancels, so its derivative is not needed.
    least = math.sqrt(eps) + float(np.finfo(x.dtype).tiny)
    zoom = 1 / (total(abs(constant(steps))) + least)
    scaled = (half - mean) * zoom
    rest = total(scaled) / count  # too small to cancel the mean of the squares
    variance = total(scaled * scaled) / count - rest * rest
    padded = variance + eps / 4 * zoom * zoom
    return mean, np.sqrt(padded) / zoom, rest / zoom, variance / padded


def row_sums(rows: Array) -> Array:
    return rows.sum(-1, keepdims=True)


def standardised(x: Array, mean: Array, spread: Array, rest: Array) -> Array:
    """(x - mean(x)) / sqrt(var(x) + eps), from the first three of `half_moments`."""
    return (x * 0.5 - mean - rest) * (1 / spread)
