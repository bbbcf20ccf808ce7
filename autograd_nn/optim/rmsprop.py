"""RMSprop."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autograd_nn.kernels.updates import Update
from autograd_nn.optim.optimizer import Group, Optimizer, Parameters
from autograd_nn.protocols import Array


def _rmsprop(
    p: Array, g: Array, square: Array, *rest: Array, decays: bool, centered: bool, coasts: bool
) -> tuple[Array, ...]:
    *state, lr, decay, alpha, fresh, eps, momentum = rest
    g = g + decay * p if decays else g
    variance = square = alpha * square + fresh * g * g
    if centered:
        mean = state[0] = state[0] + fresh * (g - state[0])
        # Under a steady gradient, rounding can take the difference below 0.
        variance = np.maximum(square - mean * mean, 0)
    move = g / (np.sqrt(variance) + eps)
    if coasts:
        move = state[-1] = momentum * state[-1] + move
    return p - lr * move, square, *state


class RMSprop(Optimizer):
    """p -= lr * g / (sqrt(v) + eps), where v = alpha * v + (1 - alpha) * g ** 2.

    `centered` takes the square of g's running mean from v. `momentum` acts on the scaled gradient.
    """

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
    ) -> None:
        defaults = {"lr": lr, "alpha": alpha, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, defaults | {"momentum": momentum, "centered": centered})

    def check(self, group: Group) -> None:
        super().check(group)
        if group["alpha"] >= 1:
            raise ValueError(f"alpha must be below 1, but got {group['alpha']!r}.")

    def update_for(self, group: Group, step: int) -> tuple[Update, Sequence[float]]:
        alpha, decay, momentum = group["alpha"], group["weight_decay"], group["momentum"]
        centered, coasts = bool(group["centered"]), bool(momentum)
        state = ("square_avg", *["grad_avg"] * centered, *["momentum_buffer"] * coasts)
        options = (("decays", bool(decay)), ("centered", centered), ("coasts", coasts))
        numbers = (group["lr"], decay, alpha, 1 - alpha, group["eps"], momentum)
        return Update(_rmsprop, state, options), numbers
