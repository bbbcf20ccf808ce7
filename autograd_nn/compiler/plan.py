"""A plan: one trace, fused and laid out as a native program."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_nn.compiler.interpreter import Replay
from autograd_nn.compiler.recording import Recording
from autograd_nn.compiler.trace import Backward, Forward, State, Step
from autograd_nn.compiler.tracing import OpGraph, TracedNode
from autograd_nn.core import backward
from autograd_nn.core.pending import eagerly
from autograd_nn.kernels.fusing.lowering import Label, lower
from autograd_nn.kernels.fusing.symbols import Symbol
from autograd_nn.kernels.loops import stop_unless_finite
from autograd_nn.kernels.program import Program
from autograd_nn.kernels.updates import emit_updates


class Plan:
    """Computes the results that are `held`, and takes the optimizer's step if there is one.

    It leaves unused elements unmasked, which is right unless a gradient comes out as NaN. So it
    checks the gradients before it changes anything, and stops if one is not finite.
    """

    def __init__(self, states: list[State], held: Sequence[bool]) -> None:
        layouts = [layout for state in states for layout in state.arrays]
        number_types = [kind for state in states for kind in state.numbers]
        with eagerly(flush=False), np.errstate(all="ignore"):
            replay, checked = _trace(states, layouts, number_types)
        step = states[-1].entry if isinstance(states[-1].entry, Step) else Step([], [])
        checked = list(dict.fromkeys([*checked, *map(replay.__getitem__, step.must_be_finite)]))
        results = [symbol for symbol, is_held in zip(replay.results, held, strict=True) if is_held]
        needed = [*results, *checked]

        lowering = lower(layouts, len(number_types) + 1, needed)
        schedule = lowering.schedule
        outputs = lowering.results(results)
        guarded = [lowering[symbol] for symbol in checked]
        # A gradient is read from its own output, as it could otherwise be a parameter's very array.
        given = dict(zip(itertools.compress(itertools.count(), held), outputs, strict=True))
        operands = [
            [given[ref.value] if ref.kind == "result" else lowering[replay[ref]] for ref in refs]
            for _, _, refs in step.updates
        ]
        if guarded:
            schedule.label = Label("check", ["gradients are finite"], None)
            stop_unless_finite(schedule, guarded)
        schedule.label = Label("loop", ["optimizer step"], None)
        if step.updates:
            pairs = zip(step.updates, operands, strict=True)
            updates = [(update, lowering.numbers[at], arrays) for (update, at, _), arrays in pairs]
            emit_updates(schedule, lowering.numbers[-1:], updates)
        self.program = Program(schedule, outputs)
        self.seconds: list[float] = []  # for each of the program's stages
        self._runs = 0

    def run(self, recording: Recording) -> list[np.ndarray] | None:
        """The held results, or None if the plan stopped."""
        self._runs += 1
        # The first runs are cold, so later ones are timed too, ever more rarely.
        seconds: Any = None if self._runs & (self._runs - 1) else []
        # The last number is cleared along with the update.
        numbers = np.array([*recording.numbers, 1], float)
        outputs: list[np.ndarray] = []
        recording.attempt = numbers, outputs
        results = self.program.run(
            [*recording.arrays, numbers], recording.numbers, seconds, outputs
        )
        if seconds and results is not None:
            self.seconds = seconds
        return results


def _trace(states: list[State], layouts: Any, number_types: Any) -> tuple[Replay, list[Symbol]]:
    """Symbols for all results, and among them the gradients."""
    graph = OpGraph()
    replay = Replay(*graph.arguments(layouts, number_types))
    gradients = []
    for state in states:
        entry = state.entry
        if isinstance(entry, Backward):
            replay.backward(entry, TracedNode, backward.sweep)
            gradients += replay.results[len(replay.results) - len(entry.wanted) :]
        elif isinstance(entry, Forward) and state.results:
            graph.label = entry.op.name
            symbol = graph.apply_op(entry.op, *replay.arguments(entry))
            replay.results.append(symbol.astype(state.results[0].dtype))
    return replay, gradients
