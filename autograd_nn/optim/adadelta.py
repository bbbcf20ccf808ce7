"""Adadelta."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autograd_nn.kernels.updates import Update
from autograd_nn.optim.optimizer import Group, Optimizer, Parameters
from autograd_nn.protocols import Array


def _adadelta(
    p: Array, g: Array, square: Array, moves: Array, *numbers: Array, decays: bool
) -> tuple[Array, ...]:
    lr, decay, rho, fresh, eps = numbers
    g = g + decay * p if decays else g
    square = rho * square + fresh * g * g
    move = np.sqrt((moves + eps) / (square + eps)) * g
    return p - lr * move, square, rho * moves + fresh * move * move


class Adadelta(Optimizer):
    """p -= lr * d, where d = g * sqrt((u + eps) / (v + eps)).

    v and u are running means, with the factor `rho`, of g ** 2 and of the earlier d ** 2.

    >>> import autograd_nn as ag
    >>> x = ag.Tensor(1.0, requires_grad=True)
    >>> (x * x).backward()
    >>> Adadelta([x], rho=0.75, eps=1 / 3).step()
    >>> x.item()
    0.0
    """

    def __init__(
        self,
        params: Parameters,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay})

    def check(self, group: Group) -> None:
        super().check(group)
        if group["rho"] > 1:
            raise ValueError(f"rho must be between 0 and 1, but got {group['rho']!r}.")

    def update_for(self, group: Group, step: int) -> tuple[Update, Sequence[float]]:
        decay, rho = group["weight_decay"], group["rho"]
        update = Update(_adadelta, ("square_avg", "acc_delta"), (("decays", bool(decay)),))
        return update, (group["lr"], decay, rho, 1 - rho, group["eps"])
