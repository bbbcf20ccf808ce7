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

from autograd_nn.core import ShapeError, Tensor, all_values, no_grad, value_of, wrap
from autograd_nn.core.mode import changed_mode
from autograd_nn.nn.module import Module, evaluating
from autograd_nn.nn.tally import Tally, with_terms
from autograd_nn.protocols import Shape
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
    output: Tree  # the containers of the model's output. Its Tensors would keep their graph alive.
    shapes: tuple[Shape, ...]  # of those Tensors


class _Sample:
    """A batch to try the loss on."""

    def __init__(self, output: Tree, shapes: Sequence[Shape], targets: Sequence[Tensor]) -> None:
        self.output, self.shapes, self.targets = output, shapes, targets


_NO_SAMPLE = _Sample(None, (), ())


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
        self._sample = _NO_SAMPLE

    def note(self, loss: BatchLoss, batch: Minibatch) -> None:
        """Take this as the latest batch."""
        self._sample = _Sample(loss.output, loss.shapes, batch.targets)

    def forget(self) -> None:
        """Between steps it holds no batch, so that a replayed step finds it unchanged."""
        self._sample = _NO_SAMPLE

    def __call__(self, output: Tree, batch: Minibatch) -> BatchLoss:
        targets, total = batch.targets, None
        shapes = tuple([getattr(part, "shape", ()) for part in leaves(output)])
        idle = BatchLoss(wrap(np.float64(0)), [], 0, True, map_leaves(lambda _: 0, output), shapes)
        if len(targets) > 1 and self._tries:
            self.note(idle, batch)
            self._look_for_weights()
        if self._weights_at is not None:
            total = value_of(targets[self._weights_at]).sum(dtype=float).item()
        if total == 0:
            self.note(idle, batch)
            if math.isnan(self._response(targets)):
                return idle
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
            elif self._divides_by(terms[0], idle, batch):
                # In rows, like the batches before the first ignored label.
                count *= (value_of(targets[0]) != terms[0].ignore_index).mean().item()
        is_empty = total == 0 or (bool(terms) and not any(term.divisor for term in terms))
        if is_empty:
            self.note(idle, batch)
        # Another part of the loss, such as a reconstruction, may still learn from the batch.
        is_idle = is_empty and not abs(self._response(targets)) > 0
        return BatchLoss(loss, terms, count, is_idle, idle.output, shapes)

    def weights(self) -> np.ndarray | None:
        """The latest batch's sample weights or mask, with as many axes as its target."""
        if self._weights_at is None:
            return None
        weights, ndim = (
            np.asarray(value_of(self._sample.targets[self._weights_at])),
            self._sample.targets[0].ndim,
        )
        return weights.reshape((*weights.shape, *[1] * ndim)[:ndim])

    def change(self, shifts: Sequence[float]) -> float:
        """How much the loss rises if its terms rise by `shifts`."""
        output = self._made_up(0)
        change = self._try(output, self._sample.targets, shifts) - self._try(
            output, self._sample.targets
        )
        return sum(shifts) if math.isnan(change) else change

    def class_axis(self, axes: Sequence[int], label: float) -> int | None:
        """Along which of `axes` a high score for `label` lowers the loss most, if there is one."""
        losses = []
        for axis in axes:
            scores = np.full(self._sample.shapes[0], 0.1)
            np.moveaxis(scores, axis, 0)[int(label)] = 0.9
            losses.append(self._try(wrap(scores), self._targets_all(label)))
        best, second = np.argsort(losses)[:2]
        return axes[best] if losses[best] < losses[second] - 1e-6 * abs(losses[second]) else None

    def threshold(self) -> float | None:
        """0 if the loss takes a single score for a logit, and 0.5 if for a probability."""

        def rises(start: float, end: float, label: int) -> bool:
            scores = (wrap(np.full(self._sample.shapes[0], score)) for score in (start, end))
            before, after = (self._try(s, self._targets_all(label)) for s in scores)
            return before < after < math.inf

        # Only a logit goes on to do better below 0.
        if rises(-1.0, 0.0, label=0) and rises(0.0, -1.0, label=1):
            return 0.0
        return 0.5 if rises(0.25, 0.75, label=0) and rises(0.75, 0.25, label=1) else None

    def _look_for_weights(self) -> None:
        """An array holds weights if zeros in half of it take that half out of the loss."""
        self._tries -= 1
        shape, undecided = self._sample.targets[0].shape, False
        for place, array in enumerate(map(value_of, self._sample.targets[1:]), 1):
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

    def _divides_by(self, term: Tally, loss: BatchLoss, batch: Minibatch) -> bool:
        """Whether the loss is a mean over the labels that count, though its term is no mean."""
        labels = all_values(batch.targets[0]) if batch.targets else np.empty(0)
        is_open = self._divides_by_labels is None and labels.dtype.kind == "i"
        if is_open and (is_ignored := labels == term.ignore_index).any():
            self.note(loss, batch)
            kept = np.where(is_ignored, int(not term.ignore_index), labels)
            half = self._response_twice(0, kept, np.full_like(kept, term.ignore_index))
            self._divides_by_labels = _is_close(half, self._response_twice(0, kept, kept))
        return bool(self._divides_by_labels)

    def _response_twice(self, place: int, first: np.ndarray, second: np.ndarray) -> float:
        """The response to the latest batch twice over, with these two as its array at `place`."""
        targets = [
            np.concatenate([t, t]) if t.ndim else t for t in map(value_of, self._sample.targets)
        ]
        targets[place] = np.concatenate([first, second])
        return self._response(list(map(wrap, targets)), copies=2)

    def _response(self, targets: Sequence[Tensor], copies: int = 1) -> float:
        """How the loss differs between two outputs. A penalty on the parameters drops out."""
        first, second = (self._try(self._made_up(seed, copies), targets) for seed in (0, 1))
        return first - second

    def _made_up(self, seed: int, copies: int = 1) -> Tree:
        """An output like the latest, whose values suit logits and probabilities alike."""
        rng = np.random.default_rng(seed)
        parts = [rng.uniform(0.1, 0.9, shape) for shape in self._sample.shapes]
        parts = [np.concatenate([part] * copies) if part.ndim else part * 0 for part in parts]
        return rebuild(self._sample.output, map(wrap, parts))

    def _targets_all(self, label: float) -> list[Tensor]:
        values = {0: label, self._weights_at: 1}
        return [
            wrap(np.full_like(value_of(target), values[place])) if place in values else target
            for place, target in enumerate(self._sample.targets)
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


def _is_close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-2)
