"""Adagrad."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from autograd_nn.kernels.updates import Update
from autograd_nn.optim.optimizer import Optimizer


def _adagrad(
    p: Any, g: Any, total: Any, lr: Any, decay: Any, start: Any, eps: Any, *, decays: bool
) -> tuple[Any, Any]:
    g = g + decay * p if decays else g
    total = total + start + g * g
    return p - lr * g / (np.sqrt(total) + eps), total


class Adagrad(Optimizer):
    """p -= lr * g / (sqrt(s) + eps), where s is the sum of all g ** 2 so far.

    Step t, from 0, uses lr / (1 + t * lr_decay).
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
    ) -> None:
        defaults = {"lr": lr, "lr_decay": lr_decay, "weight_decay": weight_decay, "eps": eps}
        super().__init__(
            params, defaults | {"initial_accumulator_value": initial_accumulator_value}
        )

    def update_for(self, group: dict[str, Any], step: int) -> tuple[Update, Sequence[float]]:
        lr = group["lr"] / (1 + (step - 1) * group["lr_decay"])
        start = group["initial_accumulator_value"] if step == 1 else 0
        update = Update(_adagrad, ("sum",), (("decays", bool(group["weight_decay"])),))
        return update, (lr, group["weight_decay"], start, group["eps"])
