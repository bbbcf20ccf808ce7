"""An optimizer's update of many parameters, as one pass over their memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.kernels.formula import read_formula
from autograd_nn.kernels.loops import copied, leading_order, loop
from autograd_nn.kernels.program import launch
from autograd_nn.kernels.schedule import Schedule
from autograd_nn.kernels.sizes import LARGE_ARRAY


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
    """`arrays` has the parameters, then their gradients, then the state of each in turn."""
    width = 2 + len(update.state)
    count = len(arrays) // width
    kept = iter(arrays[2 * count :])
    sets = [[arrays[i], arrays[count + i], *islice(kept, width - 2)] for i in range(count)]
    for own in sets:
        order = leading_order(own[:1])
        if leading_order(own[1:2]) != order:
            own[1] = copied(schedule, own[1], order)
    scalars = [numbers[i, ...] for i in range(len(numbers))]
    formula = read_formula(update.run, width + len(scalars), arrays[0].dtype)
    formula = formula._replace(flushes_denormals=True)
    with schedule.together(schedule.task_count(sum(array.size for array in arrays) / 4) > 1):
        for parameter, gradient, *state in sets:
            loop(schedule, formula, [parameter, gradient, *state, *scalars], [parameter, *state])


def update_in_place(
    update: Update, numbers: Sequence[float], arrays: list[Any], grads: list[Any], kept: list[Any]
) -> None:
    """`kept` has the state of each parameter in turn."""
    if sum([array.size for array in arrays]) >= LARGE_ARRAY:
        launch(emit_update, np.array(numbers, np.float64), *arrays, *grads, *kept, update=update)
        return
    # NumPy's time goes on calls here, so all the parameters take each call together.
    states = [kept[i :: len(update.state)] for i in range(len(update.state))]
    joined = [np.concatenate(parts, None) for parts in (arrays, grads, *states)]
    results = update.run(*joined, *map(float, numbers))
    for parts, result in zip((arrays, *states), results, strict=True):
        stop = 0
        for part in parts:
            start, stop = stop, stop + part.size
            part[...] = result[start:stop].reshape(part.shape)
