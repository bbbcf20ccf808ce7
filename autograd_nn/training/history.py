"""History: what a run measured."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class History(dict[str, list[float]]):
    """A dict from names such as "loss" and "val_accuracy" to lists with one value per epoch.

    If early stopping gave the model an epoch's weights back, that is `best_epoch`, counted from 1.

    >>> history = History()
    >>> history.add_epoch({"loss": 0.9})
    >>> history.add_epoch({"loss": 0.4})
    >>> history.epochs, history["loss"]
    (2, [0.9, 0.4])
    """

    best_epoch: int | None = None

    @property
    def epochs(self) -> int:
        """How many epochs are finished."""
        return len(self.get("loss", ()))

    def add_epoch(self, values: Mapping[str, float]) -> None:
        before = self.epochs
        for name, value in values.items():
            series = self.setdefault(name, [])
            # A series that begins in a resumed run has NaN for the epochs before.
            series += [math.nan] * (before - len(series)) + [float(value)]

    def plot(self, ax: Axes | None = None, *, only: str | None = None) -> Axes:
        """Draw the curves with `viz.plot_curves`, and return the matplotlib axes."""
        from autograd_nn.viz import plot_curves

        return plot_curves(self, ax, only=only)

    def __missing__(self, name: str) -> list[float]:
        raise KeyError(
            f"The history has {list(self)}, but no {name!r}. See fit's metrics and validation."
        )
