"""One layer on one set of arguments, as a problem for the differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autograd_nn import tree
from autograd_nn.checks.differences.comparison import COSTLY, Comparison
from autograd_nn.checks.differences.directions import Lines, projected_lines
from autograd_nn.checks.differences.problem import FLOAT64, OP_COST, Points, Problem
from autograd_nn.checks.differences.richardson import RIGHT, WRONG
from autograd_nn.checks.differences.rounding import WIDTHS, allow_for, refit, rounding_in
from autograd_nn.checks.layers.contents import Contents, put
from autograd_nn.checks.layers.forms import Form, Pass
from autograd_nn.checks.layers.variables import Variable, follow, is_numeric
from autograd_nn.core import value_of
from autograd_nn.tracing import State


class BackwardError(Exception):
    """The user's backward pass raised the error that this one was raised from."""


class Start:
    """The state of a layer and of the random streams, which every call begins from."""

    def __init__(self, owner: object, generators: Sequence[Any]) -> None:
        self.owner, self.generators = owner, generators
        self.contents, self.streams = Contents(owner), State(generators)

    def restore(self) -> None:
        self.contents.restore()
        self.streams.restore()

    def now(self) -> Start:
        return Start(self.owner, self.generators)


def fresh(arguments: Sequence[Any]) -> list[Any]:
    """Copies, which the layer may write to."""
    return [
        x.copy() if isinstance(x, np.ndarray) else tree.map_leaves(_copied, x) for x in arguments
    ]


def _copied(value: object) -> object:
    return value.copy() if isinstance(value, np.ndarray) else value


def run_backward(form: Form, done: Pass, seed: np.ndarray) -> tuple[Any, ...]:
    """What `backward` returns for a flat gradient of the outputs, as a tuple."""
    outputs = form.used_outputs(done.outputs)
    parts = np.split(seed.copy(), np.cumsum([x.size for x in outputs])[:-1])
    try:
        results = form.run_backward(
            done, [g.reshape(x.shape)[()] for g, x in zip(parts, outputs, strict=True)]
        )
    except Exception as error:
        raise BackwardError from error
    return (
        ()
        if results is None
        else tuple(results)
        if isinstance(results, tuple | list)
        else (results,)
    )


@dataclass(eq=False)
class Trial:
    """A layer's variables as a flat list of float64 points.

    Attributes:
        setting: How this trial differs from what the user gave, as the end of a sentence.
        takes_seed: False for a loss whose backward pass starts from 1, whatever it is given.
        between: Runs between the two passes.
    """

    form: Form
    start: Start
    arguments: Sequence[Any]
    variables: Sequence[Variable] = ()
    points: Points = ()
    setting: str = ""
    takes_seed: bool = True
    between: Callable[[], object] | None = None
    lines: int = 0  # of Python in a forward pass, which tell what one costs

    def but(self, **changes: Any) -> Trial:
        return replace(self, **changes)

    def values(self, points: Points) -> list[Any]:
        """The arguments, with these points in their places."""
        arguments = fresh(self.arguments)
        for x, point in zip(self.variables, points, strict=True):
            if x.is_input:
                put(follow(arguments, x.keys[:-1]), x.keys[-1], point.copy()[()])
        return arguments

    def with_arguments(self, arguments: Sequence[Any]) -> Trial:
        pairs = zip(self.variables, self.points, strict=True)
        points = [
            np.array(follow(arguments, x.keys), FLOAT64) if x.is_input else p for x, p in pairs
        ]
        return self.but(arguments=arguments, points=points)

    def forward(self, points: Points) -> Pass:
        self.start.restore()
        for x, point in zip(self.variables, points, strict=True):
            if not x.is_input:
                holder = follow(self.form.owner, x.keys[:-1])
                if isinstance(array := follow(holder, x.keys[-1:]), np.ndarray):
                    array[...] = point  # Other layers and views may hold the same memory.
                else:
                    put(holder, x.keys[-1], point[()])
        return self.form.run_forward(self.values(points))

    def output(self, points: Points) -> np.ndarray:
        first, *others = outputs = self.form.used_outputs(self.forward(points).outputs)
        return np.asarray(np.concatenate(outputs, None) if others else first, FLOAT64)

    def gradients(self, seed: np.ndarray, points: Points | None = None) -> list[Any]:
        """Each variable's claim as the layer gives it. A backward pass may use up its cache."""
        done = self.forward(self.points if points is None else points)
        if self.between:
            self.between()
        results = run_backward(self.form, done, seed if self.takes_seed else np.ones(1))
        claims = [_array(x.gradient(self.form.owner, results)) for x in self.variables]
        return (
            claims
            if self.takes_seed
            else [x if x is None else np.asarray(x * seed.item()) for x in claims]
        )

    def problem(self, points: Points | None = None) -> Problem:
        at = self.points if points is None else points

        def pullback(seed: np.ndarray) -> list[np.ndarray]:
            pairs = zip(self.gradients(seed, at), at, strict=True)
            return [
                np.reshape(x, p.shape).astype(FLOAT64) if fits(x, p) else np.zeros(p.shape)
                for x, p in pairs
            ]

        value = self.output(at)
        work = OP_COST * self.lines + 10 * (value.size + sum(point.size for point in at))
        # Hand-written loops are slow, so every layer gets the fewer steps of a costly function.
        return Problem(at, value, self.output, pullback, max(work, COSTLY + 1), is_plain=True)

    def compare(self, points: Points | None = None) -> list[Comparison]:
        problem = self.problem(points)
        lines = projected_lines(problem)
        _measure_zeros_against_the_rest(lines)
        found = list(map(Comparison, lines))
        doubtful = [comparison for comparison in found if comparison.worst != RIGHT]
        noise = rounding_in(problem, WIDTHS[1:2]) if doubtful else None
        for comparison in doubtful:
            if noise is None:
                comparison.refine()
            else:
                refit(comparison, noise)
        if noise is None and any(comparison.worst == WRONG for comparison in found):
            self._allow_for_narrow_claims(found)
        return found

    def _allow_for_narrow_claims(self, found: list[Comparison]) -> None:
        """One gradient that is stored in float32 may have gone into all the others."""
        claims = self.gradients(np.ones(found[0].lines.value.size), found[0].lines.problem.points)
        if any(x is not None and x.dtype == np.float32 for x in claims):
            for comparison in found:
                allow_for(comparison, np.finfo(np.float32).eps * comparison.peers)


def fits(claim: np.ndarray | None, point: np.ndarray) -> bool:
    """Whether a claim has its variable's shape, but for the axes that `keepdims` leaves."""
    if claim is None:
        return False
    is_alike = claim.ndim != point.ndim and claim.squeeze().shape == point.squeeze().shape
    return is_alike or claim.shape == point.shape


def _array(gradient: object) -> np.ndarray | None:
    value = value_of(gradient)
    return np.array(value) if is_numeric(value, "fiub") else None


def _measure_zeros_against_the_rest(every: list[Lines]) -> None:
    """The gradient of a bias before a normalisation is 0, which has no size to measure by."""
    largest = max(np.max(x.sizes, initial=0, where=np.isfinite(x.sizes)) for x in every)
    for lines in every:
        if lines.sizes.max(initial=0) < 1e-11 * largest:
            lines.sizes = np.full(lines.sizes.shape, 0.1 * largest)
