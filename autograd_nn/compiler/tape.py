"""What the engine and the optimizers hand their work to inside a compiled function.

This code runs for every op of every call, and is most of a small step's time. Hence its few calls.
"""

from __future__ import annotations

import itertools
import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any
from weakref import ref

from autograd_nn.compiler.gradients import defer_backward, situation
from autograd_nn.compiler.interpreter import interpret
from autograd_nn.compiler.plan import Plan
from autograd_nn.compiler.recording import LONGEST, NO_SETTINGS, NUMBERS, Recording
from autograd_nn.compiler.trace import State, Traces
from autograd_nn.compiler.tracing import DEFERRABLE
from autograd_nn.core import Op, Tensor, apply, backward, edits, value_of
from autograd_nn.core.arrays import as_real, simplest, snapshot_settings
from autograd_nn.core.mode import Mode
from autograd_nn.core.node import Node
from autograd_nn.core.pending import Pending, computed, eagerly
from autograd_nn.core.switch import isolated
from autograd_nn.kernels.fusing.symbols import Untraceable
from autograd_nn.kernels.sizes import goes_native
from autograd_nn.ops.binary import power
from autograd_nn.optim.optimizer import Batch

_LAYOUT = operator.attrgetter("shape", "dtype", "strides")
_OTHERS = operator.attrgetter("others")


class Tape:
    def __init__(self, traces: Traces) -> None:
        self.log: list[Any] = []  # for `explain`: (why it ran, its plan or why it had none)
        self.missed = False  # whether a sequence had to run without a plan
        self._lock = threading.RLock()  # Another thread may ask for a pending value.
        self._traces = traces
        self._recording: Any = None
        self.is_open = True

    def _with_room(self) -> Recording | None:
        if self._recording is not None:
            self.flush("the sequence was long")
        self._recording = Recording(self, self._traces) if self.is_open else None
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
                    if recording is not self._recording:  # It held pending values, which have run.
                        return self.apply(op, inputs, settings, mode)
                values.append(x)
                parents.append(parent)
                links.append(link)

            try:
                records = mode.recording and any(parents)
                waits = records or type(values[0]) is Pending or not op.makes_view
                key = None
                if recording is not None and waits and op in DEFERRABLE and goes_native():
                    if settings or op is power:
                        snapshot_settings(settings)
                        keys = recording.keys_with_settings(op, values, settings)
                        key = keys and (op, records and tuple(links), *keys)
                    else:
                        key = (op, records and tuple(links), NO_SETTINGS, *recording.keys(values))
                if key:
                    state = recording.state.following.get(key) or recording.learn_op(
                        key, len(values)
                    )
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
            except BaseException:
                self._mend()
                raise
            if Pending in map(type, values):
                self.flush(f"{op.name} cannot wait")
        with eagerly(flush=False):
            return apply(op, *inputs, **settings)

    # Backward

    def backward_again(self, root: Node, retain_graph: bool) -> dict[Node, Tensor] | None:
        """The gradients of a plain `backward()`, if it has been seen here, with no graph walk."""
        with self._lock:
            recording = self._recording
            shortcut = recording and recording.state.shortcuts.get(situation(recording, root))
            if not shortcut or recording.room < 0:
                return None
            try:
                recording.arrays.append(shortcut.seed)
                recording.state = shortcut.state
                recording.room -= shortcut.length
                if not retain_graph:
                    nodes = list(recording.nodes)
                    for place, outlines in shortcut.nodes:
                        node = nodes[place]
                        if outlines is None:
                            node.release()
                        else:
                            node.inputs, node.out, node.released = outlines, None, True
                leaves = map(list(recording.leaves).__getitem__, shortcut.leaves)
                return dict(
                    zip(leaves, map(recording.tensor_for, shortcut.state.results), strict=True)
                )
            except BaseException:
                self._mend()
                raise

    def differentiate(self, route: backward.Route, seeds: Any, wanted: Any, watchers: Any) -> Any:
        """As `backward.differentiate`, with pending gradients if possible."""
        with self._lock:
            recording = self._recording
            if recording is None or recording.room < 0:
                recording = self._with_room()
            if recording and goes_native() and not watchers and 1 < len(route) <= LONGEST:
                try:
                    grads = defer_backward(recording, route, seeds, wanted)
                except BaseException:
                    self._mend()
                    raise
                if grads is not None:
                    return grads
        self.flush("a backward pass could not wait")
        with eagerly():
            return backward.differentiate(route, seeds, wanted, False, watchers)

    # The optimizer's step

    def lent_arrays(self) -> Any:
        """The ids of the arrays that the tape holds once."""
        return () if self._recording is None else self._recording.known

    def update(self, batches: list[Batch], must_be_finite: Any, then: Callable[[], None]) -> bool:
        """Run what is pending and, if they can be part of the plan, the updates. Says if so.

        Once the updates are made `then` is called, even after Ctrl-C, and so maybe twice.
        """
        with self._lock:
            recording = self._recording
            can_join = recording and recording.results and batches and goes_native()
            if not can_join or any(map(_OTHERS, batches)):
                self.flush("the optimizer stepped")
                return False
            try:
                is_guarded = must_be_finite is not None
                keys = recording.keys([value_of(must_be_finite)]) if is_guarded else []
                outline = []
                for update, numbers, _, arrays, grads, kept, _, _, _ in batches:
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
                if has_updated := self.flush("the optimizer stepped"):
                    then()
                return has_updated
            except BaseException:
                if recording.attempt and not recording.attempt[0][-1]:
                    then()
                self._mend()
                raise

    # Running

    @isolated
    def flush(self, reason: str) -> bool:
        """Give a value to each pending array that is still held. Says if a plan ran to its end."""
        with self._lock:
            recording = self._recording
            if recording is None or not recording.results:
                self._recording = None
                return False
            _let_go_of_nodes(recording)
            pending = list(map(operator.call, recording.pending))
            kinds = tuple(map(type, pending))
            plan, held = recording.state.plans.get(kinds) or self._plan(recording.state, kinds)
            try:
                values = plan.run(recording) if type(plan) is Plan else None
                completed = values is not None
                if values is None:  # There is no plan yet, or it met an inf or NaN and stopped.
                    self.missed |= type(plan) is not Plan
                    values = interpret(
                        recording.state.path(), recording.arrays, recording.numbers, held
                    )
                self.log.append((reason, plan))
                _deliver(itertools.compress(pending, held), values, recording.let_go)
                self._recording = None
            except BaseException:
                # Once the update has begun, the results cannot be computed again. They are ready.
                if recording.attempt and not recording.attempt[0][-1]:
                    outputs = recording.attempt[1]
                    _deliver(itertools.compress(pending, held), outputs, recording.let_go)
                    self._recording = None
                raise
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

    def _mend(self) -> None:
        if self._recording is not None:
            self._recording.mend()

    def close(self) -> None:
        was_open, self.is_open = self.is_open, False
        if was_open and self._recording is not None:
            self.flush("the function returned")


def _let_go_of_nodes(recording: Recording) -> None:
    """Hold only weakly the nodes that may hold pending arrays, cut down to the needed ones."""
    for node in recording.nodes:
        if type(node.inputs) is list:
            if not node.released:
                node.keep_what_rules_read()
            recording.let_go.append(ref(node))
    recording.nodes.clear()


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
