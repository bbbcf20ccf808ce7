"""An optimizer's update of many parameters, as one pass over their memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.kernels.formula import read_formula
from autograd_nn.kernels.loops import clear, copied, leading_order, loop
from autograd_nn.kernels.program import launch
from autograd_nn.kernels.schedule import Schedule
from autograd_nn.kernels.sizes import LARGE_ARRAY, goes_native


class Update(NamedTuple):
    """`formula(parameter, gradient, *state, *numbers, **options)` gives (parameter, *state)."""

    formula: Callable[..., Sequence[Any]]
    state: tuple[str, ...]  # names of the arrays that are kept for each parameter
    options: tuple[tuple[str, Any], ...] = ()

    def run(self, *values: object) -> Sequence[Any]:
        return self.formula(*values, **dict(self.options))


# An update with its numbers, and its parameters' arrays, their gradients and each one's state.
Operands = tuple[Update, Sequence[float], list[Any], list[Any], list[Any]]


def emit_updates(
    schedule: Schedule,
    waiting: np.ndarray,
    updates: Sequence[tuple[Update, np.ndarray, Sequence[np.ndarray]]],
) -> None:
    """Each (update, numbers, arrays) in one stage, which nothing interrupts. It clears `waiting`.

    `arrays` has the parameters, then their gradients, then the state of each in turn.
    """
    loops, size = [], 0
    for update, numbers, arrays in updates:
        width = 2 + len(update.state)
        count = len(arrays) // width
        kept = iter(arrays[2 * count :])
        scalars = [numbers[i, ...] for i in range(len(numbers))]
        formula = read_formula(update.run, width + len(scalars), arrays[0].dtype)
        formula = formula._replace(flushes_denormals=True)
        size += sum(array.size for array in arrays)
        for parameter, gradient in zip(arrays[:count], arrays[count : 2 * count], strict=True):
            order, state = leading_order([parameter]), list(islice(kept, width - 2))
            if leading_order([gradient]) != order:
                gradient = copied(schedule, gradient, order)
            loops.append((formula, [parameter, gradient, *state, *scalars], [parameter, *state]))
    with schedule.together(schedule.task_count(size / 4) > 1):
        clear(schedule, waiting)
        for formula, inputs, outputs in loops:
            loop(schedule, formula, inputs, outputs)


def _emit_one(schedule: Schedule, numbers: np.ndarray, *arrays: np.ndarray, update: Update) -> None:
    emit_updates(schedule, numbers[-1:], [(update, numbers[:-1], arrays)])


def prepare_update(
    update: Update, numbers: Sequence[float], arrays: list[Any], grads: list[Any], kept: list[Any]
) -> Callable[[], object]:
    """A function that updates the arrays in place: once, however often it is called.

    `kept` has the state of each parameter in turn.
    """
    if goes_native(sum([array.size for array in arrays]), LARGE_ARRAY):
        given = np.array([*numbers, 1], np.float64)
        return lambda: given[-1] and launch(_emit_one, given, *arrays, *grads, *kept, update=update)
    # NumPy's time goes on calls here, so all the parameters take each call together.
    states = [kept[i :: len(update.state)] for i in range(len(update.state))]
    joined = [np.concatenate(parts, None) for parts in (arrays, grads, *states)]
    results = update.run(*joined, *numbers)

    def write() -> None:
        for parts, result in zip((arrays, *states), results, strict=True):
            stop = 0
            for part in parts:
                start, stop = stop, stop + part.size
                part[...] = result[start:stop].reshape(part.shape)

    return write
