"""Running a recording: op by op, or as a plan, which is fused and laid out as a native program."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import ref

import numpy as np

from autograd_nn.compiler.backward_call import BackwardPass
from autograd_nn.compiler.inference import harmless
from autograd_nn.compiler.prefixes import Prefix, Updates
from autograd_nn.compiler.recording import NUMBERS, Recording
from autograd_nn.compiler.symbolic import OpGraph
from autograd_nn.core import Op
from autograd_nn.core.arrays import simplest
from autograd_nn.core.mode import Mode
from autograd_nn.core.unused import finite, masked
from autograd_nn.kernels.fusing.lowering import Label, lower
from autograd_nn.kernels.fusing.symbols import Symbol
from autograd_nn.kernels.loops import stop_unless_finite
from autograd_nn.kernels.program import Program
from autograd_nn.kernels.updates import emit_updates, prepare_update
from autograd_nn.protocols import Settings
from autograd_nn.switch import all_or_nothing
from autograd_nn.tracing import Call, Slot, replay


def interpret(recording: Recording, held: list[Slot], errors: list[ValueError]) -> list[np.ndarray]:
    """The held results, computed as the plain function would. An optimizer's step is left out.

    An op that fails late adds to `errors`, so that the other results still get their values.
    """

    def run(op: Op, inputs: list[Any], settings: Settings) -> Any:
        try:
            return op.bind(inputs, settings)
        except ValueError as error:
            errors.append(error)
            return op.bind(harmless(op, inputs), settings)

    values = {slot: simplest(value) for slot, value in _given(recording).items()}
    # As in a plan, there are no warnings: they would come at a line that has nothing to do with it.
    np.seterr(all="ignore")
    replay(_calls(recording.prefix.path()), values, held, run)
    return [values[slot] for slot in held]


def _given(recording: Recording) -> dict[Slot, Any]:
    return {Slot(i): value for i, value in enumerate(recording.values) if type(value) is not ref}


def _calls(path: list[Prefix]) -> list[Call]:
    return [prefix.call for prefix in path if prefix.call and prefix.results]


class Plan:
    """Computes the results that are `held`, and takes the optimizer's step if there is one.

    It leaves unused elements unmasked, which is right unless a gradient comes out as NaN. So it
    checks the gradients before it changes anything, and stops if one is not finite.
    """

    def __init__(self, recording: Recording, held: list[Slot]) -> None:
        np.seterr(all="ignore")
        path, values = recording.prefix.path(), _given(recording)
        literals = {slot for prefix in path for slot in prefix.literals}
        self._prefix, self._held = recording.prefix, held
        self._literals = {slot: values[slot] for slot in literals}
        given = {slot: value for slot, value in values.items() if slot not in literals}
        self.number_slots = [slot for slot, value in given.items() if type(value) in NUMBERS]
        self.array_slots = [slot for slot, value in given.items() if type(value) not in NUMBERS]
        layouts = [(x.shape, x.dtype, x.strides) for x in map(given.__getitem__, self.array_slots)]
        effect = recording.prefix.effect or Updates([], [])
        leaving = [*held, *[slot for _, _, slots in effect.updates for slot in slots]]
        graph = OpGraph(needs_masks=not _unchecked(_calls(path)).isdisjoint(leaving))
        arrays, numbers = graph.arguments(
            layouts, [type(given[slot]) for slot in self.number_slots]
        )
        values.update(
            zip([*self.array_slots, *self.number_slots], [*arrays, *numbers], strict=True)
        )

        gradients = _replay_on_symbols(graph, path, values)
        checked = list(dict.fromkeys([*gradients, *map(values.__getitem__, effect.must_be_finite)]))
        results = [values[slot] for slot in held]
        lowering = lower(layouts, len(numbers) + 1, [*results, *checked])
        schedule, outputs = lowering.schedule, lowering.results(results)
        guarded = [lowering[symbol] for symbol in checked]
        # A gradient is read from its own output, as it could otherwise be a parameter's very array.
        own = dict(zip(held, outputs, strict=True))
        updates = []
        for update, settings, slots in effect.updates:
            first = self.number_slots.index(settings[0]) if settings else 0
            operands = [own[slot] if slot in own else lowering[values[slot]] for slot in slots]
            updates.append((update, lowering.numbers[first : first + len(settings)], operands))
        if guarded:
            schedule.label = Label("check", ["gradients are finite"], None)
            stop_unless_finite(schedule, guarded)
        if updates:
            schedule.label = Label("loop", ["optimizer step"], None)
            emit_updates(schedule, lowering.numbers[-1:], updates)
        self.program = Program(schedule, outputs)
        self.seconds: list[float] = []  # for each of the program's stages
        self._runs = 0

    def run(self, recording: Recording) -> list[np.ndarray] | None:
        """The held results, or None if the plan stopped."""
        value_at = recording.values.__getitem__
        given = list(map(value_at, self.number_slots))
        numbers = np.array([*given, 1], float)
        recording.attempt = numbers, []
        return self.run_on([*map(value_at, self.array_slots), numbers], given, recording.attempt[1])

    def run_on(
        self, arrays: Sequence[np.ndarray], given: Sequence[float], outputs: list | None = None
    ) -> list[np.ndarray] | None:
        """The last of `arrays` has the `given` numbers, and a 1 that is cleared by the update."""
        self._runs = runs = self._runs + 1
        # The first runs are cold, so later ones are timed too, ever more rarely.
        seconds: list[float] | None = None if runs & (runs - 1) else []
        try:
            results = self.program.run(arrays, given, seconds, outputs)
        except ValueError:  # from an op that fails late, which raises it again when run by itself
            return None
        if seconds and results is not None:
            self.seconds = seconds
        return results

    def run_by_numpy(
        self, arrays: Sequence[np.ndarray], given: Sequence[float]
    ) -> list[np.ndarray]:
        """What `run_on` would have done, had it not stopped."""
        path = self._prefix.path()
        values = self._literals | dict(zip(self.number_slots, given, strict=True))
        values.update(zip(self.array_slots, map(simplest, arrays), strict=False))
        inputs, outputs = values.copy(), self.program.new_results()
        with np.errstate(all="ignore"):
            Mode().run(replay, _calls(path), values, self._held)
        for slot, output in zip(self._held, outputs, strict=True):
            output[...] = values[slot]
            inputs[slot] = output
        writes = []
        for update, numbers, slots in self._prefix.effect.updates if self._prefix.effect else ():
            n, operands = len(slots) // (2 + len(update.state)), [inputs[slot] for slot in slots]
            parts = operands[:n], operands[n : 2 * n], operands[2 * n :]
            writes.append(prepare_update(update, [inputs[slot] for slot in numbers], *parts))
        all_or_nothing([*writes, partial(arrays[-1].fill, 0)] if writes else [])
        return outputs


def _unchecked(calls: list[Call]) -> set[Slot]:
    """The results that depend on a mask, with no check of a gradient on the way."""
    found: set[Slot] = set()
    for op, inputs, _, outputs, *_ in calls:
        is_checked = op is finite or isinstance(op.forward, BackwardPass)
        if op is masked or not (is_checked or found.isdisjoint(inputs)):
            found.update(outputs)
    return found


def _replay_on_symbols(graph: OpGraph, path: list[Prefix], values: dict[Slot, Any]) -> list[Symbol]:
    """Add a symbol for every result to `values`. Returns those that are gradients."""
    gradients: list[Symbol] = []
    dtypes = {result.slot: result.layout.dtype for prefix in path for result in prefix.results}
    calls = _calls(path)
    upcoming = iter(calls)

    def run(op: Op, inputs: Sequence[Any], settings: Settings) -> tuple[Symbol, ...]:
        slots = next(upcoming).outputs
        if isinstance(op.forward, BackwardPass):
            gradients.extend(found := op.forward(*inputs, run=graph.sweep))
            return found
        graph.label = op.name
        out = graph.apply_op(op, inputs, settings)
        if op is finite and not graph.needs_masks:
            gradients.append(out)
        symbols = out if isinstance(out, tuple) else (out,)
        return tuple(x.astype(dtypes[slot]) for x, slot in zip(symbols, slots, strict=True))

    replay(calls, values, [*values, *dtypes], run)
    return gradients
