"""Mistakes that only a whole layer can show: in the shapes of its gradients, and in its state."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from autograd_nn.checks.differences.comparison import Comparison
from autograd_nn.checks.differences.problem import Points, Problem
from autograd_nn.checks.layers.comparing import compare
from autograd_nn.checks.layers.contents import items_of, put
from autograd_nn.checks.layers.others import (
    SECOND_CALL,
    among_other_samples,
    runs,
    with_other_batch,
)
from autograd_nn.checks.layers.trial import BackwardError, Trial
from autograd_nn.checks.layers.variables import follow
from autograd_nn.checks.mistakes.code import lines_run
from autograd_nn.checks.mistakes.probe import CLOSE, Probe, norm
from autograd_nn.checks.mistakes.signatures import REDRAWN, STALE, SUM_MISSING, Case, name_mistake
from autograd_nn.checks.report import Entry, Mistake
from autograd_nn.core.arrays import is_complex

_ACCUMULATED = Mistake(
    "accumulated",
    "it is added to the gradient of the call before. Set it to zero at the start of the backward "
    "pass, or give the layer a zero_grad() method",
)


def wrong_values(trial: Trial, comparison: Comparison, worst: Entry | None) -> Mistake | None:
    def compare_at(points: Points) -> list[Comparison]:
        return compare(trial, points) if runs(trial.but(points=points)) else []

    def resized() -> Iterator[tuple[int, int, Problem]]:
        return ((size, other, x.problem()) for size, other, x in with_other_batch(trial))

    with lines_run() as forward:
        trial.forward(trial.points)
    upstream = " and ".join(trial.form.upstream) or "g"
    # A loss that returns its gradients too has no code that is the forward pass's alone.
    spared = () if trial.form.forward == trial.form.backward else set(forward)
    altered = partial(among_other_samples, trial)
    outputs = trial.form.used_outputs(trial.forward(trial.points).outputs)
    has_pairs = trial.variables[comparison.lines.argument].is_complex, all(map(is_complex, outputs))
    case = Case(comparison, compare_at, resized, altered, upstream, spared, has_pairs)
    try:
        found = _wrong_state(trial, case.probe) or name_mistake(case, worst)
    except BackwardError:  # It refused the input of an experiment.
        return None
    # The same values were right in a first call.
    return found or (STALE if trial.setting == SECOND_CALL else None)


def _wrong_state(trial: Trial, probe: Probe) -> Mistake | None:
    def claim(other: Trial, seed: np.ndarray) -> np.ndarray:
        return other.problem().pullback(seed.ravel())[probe.argument]

    # Where the forward pass found the random streams, they give its mask again.
    if probe.is_mended_by(partial(claim, trial.but(between=trial.start.streams.restore))):
        return REDRAWN
    if trial.between:
        return STALE
    owner, x = trial.form.owner, trial.variables[probe.argument]
    trial.start.restore()
    old = np.copy(follow(owner, x.stored[0])) if x.stored else 0
    if probe.is_mended_by(lambda seed: probe.claim(seed) - old * (1 if trial.takes_seed else seed)):
        return _ACCUMULATED
    for name, value in (items_of(owner) or {}).items():
        if isinstance(value, np.ndarray | tuple | list) and all(
            name != v.keys[0] for v in trial.variables
        ):
            trial.start.restore()
            put(owner, name, [] if isinstance(value, list) else None)
            emptied = trial.but(start=trial.start.now())
            if probe.is_mended_by(partial(claim, emptied)):
                return STALE._replace(text=f"{STALE.text}: self.{name} is left from an earlier one")
    return None


def wrong_shape(trial: Trial, probe: Probe, claim: np.ndarray | None) -> Mistake:
    x, shape = trial.variables[probe.argument], probe.point.shape
    if claim is None:
        advice = "; if it is a label or a constant, leave it out with argnums=" * x.is_input
        return Mistake("missing", f"the backward pass gives no gradient for it{advice}")
    found = f"it has shape {claim.shape}, but {x.name} has {shape}"

    def is_mended_by(mend: Callable[[np.ndarray], np.ndarray], reshapes: bool = True) -> bool:
        def mended(seed: np.ndarray) -> np.ndarray:
            return mend(trial.gradients(seed.ravel())[probe.argument]).reshape(shape)

        fitted = mend(claim)
        fits = fitted.size == probe.point.size if reshapes else fitted.shape == shape
        return fits and probe.is_mended_by(mended)

    for order in itertools.islice(itertools.permutations(range(claim.ndim)), 1, 24):
        if is_mended_by(partial(np.transpose, axes=order), reshapes=False):
            return Mistake("transposition", f"{found}: the numbers are right, but transposed")
    if is_mended_by(np.asarray):
        return Mistake("shape", f"{found}: the numbers are right, and only need a reshape")
    for count in range(1, claim.ndim + 1):
        for axes in itertools.combinations(range(claim.ndim), count):
            if is_mended_by(partial(np.sum, axis=axes)):
                return SUM_MISSING._replace(text=f"{found}: {SUM_MISSING.text}")
    alike = [
        v.name for v, p in zip(trial.variables, trial.points, strict=True) if p.shape == claim.shape
    ]
    return Mistake("shape", found + (f". Is it the gradient of {alike[0]}?" if alike else ""))


def of_ties(probe: Probe) -> Mistake | None:
    """Along a direction that keeps equal elements equal, even a maximum has one slope."""
    x = probe.point
    probe.directions = [x, x * np.tanh(x / (np.abs(x).max() or 1))]
    if not probe.miss > CLOSE * norm(probe.true_slopes()):
        return None
    return Mistake(
        "ties",
        "it is wrong where elements are equal. A mask such as x == x.max() gives the whole "
        "gradient to each of them; give it to one, with argmax, or share it out",
    )
