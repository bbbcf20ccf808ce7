"""The ops in the order in which they ran, nested in the module calls that ran them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal, NamedTuple

from autograd_nn.nn import Module
from autograd_nn.viz.graph.reading.values import Value, ValuesByNode, wholes

# Modules nested deeper than this get no box of their own, which bounds every walk over blocks.
DEEPEST_MODULE = 12


class ModuleCall(NamedTuple):
    start: int  # the order of its first op
    path: str
    extra: str  # from `extra_repr()`


@dataclass(slots=True, eq=False)
class Block:
    """An op, or a box of blocks. Inside a loop, one block stands for all of its repeats."""

    kind: Literal["graph", "module", "loop", "op", "summary"]
    children: Sequence[Block] = ()
    values: Sequence[Value] = ()  # an op's result in each repeat
    title: str = ""  # a module's class
    calls: Sequence[ModuleCall] = ()  # a module's, one in each repeat
    runs: Sequence[list[int]] = ()  # For each time that a loop ran, where its repeats start.

    @property
    def paths(self) -> list[str]:
        return [call.path for call in self.calls]

    @property
    def counts(self) -> list[int]:
        return list(map(len, self.runs))

    @property
    def starts(self) -> list[int]:
        """The order of the first op of each time that the children ran."""
        return [call.start for call in self.calls] or list(chain(*self.runs)) or [0]

    def walk(self) -> Iterator[Block]:
        """This block and all inside it, in the order in which they began."""
        waiting = [self]
        while waiting:
            block = waiting.pop()
            yield block
            waiting += reversed(block.children)

    def ops(self) -> list[Block]:
        return [block for block in self.walk() if block.values] if self.children else [self]

    def is_alarmed(self) -> bool:
        """Whether trouble starts at an op in here, or at one of its leaves."""
        return any(x.alarm or x.reads_alarm for op in self.ops() for x in op.values[:1])


def nest_in_modules(values: ValuesByNode) -> Block:
    """The tree of module calls. This also names the modules' parameters in `values`."""
    outermost: list[Block] = []
    calls = {id(None): (outermost, 0)}  # the blocks in each call, and its depth
    paths: dict[int, str] = {}  # by attribute dict, which a checkpointed or compiled module shares
    for node, value in wholes(values).items():
        if value.op is None:
            continue
        scope, unseen = node.scope, []
        while scope is not None and id(scope) not in calls:
            unseen.append(scope)
            scope = scope[0]
        box, depth = calls[id(scope)]
        for call in reversed(unseen):
            module = call[1]
            if id(vars(module)) not in paths:
                _learn_names(module, paths, values)
            if depth < DEEPEST_MODULE:
                inner: list[Block] = []
                own = ModuleCall(value.order, paths[id(vars(module))], module.extra_repr())
                box.append(Block("module", inner, title=type(module).__name__, calls=[own]))
                box, depth = inner, depth + 1
            calls[id(call)] = box, depth
        box.append(Block("op", (), [value]))
    return Block("graph", outermost)


def _learn_names(outermost: Module, paths: dict[int, str], values: ValuesByNode) -> None:
    for path, module in outermost.named_modules():
        paths.setdefault(id(vars(module)), path)
    for path, parameter in outermost.named_parameters():
        if parameter.node and (value := values.get(parameter.node)):
            value.is_parameter = True
            value.name = value.name or path
