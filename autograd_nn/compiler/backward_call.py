"""A whole backward pass as one op of a trace, from saved values and seeds to gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from autograd_nn.core.arrays import ShapeDtype
from autograd_nn.core.backward import Gradients, differentiate
from autograd_nn.core.node import Node
from autograd_nn.tracing import Call, Slot


class Vertex(NamedTuple):
    """A node, with no values."""

    like: ShapeDtype
    call: Call | None  # None where the pass ends
    parents: Sequence[int | None]  # their places among the vertices


class BackwardPass:
    """The forward function of that op. It takes the values of its `slots`."""

    def __init__(self, graph: list[Vertex], seeds: list[tuple[int, Slot]], wanted: list[int]):
        self._graph, self._seeds, self._wanted = graph, seeds, wanted
        calls = [vertex.call for vertex in graph if vertex.call]
        read = [slot for call in calls for slot in (*call.inputs, *call.indices, *call.outputs)]
        self.slots = tuple(dict.fromkeys([*read, *[slot for _, slot in seeds]]))

    def __call__(self, *given: Any, run: Callable[..., Gradients] = differentiate) -> tuple:
        """Build the graph again, and have `run(route, seeds, wanted)` differentiate it."""
        values = dict(zip(self.slots, given, strict=True))
        nodes = [Node(vertex.like.shape, vertex.like.dtype) for vertex in self._graph]
        for node, (_, call, parents) in zip(nodes, self._graph, strict=True):
            if call is not None:
                outs = tuple([values[slot] for slot in call.outputs])
                node.op, node.out = call.op, outs if outs[1:] else outs[0]
                node.inputs, node.settings = call.arguments(values)
                node.parents = [None if place is None else nodes[place] for place in parents]
        seeds = [(nodes[place], values[slot]) for place, slot in self._seeds]
        wanted = [nodes[place] for place in self._wanted]
        grads = run({node: node.parents for node in nodes}, seeds, set(wanted))
        return tuple([grads[node] for node in wanted])
