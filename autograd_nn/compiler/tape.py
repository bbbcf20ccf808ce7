"""What the engine and the optimizers hand their work to inside a compiled function.

This code runs for every op of every call, and is most of a small step's time. Hence its few calls.
"""

from __future__ import annotations

import itertools
import operator
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from autograd_nn.compiler.interpreter import interpret
from autograd_nn.compiler.plan import Plan
from autograd_nn.compiler.recording import LONGEST, NO_SETTINGS, NUMBERS, Recording
from autograd_nn.compiler.trace import State, Traces
from autograd_nn.compiler.tracing import DEFERRABLE
from autograd_nn.core import Op, Tensor, apply, backward, edits, value_of
from autograd_nn.core.arrays import as_real, simplest, snapshot_settings
from autograd_nn.core.mode import Mode
from autograd_nn.core.node import Node, outline_of
from autograd_nn.core.pending import Pending, computed, eagerly
from autograd_nn.kernels.fusing.symbols import Untraceable
from autograd_nn.ops.binary import power
from autograd_nn.optim.optimizer import Batch

_LAYOUT = operator.attrgetter("shape", "dtype", "strides")
_OTHERS = operator.attrgetter("others")
_STATUS = operator.attrgetter("retains_grad", "released")


class Shortcut(NamedTuple):
    """What a `backward()` did, for the next time that the same graph has been recorded."""

    state: State
    seed: np.ndarray
    leaves: list[int]  # by their order in the recording, as are the nodes
    nodes: list[tuple[int, Any]]  # with the outlines of their inputs, if they keep no value
    length: int


