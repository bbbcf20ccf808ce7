"""The back end of a rehearsal: it writes plans, steps and updates into the script.

It must come upon the very plans that real calls have built, so a replay rounds as they do.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from autograd_nn import tree
from autograd_nn.compiler.deferring import Deferring
from autograd_nn.compiler.pending import Pending
from autograd_nn.compiler.plan import Plan
from autograd_nn.compiler.prefixes import Prefixes
from autograd_nn.compiler.recording import Recording
from autograd_nn.compiler.replay.given import Given, is_given
from autograd_nn.compiler.replay.purity import is_atom
from autograd_nn.compiler.replay.sandbox import Sandbox
from autograd_nn.core import Form, Op, Tensor, value_of
from autograd_nn.core.arrays import NUMBERS
from autograd_nn.core.mode import MODE, Route, Seeds
from autograd_nn.core.node import Node
from autograd_nn.core.ownership import is_shared, replace_array
from autograd_nn.kernels.sizes import LARGE_ARRAY
from autograd_nn.kernels.updates import Operands
from autograd_nn.protocols import Settings, Shape
from autograd_nn.random import generator, own_stream

_SAMPLE = 1024  # elements of each array


class _Following(Recording):
    """A recording that knows where each value came from, and takes no path that is new."""

    backend: Any

    def __init__(self, backend: Scripting, prefixes: Prefixes) -> None:
        super().__init__(backend, prefixes)
        self.sources: dict[int, Given] = {}  # by slot

    def name_at(self, slot: int) -> str:
        given = self.sources.get(slot)
        return self.backend.script.constant(self.values[slot]) if given is None else given.use()

    def _keys(self, values: Sequence[Any]) -> list[object]:
        keys: list[Any] = []
        for x in values:
            x = x.as_array() if type(x) is Pending and x.backend is not self.backend else x
            slot = len(self.values)
            keys += super()._keys([x.value if is_given(x) else x])
            if is_given(x) and len(self.values) > slot:
                self.sources[slot] = x
            elif is_given(x) and (first := self.sources.get(keys[-1])) is not x:
                is_early = x.is_early and (first is None or first.is_early)
                same = f"{x.use()} is {self.name_at(keys[-1])}"
                self.backend.script.guard(same, "two values are no longer one array", is_early)
        return keys

    def _check_index(self, shape: Shape, index: Any) -> None:  # type: ignore[override]
        if any(map(is_given, tree.leaves(index))):
            self.backend.steps.call(Recording._check_index, [shape, index], may_write=False)

    def _learn(self, *entry: Any) -> Any:
        self.backend.script.lacks_plan()


class Witnessed(Deferring):
    """A back end that notes what its plans are given, up to the first update.

    A script is trusted only if its rehearsal and the real call after it agree in that.
    """

    def __init__(self, prefixes: Prefixes) -> None:
        super().__init__(prefixes)
        self.inputs: list[object] = []
        self._has_updated = False

    def _run_plan(self, plan: Plan, recording: Recording, reason: str) -> list[Any] | None:
        self._note_inputs(plan, recording)
        return super()._run_plan(plan, recording, reason)

    def _note_inputs(self, plan: Plan, recording: Recording) -> None:
        if not self._has_updated:
            values = [recording.values[slot] for slot in (*plan.array_slots, *plan.number_slots)]
            self.inputs += [np.asarray(x).flat[:_SAMPLE].tobytes() for x in values]
        self._has_updated |= recording.prefix.effect is not None


class Scripting(Witnessed):
    recording_type = _Following  # type: ignore[assignment]

    def __init__(self, prefixes: Prefixes, sandbox: Sandbox) -> None:
        super().__init__(prefixes)
        self.sandbox, self.steps, self.script = sandbox, sandbox.steps, sandbox.script
        self.stream = copy.deepcopy(generator())
        self._after_draws = self.stream.bit_generator.state
        self._counts: list[tuple[dict, Given]] = []  # for the update that is under way
        self._updated: set[str] = set()
        self._dropped: list[Tensor] = []  # the first gradients that the script frees

    def perform(self, call: Callable[[], Any]) -> Any:
        try:
            with own_stream(self.stream), np.errstate(**self.steps.errors):
                result = call()
                self.close()
            return result
        finally:
            self.is_open = False
            if self._recording:  # It has real weights, which the next update would have to copy.
                self._recording.values.clear()

    def require_repeatable(self) -> None:
        self._require_no_other_draws()
        if any(value_of(grad).uses for grad in self._dropped):
            self.script.doubt("it reads the gradient of an earlier call", has_line=False)
        if self.missed:
            self.script.doubt("a part of it has no plan", has_line=False)
        self.sandbox.require_unchanged()
        self.steps.require_no_edits()

    def _require_no_other_draws(self) -> None:
        if self.stream.bit_generator.state != self._after_draws:
            self.script.doubt("it draws random numbers other than by an op", has_line=False)

    def operand(self, value: Any) -> Any:
        is_number = is_given(value) and type(value.value) in NUMBERS
        return value if is_number else super().operand(value)

    def _at_once(self, op: Op, values: list[Any], settings: Settings) -> Any:
        is_draw = op.form is Form.RANDOM
        if op.is_builtin and not (is_draw or any(map(is_given, tree.leaves((values, settings))))):
            return super()._at_once(op, values, settings)
        if is_draw:
            self._require_no_other_draws()
        out = MODE.get()._replace(backend=None).run(self.steps.op, op, values, settings)
        self._after_draws = self.stream.bit_generator.state if is_draw else self._after_draws
        return out

    def differentiate(self, route: Route, seeds: Seeds, wanted: set[Node]) -> dict | None:
        grads = super().differentiate(route, seeds, wanted)
        # On stand-ins the rules would run by NumPy, which is slower than their kernels.
        if grads is None and any(node.size >= LARGE_ARRAY for node in route):
            self.script.doubt("a backward pass runs op by op")
        return grads

    # Plans

    def _plan(self, *call: Any) -> Any:
        self.script.lacks_plan()

    def _run_plan(self, plan: Plan, recording: Any, reason: str) -> list[Any]:
        script, effect = self.script, recording.prefix.effect
        self._note_inputs(plan, recording)
        # Nothing may ask for these values any more, and an update must not be made.
        is_blind = effect or script.has_updated or not self.is_open
        if script.has_updated and reason.endswith("may raise an error"):
            script.doubt(f"{reason} after the optimizer's step")
        try:
            values = plan.program.new_results() if is_blind else plan.run(recording)
        except Exception as error:
            script.doubt(f"it meets {error!r:.200}")
        if values is None:
            script.doubt("its plan met an inf or NaN", has_line=False)
        if effect and effect.must_be_finite and script.has_updated:
            script.doubt("a second step may refuse to update")
        for slot in [slot for *_, slots in (effect.updates if effect else ()) for slot in slots]:
            if slot in recording.sources:
                self._updated.add(recording.sources[slot].name)
        names = [script.variable() for _ in values]
        self.steps.results.update(names)
        if effect and not script.has_updated:
            self._drop_unread_grads()
        self._write_plan(plan, recording, names)
        if effect:
            script.has_updated = True
            for given in recording.sources.values():
                given.is_early &= given.name not in self._updated
        return [self.steps.given(name, x, False) for name, x in zip(names, values, strict=True)]

    def _drop_unread_grads(self) -> None:
        """Free their memory for the new ones. Should Python run after all, any values will do."""
        script = self.script
        for x in self.sandbox.tensors.unread_grads():
            if x.real.size >= LARGE_ARRAY:
                script.add(f"has_begun = True; {x.node}.grad = None", "", is_early=False)
                script.undo.append(f"{x.name}.grad = {script.constant(np.zeros)}({x.name}.shape)")
                self._dropped.append(x.grad)

    def _write_plan(self, plan: Plan, recording: _Following, results: list[str]) -> None:
        script, c = self.script, self.script.constant
        arrays = []
        for slot in plan.array_slots:
            name, given = recording.name_at(slot), recording.sources.get(slot)
            if given is not None and type(given.value) is not np.ndarray:
                name = f"{c(np.asarray)}({name})"
            elif given is not None and self._updated.isdisjoint((name, given.original)):
                name = given.original  # The plan only reads it, so it needs no copy.
            arrays.append(name)
        numbers = "".join(f"{recording.name_at(slot)}, " for slot in plan.number_slots)
        if recording.prefix.effect or not recording.sources.keys().isdisjoint(plan.number_slots):
            table = f"{c(np.array)}(({numbers}1.0,), {c(np.float64)})"
        else:
            table = c(np.array([*[recording.values[i] for i in plan.number_slots], 1], float))
        lines = [f"numbers = {table}", f"given = ({''.join(f'{x}, ' for x in arrays)}numbers)"]
        run = f"results = {c(plan.run_on)}(given, ({numbers}))"
        if script.has_updated:
            run += f"\nif results is None: results = {c(plan.run_by_numpy)}(given, ({numbers}))"
        if recording.prefix.effect:
            # Ctrl-C cannot come between the stores, as no call does.
            counts = [
                f"{self.sandbox.name_of(x)}['step'] = {step.use()}" for x, step in self._counts
            ]
            body = run.replace("\n", "\n ")
            run = f"try:\n {body}\nfinally:\n if not numbers[-1]: {'; '.join(counts)}"
        lines += [run, f"[{', '.join(results)}] = results"]
        script.add("\n".join(lines), "its plan met an inf or NaN", is_early=False)

    # The optimizer's step

    def cohorts_of(self, optimizer: Any) -> list[Any]:
        """Those of the copy, with numbers that the script gets from the real optimizer."""
        if id(optimizer) not in self.sandbox.originals:
            self.script.doubt("it makes an optimizer")
        self.sandbox.require_unchanged()
        counts = {id(state): state["step"] for state in optimizer.state.values()}
        if not all(map(is_given, counts.values())):
            self.script.doubt("it uses the optimizer's state")
        self._set_counts(optimizer, {key: count.value for key, count in counts.items()})
        cohorts = optimizer._cohorts(partial(self._update_for, optimizer))
        self._set_counts(optimizer, counts)
        if any(cohort.others for cohort in cohorts):
            self.script.doubt("it updates a parameter that is float16 or has a view")
        if len(counts) < len(optimizer.state):
            self.script.lacks_plan()
        self._counts = []
        return [self._with_live_numbers(cohort, optimizer) for cohort in cohorts]

    def _set_counts(self, optimizer: Any, counts: dict[int, object]) -> None:
        for state in optimizer.state.values():
            state["step"] = self.sandbox.live[id(state), "step"] = counts.get(id(state), 0)

    def _update_for(self, optimizer: Any, group: dict, step: int) -> Any:
        """The real optimizer's, once the copy has shown that asking changes nothing."""
        real = self.sandbox.original(group)
        optimizer.update_for(group | {key: x for key, x in real.items() if is_atom(x)}, step)
        self.sandbox.require_unchanged()
        return self.sandbox.original(optimizer).update_for(real, step)

    def _with_live_numbers(self, cohort: Any, optimizer: Any) -> Any:
        script, states = self.script, [state for _, _, state in cohort.in_place]
        step = self.steps.call(operator.add, [states[0]["step"], 1], is_static=True)
        reason = "the optimizer's settings or counts have changed"
        if states[1:]:
            script.guard(" == ".join(state["step"].use() for state in states), reason, True)
        owner, group = map(self.sandbox.name_of, (optimizer, optimizer.param_groups[cohort.group]))
        names = [script.variable() for _ in cohort.numbers]
        script.add(f"update, numbers = {owner}.update_for({group}, {step.use()})", reason, True)
        script.add(f"[{', '.join(names)}] = map(float, numbers)", reason, True)
        script.guard(f"update == {script.constant(cohort.update)}", reason, True)
        self._counts += [(state, step) for state in states]
        numbers = [
            self.steps.given(*pair, True) for pair in zip(names, cohort.numbers, strict=True)
        ]
        return cohort._replace(numbers=numbers, step=step)

    def writable(self, parameter: Tensor) -> Any:
        entry = self.sandbox.tensors.reached[id(parameter)]
        sources = getattr(self._recording, "sources", {})
        is_lent = any(x is value_of(parameter) for x in sources.values())
        if entry.is_replaced or entry.is_shared or is_shared(parameter, is_lent):
            replace_array(parameter, value_of(parameter).through(np.array))
        else:
            entry.is_updated = True
        return value_of(parameter)

    def update(self, updates: Sequence[Operands], guard: list, then: Callable[[], None]) -> bool:
        if not super().update(updates, guard, then):
            self.script.doubt("the optimizer's step is no part of a plan")
        self.sandbox.live.update({(id(state), "step"): step for state, step in self._counts})
        return True
