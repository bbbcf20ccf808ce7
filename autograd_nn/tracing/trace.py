"""A trace: a computation as one flat list of calls, whose values have numbered slots."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from autograd_nn import tree
from autograd_nn.core import Op, Tensor, value_of
from autograd_nn.core.arrays import NUMBERS, as_numeric, snapshot
from autograd_nn.core.mode import MODE, Interceptor
from autograd_nn.core.node import Node, Scope
from autograd_nn.protocols import Settings
from autograd_nn.tracing.source import Source, calling_line


class Slot(int):
    """The number of a value in a trace."""


class Call(NamedTuple):
    """One op, with the slots that it reads and fills."""

    op: Op
    inputs: tuple[Slot, ...]
    settings: Settings
    outputs: tuple[Slot, ...]
    indices: tuple[Slot, ...] = ()  # the slots that stand in `settings`, for arrays
    scope: Scope | None = None  # the module that made the call
    source: Source | None = None
    node: Node | None = None  # if the call was recorded in a graph

    def arguments(self, values: Mapping[Slot, Any]) -> tuple[list[Any], Settings]:
        settings = self.settings
        if self.indices:
            settings = tree.map_leaves(lambda x: values[x] if type(x) is Slot else x, settings)
        return [values[slot] for slot in self.inputs], settings


@dataclass
class Trace:
    calls: list[Call] = field(default_factory=list)
    inputs: dict[str, Slot] = field(default_factory=dict)
    # What the calls took from elsewhere, by slot: a Tensor, or None for a bare array or number.
    captured: dict[Slot, Tensor | None] = field(default_factory=dict)
    values: dict[Slot, Any] = field(default_factory=dict)  # as they were when it was traced


class Tracer(Interceptor):
    """Writes each op that it intercepts into `trace`."""

    reads_values = False

    def __init__(self, inputs: Mapping[str, Tensor] | None = None) -> None:
        self.trace = Trace()
        self._slots: dict[int, Slot] = {}  # by the id of an array, which the trace keeps alive
        self.trace.inputs = {name: self._add(value_of(x)) for name, x in (inputs or {}).items()}

    def forward(
        self, proceed: Callable[..., Any], op: Op, inputs: tuple[Any, ...], settings: Settings
    ) -> Tensor | tuple[Tensor, ...]:
        slots, settings = tuple(map(self.slot_of, inputs)), snapshot(settings)
        result = proceed(op, *inputs, **settings)
        results = result if type(result) is tuple else (result,)
        node = next(filter(None, [x.node for x in results]), None)
        if node and results is result:
            node = node.parents[0]
        outputs = tuple([self._add(value_of(x)) for x in results])
        call = Call(op, slots, settings, outputs, (), MODE.get().scope, calling_line(), node)
        self.trace.calls.append(call)
        return result

    def slot_of(self, x: object) -> Slot:
        """The slot of a Tensor's present value. What is new to the trace is captured."""
        if isinstance(x, Tensor) and id(value_of(x)) in self._slots:
            return self._slots[id(value_of(x))]
        is_fixed = isinstance(x, Tensor) or x.__class__ in NUMBERS
        slot = self._add(value_of(x) if is_fixed else as_numeric(x, copy=True))
        self.trace.captured[slot] = x if isinstance(x, Tensor) else None
        return slot

    def _add(self, value: object) -> Slot:
        slot = self._slots[id(value)] = Slot(len(self.trace.values))
        self.trace.values[slot] = value
        return slot


def replay(
    calls: Sequence[Call],
    values: dict[Slot, Any],
    wanted: Collection[Slot],
    run: Callable[[Op, list[Any], Settings], Any] = Op.bind,
) -> None:
    """Add the `wanted` slots to `values`, by running only the calls that they need.

    What is not wanted is dropped after its last use.
    """
    needed, steps = set(wanted), []
    for call in reversed(calls):
        if any(slot in needed and slot not in values for slot in call.outputs):
            last_uses = {*call.inputs, *call.indices} - needed
            steps.append((call, last_uses))
            needed |= last_uses
    for call, last_uses in reversed(steps):
        out = run(call.op, *call.arguments(values))
        results = zip(call.outputs, out if type(out) is tuple else (out,), strict=True)
        values.update((slot, x) for slot, x in results if slot in needed)
        for slot in last_uses:
            del values[slot]
