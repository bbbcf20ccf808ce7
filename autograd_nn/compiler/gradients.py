"""Putting a backward pass on the tape, and remembering it so that the next needs no graph walk."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.compiler.recording import Recording
from autograd_nn.compiler.trace import State
from autograd_nn.compiler.tracing import DEFERRABLE
from autograd_nn.core import backward
from autograd_nn.core.node import Node, outline_of

_STATUS = operator.attrgetter("retains_grad", "released")


class Shortcut(NamedTuple):
    """What a `backward()` did, for the next time that the same graph has been recorded."""

    state: State
    seed: np.ndarray
    leaves: list[int]  # by their order in the recording, as are the nodes
    nodes: list[tuple[int, Any]]  # with the outlines of their inputs, if they keep no value
    length: int


def situation(recording: Recording, root: Node) -> Any:
    """All that a plain `backward()` depends on, beyond the sequence of ops."""
    return recording.nodes.get(root), *map(_STATUS, recording.nodes)


def defer_backward(recording: Recording, route: backward.Route, seeds: Any, wanted: Any) -> Any:
    places: dict[Any, Any] = dict(zip(route, range(len(route)), strict=True))
    places[None] = None
    recalled = {}
    structure: list[Any] = []
    targets = []
    for node, parents in route.items():
        if node.retains_grad if wanted is None else node in wanted:
            targets.append(node)
        if not parents:
            structure.append((node.shape, node.dtype))
            continue
        if node.released:
            return None
        index = recording.nodes.get(node)
        if index is None:
            recalled[node] = _recall(recording, node)
            if recalled[node] is None:
                return None
        structure.append((index, *map(places.__getitem__, parents)))

    seeds = [(node, seed) for node, seed in seeds if node in places]
    seeded = tuple([places[node] for node, _ in seeds])
    keys = recording.keys([seed for _, seed in seeds])
    key = (tuple(structure), tuple(map(places.__getitem__, targets)), seeded, *keys)
    before = recording.state
    state = before.following.get(key) or recording.learn_backward(key, route, recalled)
    recording.state = state
    recording.room -= len(route)
    is_plain = wanted is None and not recalled and isinstance(seeds[0][1], np.generic)
    if is_plain and all(node.op is None for node in targets) and _ends_in_leaves(route):
        before.shortcuts[situation(recording, seeds[0][0])] = _shortcut(recording, route, targets)
    tensors = map(recording.tensor_for, state.results)
    return {node: tensor._array for node, tensor in zip(targets, tensors, strict=True)}


def _ends_in_leaves(route: backward.Route) -> bool:
    """A transform's argument has no parents either, but gets no `.grad`."""
    return all(parents or node.op is None for node, parents in route.items())


def _shortcut(recording: Recording, route: backward.Route, targets: list[Node]) -> Shortcut:
    def outlines(node: Node) -> Any:
        arrays = [x for x in node.inputs if getattr(x, "size", 1) > 1]
        if len(arrays) < len(node.inputs) or node.size == 1 or node.settings:
            return None
        return tuple(outline_of(x.shape, x.dtype) for x in arrays)

    nodes = [(place, outlines(node)) for place, node in enumerate(recording.nodes) if node in route]
    leaves = [~recording.leaves[node] for node in targets]
    return Shortcut(
        recording.state, np.ones((), next(iter(route)).dtype), leaves, nodes, len(route)
    )


def _recall(recording: Recording, node: Node) -> Any:
    """Put an op that has already been run on the tape, for the sake of its rules."""
    op: Any = node.op
    keys = op in DEFERRABLE and recording.keys_with_settings(op, node.inputs, node.settings)
    if not keys:
        return None
    key = (op, "has run", *keys, *recording.keys([node.out]))
    known = recording.state.following.get(key)
    recording.state = known or recording.learn_op(key, len(node.inputs), has_run=True)
    return recording.state.entry
