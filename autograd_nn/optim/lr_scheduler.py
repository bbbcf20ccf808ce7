"""Learning-rate schedules. Call a schedule's `step()` after each epoch, or after each batch.

As in PyTorch, most change the rate that a group has now, so two on one optimizer combine.
"""

from __future__ import annotations

import math
import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from autograd_nn.core import StateError
from autograd_nn.optim.optimizer import Optimizer
from autograd_nn.switch import all_or_nothing


class LRScheduler:
    """The base of the schedules. A subclass sets its settings, calls this, and defines `get_lr`."""

    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"A schedule needs an optimizer, but got a {type(optimizer).__name__}.")
        self.optimizer = optimizer
        self.base_lrs = [_initial_rate(group) for group in optimizer.param_groups]
        self.last_epoch = -1
        self.step()

    def get_lr(self) -> list[float]:
        """Each group's rate at step `last_epoch`, while the groups still hold the previous one."""
        raise NotImplementedError

    def get_last_lr(self) -> list[float]:
        """Each group's present rate."""
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def step(self) -> None:
        """Move on by one, and set the optimizer's rates."""
        for group in self.optimizer.param_groups:
            _initial_rate(group)  # The step would hide that the rate was set by hand.
        epoch, rates = self.last_epoch, self.get_last_lr()
        try:
            self.last_epoch += 1
            self._set(self.get_lr())
        except BaseException:
            self.last_epoch = epoch
            self._set(rates)
            raise

    def state_dict(self) -> dict[str, Any]:
        """The settings, the position and the present rates, as values that JSON can hold."""
        state = {
            name: list(value) if isinstance(value, list) else value
            for name, value in vars(self).items()
            if name not in ("optimizer", "lr_lambdas")
        }
        return state | {"_last_lr": self.get_last_lr()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from a `state_dict()`, rates included. If it does not fit, nothing changes."""
        self._check(state_dict)
        all_or_nothing([partial(self._load, state_dict)])

    def _load(self, state_dict: Mapping[str, Any]) -> None:
        for name in self.state_dict().keys() - {"_last_lr", "_schedulers"}:
            value = state_dict[name]
            setattr(self, name, list(value) if isinstance(value, list) else value)
        self._set(state_dict["_last_lr"])

    def _check(self, state: Mapping[str, Any]) -> None:
        if missing := [name for name in self.state_dict() if name not in state]:
            raise StateError(f"The state lacks {missing}. Is it from a {type(self).__name__}?")
        ours, theirs = len(self.optimizer.param_groups), len(state["_last_lr"])
        if ours != theirs:
            raise StateError(f"The state has rates for {theirs} groups; the optimizer has {ours}.")

    def _set(self, rates: Sequence[float]) -> None:
        groups = self.optimizer.param_groups
        if len(rates) != len(groups):
            raise ValueError(
                f"The schedule has rates for {len(rates)} groups, but the optimizer has "
                f"{len(groups)}. Make a new schedule after add_param_group()."
            )
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = group["scheduled_lr"] = float(rate)

    def _scaled(self, factor: float) -> list[float]:
        return [rate * factor for rate in self.get_last_lr()]


class StepLR(LRScheduler):
    """Multiply the rate by `gamma` every `step_size` steps.

    >>> from autograd_nn import nn, optim
    >>> schedule = StepLR(optim.SGD(nn.Linear(1, 1).parameters(), lr=1.0), 2, gamma=0.5)
    >>> schedule.step(); schedule.step(); schedule.get_last_lr()
    [0.5]
    """

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        self.step_size = _count("step_size", step_size)
        self.gamma = _factor("gamma", gamma)
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return self._scaled(self.gamma if due else 1)


class MultiStepLR(LRScheduler):
    """Multiply the rate by `gamma` at each of the `milestones`."""

    def __init__(self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1) -> None:
        self.milestones = [_count("A milestone", step, least=0) for step in milestones]
        self.gamma = _factor("gamma", gamma)
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma ** sum(step == self.last_epoch for step in self.milestones))


class ExponentialLR(LRScheduler):
    """Multiply the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float) -> None:
        self.gamma = _factor("gamma", gamma)
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma if self.last_epoch else 1)


