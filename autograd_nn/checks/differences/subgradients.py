"""Points where several kinks meet, so that the slopes along one line do not tell the whole story.

The median of [1, 1, 1] stays put when any one element moves, yet a third for each is a sound
gradient: it is a mean of the gradients just beside the point.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from autograd_nn.checks.differences.comparison import Comparison
from autograd_nn.checks.differences.directions import Lines
from autograd_nn.checks.differences.problem import Points, step_scales
from autograd_nn.checks.differences.richardson import KINK, UNSEEN, WRONG

SHAKE = 1e-7
MOST_SHAKES = 64
FEWEST_SHAKES = 12


def has_ties(points: Points) -> bool:
    values = np.concatenate([[0.0], *(point.ravel() for point in points)])
    return np.unique(values).size < values.size


def shaken(points: Points, draw: int) -> list[np.ndarray]:
    rng = np.random.default_rng(draw)
    sizes = [np.where(x != 0, x, step_scales(x)) for x in points]
    pairs = zip(points, sizes, strict=True)
    return [np.asarray(x + SHAKE * size * rng.uniform(-1, 1, x.shape)) for x, size in pairs]


def excuse_ties(comparisons: list[Comparison], lines_at: Callable[[Points], list[Lines]]) -> None:
    """If every refuted claim lies among differing claims made just beside the point, accept them.

    The caller vouches for the claims that `lines_at` gives beside the point.
    """
    points = comparisons[0].lines.problem.points
    claims = np.concatenate([c.claims.ravel() for c in comparisons])
    status = np.concatenate([c.status.ravel() for c in comparisons])
    low, high = np.full(claims.shape, np.inf), np.full(claims.shape, -np.inf)
    among = np.zeros(claims.shape, bool)
    for draw in range(MOST_SHAKES):
        try:
            beside = np.concatenate([x.claims.ravel() for x in lines_at(shaken(points, draw))])
            low, high = np.fmin(low, beside), np.fmax(high, beside)
        except Exception:  # The shake left the function's domain.
            continue
        gap = high - low
        jumps = gap > 1e-3 * np.maximum(np.abs(low), np.abs(high))
        among = jumps & (low - 1e-4 * gap <= claims) & (claims <= high + 1e-4 * gap)
        if among[status >= UNSEEN].all() or (draw >= FEWEST_SHAKES and not jumps.any()):
            break
    if among[status == WRONG].all():
        for comparison in comparisons:
            own, among = np.split(among, [comparison.claims.size])
            comparison.status[own.reshape(comparison.claims.shape) & (comparison.status > KINK)] = (
                KINK
            )
            comparison.worst = int(comparison.status.max(initial=0))
