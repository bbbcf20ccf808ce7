"""When `fit` steps a learning-rate schedule, and with which metric."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from autograd_nn.optim.lr_scheduler import ReduceLROnPlateau
from autograd_nn.training.callbacks import Run, usual_mode
from autograd_nn.training.parallel import Team


class Scheduling:
    """`interval` and `monitor` are fit's arguments, and `measured` has the names of its values."""

    def __init__(
        self, run: Run, interval: str | None, monitor: str | None, measured: Collection[str]
    ) -> None:
        self._scheduler = scheduler = run.scheduler
        if interval not in (None, "epoch", "step"):
            raise ValueError(f'scheduler_interval must be "epoch" or "step", but got {interval!r}.')
        if scheduler is not None and getattr(scheduler, "optimizer", None) is not run.optimizer:
            raise ValueError(
                "The scheduler must be one of optim.lr_scheduler's, on this optimizer."
            )
        self._each_step = (interval or getattr(scheduler, "interval", None)) == "step"
        self._monitor = monitor or ("val_loss" if "val_loss" in measured else "loss")
        if not isinstance(scheduler, ReduceLROnPlateau):
            if monitor is not None:
                raise ValueError("scheduler_monitor is for ReduceLROnPlateau alone. Leave it out.")
        elif self._each_step:
            raise ValueError("ReduceLROnPlateau steps after each epoch. Leave out the interval.")
        elif self._monitor not in measured:
            raise ValueError(
                f"The schedule watches {monitor!r}, but this run measures {list(measured)}. See "
                "fit's metrics and validation."
            )
        elif usual_mode(self._monitor) not in (None, scheduler.mode):
            raise ValueError(
                f"The schedule has mode={scheduler.mode!r}, so it would take a better "
                f"{self._monitor} for a worse one. Change its mode, or scheduler_monitor."
            )

    def after_step(self) -> None:
        if self._scheduler is not None and self._each_step:
            self._scheduler.step()

    def after_epoch(self, values: Mapping[str, float], team: Team) -> None:
        if isinstance(self._scheduler, ReduceLROnPlateau):
            # The ranks' values differ if the model gives a scalar, and their rates must not.
            self._scheduler.step(team.from_first(lambda: values[self._monitor]))
        elif self._scheduler is not None and not self._each_step:
            self._scheduler.step()
