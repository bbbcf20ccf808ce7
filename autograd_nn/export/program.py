"""One graph for all sizes, from the traces at a few.

Runs at small sizes must make the same calls. They show how each shape follows the sizes, so at
further sizes the model's Python can run with no arithmetic at all. That finds a branch on the batch
size, or a loop over chunks of it, which only a large batch would take.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from autograd_nn import tree
from autograd_nn.core import Op, primitives
from autograd_nn.core.mode import MODE
from autograd_nn.export.errors import ExportError, refusal
from autograd_nn.export.laws import Law, Lawless, Sizes, computed, law_of
from autograd_nn.export.nodes import Builder
from autograd_nn.export.recording import Recorder, Step, Traced
from autograd_nn.protocols import Settings, Shape
from autograd_nn.tracing import Call, calling_line

_MOST_ELEMENTS = 1 << 24  # of the real arrays that a run at a further size may build
_NOTHING = np.dtype([])  # An array of these has a shape, and takes no memory.
_ADVICE = (
    "Use the batch size only in shapes, in np.arange and in arithmetic, with no branch or loop on "
    "it. Name the axis in squeeze(). Draw with ag.randn and its like, and keep no count of calls."
)


class BeyondTable(Exception):
    """At this size the model takes more rows than one of its tables has."""


def _unfree(how: str, call: Call | None) -> ExportError:
    place = (call.source, call.scope) if call else (None, None)
    return refusal(f"The batch axis cannot stay free, as {how}", _ADVICE, *place)


def _shown(sizes: Sizes) -> str:
    return f"a batch of {' and '.join(map(str, sizes))}"


class Program:
    """The steps that all runs share, the laws of their shapes, and samples of their constants."""

    def __init__(self, runs: Mapping[Sizes, Recorder]) -> None:
        (self._sizes, first), *_ = runs.items()
        self.steps = first.steps
        self.results = [[first.trace.values[i] for i in x.call.outputs] for x in self.steps]
        self.shapes: list[list[list[Law]]] = []  # for each step, result and axis
        self.samples: list[dict[Sizes, Builder]] = []
        for steps in zip_longest(*[run.steps for run in runs.values()]):
            for sizes, step in zip(runs, steps, strict=True):
                if not (step and steps[0] and is_same(steps[0], step, {})):
                    raise self.divergence(sizes, steps[0] and steps[0].call, step and step.call)
            pairs = list(zip(runs.values(), steps, strict=True))
            found = [[run.trace.values[i].shape for i in step.call.outputs] for run, step in pairs]
            try:
                self.shapes.append([_laws(tuple(runs), x) for x in zip(*found, strict=True)])
            except Lawless:
                raise _unfree("a shape follows no simple law of its size", steps[0].call) from None
            self.samples.append({sizes: x.graph for sizes, x in zip(runs, steps, strict=True)})
        self._constant_shapes = [
            _laws(tuple(runs), shapes)
            for _, _, samples in self._constants()
            if _is_lawful(tuple(runs), shapes := [x.shape for x in samples.values()])
        ]

    def divergence(self, sizes: Sizes, expected: Call | None, found: Call | None) -> ExportError:
        how = f"the model does something else for {_shown(sizes)} than for {_shown(self._sizes)}"
        error = _unfree(how, found or expected)
        if found and expected and (other := expected.source) and other != found.source:
            error.args = (f"{error}\nThe other way leads to {other}\n        {other.code}",)
        return error

    def shape_at(self, number: int, sizes: Sizes) -> list[Shape]:
        return [_shape_at(laws, sizes) for laws in self.shapes[number]]

    def is_affordable(self, sizes: Sizes) -> bool:
        """Whether the arrays that even a dry run builds are small enough."""
        real = [
            laws
            for results, shapes in zip(self.results, self.shapes, strict=True)
            for result, laws in zip(results, shapes, strict=True)
            if type(result) is not Traced
        ]
        growth = sum(
            math.prod(_shape_at(laws, sizes)) - math.prod(_shape_at(laws, self._sizes))
            for laws in real + self._constant_shapes
        )
        return growth <= _MOST_ELEMENTS

    def _constants(self) -> Iterator[tuple[Step, str, dict[Sizes, np.ndarray]]]:
        for step, graphs in zip(self.steps, self.samples, strict=True):
            for name in step.graph.constants:
                yield step, name, {sizes: graph.constants[name] for sizes, graph in graphs.items()}

    def compute_constants(self, g: Builder, lengths: Sequence[str]) -> dict[str, str]:
        """For each constant of each step, the name of what `g` has in its place."""
        names = {}
        for step, name, samples in self._constants():
            try:
                names[name] = computed(g, samples, lengths)
            except Lawless:
                how = "a constant changes with its size by no simple law, or from call to call"
                raise _unfree(how, step.call) from None
        return names


def _laws(points: tuple[Sizes, ...], shapes: Sequence[Shape]) -> list[Law]:
    if len(set(map(len, shapes))) > 1:
        raise Lawless
    return [law_of(points, lengths) for lengths in zip(*shapes, strict=True)]


def _is_lawful(points: tuple[Sizes, ...], shapes: Sequence[Shape]) -> bool:
    try:
        return bool(_laws(points, shapes))
    except Lawless:
        return False


def _shape_at(laws: Sequence[Law], sizes: Sizes) -> Shape:
    return tuple(int(law.at(sizes)) for law in laws)


def is_same(expected: Step, found: Step, aliases: Mapping[str, str]) -> bool:
    """Whether two steps differ at most in the values of their constants."""

    def renamed(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(aliases.get(name, name) for name in names)

    nodes = [node._replace(inputs=renamed(node.inputs)) for node in expected.graph.nodes]
    return (nodes, renamed(expected.names), expected.graph.dtype) == (
        found.graph.nodes,
        tuple(found.names),
        found.graph.dtype,
    )


class DryRun(Recorder):
    """Holds a run at further sizes to the program. What depends on the input is not computed."""

    def __init__(self, program: Program, sizes: Sizes, *settings: Any) -> None:
        super().__init__(*settings)
        self._program, self._sizes, self._next = program, sizes, 0
        self._aliases: dict[str, str] = {}

    def _record(self, op: Op, values: list[Any], settings: Settings, varies: bool) -> Any:
        program, expected = self._program, None
        out = None if varies else self._compute(op, values, settings, False)
        shape = _moved_shape(op, values, settings) if varies else tree.leaves(out)[0].shape
        for number in range(self._next, len(program.steps)):
            expected, shapes = program.steps[number], program.shape_at(number, self._sizes)
            is_op = expected.call.op is op
            step = is_op and self._lower(number, op, values, settings, expected.graph.dtype)
            if step and is_same(expected, step, self._aliases):
                if shape in (None, shapes[0]):
                    program.samples[number][self._sizes], self._next = step.graph, number + 1
                    self._add_step(step, out := self._stand_ins(number, shapes) if varies else out)
                    return out
                if (
                    op is primitives.getitem
                    and not varies
                    and _runs_out(settings, shape, shapes[0])
                ):
                    raise BeyondTable
            if not self._skips(expected, shapes[0]):
                break
        found = Call(op, (), settings, (), (), MODE.get().scope, calling_line())
        self.error = self.error or program.divergence(
            self._sizes, expected and expected.call, found
        )
        raise self.error

    def _stand_ins(self, number: int, shapes: Sequence[Shape]) -> Any:
        results = [Traced(self, x.example, x.is_view) for x in self._program.results[number]]
        for result, shape in zip(results, shapes, strict=True):
            result.shape = shape
        return tuple(results) if results[1:] else results[0]

    def _skips(self, expected: Step, shape: Shape) -> bool:
        """At a size of 1 a change of shape may be none, and then the library leaves it out."""
        if expected.call.op not in (primitives.reshape, primitives.broadcast_to):
            return False
        source = expected.graph.nodes[0].inputs[0]
        source = self._aliases.get(source, source)
        slots = dict(self.trace.inputs)
        for step in self.steps:
            slots.update(zip(step.names, step.call.outputs, strict=True))
        if source in slots and self.trace.values[slots[source]].shape == shape:
            self._aliases[expected.names[0]] = source
        return expected.names[0] in self._aliases


def _moved_shape(op: Op, values: Sequence[Any], settings: Settings) -> Shape | None:
    """The true shape where the laws might not give it, as a slice stops at the end of its axis."""
    if op not in (primitives.getitem, primitives.reshape, primitives.broadcast_to):
        return None

    def zeros(x: object) -> object:
        return np.broadcast_to(0, x.shape) if type(x) is Traced else x

    blank = np.broadcast_to(np.empty((), _NOTHING), values[0].shape)
    return op.forward(blank, **tree.map_leaves(zeros, settings)).shape


def _runs_out(settings: Settings, shape: Shape, expected: Shape) -> bool:
    """Whether a slice asked for the expected number of rows, and its axis had fewer."""
    spans = [x for x in tree.leaves(settings) if type(x) is slice and x.stop]
    asked = {len(range(x.start or 0, x.stop, x.step or 1)) for x in spans}
    return all(n == wanted or wanted in asked for n, wanted in zip(shape, expected, strict=False))
