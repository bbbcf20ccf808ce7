"""The back end inside a compiled function: it puts off ops, backward passes and updates.

Learning a sequence costs more than running it. So a call that leaves the known prefixes runs its
ops at once from there, up to the optimizer's step. The next that leaves them at the same place
learns the sequence and plans it, unless a length in it shows that it is yet another.
"""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any
from weakref import ref

import numpy as np

from autograd_nn.compiler.explanation import Reason
from autograd_nn.compiler.inference import Outputs, can_wait
from autograd_nn.compiler.pending import Pending, computed
from autograd_nn.compiler.plan import Plan, interpret
from autograd_nn.compiler.prefixes import Prefix, Prefixes
from autograd_nn.compiler.recording import LONGEST, Recording
from autograd_nn.core import Op, Tensor, value_of, wrap
from autograd_nn.core.arrays import as_numeric, is_complex
from autograd_nn.core.backward import Gradients, has_builtin_rules, masked_sweep
from autograd_nn.core.hooks import has_hooks
from autograd_nn.core.mode import MODE, Mode, Route, Seeds, with_recording
from autograd_nn.core.node import Node
from autograd_nn.core.ownership import writable_array
from autograd_nn.core.tensor import saved_as_tensors
from autograd_nn.kernels import buffers
from autograd_nn.kernels.fusing.symbols import Untraceable
from autograd_nn.kernels.sizes import goes_native
from autograd_nn.kernels.updates import Operands
from autograd_nn.protocols import Settings
from autograd_nn.tracing.source import calling_line

_PLAIN_MODE = Mode()
_UNSEEN = "this sequence had not been seen before"


