"""From a comparison to what a person wants of it: the worst entry, and a guess at the slip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autograd_nn.checks.comparison import FIRST_STEP, WRONG, Comparison
from autograd_nn.checks.lines import Lines, output_weights, random_directions
from autograd_nn.checks.report import Entry


def worst_entry(comparison: Comparison, status: int | None = None) -> Entry | None:
    """The worst entry. A wrong slope along a random direction is narrowed to one element."""
    if not comparison.claims.size:
        return None
    lines = comparison.lines
    line, reading = comparison.worst_entry(status)
    output = None if lines.seeds is not None else _index(reading, lines.problem.value.shape)
    element: int | None = line
    if lines.directions is not None:
        element = None
        if comparison.worst == WRONG and (found := _narrow(lines, line, reading)):
            element, comparison = found
            line = reading = 0
    return Entry(
        None if element is None else _index(element, lines.point.shape),
        output,
        None if element is None else float(lines.point.flat[element]),
        float(comparison.claims[line, reading]),
        float(comparison.numerical[line, reading]),
        float(comparison.margins[line, reading]),
    )


def seed_of(lines: Lines, reading: int) -> np.ndarray:
    """The seed whose product with the output is this reading."""
    if lines.seeds is not None:
        return lines.seeds[reading]
    return (np.arange(lines.value.size) == reading).astype(float)


def _index(flat: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return (
        (flat,)[: len(shape)] if len(shape) < 2 else tuple(map(int, np.unravel_index(flat, shape)))
    )


def _narrow(lines: Lines, line: int, reading: int) -> tuple[int, Comparison] | None:
    """Halve the direction again and again, keeping the half that misses by more."""
    assert lines.directions is not None
    problem, argument, point = lines.problem, lines.argument, lines.point
    seeds = seed_of(lines, reading)[None]
    problem.function(problem.points)  # A rule may read what the latest forward call left behind.
    gradient = problem.pullback(seeds[0])[argument].ravel()
    direction = lines.directions[line].ravel()

    def along(start: int, stop: int) -> Lines:
        part = np.zeros(point.size)
        part[start:stop] = direction[start:stop]
        claim = np.array([[gradient[start:stop] @ direction[start:stop]]])
        return Lines(problem, argument, [part.reshape(point.shape)], seeds, claim, np.abs(claim))

    def miss(span: tuple[int, int]) -> float:
        part = along(*span)
        rise, fall = part.changes([0], np.array([FIRST_STEP]))
        gap = np.abs(rise + fall - 2 * FIRST_STEP * part.claims) - np.abs(rise - fall)
        return np.nan_to_num(gap.item(), nan=np.inf)

    start, stop = 0, point.size
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = max((start, middle), (middle, stop), key=miss)
    found = Comparison(along(start, stop)).climb()
    found.claims = found.claims / direction[start]
    found.numerical /= direction[start]
    found.margins /= abs(direction[start])
    return (start, found) if found.worst == WRONG else None


def hint(comparison: Comparison) -> str | None:
    """The common slip that would explain a wrong claim, if there is one."""
    wrong = comparison.status == WRONG
    claims, numerical = comparison.claims, comparison.numerical
    if not np.isfinite(claims[wrong]).all():
        return "it gives inf or NaN where the slope is finite"
    if not claims.any():
        return "always zero"
    # Entries that were only glanced at may be off for reasons of their own, so they get no vote.
    sure = wrong | ((comparison.status == 0) & (claims != 0))
    factor = (claims / numerical)[wrong][(np.abs(numerical) / comparison.margins)[wrong].argmax()]
    slack = 1e-3 * abs(factor - 1) * np.abs(numerical) + max(abs(factor), 1) * comparison.margins
    if (
        factor
        and np.isfinite(factor)
        and (np.abs(claims - factor * numerical) <= slack)[sure].all()
    ):
        if abs(factor + 1) < 1e-6:
            return "sign flipped"
        return f"off by a constant factor: {factor:.7g} times the right value"
    if _is_transposed(comparison.lines):
        return "transposed: a matrix is used where its transpose belongs"
    return None


def _is_transposed(lines: Lines) -> bool:
    problem, argument = lines.problem, lines.argument
    seed, direction = output_weights(problem, 0), random_directions(lines.point)[0]
    ahead, behind = (
        problem.moved(argument, lines.point + step * direction) for step in (1e-5, -1e-5)
    )
    slope = seed @ (ahead - behind) / 2e-5
    problem.function(problem.points)
    return any(
        abs(candidate - slope) < 1e-5 * abs(slope)
        for candidate in _transposed_slopes(lines, seed.reshape(problem.value.shape), direction)
    )


def _transposed_slopes(lines: Lines, seed: np.ndarray, direction: np.ndarray) -> Iterator[float]:
    """`seed · J · direction` as claimed, with a transposition undone in each possible place."""

    def gradient(g: np.ndarray) -> Any:
        return lines.problem.pullback(g.ravel())[lines.argument]

    if direction.ndim > 1:
        yield np.vdot(gradient(seed), direction.mT)
    if seed.ndim > 1:
        yield np.vdot(gradient(seed.mT), direction)
    if seed.size == direction.size:
        yield np.vdot(gradient(direction), seed)
