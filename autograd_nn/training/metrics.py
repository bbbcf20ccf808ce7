"""Metrics, and their means over an epoch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autograd_nn.core import ShapeError, no_grad, value_of
from autograd_nn.nn.functional.losses import matched

Metric = Callable[..., Any]
Metrics = str | Metric | Sequence[str | Metric] | Mapping[str, str | Metric]


def accuracy(output: Any, target: Any) -> float:
    """The share of right classes, for scores (N, C, ...) against labels or one-hot rows.

    With one output, (N,) or (N, 1), it is a logit, and the class is 1 if it is above 0.
    """
    scores, labels = np.asarray(value_of(output)), np.asarray(value_of(target))
    if scores.shape[1:] in ((), (1,)) and scores.size == labels.size:
        chosen, labels = scores.ravel() > 0, labels.ravel() > 0.5
    else:
        chosen = scores.argmax(1)
        labels = labels.argmax(1) if labels.shape == scores.shape else labels
    if chosen.shape != labels.shape:
        raise ShapeError(
            f"accuracy got scores of shape {scores.shape} and labels of shape {labels.shape}; "
            f"the labels must have shape {chosen.shape}, or that of the scores."
        )
    return np.count_nonzero(chosen == labels) / chosen.size


def mae(output: Any, target: Any) -> float:
    """The mean of |output - target|."""
    prediction, target = matched("mae", output, target)
    return float(np.abs(prediction.numpy() - target.numpy()).mean())


_BY_NAME = {"accuracy": accuracy, "mae": mae}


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
    return metric if isinstance(metric, str) else getattr(metric, "__name__", type(metric).__name__)


class Means:
    """The loss and the metrics so far, with each batch counted by its rows."""

    def __init__(self, metrics: Mapping[str, Metric]) -> None:
        self._metrics = metrics
        self._totals = dict.fromkeys(["loss", *metrics], 0.0)
        self._rows = 0

    def add(self, loss: float, output: Any, batch: Sequence[Any]) -> None:
        rows = len(batch[0])
        self._rows += rows
        self._totals["loss"] += loss * rows
        if self._metrics:
            with no_grad():
                for name, metric in self._metrics.items():
                    self._totals[name] += float(metric(output, *batch[1:2])) * rows

    def result(self) -> dict[str, float]:
        return {name: total / self._rows for name, total in self._totals.items()}