class CosineAnnealingLR(LRScheduler):
    """eta_min + (lr - eta_min) * (1 + cos(π t / T_max)) / 2. After `T_max` steps it rises again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        self.T_max = _count("T_max", T_max)
        self.eta_min = _factor("eta_min", eta_min)
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        t, low, rates = self.last_epoch, self.eta_min, self.get_last_lr()
        if not t:
            return rates
        before, now = (math.cos(math.pi / 2 * step / self.T_max) ** 2 for step in (t - 1, t))
        if (t - 1) % (2 * self.T_max) == self.T_max:  # No factor leads up from the very bottom.
            return [r + (base - low) * now for r, base in zip(rates, self.base_lrs, strict=True)]
        return [low + (rate - low) * now / before for rate in rates]


class LinearLR(LRScheduler):
    """A factor on the rate that goes from `start_factor` to `end_factor` in `total_iters` steps.

    This is the usual warm-up. `SequentialLR` lets another schedule follow it.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
    ) -> None:
        if not start_factor > 0:
            raise ValueError(f"start_factor must be above 0, such as 0.01, not {start_factor!r}.")
        self.start_factor = float(start_factor)
        self.end_factor = _factor("end_factor", end_factor)
        self.total_iters = _count("total_iters", total_iters)
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        t, start = self.last_epoch, self.start_factor
        if not 0 < t <= self.total_iters:
            return self._scaled(1 if t else start)
        before, now = (
            start + (self.end_factor - start) * (n / self.total_iters) for n in (t - 1, t)
        )
        return self._scaled(now / before)


class LambdaLR(LRScheduler):
    """The initial rate times `lr_lambda(t)`. Give one function, or one for each group."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
    ) -> None:
        count = len(optimizer.param_groups)
        self.lr_lambdas = [lr_lambda] * count if callable(lr_lambda) else list(lr_lambda)
        if len(self.lr_lambdas) != count:
            raise ValueError(f"LambdaLR got {len(self.lr_lambdas)} functions for {count} groups.")
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [base * factor(self.last_epoch) for base, factor in pairs]


class SequentialLR(LRScheduler):
    """Schedules in turn. At each of the `milestones` the next one starts, from the initial rate."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int]
    ) -> None:
        self._schedulers = list(schedulers)
        self._milestones = [_count("A milestone", step, least=0) for step in milestones]
        if len(milestones) != len(schedulers) - 1 or self._milestones != sorted(milestones):
            raise ValueError(
                f"{len(schedulers)} schedules need {len(schedulers) - 1} milestones in rising "
                f"order, but got {self._milestones}."
            )
        if any(schedule.optimizer is not optimizer for schedule in schedulers):
            raise ValueError("The schedules in a SequentialLR must all be for its own optimizer.")
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        turn = bisect_right(self._milestones, self.last_epoch)
        schedule = self._schedulers[turn]
        schedule.last_epoch = self.last_epoch - [0, *self._milestones][turn]
        if not schedule.last_epoch:
            self._set(self.base_lrs)
        return schedule.get_lr()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def _load(self, state_dict: Mapping[str, Any]) -> None:
        for schedule, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            schedule.load_state_dict(state)
        super()._load(state_dict)

    def _check(self, state: Mapping[str, Any]) -> None:
        super()._check(state)
        ours, theirs = self._schedulers, state["_schedulers"]
        if len(ours) != len(theirs):
            raise StateError(f"The state has {len(theirs)} schedules, not {len(ours)}.")
        for schedule, saved in zip(ours, theirs, strict=True):
            schedule._check(saved)


def _initial_rate(group: dict[str, Any]) -> float:
    """The last rate that the user gave the group, and not a schedule. New schedules start there."""
    if group["lr"] != group.get("scheduled_lr", group["lr"]):
        group["initial_lr"] = group["lr"]
    return float(group.setdefault("initial_lr", group["lr"]))


def _count(name: str, value: int, least: int = 1) -> int:
    if not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{name} must be a number of steps, {least} or more, but got {value!r}.")
    return operator.index(value)


def _factor(name: str, value: float) -> float:
    if not value >= 0:
        raise ValueError(f"{name} must be 0 or more, but got {value!r}.")
    return float(value)
