"""One layer on one set of arguments, as a problem for the differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autograd_nn import tree
from autograd_nn.checks.differences.comparison import COSTLY
from autograd_nn.checks.differences.problem import (
    FLOAT64,
    OP_COST,
    Points,
    Problem,
    as_point,
    point_like,
)
from autograd_nn.checks.layers.contents import Contents, put
from autograd_nn.checks.layers.forms import Form, Pass, Whole
from autograd_nn.checks.layers.variables import Variable, follow, is_numeric
from autograd_nn.core import value_of
from autograd_nn.ops.complex_parts import as_pairs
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
    reals = list(map(as_pairs, outputs))
    parts = np.split(seed.copy(), np.cumsum([x.size for x in reals])[:-1])
    parts = [g.reshape(x.shape)[()] for g, x in zip(parts, reals, strict=True)]
    try:
        results = form.run_backward(done, list(map(point_like, parts, outputs)))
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
                put(follow(arguments, x.keys[:-1]), x.keys[-1], x.value(point))
        return arguments

    def with_arguments(self, arguments: Sequence[Any]) -> Trial:
        pairs = zip(self.variables, self.points, strict=True)
        points = [as_point(follow(arguments, x.keys)) if x.is_input else p for x, p in pairs]
        return self.but(arguments=arguments, points=points)

    def forward(self, points: Points) -> Pass:
        return self.form.run_forward(self.prepared(points))

    def before_backward(self, points: Points) -> Pass:
        """A network's `gradient` makes its own forward pass, which must draw what `loss` does."""
        if isinstance(self.form, Whole) and not self.form.is_joint:
            return Pass([np.zeros(())], None, self.prepared(points))
        return self.forward(points)

    def prepared(self, points: Points) -> list[Any]:
        """Put the layer at its start, with these parameters, and give the arguments."""
        self.start.restore()
        for x, point in zip(self.variables, points, strict=True):
            if not x.is_input:
                holder = follow(self.form.owner, x.keys[:-1])
                if isinstance(array := follow(holder, x.keys[-1:]), np.ndarray):
                    array[...] = x.value(point)  # Other layers and views may hold the same memory.
                else:
                    put(holder, x.keys[-1], x.value(point))
        self.form.zero_gradients()
        return self.values(points)

    def output(self, points: Points) -> np.ndarray:
        first, *others = outputs = list(
            map(as_pairs, self.form.used_outputs(self.forward(points).outputs))
        )
        return np.asarray(np.concatenate(outputs, None) if others else first, FLOAT64)

    def gradients(self, seed: np.ndarray, points: Points | None = None) -> list[Any]:
        """Each variable's claim as the layer gives it. A backward pass may use up its cache."""
        done = self.before_backward(self.points if points is None else points)
        if self.between:
            self.between()
        results = run_backward(self.form, done, seed if self.takes_seed else np.ones(1))
        claims = [_claim(x, x.gradient(self.form.owner, results)) for x in self.variables]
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


def fits(claim: np.ndarray | None, point: np.ndarray) -> bool:
    """Whether a claim has its variable's shape, but for the axes that `keepdims` leaves."""
    if claim is None:
        return False
    is_alike = claim.ndim != point.ndim and claim.squeeze().shape == point.squeeze().shape
    return is_alike or claim.shape == point.shape


def _claim(x: Variable, gradient: object) -> np.ndarray | None:
    if not is_numeric(value := value_of(gradient), "fciub"):
        return None
    if np.iscomplexobj(value) and not x.is_complex:
        raise TypeError(
            f"The backward pass gives a complex gradient for {x.name}, which is real. Return its "
            f".real, or make {x.name} complex."
        )
    return as_pairs(np.array(value, np.result_type(value, 1j) if x.is_complex else None))
