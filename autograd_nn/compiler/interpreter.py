"""Going through a trace one entry at a time: on real arrays, or on symbols to make a plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd_nn.compiler.trace import Backward, Forward, Ref, State, thaw
from autograd_nn.core import backward
from autograd_nn.core.arrays import simplest
from autograd_nn.core.node import Node
from autograd_nn.core.pending import eagerly


class Replay:
    """The values that a trace's references stand for."""

    def __init__(self, arrays: Sequence[Any], numbers: Sequence[Any]) -> None:
        self.results: list[Any] = []
        self._values = {"result": self.results, "array": arrays, "number": numbers}

    def __getitem__(self, ref: Ref) -> Any:
        return ref.value if ref.kind == "literal" else self._values[ref.kind][ref.value]

    def arguments(self, entry: Forward) -> tuple[list[Any], dict[str, Any]]:
        settings = thaw(entry.settings, map(self.__getitem__, entry.indices))
        return [self[ref] for ref in entry.inputs], settings

    def backward(self, entry: Backward, node_type: type[Node], run: Callable[..., Any]) -> None:
        """Build the entry's graph again, and have `run(route, seeds, wanted)` differentiate it."""
        nodes = [node_type(shape, dtype) for shape, dtype, _, _ in entry.nodes]
        for node, (_, _, maker, parents) in zip(nodes, entry.nodes, strict=True):
            if maker is not None:
                node.op, node.out = maker.op, self[maker.out]
                node.inputs, node.settings = self.arguments(maker)
                node.parents = [None if place is None else nodes[place] for place in parents]
        seeds = [(nodes[place], self[ref]) for place, ref in entry.seeds]
        wanted = [nodes[place] for place in entry.wanted]
        grads = run({node: node.parents for node in nodes}, seeds, set(wanted))
        self.results += [grads[node] for node in wanted]


def interpret(
    states: list[State], arrays: Sequence[Any], numbers: Sequence[Any], held: Sequence[bool]
) -> list[Any]:
    """The held results, computed as the plain function would. An optimizer's step is left out."""
    replay = Replay([simplest(array) for array in arrays], numbers)
    last_users = {ref.value: state for state in states for ref in _results_used(state.entry)}
    # As in a plan, there are no warnings: they would come at a line that has nothing to do with it.
    with eagerly(flush=False), np.errstate(all="ignore"):
        for state in states:
            entry = state.entry
            if isinstance(entry, Backward):
                replay.backward(entry, Node, backward.differentiate)
            elif isinstance(entry, Forward) and state.results:
                inputs, settings = replay.arguments(entry)
                replay.results.append(simplest(entry.op.forward(*inputs, **settings)))
            for ref in _results_used(entry):
                if last_users[ref.value] is state and not held[ref.value]:
                    replay.results[ref.value] = None
    return [value for value, is_held in zip(replay.results, held, strict=True) if is_held]


def _results_used(entry: Any) -> list[Ref]:
    refs = []
    if isinstance(entry, Forward):
        refs = entry.inputs
    elif isinstance(entry, Backward):
        makers = [maker for _, _, maker, _ in entry.nodes if maker]
        refs = [ref for maker in makers for ref in (*maker.inputs, maker.out)]
        refs += [ref for _, ref in entry.seeds]
    return [ref for ref in refs if ref.kind == "result"]
