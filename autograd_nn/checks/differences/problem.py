"""A function on arrays and its claimed derivative, which is all that differences need to know."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from autograd_nn.core.arrays import as_numeric, is_complex, read_only, value_of
from autograd_nn.ops.arguments import double_type
from autograd_nn.ops.complex_parts import as_pairs, from_pairs

FLOAT64 = np.dtype(np.float64)
PAIRS = (
    "A complex number is checked as two real ones: the last index is 0 for its real part and 1 "
    "for its imaginary part."
)
OP_COST = 2000  # Calling an op takes about as long as computing this many elements.

Points = Sequence[np.ndarray]
Pullback = Callable[[np.ndarray], list[np.ndarray]]  # from a seed to each argument's gradient


@dataclass
class Problem:
    """A function at a point. Outputs, and the seeds that go with them, are flattened."""

    points: Points  # the arguments, in float64
    value: np.ndarray  # the output there, with its shape
    function: Callable[[Points], np.ndarray]
    pullback: Pullback
    cost: int  # of one call, in elements
    # Its pullback makes its own forward call, and a refutation at short steps needs no second look.
    is_plain: bool = False

    def moved(self, argument: int, point: np.ndarray) -> np.ndarray:
        """The flat output with one argument replaced."""
        points = list(self.points)
        points[argument] = point
        return self.at(points)

    def at(self, points: Points) -> np.ndarray:
        """The flat output at other points; NaN if the function has no value there."""
        try:
            value = self.function(points)
        except Exception:  # Functions refuse points outside their domain in every possible way.
            value = None
        if value is None or value.shape != self.value.shape:
            return np.full(self.value.size, np.nan)
        return value.ravel()


def as_point(x: Any) -> np.ndarray:
    """A copy in float64. A complex number becomes a pair, so differences see only real ones."""
    array = as_numeric(value_of(x))
    return as_pairs(np.array(array, double_type(array)))


def point_like(point: Any, original: object) -> Any:
    """The inverse of `as_point`, for a point that stands for `original`."""
    return from_pairs(point) if is_complex(original) else point


def weights(shape: tuple[int, ...], draw: int = 0) -> np.ndarray:
    """Fixed pseudo-random numbers of either sign, from 0.5 to 1.5 in size.

    None is near 0, so each element counts, and the same check always gives the same report.
    """
    return (_kept_weights if math.prod(shape) <= 4096 else _draw_weights)(shape, draw)


def _draw_weights(shape: tuple[int, ...], draw: int) -> np.ndarray:
    uniform = np.random.default_rng(draw).uniform(-1, 1, shape)
    return read_only(np.asarray(uniform + np.copysign(0.5, uniform)))


_kept_weights = lru_cache(256)(_draw_weights)


def step_scales(point: np.ndarray) -> np.ndarray:
    """The scale of the first step for each element: its own size, or its neighbours' up to 1."""
    sizes = np.abs(point)
    largest = np.maximum.reduce(sizes, None, initial=0)
    if not largest < np.inf:
        sizes = np.where(np.isfinite(sizes), sizes, 0)
        largest = sizes.max()
    return np.maximum(sizes, min(largest, 1) or 1)


def tamed(points: Points) -> list[np.ndarray]:
    """The same points with every size drawn towards 1, keeping signs, order and symmetry.

    Differences that are blind at the real inputs, as for tanh at 30, can see a rule here.
    """
    result = []
    for point in points:
        digits = np.log10(np.abs(point), where=point != 0, out=np.full(point.shape, -20.0))
        result.append(np.asarray(np.copysign(0.8 * 2 ** np.tanh(digits / 8), point)))
    return result
