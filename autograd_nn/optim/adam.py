"""Adam and AdamW."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autograd_nn.kernels.updates import Update
from autograd_nn.optim.optimizer import Group, Optimizer, Parameters
from autograd_nn.protocols import Array


def _adam(
    p: Array, g: Array, mean: Array, square: Array, *rest: Array, decay: str, amsgrad: bool
) -> tuple[Array, ...]:
    *largest, step_size, new_mean, beta2, new_square, eps, shrink = rest
    if decay == "gradient":
        g = g + shrink * p
    elif decay == "weight":
        p = p - shrink * p
    mean = mean + new_mean * (g - mean)
    square = beta2 * square + new_square * g * g
    largest = [np.maximum(largest[0], square)] if amsgrad else []
    scale = np.sqrt(largest[0] if amsgrad else square) + eps
    return p - step_size * mean / scale, mean, square, *largest


_UPDATES = {
    (decay, amsgrad): Update(
        _adam,
        ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")[: 2 + amsgrad],
        (("decay", decay), ("amsgrad", amsgrad)),
    )
    for decay in ("none", "gradient", "weight")
    for amsgrad in (False, True)
}


class Adam(Optimizer):
    """p -= lr * m / (sqrt(v) + eps), where m and v are unbiased running means of g and g ** 2.

    `weight_decay * p` is added to the gradient.
    """

    _decouples = False

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps}
        super().__init__(params, defaults | {"weight_decay": weight_decay, "amsgrad": amsgrad})

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        # As a setting, the kind of decay goes along with a state, to and from PyTorch too.
        super().add_param_group({"decoupled_weight_decay": self._decouples, **group})

    def check(self, group: Group) -> None:
        super().check(group)
        if np.shape(group["betas"]) != (2,) or max(group["betas"]) >= 1:
            raise ValueError(f"betas must be two numbers below 1, but got {group['betas']!r}.")

    def update_for(self, group: Group, step: int) -> tuple[Update, Sequence[float]]:
        lr, (beta1, beta2), decay = group["lr"], group["betas"], group["weight_decay"]
        # Both bias corrections go into two numbers, which spares each element a division.
        root = math.sqrt(1 - beta2**step)
        step_size = lr * root / (1 - beta1**step)
        decouples = group.get("decoupled_weight_decay", self._decouples)
        shrink, target = (decay * lr, "weight") if decouples else (decay, "gradient")
        update = _UPDATES[target if decay else "none", bool(group["amsgrad"])]
        return update, (step_size, 1 - beta1, beta2, 1 - beta2, group["eps"] * root, shrink)


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, by `lr * weight_decay`."""

    _decouples = True

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad)
