"""Functions that round on the inside, as float32 arithmetic within a float64 function does.

Such a function moves in stairs. Short steps stay on one tread, and give a sharp slope that is not
the one meant. So the stairs' height is measured, and slopes come from fits across many of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from autograd_nn.checks.differences.comparison import Comparison
from autograd_nn.checks.differences.directions import Lines, output_weights
from autograd_nn.checks.differences.problem import Points, Problem, weights
from autograd_nn.checks.differences.richardson import EPS, RIGHT, SAFETY, SMALL, UNSEEN, WRONG

# Beside the largest entry, an error of this size must have shown for a blurred entry to pass.
COARSE_RESOLUTION = 1e-3
WIDTHS = (1e-6, 3e-5, 1e-3, 3e-2)  # Relative steps, of which the last crosses stairs of float16.
HIGHEST_STAIR = 1e-2  # beside the function's size. A higher one, as of `floor`, is meant.

# A fit's samples on each side. They are uneven, so that they do not fall in time with the stairs.
_PLACES = (np.arange(1, 17) - 0.4 * np.abs(weights((16,), 3))) / 16
_BOTH_SIDES = np.concatenate([-_PLACES[::-1], [0], _PLACES])
_SHARES = (np.diff(_BOTH_SIDES)[:-1] / (_BOTH_SIDES[2:] - _BOTH_SIDES[:-2]))[:, None]
_PROBES = _BOTH_SIDES[[0, 2, 5, 9, 13, 16, 19, 23, 27, 30, 32]]
_PROBE_POWERS = np.vander(_PROBES, 8, increasing=True)
_PROBE_SOLUTION = np.linalg.pinv(_PROBE_POWERS)

Along = Callable[[float], np.ndarray]
LinesAt = Callable[[Points], list[Lines]]


@cache
def _least_squares(side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    used = side * _BOTH_SIDES >= 0
    powers = np.vander(_BOTH_SIDES[used], 3 if side else 6, increasing=True)
    return used, powers, np.linalg.pinv(powers)


def _fit(values: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray, float]:
    """A polynomial's slope at 0, its largest residual, and how much noise the slope takes on.

    It is fitted to the values on the right (`side` 1), on the left (-1) or on both sides (0).
    """
    used, powers, solution = _least_squares(side)
    coefficients = solution @ values[used]
    misfit = np.abs(values[used] - powers @ coefficients).max(0)
    return coefficients[1], misfit, float(np.linalg.norm(solution[1]))


def _along(problem: Problem, directions: Points) -> Along:
    """The change in the flat output along a line that may move every argument."""

    def change(t: float) -> np.ndarray:
        points = [np.asarray(x + t * v) for x, v in zip(problem.points, directions, strict=True)]
        return problem.at(points) - problem.value.ravel()

    return change


def _jump(f: Callable[[float], float], start: float, stop: float, size: float) -> float:
    """The height of a jump in f that is beyond float64's rounding of `size`, or 0.

    Halving the interval shrinks all else, such as bends, kinks and waves, but not a jump.
    """
    low, high = f(start), f(stop)
    tread = (f(start + 1e-10) - low) / 1e-10
    floor = max(1000 * EPS * (size + abs(tread)), 1e-5 * abs(high - low - tread * (stop - start)))
    while abs(excess := high - low - tread * (stop - start)) > floor:
        if stop - start < 10 * EPS:
            return abs(excess) if abs(high - low) > floor else 0
        middle = (start + stop) / 2
        value = f(middle)
        if abs(value - low - tread * (middle - start)) > abs(excess) / 2:
            stop, high = middle, value
        else:
            start, low = middle, value
    return 0


def _is_smooth(f: Callable[[float], float], size: float) -> bool:
    """Whether a polynomial fits f on [-1, 1] far more closely than the least jump that counts.

    This spares most functions the bisection, which takes four times as many calls.
    """
    values = np.array([f(t) if t else 0.0 for t in _PROBES])
    coefficients = _PROBE_SOLUTION @ values
    misfit = np.abs(values - _PROBE_POWERS @ coefficients).max()
    return bool(misfit <= max(10 * EPS * size, 1e-7 * abs(coefficients[2])))


def _stair_height(problem: Problem, along: Along, width: float) -> float:
    """The height of jumps that come in two or more of four stretches. One alone is meant."""
    seed = output_weights(problem, 0)
    size = np.abs(seed * problem.value.ravel()).sum()
    if _is_smooth(lambda t: seed @ along(2 * width * t), size):
        return 0
    scale = max(size, 1, *(np.abs(x).max(initial=0) for x in problem.points))
    starts = width * (np.array([-2, -1, 0, 1]) + 0.01)
    heights = (_jump(lambda t: seed @ along(t), start, start + width, size) for start in starts)
    found = list(filter(None, heights))
    return float(np.median(found)) if len(found) > 1 and max(found) < HIGHEST_STAIR * scale else 0


def rounding_in(problem: Problem, widths: Sequence[float] = WIDTHS) -> np.ndarray | None:
    """How far rounding moves each output, if that is far more than float64 would."""
    looks = []
    # A small input may be rounded by itself, or only as part of a sum of ordinary size.
    for floor in (0, 1):
        sizes = [np.maximum(np.abs(x), floor) for x in problem.points]
        along = _along(problem, [x * weights(x.shape, 20 + i) for i, x in enumerate(sizes)])
        looks += [(along, width, _stair_height(problem, along, width)) for width in widths]
    highest = max(height for _, _, height in looks)
    if not highest:
        return None
    first = next(i for i, (_, _, height) in enumerate(looks) if height > highest / 30)
    noise, seed = np.zeros(problem.value.size), np.abs(output_weights(problem, 0))
    crowd = np.sqrt(sum(x.size for x in problem.points))  # Each element may add stairs of its own.
    for i, (along, width, _) in enumerate(looks):
        values = np.array([along(2 * width * t) for t in _BOTH_SIDES])
        _, powers, solution = _least_squares(0)
        residuals = values - powers @ (solution @ values)
        misfit = np.abs(residuals).max(0)
        # Wider looks take in more stairs, but also kinks and bends, which are higher and smoother.
        between = (1 - _SHARES) * residuals[:-2] + _SHARES * residuals[2:]
        rough = np.median(np.abs(residuals[1:-1] - between), 0) > misfit / 8
        counts = (i == first) | (misfit * seed < 10 * highest * np.where(rough, crowd, 1))
        noise = np.fmax(noise, np.where(counts, misfit, 0))
    return noise


def is_ill_conditioned(problem: Problem) -> bool:
    """Whether a change in the inputs' last digits moves the output a million times as much."""
    directions = [x * weights(x.shape, 20 + i) for i, x in enumerate(problem.points)]
    change = _along(problem, directions)(1e-12)
    value = problem.value.ravel()
    return not np.all(np.abs(change) <= 1e-6 * np.abs(value), where=value != 0)