class Tape:
    def __init__(self, traces: Traces) -> None:
        self.log: list[Any] = []  # for `explain`: (why it ran, its plan or why it had none)
        self.missed = False  # whether a sequence had to run without a plan
        self._lock = threading.RLock()  # Another thread may ask for a pending value.
        self._traces = traces
        self._recording: Any = None
        self._is_open = True

    def _with_room(self) -> Recording | None:
        if self._recording is not None:
            self.flush("the sequence was long")
        self._recording = Recording(self, self._traces) if self._is_open else None
        return self._recording

    # Forward

    def apply(
        self, op: Op, inputs: tuple[Any, ...], settings: dict[str, Any], mode: Mode
    ) -> Tensor:
        """As the engine's `apply`, with a pending output if possible."""
        with self._lock:
            recording = self._recording
            if recording is None or recording.room < 0:
                recording = self._with_room()
            values: list[Any] = []
            parents, links = [], []
            names = None
            for x in inputs:
                parent = link = None
                if isinstance(x, Tensor):
                    parent = x._node
                    if parent is None:
                        if x._name is not None:
                            names = (names or {}) | {len(values): x._name}
                    elif recording is not None:
                        # With these in the keys, a sequence of ops also fixes the graph.
                        if parent.parents:
                            link = recording.nodes.get(parent, "outside")
                        else:
                            link = recording.leaves.setdefault(parent, ~len(recording.leaves))
                    x = x._array
                elif type(x) not in NUMBERS:
                    x = simplest(as_real(x, copy=True))
                values.append(x)
                parents.append(parent)
                links.append(link)

            records = mode.recording and any(parents)
            waits = records or type(values[0]) is Pending or not op.makes_view
            key = None
            if recording is not None and waits and op in DEFERRABLE:
                if settings or op is power:
                    snapshot_settings(settings)
                    keys = recording.keys_with_settings(op, values, settings)
                    key = keys and (op, records and tuple(links), *keys)
                else:
                    key = (op, records and tuple(links), NO_SETTINGS, *recording.keys(values))
            if key:
                state = recording.state.following.get(key) or recording.learn_op(key, len(values))
                recording.state = state
                recording.room -= 1
                if state.results:
                    result = state.results[0]
                    tensor = recording.tensor_for(result)
                    if records and state.is_differentiable:
                        node = tensor._node = Node(
                            result.shape,
                            result.dtype,
                            op,
                            parents,
                            values,
                            tensor._array,
                            settings,
                            mode.scope,
                            names,
                        )
                        recording.nodes[node] = result.place
                    if op.makes_view:
                        edits.link_if_view(tensor, result.is_view, inputs[0], op, settings)
                    return tensor
            if Pending in map(type, values):
                self.flush(f"{op.name} cannot wait")
        with eagerly(flush=False):
            return apply(op, *inputs, **settings)

    # Backward

    def backward_again(self, root: Node, retain_graph: bool) -> dict[Node, Tensor] | None:
        """The gradients of a plain `backward()`, if it has been seen here, with no graph walk."""
        with self._lock:
            recording = self._recording
            shortcut = recording and recording.state.shortcuts.get(_situation(recording, root))
            if not shortcut or recording.room < 0:
                return None
            recording.state = shortcut.state
            recording.room -= shortcut.length
            recording.arrays.append(shortcut.seed)
            if not retain_graph:
                nodes = list(recording.nodes)
                for place, outlines in shortcut.nodes:
                    node = nodes[place]
                    if outlines is None:
                        node.release()
                    else:
                        node.inputs, node.out, node.released = outlines, None, True
            leaves = map(list(recording.leaves).__getitem__, shortcut.leaves)
            return dict(zip(leaves, map(recording.tensor_for, shortcut.state.results), strict=True))

    def differentiate(self, route: backward.Route, seeds: Any, wanted: Any, watchers: Any) -> Any:
        """As `backward.differentiate`, with pending gradients if possible."""
        with self._lock:
            recording = self._recording
            if recording is None or recording.room < 0:
                recording = self._with_room()
            if recording is not None and not watchers and 1 < len(route) <= LONGEST:
                grads = _defer_backward(recording, route, seeds, wanted)
                if grads is not None:
                    return grads
        self.flush("a backward pass could not wait")
        with eagerly():
            return backward.differentiate(route, seeds, wanted, False, watchers)

    # The optimizer's step

    def lent_arrays(self) -> Any:
        """The ids of the arrays that the tape holds once."""
        return () if self._recording is None else self._recording.known

    def update(self, batches: list[Batch], must_be_finite: Any) -> bool:
        """Run what is pending and, if they can be part of the plan, the updates. Says if so."""
        with self._lock:
            recording = self._recording
            can_join = recording and recording.results and batches
            if not can_join or any(map(_OTHERS, batches)):
                self.flush("the optimizer stepped")
                return False
            is_guarded = must_be_finite is not None
            keys = recording.keys([value_of(must_be_finite)]) if is_guarded else []
            outline = []
            for update, numbers, _, arrays, grads, kept, _, _ in batches:
                recording.numbers += map(float, numbers)
                keys += [float] * len(numbers)
                known = list(map(recording.known.get, map(id, arrays)))
                keys += recording.keys(arrays) if None in known else known
                keys += recording.keys(grads)
                recording.arrays += kept
                keys += map(_LAYOUT, kept)
                outline.append((update, len(numbers), len(arrays)))
            key = (tuple(outline), is_guarded, *keys)
            recording.state = recording.state.following.get(key) or recording.learn_step(key)
            return self.flush("the optimizer stepped")

    # Running

    def flush(self, reason: str) -> bool:
        """Give a value to each pending array that is still held. Says if a plan ran to its end."""
        with self._lock:
            recording = self._recording
            if recording is None or not recording.results:
                self._recording = None
                return False
            nodes = _let_go_of_nodes(recording)
            pending = list(map(operator.call, recording.pending))
            kinds = tuple(map(type, pending))
            plan, held = recording.state.plans.get(kinds) or self._plan(recording.state, kinds)
            values = plan.run(recording.arrays, recording.numbers) if type(plan) is Plan else None
            completed = values is not None
            if values is None:  # There is no plan yet, or it met an inf or NaN and stopped.
                self.missed |= type(plan) is not Plan
                values = interpret(
                    recording.state.path(), recording.arrays, recording.numbers, held
                )
            self.log.append((reason, plan))
            _deliver(itertools.compress(pending, held), values, nodes)
            self._recording = None
            return completed

    def _plan(self, state: State, kinds: tuple[type, ...]) -> tuple[Plan | str, list[bool]]:
        """The plan for the sequence on the tape or why there is none, and the results to give."""
        held = [kind is Pending for kind in kinds]
        if kinds not in state.plans and not self._traces.at_once:
            self._traces.count(states=1)
            state.plans[kinds] = None
            return "this sequence had not been seen before", held
        try:
            state.plans[kinds] = Plan(state.path(), held), held
        except Untraceable as error:
            state.plans[kinds] = f"it holds {error}", held
        self._traces.count(plans=1)
        return state.plans[kinds]

    def close(self) -> None:
        self._is_open = False
        if self._recording is not None:
            self.flush("the function returned")


def _situation(recording: Recording, root: Node) -> Any:
    """All that a plain `backward()` depends on, beyond the sequence of ops."""
    return recording.nodes.get(root), *map(_STATUS, recording.nodes)


def _defer_backward(recording: Recording, route: backward.Route, seeds: Any, wanted: Any) -> Any:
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
        before.shortcuts[_situation(recording, seeds[0][0])] = _shortcut(recording, route, targets)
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


def _let_go_of_nodes(recording: Recording) -> list[Any]:
    """Weak references to the nodes that may hold pending arrays, cut down to the needed ones."""
    nodes = []
    for node in recording.nodes:
        if type(node.inputs) is list:
            if not node.released:
                node.keep_what_rules_read()
            nodes.append(ref(node))
    recording.nodes.clear()
    return nodes


def _deliver(pending: Any, values: Sequence[Any], nodes: list[Any]) -> None:
    for item, value in zip(pending, values, strict=True):
        item.value = value = value if item.shape else value[()]
        item.tape = None
        for reference in item.holders:
            tensor = reference()
            if tensor is not None and tensor._array is item:
                tensor._array = value
    for reference in nodes:
        node = reference()
        if node is not None:
            if Pending in map(type, node.inputs):
                node.inputs = computed(node.inputs)
            if type(node.out) is Pending:
                node.out = node.out.get()
