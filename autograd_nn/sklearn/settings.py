"""The estimators' parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar

from autograd_nn.nn.arguments import choice
from autograd_nn.training.step import Clip


@dataclass(repr=False, eq=False)
class Settings(BaseEstimator):
    """The parameters up to `max_fun` are scikit-learn's, with its defaults and meanings."""

    hidden_layer_sizes: int | Sequence[int] = (100,)
    activation: str = "relu"
    _: KW_ONLY
    solver: str = "adam"
    alpha: float = 1e-4
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 1e-3
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float = 1e-4
    verbose: bool = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    init: str | Callable[..., Any] = "glorot_uniform"
    clip: Clip = None
    dtype: Any = "auto"
    compile: bool | None = None

    def _check_settings(self) -> None:
        choice("solver", self.solver, ("adam", "sgd", "lbfgs"))
        choice("learning_rate", self.learning_rate, ("constant", "invscaling", "adaptive"))
        if self.dtype != "auto" and np.dtype(self.dtype) not in (np.float32, np.float64):
            raise ValueError(f'dtype must be "auto", float32 or float64, but got {self.dtype!r}.')
        if self.batch_size != "auto":
            check_scalar(self.batch_size, "batch_size", Integral, min_val=1)
        for size in self._hidden_sizes():
            check_scalar(size, "Each of hidden_layer_sizes", Integral, min_val=1)
        for name, (kind, low, high, included) in _RANGES.items():
            check_scalar(
                getattr(self, name),
                name,
                kind,
                min_val=low,
                max_val=high,
                include_boundaries=included,
            )

    def _hidden_sizes(self) -> list[int]:
        sizes = self.hidden_layer_sizes
        return list(sizes) if isinstance(sizes, Iterable) else [sizes]


_RANGES = {
    "alpha": (Real, 0, np.inf, "left"),
    "learning_rate_init": (Real, 0, np.inf, "neither"),
    "power_t": (Real, 0, np.inf, "left"),
    "max_iter": (Integral, 1, np.inf, "left"),
    "tol": (Real, 0, np.inf, "left"),
    "momentum": (Real, 0, 1, "both"),
    "validation_fraction": (Real, 0, 1, "left"),
    "beta_1": (Real, 0, 1, "left"),
    "beta_2": (Real, 0, 1, "left"),
    "epsilon": (Real, 0, np.inf, "neither"),
    "n_iter_no_change": (Real, 1, np.inf, "both"),
    "max_fun": (Integral, 1, np.inf, "left"),
}
