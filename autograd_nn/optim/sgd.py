"""Stochastic gradient descent, with momentum or Nesterov's momentum."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from autograd_nn.kernels.updates import Update
from autograd_nn.optim.optimizer import Optimizer


def _descend(p: Any, g: Any, lr: Any, decay: Any, *, decays: bool) -> tuple[Any]:
    return (p - lr * (g + decay * p if decays else g),)


def _with_momentum(
    p: Any,
    g: Any,
    velocity: Any,
    lr: Any,
    decay: Any,
    momentum: Any,
    undamped: Any,
    *,
    decays: bool,
    nesterov: bool,
) -> tuple[Any, Any]:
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
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "dampening": dampening}
        super().__init__(params, defaults | {"weight_decay": weight_decay, "nesterov": nesterov})

    def check(self, group: dict[str, Any]) -> None:
        super().check(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("nesterov=True needs a momentum above 0 and no dampening.")

    def update_for(self, group: dict[str, Any], step: int) -> tuple[Update, Sequence[float]]:
        numbers = (group["lr"], group["weight_decay"])
        options = (("decays", bool(group["weight_decay"])),)
        if not group["momentum"]:
            return Update(_descend, (), options), numbers
        nesterov = ("nesterov", bool(group["nesterov"]))
        undamped = 1 - group["dampening"] if step > 1 else 1
        update = Update(_with_momentum, ("momentum_buffer",), (*options, nesterov))
        return update, (*numbers, group["momentum"], undamped)
