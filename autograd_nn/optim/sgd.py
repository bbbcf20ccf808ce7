"""Stochastic gradient descent, with momentum or Nesterov's momentum."""

from __future__ import annotations

from collections.abc import Sequence

from autograd_nn.kernels.updates import Update
from autograd_nn.optim.optimizer import Group, Optimizer, Parameters
from autograd_nn.protocols import Array


def _descend(p: Array, g: Array, lr: Array, decay: Array, *, decays: bool) -> tuple[Array, ...]:
    return (p - lr * (g + decay * p if decays else g),)


def _with_momentum(
    p: Array,
    g: Array,
    velocity: Array,
    lr: Array,
    decay: Array,
    momentum: Array,
    undamped: Array,
    *,
    decays: bool,
    nesterov: bool,
) -> tuple[Array, ...]:
    g = g + decay * p if decays else g
    velocity = momentum * velocity + undamped * g
    return p - lr * (g + momentum * velocity if nesterov else velocity), velocity


class SGD(Optimizer):
    """v = momentum * v + (1 - dampening) * g;  p -= lr * v, or Nesterov's lr * (g + momentum * v).

    >>> import autograd_nn as ag
    >>> x = ag.Tensor(1.0, requires_grad=True)
    >>> optimizer = SGD([x], lr=0.25)
    >>> (x * x).backward()
    >>> optimizer.step()
    >>> x.item()
    0.5
    """

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "dampening": dampening}
        super().__init__(params, defaults | {"weight_decay": weight_decay, "nesterov": nesterov})

    def check(self, group: Group) -> None:
        super().check(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("nesterov=True needs a momentum above 0 and no dampening.")

    def update_for(self, group: Group, step: int) -> tuple[Update, Sequence[float]]:
        numbers = (group["lr"], group["weight_decay"])
        options = (("decays", bool(group["weight_decay"])),)
        if not group["momentum"]:
            return Update(_descend, (), options), numbers
        nesterov = ("nesterov", bool(group["nesterov"]))
        undamped = 1 - group["dampening"] if step > 1 else 1
        update = Update(_with_momentum, ("momentum_buffer",), (*options, nesterov))
        return update, (*numbers, group["momentum"], undamped)
