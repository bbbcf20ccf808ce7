"""The loss of a run, and what it means by the data: what counts, and how to read the scores.

A loss is any function, so what it does not say is found by trying it on made-up outputs. That takes
a few calls in a run, and none for a plain mean over rows.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from autograd_nn.core import ShapeError, Tensor, no_grad, value_of, wrap
from autograd_nn.core.mode import changed_mode
from autograd_nn.nn.module import Module, evaluating
from autograd_nn.nn.tally import Tally, with_terms
from autograd_nn.random import own_stream
from autograd_nn.tracing import State
from autograd_nn.training.feeding.inputs import Minibatch
from autograd_nn.tree import Tree, leaves, map_leaves, rebuild

_TRIES = 8  # batches in which to look for sample weights, as one may have no label that counts


class BatchLoss(NamedTuple):
    """The loss of one batch."""

    value: Tensor
    terms: list[Tally]
    divisor: float  # what the loss is a mean over
    is_idle: bool  # whether no sample counts, so that there is nothing to learn


class ProbedLoss:
    """A run's loss function. Call it with the model's output and the batch."""

    def __init__(self, function: Callable[..., Tensor], model: Module) -> None:
        if not callable(function) or isinstance(function, type):
            raise TypeError(
                "The loss must be a function of the output and the target, such as F.cross_entropy "
                f"or nn.MSELoss(), but got {function!r:.80}."
            )
        self.function, self._model = function, model
        settings = getattr(function, "keywords", None) or getattr(function, "__dict__", {})
        self.is_sum = settings.get("reduction") == "sum"
        self._tries = _TRIES
        self._weights_at: int | None = None  # their place among the targets
        self._divides_by_weights = False
        self._divides_by_labels: bool | None = None
        # The latest arguments. The output itself would keep its graph and its memory alive.
        self._output: Tree = None
        self._targets: Sequence[Tensor] = ()

    def __call__(self, output: Tree, batch: Minibatch) -> BatchLoss:
        targets = self._targets = batch.targets
        self._output = _Shape(output) if type(output) is Tensor else map_leaves(_Shape, output)
        if len(targets) > 1 and self._tries:
            self._look_for_weights()
        total = None
        if self._weights_at is not None:
            total = float(value_of(targets[self._weights_at]).sum(dtype=float))
        if total == 0 and math.isnan(self._response(targets)):
            return BatchLoss(wrap(np.float64(0)), [], 0, True)
        loss, terms = with_terms(self.function, (output, *targets))
        if getattr(loss, "size", None) != 1:
            found = f"shape {loss.shape}" if hasattr(loss, "shape") else f"a {type(loss).__name__}"
            raise ShapeError(f"The loss must be a Tensor of one number, the mean, but got {found}.")
        count: float = batch.rows
        if self._divides_by_weights and total is not None:
            count = total
        elif len(terms) == 1 and not terms[0].is_mean:
            if terms[0].value is loss and not loss.ndim:
                self.is_sum = True
            elif self._divides_by(terms[0]):
                # In rows, like the batches before the first ignored label.
                count *= float(np.mean(value_of(targets[0]) != terms[0].ignore_index))
        is_empty = total == 0 or (bool(terms) and not any(term.divisor for term in terms))
        # Another part of the loss, such as a reconstruction, may still learn from the batch.
        is_idle = is_empty and not abs(self._response(targets)) > 0
        return BatchLoss(loss, terms, count, is_idle)

    def weights(self) -> np.ndarray | None:
        """The latest batch's sample weights or mask, with as many axes as its target."""
        if self._weights_at is None:
            return None
        weights, ndim = np.asarray(value_of(self._targets[self._weights_at])), self._targets[0].ndim
        return weights.reshape((*weights.shape, *[1] * ndim)[:ndim])

    def change(self, shifts: Sequence[float]) -> float:
        """How much the loss rises if its terms rise by `shifts`."""
        output = self._made_up(0)
        change = self._try(output, self._targets, shifts) - self._try(output, self._targets)
        return sum(shifts) if math.isnan(change) else change

    def class_axis(self, axes: Sequence[int], label: float) -> int | None:
        """Along which of `axes` a high score for `label` lowers the loss most, if there is one."""
        losses = []
        for axis in axes:
            scores = np.full(self._output.shape, 0.1)
            np.moveaxis(scores, axis, 0)[int(label)] = 0.9
            losses.append(self._try(wrap(scores), self._targets_all(label)))
        best, second = np.argsort(losses)[:2]
        return axes[best] if losses[best] < losses[second] - 1e-6 * abs(losses[second]) else None

    def threshold(self) -> float | None:
        """0 if the loss takes a single score for a logit, and 0.5 if for a probability."""

        def rises(start: float, end: float, label: int) -> bool:
            scores = (wrap(np.full(self._output.shape, score)) for score in (start, end))
            before, after = (self._try(s, self._targets_all(label)) for s in scores)
            return before < after < math.inf

        # Only a logit goes on to do better below 0.
        if rises(-1.0, 0.0, label=0) and rises(0.0, -1.0, label=1):
            return 0.0
        return 0.5 if rises(0.25, 0.75, label=0) and rises(0.75, 0.25, label=1) else None

    def _look_for_weights(self) -> None:
        """An array holds weights if zeros in half of it take that half out of the loss."""
        self._tries -= 1
        shape, undecided = self._targets[0].shape, False
        for place, array in enumerate(map(value_of, self._targets[1:]), 1):
            if not array.ndim or array.shape not in (shape[: array.ndim], (*shape[:1], 1)):
                continue
            ones, zeros = np.ones_like(array), np.zeros_like(array)
            pairs = (ones, ones), (ones, zeros), (zeros, zeros)
            both, half, neither = (self._response_twice(place, *pair) for pair in pairs)
            if not abs(both) > 0:
                undecided = True
            elif not abs(neither) > 0 and (_is_close(half, both) or _is_close(half, both / 2)):
                self._weights_at, self._divides_by_weights = place, _is_close(half, both)
                self._tries = 0
                return
        self._tries *= undecided

    def _divides_by(self, term: Tally) -> bool:
        """Whether the loss is a mean over the labels that count, though its term is no mean."""
        labels = np.asarray(value_of(self._targets[0])) if self._targets else np.empty(0)
        is_open = self._divides_by_labels is None and labels.dtype.kind == "i"
        if is_open and (is_ignored := labels == term.ignore_index).any():
            kept = np.where(is_ignored, int(not term.ignore_index), labels)
            half = self._response_twice(0, kept, np.full_like(kept, term.ignore_index))
            self._divides_by_labels = _is_close(half, self._response_twice(0, kept, kept))
        return bool(self._divides_by_labels)

    def _response_twice(self, place: int, first: np.ndarray, second: np.ndarray) -> float:
        """The response to the latest batch twice over, with these two as its array at `place`."""
        targets = [np.concatenate([t, t]) if t.ndim else t for t in map(value_of, self._targets)]
        targets[place] = np.concatenate([first, second])
        return self._response(list(map(wrap, targets)), copies=2)

    def _response(self, targets: Sequence[Tensor], copies: int = 1) -> float:
        """How the loss differs between two outputs. A penalty on the parameters drops out."""
        first, second = (self._try(self._made_up(seed, copies), targets) for seed in (0, 1))
        return first - second

    def _made_up(self, seed: int, copies: int = 1) -> Tree:
        """An output like the latest, whose values suit logits and probabilities alike."""
        rng = np.random.default_rng(seed)
        parts = [rng.uniform(0.1, 0.9, part.shape) for part in leaves(self._output)]
        parts = [np.concatenate([part] * copies) if part.ndim else part * 0 for part in parts]
        return rebuild(self._output, map(wrap, parts))

    def _targets_all(self, label: float) -> list[Tensor]:
        values = {0: label, self._weights_at: 1}
        return [
            wrap(np.full_like(value_of(target), values[place])) if place in values else target
            for place, target in enumerate(self._targets)
        ]

    def _try(self, output: Tree, targets: Sequence[Tensor], shifts: Sequence[float] = ()) -> float:
        """The loss, or NaN if it refuses. This leaves no trace in the run."""
        with changed_mode(backend=None), own_stream(0), State().undone(), evaluating(self._model):
            try:
                with no_grad(), np.errstate(all="ignore"):
                    # The copy takes whatever the loss assigns to itself, such as a running mean.
                    loss, _ = with_terms(copy.copy(self.function), (output, *targets), shifts)
                    return float(loss.item())
            except Exception:
                return math.nan


class _Shape:
    def __init__(self, array: object) -> None:
        self.shape = getattr(array, "shape", ())


def _is_close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-2)