def reconsider(comparisons: list[Comparison], lines_at: LinesAt | None) -> bool:
    """Judge again if the function rounds, or the claims that `lines_at` gives do. Says if so."""
    problem = comparisons[0].lines.problem
    noise = rounding_in(problem)
    rounds = noise is not None
    for comparison in comparisons:
        if noise is not None:
            refit(comparison, noise)
        near = comparison.misses <= HIGHEST_STAIR * comparison.peers
        if lines_at and comparison.worst == WRONG and near[comparison.status == WRONG].all():
            blur = rounding_in(_claims_as_function(comparison, lines_at))
            rounds |= blur is not None and allow_for(comparison, blur.reshape(near.shape))
    return rounds


def _claims_as_function(comparison: Comparison, lines_at: LinesAt) -> Problem:
    lines = comparison.lines
    return Problem(
        lines.problem.points,
        lines.claims,
        lambda points: lines_at(points)[lines.argument].claims,
        lambda seed: [],
        lines.problem.cost,
    )


def refit(comparison: Comparison, noise: np.ndarray) -> None:
    """Judge the claims again, from fits across the stairs. Those that pass become `SMALL`."""
    lines = comparison.lines
    if lines.seeds is not None:
        noise = np.hypot.reduce(lines.seeds * noise, axis=1)
    noise = np.maximum(noise, EPS * np.abs(lines.centre))
    numerical, margins = np.empty((2, *lines.claims.shape))
    for line, claims in enumerate(lines.claims):
        (left, centre, right), errors = _slopes(lines, line, noise)
        numerical[line], margins[line] = centre, errors[1]
        # At a kink the slopes on the two sides differ, and any claim between them is sound.
        bends = np.abs(right - left) > (errors[0] + errors[2]) / SAFETY
        between = (np.fmin(left - errors[0], right - errors[2]) <= claims) & (
            claims <= np.fmax(left + errors[0], right + errors[2])
        )
        miss = np.abs(centre - claims)
        margins[line] = np.where(bends & between, np.fmax(errors[1], miss), errors[1])
    # A claim that short steps confirmed is the slope of the tread, which is not plainly wrong.
    confirmed = comparison.status == RIGHT
    refuted = ~(np.abs(numerical - lines.claims) <= margins) & np.isfinite(margins)
    news = refuted | ~confirmed
    comparison.numerical = np.where(news, numerical, comparison.numerical)
    comparison.margins = np.where(news, margins, comparison.margins)
    _grade(comparison, news, refuted & ~confirmed)


def _slopes(lines: Lines, line: int, noise: np.ndarray) -> np.ndarray:
    """Slopes from the left, both sides and the right, and their margins, at the best reach."""
    size = abs(lines.places[line]) or lines.scales[line]
    best = np.full((2, 3, len(noise)), np.inf)
    growing = np.ones(len(noise), bool)
    reach = 1e-5 * max(size, 1e-8)
    while growing.any() and reach < 2 * max(size, 1):
        rise, fall = lines.changes([line] * len(_PLACES), reach * _PLACES)
        values = np.concatenate([-fall[::-1], np.zeros((1, len(noise))), rise])
        fits = [_fit(values, side) for side in (-1, 0, 1)]
        found = np.array(
            [(slope, SAFETY * gain * np.maximum(misfit, noise)) for slope, misfit, gain in fits]
        ).swapaxes(0, 1)
        # A longer reach may span a kink or a wave, and then the polynomial no longer fits.
        growing &= fits[1][1] <= 3 * noise
        best = np.where(growing, found / reach, best)
        reach *= 3.3
    return best


def allow_for(comparison: Comparison, noise: np.ndarray) -> bool:
    """Excuse the misses that this much noise in the claims explains, and say if there were any."""
    margins = comparison.margins + SAFETY * noise
    excused = (comparison.status > SMALL) & (comparison.misses <= margins)
    comparison.margins = np.where(excused, margins, comparison.margins)
    _grade(comparison, excused, np.zeros_like(excused))
    return bool(excused.any())


def _grade(comparison: Comparison, chosen: np.ndarray, refuted: np.ndarray) -> None:
    sharp = comparison.misses + comparison.margins <= COARSE_RESOLUTION * comparison.peers
    agrees = comparison.misses <= comparison.margins
    status = np.where(refuted, WRONG, np.where(sharp & agrees, SMALL, UNSEEN))
    comparison.status[chosen] = status[chosen]
    comparison.is_coarse |= bool(chosen.any())
    comparison.worst = int(comparison.status.max(initial=RIGHT))
