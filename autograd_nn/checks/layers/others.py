"""More trials than the one that was asked for, to show what its inputs would hide."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from autograd_nn.checks.differences.problem import Problem, step_scales, weights
from autograd_nn.checks.layers.trial import Trial, fresh
from autograd_nn.checks.layers.variables import Variable, argument_names
from autograd_nn.checks.mistakes.variations import Batch, batches, moved

SECOND_CALL = "on a second call"
_DRAWN = 64  # elements, in all the calls of a random layer


def other_trials(given: Trial) -> Iterator[list[Trial]]:
    """Groups of trials. Those of a group are guesses at one thing, so one that passes is enough."""
    other = _with_other_values(given)
    yield [other]
    yield [second := _as_second_call(given, other)]
    yield from ([trial] for trial in _with_other_draws(second))
    yield [trial for _, _, trial in with_other_batch(other)]
    yield _not_square(other)


def runs(trial: Trial) -> bool:
    """Whether the forward pass takes these arguments."""
    try:
        return bool(np.isfinite(trial.output(trial.points)).all())
    except Exception:  # It may refuse any that it was not given, in any way.
        return False


def off_the_kinks(trial: Trial) -> Trial:
    """Exact zeros and ties, as a zero bias on a blank image gives, have no one slope."""
    noise = [1e-3 * step_scales(x) * weights(x.shape, 60 + i) for i, x in enumerate(trial.points)]
    return trial.but(points=[np.asarray(x + dx) for x, dx in zip(trial.points, noise, strict=True)])


def _with_other_values(given: Trial) -> Trial:
    """A gamma of 1 hides a missing factor, and positive inputs hide a ReLU's missing mask."""
    pairs = list(zip(given.variables, given.points, strict=True))
    points = [moved(x, i, fills_zeros=i > 0 or not v.is_input) for i, (v, x) in enumerate(pairs)]
    points = list(map(_of_ordinary_size, points, given.variables))
    other = given.but(points=points, setting="with other values")
    # An input without negative numbers may well be one that must have none.
    first = given.points[0]
    if given.variables[0].is_input and (
        first.min(initial=0) < 0 or np.array_equal(given.output(given.points), first)
    ):
        flipped = other.but(
            points=[np.asarray(points[0] * np.sign(weights(first.shape, 7))), *points[1:]]
        )
        if runs(flipped):
            return flipped
    return other if runs(other) else given.but(setting="again")


def _of_ordinary_size(x: np.ndarray, variable: Variable) -> np.ndarray:
    """With tiny weights, tanh is a straight line, and a deep network's slopes are lost."""
    largest = np.abs(x).max(initial=0)
    fan = x.size / min(x.shape[0], x.shape[-1]) if x.ndim > 1 and x.size else 1
    wanted = 0.9 if variable.is_input and variable.keys[0] == 0 else min(4 / np.sqrt(fan), 0.9)
    return np.asarray(x * wanted / largest) if 0 < largest < wanted / 4 and x.ndim > 1 else x


def _as_second_call(first: Trial, second: Trial) -> Trial:
    seed = weights((first.output(first.points).size,), 9)
    earlier = first.with_arguments(list(map(_unlike, first.values(first.points))))
    earlier = earlier if runs(earlier) else first
    if first.form.owner is None:
        # A cache exists so that other calls may come between the two passes.
        def another_call() -> None:
            first.form.run_forward(earlier.values(earlier.points))

        return second.but(between=another_call, setting="after another call of the forward pass")
    earlier.gradients(seed)
    return second.but(start=first.start.now(), setting=SECOND_CALL)


def _with_other_draws(trial: Trial) -> Iterator[Trial]:
    """Two small random masks may well be the same."""
    size = trial.output(trial.points).size
    if trial.start.streams.has_drawn_elsewhere():
        for _ in range(_DRAWN // max(size, trial.points[0].size, 1)):
            trial.gradients(weights((size,)))
            yield (trial := trial.but(start=trial.start.now()))


def _unlike(value: Any) -> Any:
    """An argument of the same kind that gives other masks and indices."""
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind in "iu":
        return np.where(value > 0, value - 1, 1)
    return -value if value.dtype.kind in "fc" and (value < 0).any() else np.roll(value, 1)


def _batches(trial: Trial, values: list[Any]) -> Iterator[Batch]:
    varied = [x.keys[0] for x in trial.variables if x.is_input]
    for axis in (0, -1):  # Some courses keep a sample in each column.
        yield from batches(values, argument_names(trial.form, len(values)), varied, axis)


def with_other_batch(trial: Trial) -> Iterator[tuple[int, int, Trial]]:
    """The old batch size, the new one and the trial, in which the first sample comes twice."""
    values, axis = trial.values(trial.points), None
    for batch in _batches(trial, values):
        rows = batch.other_rows([*values, *trial.points])
        other = _shaken(trial.with_arguments(taken := batch.taken(values, rows)))
        is_alike = any(
            (x == x.take([0], batch.axis)).all() for x in map(taken.__getitem__, batch.positions)
        )
        if is_alike and runs(mixed := other.but(arguments=_relabelled(taken, batch))):
            other = mixed
        if axis in (None, batch.axis) and runs(other):
            axis = batch.axis
            setting = f"with a batch of {len(rows)} in place of {batch.size}"
            yield batch.size, len(rows), other.but(setting=setting)


def _relabelled(values: list[Any], batch: Batch) -> list[Any]:
    """With another label for the last sample."""
    values = fresh(values)
    for x in [values[i].swapaxes(0, batch.axis) for i in batch.positions]:
        x[-1:] = np.roll(x[-1:], 1, -1) if x.ndim > 1 else _unlike(x[-1:])
    return values


def among_other_samples(trial: Trial) -> Iterator[Problem]:
    """The problem with copies of the first sample in place of all the others."""
    values = trial.values(trial.points)
    for batch in itertools.islice(_batches(trial, values), 1):
        other = trial.with_arguments(batch.taken(values, np.zeros(batch.size, int)))
        if batch.axis == 0 and runs(other):
            yield other.problem()


def _not_square(trial: Trial) -> list[Trial]:
    """Twice the height of a square image, or twice the steps of a sequence."""
    values = trial.values(trial.points)
    shape = np.shape(values[0]) if values and isinstance(values[0], np.ndarray) else ()
    if len(shape) < 3 or shape[-1] != shape[-2]:
        return []
    taller = [
        np.concatenate([x, x], -2) if isinstance(x, np.ndarray) and x.shape == shape else x
        for x in values
    ]
    other = _shaken(trial.with_arguments(taller))
    return [other.but(setting=f"with an input of shape {taller[0].shape}")] if runs(other) else []


def _shaken(trial: Trial) -> Trial:
    """Copies of a sample become new samples."""
    first, *others = trial.arguments
    if isinstance(first, np.ndarray) and first.dtype.kind == "f":
        trial = trial.but(arguments=[moved(first, 19), *others])
    pairs = enumerate(zip(trial.variables, trial.points, strict=True))
    return trial.but(points=[moved(x, 20 + i) if v.is_input else x for i, (v, x) in pairs])
