"""A search along a line for a point that meets the strong Wolfe conditions.

It follows algorithms 3.5 and 3.6 of Nocedal and Wright's Numerical Optimization, with the constants
and safeguards that make it try the points that PyTorch's does.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_DECREASE, _CURVATURE = 1e-4, 0.9
_MARGIN = 0.1  # of a bracket, in which a point gains little


class Point(NamedTuple):
    t: float  # how far along the line it lies
    loss: float
    slope: float
    gradient: np.ndarray


def strong_wolfe(
    at: Callable[[float], Point], start: Point, t: float, retries: int, resolution: float
) -> Point:
    """The best point found by trying `t` and at most `retries` more, down to `resolution` in t."""

    def is_too_high(point: Point) -> bool:  # NaN is.
        return not point.loss <= start.loss + _DECREASE * point.t * start.slope

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    # Go further until a minimum must lie between the last two points.
    last, point = start, at(t)
    for tried in range(retries):
        if is_too_high(point) or (tried > 1 and point.loss >= last.loss):
            break
        if is_flat(point):
            return point
        if point.slope >= 0:
            break
        least = point.t + 0.01 * (point.t - last.t)
        last, point = point, at(_cubic_minimum(last, point, least, 10 * point.t))
    else:
        return point if point.loss < start.loss else start

    # Narrow that bracket.
    low, high = (point, last) if point.loss < last.loss else (last, point)
    was_near_end = False
    for _ in range(tried, retries):
        left, right = sorted((low.t, high.t))
        if right - left < resolution:
            break
        t, margin = _cubic_minimum(low, high, left, right), _MARGIN * (right - left)
        inside = min(max(t, left + margin), right - margin)
        if t != inside and (was_near_end or t in (left, right)):
            t = inside
        was_near_end, point = t != inside, at(t)
        if is_too_high(point) or point.loss >= low.loss:
            high = point
        elif is_flat(point):
            return point
        else:
            low, high = point, low if point.slope * (high.t - low.t) >= 0 else high
    return low


@np.errstate(all="ignore")
def _cubic_minimum(a: Point, b: Point, least: float, most: float) -> float:
    """That of the cubic with both points' losses and slopes. If it has none, the middle."""
    a, b = (a, b) if a.t <= b.t else (b, a)
    bend = a.slope + b.slope - 3 * np.divide(a.loss - b.loss, a.t - b.t)
    root = np.sqrt(bend * bend - a.slope * b.slope)
    t = float(b.t - (b.t - a.t) * ((b.slope + root - bend) / (b.slope - a.slope + 2 * root)))
    return (least + most) / 2 if math.isnan(t) else min(max(t, least), most)
