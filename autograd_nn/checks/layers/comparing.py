"""A trial against differences, in few calls: hand-written layers are slow, and full of kinks."""

from __future__ import annotations

from functools import cache, partial

import numpy as np

from autograd_nn.checks.differences.comparison import FIRST_STEP, Comparison
from autograd_nn.checks.differences.directions import Lines, projected_lines
from autograd_nn.checks.differences.problem import Points, Problem
from autograd_nn.checks.differences.richardson import EPS, RIGHT, SMALL, UNSEEN, WRONG
from autograd_nn.checks.differences.rounding import (
    COARSE_RESOLUTION,
    HIGHEST_STAIR,
    WIDTHS,
    allow_for,
    refit,
    rounding_in,
)
from autograd_nn.checks.layers.trial import Trial


def compare(trial: Trial, points: Points | None = None, far: bool = False) -> list[Comparison]:
    """With `far`, slopes that short steps cannot tell from rounding get long ones."""
    problem = trial.problem(points)
    lines = projected_lines(problem)
    _measure_zeros_against_the_rest(lines)
    found = list(map(Comparison, lines))
    doubtful = [x for x in found if x.worst != RIGHT and not _agrees_at_a_short_step(x)]
    rounding = cache(partial(_rounding, problem))
    for comparison in doubtful:
        # Looking for stairs takes many calls where there are kinks, so it needs a reason.
        if not (_is_rough(comparison) and rounding() is not None):
            _accept_blurred(comparison.refine(far=False))
            if far and comparison.worst == UNSEEN:
                _accept_blurred(comparison.refine())
            is_near = (comparison.misses < HIGHEST_STAIR * comparison.peers).all()
            if comparison.worst != WRONG or not is_near:
                continue
        if (noise := rounding()) is not None:
            refit(comparison, noise)
    if any(comparison.worst == WRONG for comparison in found):
        _allow_for_narrow_claims(trial, found)
    for comparison in found:
        if comparison.worst == WRONG and _is_faint(comparison):
            comparison.withdraw_refutations()
    return found


def _rounding(problem: Problem) -> np.ndarray | None:
    """A faint slope crosses few stairs of float32 in a short step, and seems to have lower ones."""
    value = problem.value.ravel()
    floor = np.finfo(np.float32).eps * np.abs(value) / 2
    near = problem.at([x * (1 + 1e-3 * np.pi) for x in problem.points])
    is_narrow = (
        all(np.array_equal(x, x.astype(np.float32)) for x in (value, near))
        and (value != near).any()
    )
    noise = rounding_in(problem, WIDTHS[1:2])
    return noise if not is_narrow else floor if noise is None else np.maximum(noise, floor)


def _is_faint(comparison: Comparison) -> bool:
    """Whether the short steps may have moved the output by less than it is rounded by."""
    lines, wrong = comparison.lines, comparison.status == WRONG
    if (comparison.misses * FIRST_STEP < 10 * EPS * np.abs(lines.centre))[wrong].all():
        return True
    if not (np.abs(comparison.numerical) <= comparison.margins)[wrong].all():
        return False
    rise, fall = lines.changes(list(range(len(wrong))), np.full(len(wrong), 0.3))
    return bool((np.abs(rise) + np.abs(fall) > 0.01 * np.abs(lines.claims))[wrong].any())


def _allow_for_narrow_claims(trial: Trial, found: list[Comparison]) -> None:
    """One gradient that is stored in float32 may have gone into all the others."""
    claims = trial.gradients(np.ones(found[0].lines.value.size), found[0].lines.problem.points)
    if any(x is not None and x.dtype == np.float32 for x in claims):
        for comparison in found:
            allow_for(comparison, np.finfo(np.float32).eps * comparison.peers)


def _is_rough(comparison: Comparison) -> bool:
    """Whether the first differences look as those of a function in float32 do."""
    jitters = np.abs(comparison.bends) > 1e-5 * np.abs(comparison.lines.centre)
    return bool((jitters | (comparison.numerical == 0)).any())


def _agrees_at_a_short_step(comparison: Comparison) -> bool:
    """One that crosses no kink, and is blurred by rounding alone. It spares `refine` many."""
    lines, step = comparison.lines, FIRST_STEP / 30
    rise, fall = lines.changes(list(range(len(lines.claims))), np.full(len(lines.claims), step))
    slopes, margins = (rise + fall) / (2 * step), 2 * EPS * np.abs(lines.centre) / step
    if not ((np.abs(slopes - lines.claims) <= margins) & (margins < 1e-4 * comparison.peers)).all():
        return False
    comparison.numerical, comparison.margins = slopes, np.broadcast_to(margins, slopes.shape).copy()
    comparison.status[:], comparison.worst = SMALL, SMALL
    return True


def _accept_blurred(comparison: Comparison) -> None:
    """Among the many kinks of a network, only steps that leave few digits stay clear of them."""
    is_close = comparison.misses + comparison.margins <= COARSE_RESOLUTION * comparison.lines.sizes
    comparison.status[is_close & (comparison.status == UNSEEN)] = SMALL
    comparison.worst = int(comparison.status.max())


def _measure_zeros_against_the_rest(every: list[Lines]) -> None:
    """The gradient of a bias before a normalisation is 0, which has no size to measure by."""
    largest = max(np.max(x.sizes, initial=0, where=np.isfinite(x.sizes)) for x in every)
    for lines in every:
        if lines.sizes.max(initial=0) < 1e-11 * largest:
            lines.sizes = np.minimum(
                np.full(lines.sizes.shape, 0.1 * largest), np.abs(lines.centre)
            )
