"""Which entries of the Jacobian are checked: along which lines, and in which outputs.

A *line* runs through the point, along one element of an argument or in a random direction. A
*reading* is one element of the output, or a weighted sum of them all. Each pair has one slope.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import EllipsisType

import numpy as np

from autograd_nn.checks.differences.problem import Problem, step_scales, weights

# The whole Jacobian is checked if that takes no more work, in elements, and has no more entries.
WORK_LIMIT = 300_000_000
ENTRY_LIMIT = 1_000_000
PROJECTIONS = 3

Pushforward = Callable[[int, np.ndarray], np.ndarray]


@dataclass
class Lines:
    """Lines through the point in one argument, and the claimed slopes along them.

    `claims` and `sizes` have a row for each line and a column for each reading of the output.
    """

    problem: Problem
    argument: int
    directions: list[np.ndarray] | None  # None for a line along each element
    seeds: np.ndarray | None  # Readings are `seeds @ output`, or with None the output's elements.
    claims: np.ndarray
    sizes: np.ndarray  # what an error in each claim is measured against
    sums: bool = False  # whether each claim may add up entries from many different kinks

    def __post_init__(self) -> None:
        self.point = self.problem.points[self.argument]
        self.value = self.problem.value.ravel()
        # `places` is where on its line the point lies, and `scales` sets the first step.
        if self.directions is None:
            self.places, self.scales = self.point.ravel(), step_scales(self.point).ravel()
        else:
            self.places = self.scales = np.ones(len(self.directions))
        self.centre = self.value
        if self.seeds is not None:
            # Only the size of a reading matters, for its rounding, so nothing may cancel.
            self.centre = np.hypot.reduce(self.seeds * np.nan_to_num(self.value, posinf=0), axis=1)

    def changes(
        self, lines: list[int], steps: np.ndarray, readings: np.ndarray | EllipsisType = ...
    ) -> tuple[np.ndarray, ...]:
        """f(x + step) - f(x) and f(x) - f(x - step), with a row for each line and its step."""
        chosen = readings if self.seeds is None else ...
        moved, argument, point = self.problem.moved, self.argument, self.point
        values = []
        for line, step in zip(lines, steps.tolist(), strict=True):
            for signed in (step, -step):
                if self.directions is None:
                    there = point.copy()
                    there.flat[line] += signed
                else:
                    there = np.asarray(point + signed * self.directions[line])
                values.append(moved(argument, there)[chosen])
        change = np.array(values) - self.value[chosen]
        if self.seeds is not None:
            change[:, ~np.isfinite(self.value)] = 0
            change = change @ self.seeds[readings].T
        return change[0::2], -change[1::2]

    def exact(self, lines: int | slice | np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The nearest steps that can be added to x without rounding."""
        place = np.abs(self.places[lines])
        return (place + steps) - place


def choose_lines(
    problem: Problem, forward_mode: Callable[[], Pushforward | None] = lambda: None
) -> list[Lines]:
    """Every entry of a small Jacobian, and random directions through a large one.

    If `forward_mode` can give the claimed slope of every output along a direction, outputs are
    read one by one however many they are.
    """
    inputs, outputs = sum([point.size for point in problem.points]), problem.value.size
    if (inputs + outputs) * problem.cost <= WORK_LIMIT and inputs * outputs <= ENTRY_LIMIT:
        return [
            Lines(problem, i, None, None, jacobian.T, np.abs(jacobian.T))
            for i, jacobian in enumerate(_jacobians(problem))
        ]
    return projected_lines(problem, forward_mode)


def projected_lines(
    problem: Problem, forward_mode: Callable[[], Pushforward | None] = lambda: None
) -> list[Lines]:
    """Random directions through each argument, which take a few calls whatever its size."""
    seeds = pushforward = None
    if problem.value.size <= PROJECTIONS:
        rows = _jacobians(problem)
    elif (pushforward := forward_mode()) is None:
        seeds = np.array([output_weights(problem, draw) for draw in range(PROJECTIONS)])
        rows = _stacked([problem.pullback(seed) for seed in seeds], problem)
    chosen = []
    for i, point in enumerate(problem.points):
        directions = random_directions(point)
        if pushforward is None:
            terms = [rows[i] * direction.ravel() for direction in directions]
            claims = np.array([term.sum(1) for term in terms])
            sizes = np.array([np.hypot.reduce(term, axis=1, initial=0) for term in terms])
        else:
            claims = np.array([pushforward(i, direction) for direction in directions])
            sizes = np.abs(claims)
        chosen.append(Lines(problem, i, directions, seeds, claims, sizes, pushforward is None))
    return chosen


def random_directions(point: np.ndarray) -> list[np.ndarray]:
    """One direction that moves all elements alike, and one that moves each by its own size."""
    scales = step_scales(point)
    relative = np.where(np.isfinite(point) & (point != 0), point, scales)
    return [np.asarray(v * weights(point.shape, i)) for i, v in enumerate((scales, relative), 10)]


def output_weights(problem: Problem, draw: int) -> np.ndarray:
    """A random seed under which the largest outputs do not drown the others."""
    sizes = np.abs(problem.value.ravel())
    finite = np.isfinite(sizes)
    ordinary = sizes[finite & (sizes > 0)]
    floor = np.median(ordinary) if ordinary.size else 1.0
    return np.where(finite, weights(sizes.shape, draw) * floor / np.maximum(sizes, floor), 0)


def _jacobians(problem: Problem) -> list[np.ndarray]:
    # Seeds other than 1 expose a rule that ignores g, or is not linear in it.
    factors = weights((problem.value.size,))
    rows = [problem.pullback(seed) for seed in np.eye(len(factors)) * factors]
    return [jacobian / factors[:, None] for jacobian in _stacked(rows, problem)]


def _stacked(rows: list[list[np.ndarray]], problem: Problem) -> list[np.ndarray]:
    return [
        np.array([row[i] for row in rows]).reshape(len(rows), point.size)
        for i, point in enumerate(problem.points)
    ]
