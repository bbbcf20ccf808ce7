"""The ops in the order in which they ran, nested in the module calls that ran them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from autograd_nn.nn import Module
from autograd_nn.viz.graph.reading.values import Value, ValuesByNode, wholes

# Modules nested deeper than this get no box of their own, which bounds every walk over blocks.
DEEPEST_MODULE = 12


@dataclass(slots=True, eq=False)
class Block:
    """An op, or a box of blocks. Inside a loop, one block stands for all of its repeats."""

    kind: Literal["graph", "module", "loop", "op", "summary"]
    children: list[Block] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)  # an op's result in each repeat
    title: str = ""  # a module's class
    paths: list[str] = field(default_factory=list)  # a module's attribute path in each repeat
    extras: list[str] = field(default_factory=list)  # and its `extra_repr()`
    counts: list[int] = field(default_factory=list)  # a loop's repeats, each time that it ran

    def walk(self) -> Iterator[Block]:
        """This block and all inside it, in the order in which they began."""
        waiting = [self]
        while waiting:
            block = waiting.pop()
            yield block
            waiting += reversed(block.children)

    def ops(self) -> list[Block]:
        return [block for block in self.walk() if block.values] if self.children else [self]

    def alarmed(self) -> list[Value]:
        """A value of each op in here at which trouble starts."""
        return [op.values[0] for op in self.ops() if op.values and op.values[0].alarm]


def nest_in_modules(values: ValuesByNode) -> Block:
    """The tree of module calls. This also names the modules' parameters in `values`."""
    graph = Block("graph")
    calls: dict[int, tuple[Block, int]] = {id(None): (graph, 0)}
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
                inner = Block("module", title=type(module).__name__)
                inner.paths, inner.extras = [paths[id(vars(module))]], [module.extra_repr()]
                box.children.append(inner)
                box, depth = inner, depth + 1
            calls[id(call)] = box, depth
        box.children.append(Block("op", values=[value]))
    return graph


def _learn_names(outermost: Module, paths: dict[int, str], values: ValuesByNode) -> None:
    for path, module in outermost.named_modules():
        paths.setdefault(id(vars(module)), path)
    for path, parameter in outermost.named_parameters():
        if parameter.node and (value := values.get(parameter.node)):
            value.is_parameter = True
            value.name = value.name or path