class Deferring:
    recording_type = Recording

    def __init__(self, prefixes: Prefixes) -> None:
        self.log: list[tuple[str, Plan | str]] = []  # why work ran; its plan, or why it had none
        self.missed = False  # whether a trace had to run without a plan
        self.is_open = True
        self._lock = threading.RLock()  # Another thread may ask for a pending value.
        self._prefixes = prefixes
        self._recording: Recording | None = None
        self._is_new = False  # The sequence is, so nothing waits.
        self._is_due = False  # It has been met before, so what is learnt gets its plan at once.
        self._lengths: set[int] | None = None  # that a new sequence has, or a due one should have

    def learns(self, prefix: Prefix, key: Hashable, outputs: Outputs) -> bool:
        if self._prefixes.at_once or (self._is_due and self._expects(outputs)):
            return True
        sighting, self._is_due = self._prefixes.sight(prefix, key)
        self._is_new, self._lengths = not self._is_due, sighting.lengths
        return self._is_due

    def _expects(self, outputs: Outputs) -> bool:
        lengths = self._lengths
        return lengths is None or all(lengths.issuperset(like.shape) for like, _ in outputs)

    def _add(self, add: Callable[..., Any], *entry: object) -> Any:
        """Call a method of the recording. Gives None if nothing may be put off now."""
        with self._lock:
            recording = self._recording
            if not (self.is_open and goes_native()):
                return None
            if recording is None or recording.room < 0:
                self.flush("the sequence was long")
                recording = self._recording = self.recording_type(self, self._prefixes)
            try:
                return add(recording, *entry)
            except BaseException:
                recording.mend()
                raise

    def operand(self, value: object) -> Any:
        return as_numeric(value, copy=True)

    def forward(self, op: Op, values: list[Any], settings: Settings, is_recorded: bool) -> Any:
        if self._is_new and self.is_open:
            return self._sighted(op, values, settings)
        # A view of real values costs nothing, and may well be read at once.
        is_free = op.makes_view and not is_recorded and type(values[0]) is not Pending
        waits = can_wait(op) and not is_free
        if waits and (results := self._add(Recording.add_op, op, values, settings)):
            return tuple(results) if results[1:] else results[0]
        if self._is_new and self.is_open:
            self.flush("the sequence took a new turn")
            self.log.append((Reason("each op was called", calling_line()), _UNSEEN))
            self.missed = True
            return self._sighted(op, values, settings)
        if Pending in map(type, values):
            self.flush(f"{op.name} cannot wait")
            values[:] = computed(values)
        return self._at_once(op, values, settings)

    def _sighted(self, op: Op, values: list[Any], settings: Settings) -> Any:
        if Pending in map(type, values):
            values[:] = computed(values)
        out = self._at_once(op, values, settings)
        assert self._lengths is not None
        for x in out if type(out) is tuple else (out,):
            self._lengths.update(x.shape)
        return out

    def _at_once(self, op: Op, values: list[Any], settings: Settings) -> Any:
        if op.is_builtin:  # Only a user's function might apply ops to Tensors of its own.
            return op.compute(op.forward, values, settings)
        return MODE.get()._replace(backend=None).run(op.compute, op.forward, values, settings)

    def keep(self, node: Node) -> None:
        out = node.out[0] if type(node.out) is tuple else node.out
        if type(out) is Pending and out.backend and (recording := self._recording):
            # What the rules read is sorted out later, and only if the node is still needed.
            recording.nodes[node] = recording.prefix
        else:
            node.keep_what_rules_read()

    def differentiate(self, route: Route, seeds: Seeds, wanted: set[Node]) -> dict | None:
        if not (1 < len(route) <= LONGEST and self.is_open and goes_native()):
            return None
        if self._is_new or not has_builtin_rules(route) or any(map(is_complex, route)):
            return None
        self._lengths = None  # The forward pass has fixed them, and a plain pass shows none.
        grads = (
            None if has_hooks(route) else self._add(Recording.add_backward, route, seeds, wanted)
        )
        if grads is None:
            return _op_by_op(route, seeds, wanted)
        if risky := [node.op for node in route if node.op and node.op.rules_can_fail]:
            try:
                self.flush(f"the gradient of {risky[0].name} may raise an error")
            except Exception:
                if self._recording:
                    self._recording.take_back()
                raise
        return grads

    def cohorts_of(self, optimizer: Any) -> list[Any]:
        return optimizer._cohorts(optimizer.update_for)

    def writable(self, parameter: Tensor) -> np.ndarray:
        """Its array, for an update that joins the plan. The plan may have read it before."""
        is_lent = self._recording is not None and id(value_of(parameter)) in self._recording.known
        return writable_array(parameter, is_lent)

    def update(self, updates: Sequence[Operands], guard: list, then: Callable[[], None]) -> bool:
        """Run what is pending and, if they can be part of the plan, the updates. Says if so.

        Once the updates are made `then` is called, even after Ctrl-C, and so maybe twice.
        """
        with self._lock:
            is_pending, self._is_new = self._recording and self._recording.pending, False
            # By itself an update gains nothing from a plan, but the step can then be replayed.
            is_worthwhile = is_pending or (self.log and not self.missed)
            if not (is_worthwhile and updates and self.is_open and goes_native()):
                self.flush("the optimizer stepped")
                return False
            recording = self._recording = self._recording or self.recording_type(
                self, self._prefixes
            )
            try:
                recording.add_updates(updates, guard)
                if has_updated := self.flush("the optimizer stepped"):
                    then()
                return has_updated
            except BaseException:
                if _has_updated(recording):
                    then()
                recording.mend()
                raise
            finally:
                self._is_due = False

    def flush(self, reason: str) -> bool:
        """Give a value to each pending array that is still held. Says if a plan ran to its end."""
        with self._lock:
            if self._recording and (self._recording.pending or self._recording.prefix.effect):
                return _PLAIN_MODE.run(self._run, self._recording, reason)
            self._recording = None
            return False

    def close(self) -> None:
        was_open, self.is_open = self.is_open, False
        if was_open:
            self.flush("the function returned")

    def _run(self, recording: Recording, reason: str) -> bool:
        _let_go_of_nodes(recording)
        pending: list[Any] = list(map(operator.call, recording.pending))
        kinds = tuple(map(type, pending))
        held = [x for x in pending if x is not None]
        plan = recording.prefix.plans.get(kinds) or self._plan(recording, kinds, held)
        errors: list[ValueError] = []
        try:
            values = self._run_plan(plan, recording, reason) if isinstance(plan, Plan) else None
            completed = values is not None
            if values is None:  # There is no plan yet, or it met an inf or NaN and stopped.
                self.missed |= type(plan) is not Plan
                values = interpret(recording, [x.slot for x in held], errors)
            self.log.append((Reason(reason, calling_line()), plan))
            _deliver(held, values, recording.let_go)
            self._recording = None
        except BaseException:
            # Once the update has begun, the results cannot be computed again. They are ready.
            if _has_updated(recording):
                _deliver(held, recording.attempt[1], recording.let_go)
                self._recording = None
            raise
        if errors:
            raise errors[0]
        return completed

    def _run_plan(self, plan: Plan, recording: Recording, reason: str) -> list[Any] | None:
        return plan.run(recording)

    def _plan(self, recording: Recording, kinds: tuple[type, ...], held: list) -> Plan | str:
        """The plan for the trace, or why there is none."""
        plans = recording.prefix.plans
        if kinds not in plans and not (self._prefixes.at_once or self._is_due):
            self._prefixes.count(calls=1)
            plans[kinds] = None
            return _UNSEEN
        buffers.release()  # The plan's workspace takes the place of what plain calls have left,
        try:
            plans[kinds] = _PLAIN_MODE.run(Plan, recording, [x.slot for x in held])
        except Untraceable as error:
            plans[kinds] = f"it cannot be planned ({error})"
        buffers.release()  # and of what planning has.
        self._prefixes.count(plans=1)
        return plans[kinds]


def _op_by_op(route: Route, seeds: Seeds, wanted: set[Node]) -> Gradients:
    """A batched pass, or one with hooks, cannot wait as a whole. On Tensors, its ops can."""
    seeds = [(node, wrap(seed)) for node, seed in seeds]
    grads = with_recording(False).run(masked_sweep, route, seeds, wanted, saved_as_tensors)
    return {node: value_of(g) for node, g in grads.items()}


def _has_updated(recording: Recording) -> bool:
    return recording.attempt is not None and not recording.attempt[0][-1]


def _let_go_of_nodes(recording: Recording) -> None:
    """Hold only weakly the nodes that may hold pending arrays, cut down to the needed ones."""
    for node in list(recording.nodes):
        if not node.released:
            node.keep_what_rules_read()
        recording.let_go.append(ref(node))
    recording.nodes.clear()


def _deliver(held: list[Pending], values: Sequence[np.ndarray], nodes: list[ref[Node]]) -> None:
    for pending, value in zip(held, values, strict=True):
        pending.deliver(value)
    for node in filter(None, map(operator.call, nodes)):
        if Pending in map(type, node.inputs):
            node.inputs = computed(node.inputs)
        if node.out is not None:
            node.out = (
                tuple(computed(node.out)) if type(node.out) is tuple else computed([node.out])[0]
            )
