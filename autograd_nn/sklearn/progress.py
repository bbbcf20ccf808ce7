"""What the estimators do after each epoch: fill their curves, adapt the rate, and stop."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from autograd_nn.training import Run


class Progress:
    """A callback for `fit` that follows scikit-learn's rules.

    Args:
        rows: The training rows of an epoch.
        penalty: Gives the present L2 term, which the optimizer applies as weight decay.
        score: Gives the present validation score, if the estimator stops early.
    """

    def __init__(
        self,
        estimator: Any,
        rows: int,
        penalty: Callable[[], float],
        score: Callable[[], float] | None,
    ) -> None:
        self._estimator, self._rows, self._penalty, self._score = estimator, rows, penalty, score
        self._penalty_at_start = penalty()
        self._best = -math.inf
        self._waited = 0
        self.best_weights: dict[str, Any] | None = None
        self.converged = False

    def __call__(self, run: Run) -> None:
        estimator = self._estimator
        loss = estimator._reported(run.history["loss"][-1]) + self._penalty_at_start
        self._penalty_at_start = self._penalty()
        estimator.n_iter_ = run.epoch
        estimator.t_ += self._rows
        estimator.loss_ = loss
        estimator.loss_curve_.append(loss)
        if "accuracy" in run.history:
            estimator.accuracy_curve_.append(run.history["accuracy"][-1])
        report = f"Iteration {run.epoch}, loss = {loss:.8f}"
        if self._score is None:
            merit = -loss
            earlier = estimator.best_loss_
            estimator.best_loss_ = loss if earlier is None else min(earlier, loss)
        else:
            merit = self._score()
            report += f", validation score = {merit:.6f}"
            estimator.validation_scores_.append(merit)
            if merit > self._best:
                estimator.best_validation_score_ = merit
                self.best_weights = run.model.state_dict()
        if estimator.verbose:
            print(report)
        self._waited = 0 if merit >= self._best + estimator.tol else self._waited + 1
        self._best = max(self._best, merit)
        self._adapt_or_stop(run)

    def _adapt_or_stop(self, run: Run) -> None:
        estimator, groups = self._estimator, run.optimizer.param_groups
        rule = estimator.learning_rate if estimator.solver == "sgd" else "constant"
        rate = groups[0]["lr"]
        if rule == "invscaling":
            rate = estimator.learning_rate_init / (estimator.t_ + 1) ** estimator.power_t
        if self._waited > estimator.n_iter_no_change:
            if rule == "adaptive" and rate > 1e-6:
                rate, self._waited = rate / 5, 0
            else:
                self.converged = True
                run.stop()
        for group in groups:
            group["lr"] = rate
