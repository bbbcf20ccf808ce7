"""The parts of a report that `gradcheck` and `check_gradient` both make from differences."""

from __future__ import annotations

import numpy as np

from autograd_nn.checks.differences.comparison import UNSEEN, WRONG, Comparison
from autograd_nn.checks.differences.diagnosis import worst_entry
from autograd_nn.checks.differences.problem import Problem
from autograd_nn.checks.report import Report, Row, Verdict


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


def verdict_of(status: int) -> Verdict:
    return "fail" if status == WRONG else "inconclusive" if status == UNSEEN else "pass"


def row_of(name: str, comparison: Comparison, order: int = 1) -> Row:
    lines = comparison.lines
    method = "every entry" if lines.directions is None else "random directions"
    verdict = verdict_of(comparison.worst)
    return Row(name, lines.point.shape, order, verdict, method, worst_entry(comparison))


def listed(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > 6:
        names = [*names[:5], f"{len(names) - 5} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
