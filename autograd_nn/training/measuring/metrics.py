"""The metrics that a caller can name, and their means over an epoch beside the loss's."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from autograd_nn.core import Tensor, no_grad
from autograd_nn.nn.functional.losses import matched
from autograd_nn.training.feeding.inputs import Minibatch
from autograd_nn.training.measuring.accuracy import Accuracy, accuracy
from autograd_nn.training.measuring.loss import BatchLoss, ProbedLoss
from autograd_nn.training.measuring.mean import Mean
from autograd_nn.tree import Tree

Metric = Callable[..., Any]
Metrics = str | Metric | Sequence[str | Metric] | Mapping[str, str | Metric]


@dataclass(frozen=True)
class PerSample:
    """A metric that gives an array with a row for each sample, so sample weights can apply."""

    function: Callable[[Tensor, Tensor], np.ndarray]

    def __call__(self, output: Tensor, target: Tensor) -> np.ndarray:
        return self.function(output, target)


def _absolute_errors(output: Tensor, target: Tensor) -> np.ndarray:
    prediction, target = matched("mae", output, target)
    return np.abs(prediction.numpy() - target.numpy())


_BY_NAME: dict[str, Metric] = {"accuracy": accuracy, "mae": PerSample(_absolute_errors)}


def named_metrics(metrics: Metrics) -> dict[str, Metric]:
    """The functions that `metrics` means, by their names in the history."""
    if isinstance(metrics, str) or callable(metrics):
        metrics = [metrics]
    pairs = metrics.items() if isinstance(metrics, Mapping) else [(_name(m), m) for m in metrics]
    named: dict[str, Metric] = {}
    for name, metric in pairs:
        if name in named or name in ("loss", "lr"):
            raise ValueError(f"The name {name!r} is taken. Give metrics as a dict with new names.")
        function = _BY_NAME.get(metric) if isinstance(metric, str) else metric
        if not callable(function):
            raise ValueError(
                f"A metric is one of {list(_BY_NAME)} or a function of the output and the target, "
                f"but got {metric!r}."
            )
        named[name] = function
    return named


def _name(metric: str | Metric) -> str:
    metric = metric.func if isinstance(metric, partial) and metric.func is accuracy else metric
    return metric if isinstance(metric, str) else getattr(metric, "__name__", type(metric).__name__)


class EpochMeans:
    """The loss and the metrics of one pass over the data called `name`."""

    def __init__(self, loss: ProbedLoss, metrics: Mapping[str, Metric], name: str) -> None:
        self._loss, self._name = loss, name
        self._mean = Mean()
        # Each of the loss's terms, as it is in that mean and by its own divisors.
        self._terms: defaultdict[int, tuple[Mean, Mean]] = defaultdict(lambda: (Mean(), Mean()))
        self._is_one_term = self._is_idle = True
        self._metrics = [(name, m, _mean_for(m, loss)) for name, m in metrics.items()]

    def add(self, loss: BatchLoss, output: Tree, batch: Minibatch) -> None:
        self._latest = loss, batch
        value = loss.value.item()
        self._mean.add(value, 1 if self._loss.is_sum else loss.divisor)
        self._is_idle &= loss.is_idle
        for number, term in enumerate(loss.terms):
            by_batch, by_labels = self._terms[number]
            self._is_one_term &= term.value is loss.value
            if term.is_mean:
                mean = value if term.value is loss.value else term.value.item()
                by_batch.add(mean, loss.divisor)
                by_labels.add(mean, term.divisor)
        if self._metrics:
            self._loss.note(loss, batch)
            self._add_to_metrics(loss, output, batch)
        self._loss.forget()

    def _add_to_metrics(self, loss: BatchLoss, output: Tree, batch: Minibatch) -> None:
        for _, metric, tally in self._metrics:
            if isinstance(tally, Accuracy):
                tally.add(output, self._target(batch), self._loss.weights(), loss.terms)
            elif isinstance(metric, PerSample):
                tally.add_each(metric(output, self._target(batch)), self._loss.weights())
            elif not loss.is_idle:
                with no_grad():
                    tally.add(float(metric(output, *batch.targets[:1])), batch.rows)

    def _target(self, batch: Minibatch) -> Tensor:
        if not batch.targets:
            raise ValueError(f"The metrics need a target, but the {self._name} has only inputs.")
        return batch.targets[0]

    def result(self) -> dict[str, float]:
        if self._is_idle:
            raise ValueError(
                f"Nothing in the {self._name} counts: every label is ignored or has the weight 0. "
                "Check the labels against the loss's ignore_index and weights."
            )
        self._loss.note(*self._latest)
        values = {"loss": self._whole_loss()} | {n: mean.result() for n, _, mean in self._metrics}
        self._loss.forget()
        return values

    def _whole_loss(self) -> float:
        if self._loss.is_sum:
            return self._mean.total
        # Each term has its own divisor, and a penalty beside them has none.
        pairs = [(a.result(), b.result()) if b.count else (0, 0) for a, b in self._terms.values()]
        shifts = [0 if math.isclose(a, b, rel_tol=1e-12) else b - a for a, b in pairs]
        if self._is_one_term or not any(shifts):
            return self._mean.result() + sum(shifts)
        return self._mean.result() + self._loss.change(shifts)


def _mean_for(metric: Metric, loss: ProbedLoss) -> Mean | Accuracy:
    if isinstance(metric, partial) and metric.func is accuracy:
        return Accuracy(loss, **metric.keywords)
    return Accuracy(loss) if metric is accuracy else Mean()
