"""What the estimators do after each epoch: fill their curves, adapt the rate, and stop."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from autograd_nn.training import Run


class Progress:
    """A callback for `fit` that follows scikit-learn's rules.

    The best result and the wait for a better one are kept on the estimator, so that they carry
    over to `partial_fit` and warm starts.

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
            best = math.inf if estimator.best_loss_ is None else estimator.best_loss_
            progressed = loss <= best - estimator.tol
            estimator.best_loss_ = min(best, loss)
        else:
            score, best = self._score(), estimator.best_validation_score_
            report += f", validation score = {score:.6f}"
            estimator.validation_scores_.append(score)
            progressed = best is None or score >= best + estimator.tol
            if best is None or score > best:
                estimator.best_validation_score_ = score
                estimator._best_weights = run.model.state_dict()
        if estimator.verbose:
            print(report)
        waited = estimator._epochs_without_progress
        estimator._epochs_without_progress = 0 if progressed else waited + 1
        self._adapt_or_stop(run)

    def _adapt_or_stop(self, run: Run) -> None:
        estimator, groups = self._estimator, run.optimizer.param_groups
        rule = estimator.learning_rate if estimator.solver == "sgd" else "constant"
        rate = groups[0]["lr"]
        if rule == "invscaling":
            rate = estimator.learning_rate_init / (estimator.t_ + 1) ** estimator.power_t
        if estimator._epochs_without_progress > estimator.n_iter_no_change:
            if rule == "adaptive" and rate > 1e-6:
                rate, estimator._epochs_without_progress = rate / 5, 0
            else:
                self.converged = True
                run.stop()
        for group in groups:
            group["lr"] = rate
