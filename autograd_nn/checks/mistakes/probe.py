"""Small experiments on one wrong gradient, which take a few calls whatever its size."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from autograd_nn.checks.differences.directions import output_weights
from autograd_nn.checks.differences.problem import Problem, step_scales, weights

Claim = Callable[[np.ndarray], np.ndarray]  # from the output's gradient to the argument's
CLOSE = 2e-3  # A hypothesis has only to tell one gross error from another.


class Probe:
    """One argument of a problem. Seeds have the output's shape, and directions the argument's."""

    def __init__(self, problem: Problem, argument: int, is_coarse: bool = False) -> None:
        self.problem, self.argument = problem, argument
        self.point, self.shape = problem.points[argument], problem.value.shape
        self.seeds = [output_weights(problem, i).reshape(self.shape) for i in range(2)]
        scales = step_scales(self.point)
        self.directions = [scales * weights(self.point.shape, 40 + i) for i in range(2)]
        self.step = 2e-3 if is_coarse else 1e-6

    def claim(self, seed: np.ndarray) -> np.ndarray:
        problem = self.problem
        if not problem.is_plain:
            problem.function(problem.points)  # A rule may read what the latest forward call left.
        return np.asarray(problem.pullback(np.ravel(seed))[self.argument])

    def change(self, direction: np.ndarray) -> np.ndarray:
        """The slope of every output along a direction."""
        ahead, behind = (
            self.problem.moved(self.argument, np.asarray(self.point + step * direction))
            for step in (self.step, -self.step)
        )
        return ((ahead - behind) / (2 * self.step)).reshape(self.shape)

    def entry(self, element: int) -> np.ndarray:
        """The derivative of every output by one element."""
        direction = np.zeros(self.point.shape)
        direction.flat[element] = scale = step_scales(self.point).flat[element]
        return self.change(direction) / scale

    @cached_property
    def changes(self) -> list[np.ndarray]:
        return list(map(self.change, self.directions))

    @cached_property
    def claims(self) -> list[np.ndarray]:
        return list(map(self.claim, self.seeds))

    def true_slopes(self, counted: np.ndarray | float = 1) -> np.ndarray:
        """One for each seed and direction. Only the `counted` outputs take part."""
        return np.array([[np.sum(g * counted * x) for x in self.changes] for g in self.seeds])

    def slopes_of(self, gradients: list[np.ndarray]) -> np.ndarray:
        return np.array([[np.sum(x * v) for v in self.directions] for x in gradients])

    @cached_property
    def miss(self) -> float:
        try:
            return norm(self.slopes_of(self.claims) - self.true_slopes())
        except Exception:  # The claim may have any shape, or none at all.
            return np.inf

    def agree(self, claimed: np.ndarray, true: np.ndarray) -> bool:
        """A claim that is all but right as it is would otherwise bear out any hypothesis."""
        return norm(claimed - true) < min(CLOSE * norm(true), 0.03 * self.miss)

    def is_mended_by(self, claim: Claim) -> bool:
        true = self.true_slopes()
        try:
            first = claim(self.seeds[0])
            if np.shape(first) != self.point.shape:
                return False
            if norm(self.slopes_of([first]) - true[0]) > CLOSE * norm(true):
                return False
            return self.agree(self.slopes_of([first, claim(self.seeds[1])]), true)
        except Exception:  # A hypothesis may well make no sense for this code.
            return False

    def factor(self) -> float:
        """The claim over the truth, or NaN if that is not one number."""
        claimed, true = self.slopes_of(self.claims), self.true_slopes()
        factor = np.vdot(claimed, true) / np.vdot(true, true)
        return float(factor) if norm(claimed - factor * true) < CLOSE * norm(claimed) else np.nan


def norm(values: np.ndarray) -> float:
    return float(np.hypot.reduce(np.ravel(values), initial=0))
