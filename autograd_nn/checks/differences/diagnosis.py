"""From comparisons to what a report says: rows and the worst entry."""

from __future__ import annotations

import numpy as np

from autograd_nn.checks.differences.comparison import FIRST_STEP, Comparison
from autograd_nn.checks.differences.directions import Lines
from autograd_nn.checks.differences.problem import Problem
from autograd_nn.checks.differences.richardson import UNSEEN, WRONG
from autograd_nn.checks.report import Entry, Report, Row, Verdict


def unrepeatable(problem: Problem) -> Report | None:
    """The report for a function that does not give the same result again, or None."""
    again, first = np.asarray(problem.function(problem.points)), problem.value
    # Threads may add in another order, which changes the last digits.
    if again.tobytes() == first.tobytes() or (
        again.shape == first.shape and np.allclose(again, first, 1e-14, 0, equal_nan=True)
    ):
        return None
    return Report(
        "inconclusive",
        "The function changes from call to call, so its differences mean nothing. Draws from "
        "this library, np.random and random are replayed, but a counter, a clock or a Generator "
        "of its own is not. Create or seed such state inside the function.",
    )


def row_of(name: str, comparison: Comparison, order: int = 1, narrows: bool = True) -> Row:
    lines = comparison.lines
    method = "every entry" if lines.directions is None else "random directions"
    verdicts: dict[int, Verdict] = {WRONG: "fail", UNSEEN: "inconclusive"}
    verdict = verdicts.get(comparison.worst, "pass")
    return Row(
        name, lines.point.shape, order, verdict, method, worst_entry(comparison, None, narrows)
    )


def listed(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > 6:
        names = [*names[:5], f"{len(names) - 5} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def worst_entry(
    comparison: Comparison, status: int | None = None, narrows: bool = True
) -> Entry | None:
    """The worst entry. A wrong slope along a random direction is narrowed to one element."""
    if not comparison.claims.size:
        return None
    lines = comparison.lines
    line, reading = comparison.worst_entry(status)
    output = None if lines.seeds is not None else _index(reading, lines.problem.value.shape)
    element: int | None = line
    claimed = comparison.claims[line, reading]
    if comparison.worst == WRONG and lines.seeds is None:
        # The claims came from other seeds than 1, which shows if a rule is not linear in g.
        gradient = _gradient(lines, seed_of(lines, reading))
        directions = lines.directions
        claimed = gradient[line] if directions is None else gradient @ directions[line].ravel()
    if lines.directions is not None:
        element = None
        narrows &= comparison.worst == WRONG and not comparison.is_coarse
        if narrows and (found := _narrow(lines, line, reading)):
            element, comparison = found
            line = reading = 0
            claimed = comparison.claims[0, 0]
    return Entry(
        None if element is None else _index(element, lines.point.shape),
        output,
        None if element is None else float(lines.point.flat[element]),
        float(claimed),
        float(comparison.numerical[line, reading]),
        float(comparison.margins[line, reading]),
    )


def seed_of(lines: Lines, reading: int) -> np.ndarray:
    """The seed whose product with the output is this reading."""
    if lines.seeds is not None:
        return lines.seeds[reading]
    return (np.arange(lines.value.size) == reading).astype(float)


def _gradient(lines: Lines, seed: np.ndarray) -> np.ndarray:
    problem = lines.problem
    problem.function(problem.points)  # A rule may read what the latest forward call left behind.
    return np.ravel(problem.pullback(seed.ravel())[lines.argument])


def _index(flat: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flat, shape)))


def _narrow(lines: Lines, line: int, reading: int) -> tuple[int, Comparison] | None:
    """Halve the direction again and again, keeping the half that misses by more."""
    assert lines.directions is not None
    problem, argument, point = lines.problem, lines.argument, lines.point
    seeds = seed_of(lines, reading)[None]
    gradient = _gradient(lines, seeds[0])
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
    found = Comparison(along(start, stop)).refine()
    found.claims = found.claims / direction[start]
    found.numerical /= direction[start]
    found.margins /= abs(direction[start])
    return (start, found) if found.worst == WRONG else None
