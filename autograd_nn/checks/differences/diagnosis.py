"""From comparisons to what a report says: rows, the worst entry, and a guess at the slip."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from autograd_nn.checks.differences.comparison import FIRST_STEP, Comparison
from autograd_nn.checks.differences.directions import Lines, output_weights, random_directions
from autograd_nn.checks.differences.problem import Points, Problem, step_scales
from autograd_nn.checks.differences.richardson import RIGHT, SMALL, UNSEEN, WRONG
from autograd_nn.checks.report import Entry, Report, Row, Verdict

# The same function and rules, compared at other points; nothing if it has no value there.
CompareAt = Callable[[Points], list[Comparison]]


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


def row_of(name: str, comparison: Comparison, order: int = 1) -> Row:
    lines = comparison.lines
    method = "every entry" if lines.directions is None else "random directions"
    verdicts: dict[int, Verdict] = {WRONG: "fail", UNSEEN: "inconclusive"}
    verdict = verdicts.get(comparison.worst, "pass")
    return Row(name, lines.point.shape, order, verdict, method, worst_entry(comparison))


def listed(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > 6:
        names = [*names[:5], f"{len(names) - 5} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def worst_entry(comparison: Comparison, status: int | None = None) -> Entry | None:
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
        narrows = comparison.worst == WRONG and not comparison.is_coarse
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


def hint(comparison: Comparison, compare_at: CompareAt | None = None) -> str | None:
    """The common slip that would explain a wrong claim, if the numbers show one."""
    if not np.isfinite(comparison.claims[comparison.status == WRONG]).all():
        return "it gives inf or NaN where the slope is finite"
    if misuse := _misuse_of_g(comparison.lines):
        return misuse
    factor, error = _factor(comparison)
    if _is_scaled(comparison, factor):
        if abs(factor + 1) < 1e-6 + min(error, 0.1):
            return "sign flipped"
        # Any one number is some multiple of any other.
        if _has_several_numbers(comparison) or _is_scaled_elsewhere(comparison, factor, compare_at):
            if not factor:
                return "always zero"
            digits = int(np.clip(1 - np.log10(error / abs(factor)), 1, 7))
            return f"off by a constant factor: {factor:.{digits}g} times the right value"
    if _is_transposed(comparison.lines):
        return "transposed: a matrix is used where its transpose belongs"
    return None


def _misuse_of_g(lines: Lines) -> str | None:
    first, second = (output_weights(lines.problem, draw) for draw in (0, 1))
    a, b, combined = (_gradient(lines, g) for g in (first, second, 2.5 * first - 0.7 * second))
    if a.any() and np.array_equal(a, b) and np.array_equal(a, combined):
        return "it ignores g, the gradient of its output; a rule gives g times the derivative"
    if np.abs(2.5 * a - 0.7 * b - combined).max() > 1e-2 * (np.abs(a) + np.abs(b)).max():
        return "it is not linear in g; a rule gives g times the derivative, and nothing more"
    return None


def _factor(comparison: Comparison) -> tuple[float, float]:
    """Claim over slope where a wrong claim's slope is known best, and the error in that ratio."""
    wrong = comparison.status == WRONG
    blur = (comparison.margins / np.abs(comparison.numerical))[wrong]
    factor = (comparison.claims / comparison.numerical)[wrong][blur.argmin()]
    return factor, abs(factor) * blur.min()


def _is_scaled(comparison: Comparison, factor: float) -> bool:
    claims, numerical, status = comparison.claims, comparison.numerical, comparison.status
    if not factor:
        return not claims.any()
    # Entries that had only one difference may be off for reasons of their own, so they get no vote.
    sure = (status == WRONG) | (np.isin(status, (RIGHT, SMALL)) & (claims != 0))
    slack = 1e-3 * abs(factor - 1) * np.abs(numerical) + max(abs(factor), 1) * comparison.margins
    return bool(np.isfinite(factor) and (np.abs(claims - factor * numerical) <= slack)[sure].all())


def _has_several_numbers(comparison: Comparison) -> bool:
    """Whether the wrong claims differ in their slope or their input, and so are not one claim."""
    lines, wrong = comparison.lines, comparison.status == WRONG
    if lines.directions is None:
        groups = [comparison.numerical[wrong], lines.places[wrong.any(1)]]
    else:
        groups = [lines.point] if wrong.sum() > 1 else []
    return any(np.abs(x).max() > 1.05 * np.abs(x).min() for x in groups)


def _is_scaled_elsewhere(
    comparison: Comparison, factor: float, compare_at: CompareAt | None
) -> bool:
    lines = comparison.lines
    points = [np.where(x != 0, 0.77 * x, 0.23 * step_scales(x)) for x in lines.problem.points]
    found = compare_at(points) if compare_at else []
    there = found[lines.argument] if found else None
    return there is not None and there.worst == WRONG and _is_scaled(there, factor)


def _is_transposed(lines: Lines) -> bool:
    problem, argument = lines.problem, lines.argument
    seed, direction = output_weights(problem, 0), random_directions(lines.point)[0]
    ahead, behind = (
        problem.moved(argument, lines.point + step * direction) for step in (1e-5, -1e-5)
    )
    slope = seed @ (ahead - behind) / 2e-5
    # A claim that is all but right would otherwise pass for its own transpose.
    miss = abs(_gradient(lines, seed) @ direction.ravel() - slope)
    return any(
        abs(candidate - slope) < min(1e-5 * abs(slope), 1e-2 * miss)
        for candidate in _transposed_slopes(lines, seed.reshape(problem.value.shape), direction)
    )


def _transposed_slopes(lines: Lines, seed: np.ndarray, direction: np.ndarray) -> Iterator[float]:
    """`seed · J · direction` as claimed, with a transposition undone in each possible place."""

    def gradient(g: np.ndarray) -> np.ndarray:
        return lines.problem.pullback(g.ravel())[lines.argument]

    if direction.ndim > 1:
        yield np.vdot(gradient(seed), direction.mT)
    if seed.ndim > 1:
        yield np.vdot(gradient(seed.mT), direction)
    if seed.size == direction.size:
        yield np.vdot(gradient(direction), seed)
