"""The loss and the metrics of a whole data set, from those of its batches."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from autograd_nn.core import no_grad
from autograd_nn.nn.functional.losses import matched
from autograd_nn.training.batches import Batch
from autograd_nn.training.classes import Accuracy, accuracy
from autograd_nn.training.mean import Mean
from autograd_nn.training.objective import Objective, Outcome

Metric = Callable[..., Any]
Metrics = str | Metric | Sequence[str | Metric] | Mapping[str, str | Metric]


@dataclass(frozen=True)
class PerSample:
    """A metric that gives an array with a row for each sample, so sample weights can apply."""

    function: Callable[[Any, Any], np.ndarray]

    def __call__(self, output: Any, target: Any) -> np.ndarray:
        return self.function(output, target)


def _absolute_errors(output: Any, target: Any) -> np.ndarray:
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


class Means:
    """The loss and the metrics of one pass over the data called `name`."""

    def __init__(self, objective: Objective, metrics: Mapping[str, Metric], name: str) -> None:
        self._objective, self._metrics, self._name = objective, metrics, name
        self._loss = Mean()
        self._terms: list[tuple[Mean, Mean]] = []  # as they are in `_loss`, and by their own counts
        self._is_one_term = True
        self._is_idle = True
        self._means = {name: _mean_for(metric, objective) for name, metric in metrics.items()}

    def add(self, outcome: Outcome, output: Any, batch: Batch) -> None:
        loss, terms, count, is_idle = outcome
        value = loss.item()
        self._loss.add(value, 1 if self._objective.is_sum else count)
        for number, term in enumerate(terms):
            if number == len(self._terms):
                self._terms.append((Mean(), Mean()))
            if term.value is not loss:
                self._is_one_term = False
            if term.is_mean:
                mean = value if term.value is loss else term.value.item()
                by_batch, by_labels = self._terms[number]
                by_batch.add(mean, count)
                by_labels.add(mean, term.divisor)
        self._is_idle &= is_idle
        if self._metrics:
            self._add_metrics(outcome, output, batch)

    def _add_metrics(self, outcome: Outcome, output: Any, batch: Batch) -> None:
        weights = self._objective.weights(batch)
        for metric, mean in zip(self._metrics.values(), self._means.values(), strict=True):
            if len(batch) < 2 and (isinstance(mean, Accuracy) or isinstance(metric, PerSample)):
                raise ValueError(
                    f"The metrics need a target, but the {self._name} has only inputs."
                )
            if isinstance(mean, Accuracy):
                mean.add(output, batch[1], weights, outcome.terms)
            elif isinstance(metric, PerSample):
                mean.add_each(metric(output, batch[1]), weights)
            elif not outcome.is_idle:
                with no_grad():
                    mean.add(float(metric(output, *batch[1:2])), len(batch[0]))

    def result(self) -> dict[str, float]:
        if self._is_idle:
            raise ValueError(
                f"Nothing in the {self._name} counts: every label is ignored or has the weight 0. "
                "Check the labels against the loss's ignore_index and weights."
            )
        return {"loss": self._whole_loss()} | {n: mean.result() for n, mean in self._means.items()}

    def _whole_loss(self) -> float:
        if self._objective.is_sum:
            return self._loss.total
        # Each term has its own divisor, and a penalty beside them has none.
        pairs = [(a.result(), b.result()) if b.count else (0, 0) for a, b in self._terms]
        shifts = [0 if math.isclose(a, b, rel_tol=1e-12) else b - a for a, b in pairs]
        if self._is_one_term or not any(shifts):
            return self._loss.result() + sum(shifts)
        return self._loss.result() + self._objective.change(shifts)


def _mean_for(metric: Metric, objective: Objective) -> Mean | Accuracy:
    if isinstance(metric, partial) and metric.func is accuracy:
        return Accuracy(objective, **metric.keywords)
    return Accuracy(objective) if metric is accuracy else Mean()
