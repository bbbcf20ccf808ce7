"""Richardson extrapolation: a slope from many step sizes, with an error that is measured.

Every array here has a row for each step, smallest first, and a column for each function.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

EPS = float(np.finfo(np.float64).eps)
TINY = 16 * float(np.finfo(np.float64).smallest_subnormal)

RESOLUTION = 1e-6  # An entry is confirmed only if an error of this relative size would have shown.
NEGLIGIBLE = 1e-7  # A smaller relative difference is put down to the rounding in a rule.
SAFETY = 8  # A claim is refuted only if it misses by this many times the estimated error.

# Steps in a ratio of exactly 2 would all round alike, and fall in time with periodic functions.
RATIO = 2.13
LEVELS = 4  # of Richardson extrapolation
WARM_UP = 3  # The shortest steps only measure the noise.


# What differences say about one claimed derivative, from best to worst.
RIGHT = 0
KINK = 1  # The slopes to the left and right differ, and the claim is one of them or between.
SMALL = 2  # Too small to confirm, but any error is negligible beside the other entries.
UNSEEN = 3  # Neither confirmed nor refuted.
WRONG = 4


class Samples(NamedTuple):
    """Values of some functions around one point."""

    steps: np.ndarray  # (steps, 1)
    centre: np.ndarray  # (functions,)
    rise: np.ndarray  # f(x + step) - f(x)
    fall: np.ndarray  # f(x) - f(x - step)
    size: float  # |x|, or a typical size if x is 0


class Slope(NamedTuple):
    value: np.ndarray
    error: np.ndarray  # the likely error
    margin: np.ndarray  # a generous bound on it


def confirms(
    value: np.ndarray, error: np.ndarray, claim: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """Whether an estimate agrees with the claim, and is sharp enough for that to mean something."""
    miss = np.abs(value - claim)
    return (miss <= NEGLIGIBLE * size + error) & (miss + 2 * error < 0.9 * RESOLUTION * size)


def refutes(value: np.ndarray, margin: np.ndarray, claim: np.ndarray) -> np.ndarray:
    return np.abs(value - claim) > margin + NEGLIGIBLE * np.abs(value)


def richardson(quotients: np.ndarray, steps: np.ndarray, power: int) -> tuple[np.ndarray, ...]:
    """Extrapolate each run of steps to step 0, and say by how much the results still move.

    The quotients' error is a series in `step ** power`. Row k comes from steps k to k + LEVELS.
    """
    table = lower = quotients
    for level in range(1, LEVELS + 1):
        lower = table[:-1]
        table = lower + (lower - table[1:]) / ((steps[level:] / steps[:-level]) ** power - 1)
    movement = np.abs(table - lower)
    movement[1:] = np.maximum(movement[1:], np.abs(table[1:] - table[:-1]))
    return table, movement


def estimate(
    samples: Samples, side: int, claim: np.ndarray, size: np.ndarray
) -> tuple[Slope, np.ndarray]:
    """The slope from the right (`side` 1), the left (-1) or both (0); NaN where there is none.

    The second result says where f moves in low stairs.
    """
    steps, centre, rise, fall, reach = samples
    change = (rise + fall) / 2 if side == 0 else rise if side > 0 else fall
    values, movement = richardson(change / steps, steps, 1 if side else 2)
    steps = steps[:-LEVELS]
    swing = np.abs(change) if side else np.maximum(np.abs(rise), np.abs(fall))

    # Noise in f is the same at every step, and truncation only grows. So the largest movement
    # up to a step, in units of f, covers both, and no step looks exact by luck.
    noise = np.fmax.accumulate(np.where(np.isfinite(movement), movement * steps, 0))
    rounding = EPS * (np.abs(centre) + swing[:-LEVELS]) + TINY
    errors = np.maximum(noise / 2, rounding / 2) / steps
    errors[:WARM_UP] = errors[~np.isfinite(movement)] = np.inf
    # What f computes from x is rounded too, which acts like a shift of x.
    shift = EPS * reach * np.where(np.isfinite(claim), np.abs(claim), 0)
    margins = SAFETY * (2 * errors + shift / steps)

    # A long step may span a kink or many waves, and then gives a sharp but unrelated slope.
    # So a step counts only while it agrees with all the shorter ones.
    floor = np.fmax.accumulate(values - margins)
    ceiling = np.fmin.accumulate(values + margins)
    ranks = np.where((floor > ceiling) | ~np.isfinite(margins), np.inf, margins)
    columns = np.arange(len(centre))
    best = ranks.argmin(0)
    refuted = refutes(values[best, columns], margins[best, columns], claim)

    confirming = confirms(values, errors, claim, size)
    sharp = np.where(confirming & np.isfinite(ranks), errors, np.inf)
    best = np.where(~refuted & np.isfinite(sharp.min(0)), sharp.argmin(0), best)

    slope = np.array([values, errors, margins])[:, best, columns]

    # Rounding inside f, as in (1 + x) - 1, makes stairs whose treads fool the short steps, so the
    # sharpest of the rejected long steps gets a hearing. Stairs, unlike a kink, are low, and throw
    # the estimates to both sides of their trend.
    rejected = np.isinf(ranks) & np.isfinite(margins) & (margins < 0.1 * np.abs(values))
    coarse = np.where(rejected, margins / np.abs(values), np.inf).argmin(0)
    trend = np.array([values, errors, margins])[:, coarse, columns]
    strays = np.where(np.arange(len(steps))[:, None] < coarse, values - trend[0], 0)
    jitters = np.minimum((strays > trend[2]).sum(0), (strays < -trend[2]).sum(0)) > 3
    height = np.where(rejected.any(0), noise[coarse, columns] / np.maximum(np.abs(centre), 1), 1)
    like_float64, like_float32 = height < 1e-11, jitters & (height < 1e-5)
    stairs = jitters & like_float64 & (refuted | (claim == 0))
    stairs |= like_float32 & refuted & (swing[WARM_UP] == 0)
    # On less evidence the trend cannot confirm a claim, but can save it from being refuted.
    disputed = refuted & ~stairs & (like_float64 | like_float32)
    disputed &= ~refutes(trend[0], trend[2], claim)
    trend[1:, disputed] = np.maximum(trend[2], RESOLUTION * np.abs(trend[0]))[disputed]
    value, error, margin = np.where(stairs | disputed, trend, slope)

    # A slope that moves f by less than its rounding may come and go between any two samples.
    extent = np.where(np.abs(value) > margin, max(reach, 1), reach)
    margin = np.maximum(margin, 4 * SAFETY * EPS * np.abs(centre) / extent)

    # No slope can be had where f jumps or oscillates even between the closest samples.
    finest = noise[WARM_UP]
    widest = np.fmax.reduce(np.where(np.isfinite(swing), swing, 0))
    erratic = (finest > 1e-3 * widest) & (finest > 1e-9 * np.abs(centre))
    # Far from 0, whole waves fit between two floats, and their samples may look smooth.
    erratic |= (reach > 1e12) & (np.abs(claim) * steps[0] > 1e-3 * widest)
    lost = (erratic & ~confirms(value, error, claim, size)) | ~np.isfinite(margin)
    return Slope(np.where(lost, np.nan, value), error, margin), stairs | (disputed & jitters)


def judge(
    samples: Samples, claim: np.ndarray, size: np.ndarray, peers: np.ndarray, sums: bool
) -> tuple[np.ndarray, Slope]:
    """The status of each claimed slope, and the estimate that it rests on.

    `size` is what an error is measured against, and `peers` the size of the entries beside it.
    `sums` says that each claim adds up many entries, and so need not lie between the two slopes
    at a kink, nor be right if it does.
    """
    (left, central, right), stairs = zip(
        *(estimate(samples, side, claim, size) for side in (-1, 0, 1)), strict=True
    )

    # At a stationary point all entries are 0, so the slope a short way off sets the scale.
    away = np.searchsorted(samples.steps[:, 0], 0.1 * max(samples.size, 1)) - 1
    swing = np.fmax(np.abs(samples.rise[away]), np.abs(samples.fall[away]))
    flat = (samples.rise[WARM_UP] == 0) & (samples.fall[WARM_UP] == 0) & (claim == 0)
    scale = np.fmax(np.fmax(peers, swing / samples.steps[away]), flat / max(samples.size, 1))

    def status_by(slope: Slope) -> np.ndarray:
        status = np.full(claim.shape, UNSEEN, np.int8)
        small = np.abs(slope.value - claim) + slope.margin <= RESOLUTION * scale
        status[small] = SMALL
        status[small & flat | confirms(slope.value, slope.error, claim, size)] = RIGHT
        status[refutes(slope.value, slope.margin, claim)] = WRONG
        return status

    status, on_left, on_right = status_by(central), status_by(left), status_by(right)

    bends = np.abs(right.value - left.value) > 100 * (left.margin + right.margin)
    bends &= ~np.any(stairs, 0)
    between = (left.value < claim) != (right.value < claim)
    touches = (on_left != WRONG) | (on_right != WRONG)
    at_kink = np.where(between | touches, KINK, WRONG)[bends]
    status[bends] = UNSEEN if sums else at_kink
    nearer = np.where(np.abs(left.value - claim) < np.abs(right.value - claim), *(left, right))
    slope = np.where(bends, nearer, central)

    # At a jump, or at the edge of the domain, one side is all that there is.
    for own, by_own, other in ((left, on_left, right), (right, on_right, left)):
        alone = np.isnan(other.value) & np.isnan(central.value)
        status[alone] = np.where(by_own <= SMALL, KINK, by_own)[alone]
        slope = np.where(alone, own, slope)

    # A central difference never looks at f(x), so it misses a value that stands alone.
    isolated = np.isnan(left.value) & np.isnan(right.value) & (status == WRONG)
    status[isolated], slope[0, isolated] = UNSEEN, np.nan

    known = slope[2] <= 1e-3 * np.fmax(np.abs(slope[0]), np.where(np.isnan(claim), scale, 0))
    known &= ~np.isnan(slope[0])
    status[~np.isfinite(claim)] = np.where(known, WRONG, UNSEEN)[~np.isfinite(claim)]
    return status, Slope(*slope)
