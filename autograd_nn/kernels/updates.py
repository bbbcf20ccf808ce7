"""An optimizer's update of many parameters, as one pass over their memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.kernels.formula import read_formula
from autograd_nn.kernels.loops import copied, leading_order, loop
from autograd_nn.kernels.program import launch
from autograd_nn.kernels.schedule import Schedule


class Update(NamedTuple):
    """`formula(parameter, gradient, *state, *numbers, **options)` gives (parameter, *state)."""

    formula: Callable[..., Sequence[Any]]
    state: tuple[str, ...]  # names of the arrays that are kept for each parameter
    options: tuple[tuple[str, Any], ...] = ()

    def run(self, *values: Any) -> Sequence[Any]:
        return self.formula(*values, **dict(self.options))


def emit_update(
    schedule: Schedule, numbers: np.ndarray, *arrays: np.ndarray, update: Update
) -> None:
    """`arrays` has, for each parameter in turn: it, its gradient and its state."""
    width = 2 + len(update.state)
    sets = [list(arrays[at : at + width]) for at in range(0, len(arrays), width)]
    for own in sets:
        order = leading_order(own[:1])
        if leading_order(own[1:2]) != order:
            own[1] = copied(schedule, own[1], order)
    scalars = [numbers[i, ...] for i in range(len(numbers))]
    formula = read_formula(update.run, width + len(scalars), arrays[0].dtype)
    with schedule.together(schedule.task_count(sum(array.size for array in arrays) / 4) > 1):
        for parameter, gradient, *state in sets:
            loop(schedule, formula, [parameter, gradient, *state, *scalars], [parameter, *state])


def update_in_place(update: Update, numbers: Sequence[float], arrays: Sequence[Any]) -> None:
    launch(emit_update, np.array(numbers, np.float64), *arrays, update=update)
