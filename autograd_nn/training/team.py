"""Who trains: this process alone, or the ranks of an MPI job."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from autograd_nn.core import Tensor
from autograd_nn.nn import Module
from autograd_nn.training.batches import Batch
from autograd_nn.training.inputs import Inputs

Forward = Callable[[Tensor | Inputs], Any]


class Team:
    """One process, which has nothing to share. `parallel.Ranks` does each of these over MPI."""

    rank = 0

    @contextmanager
    def working(self) -> Iterator[None]:
        """Surrounds the whole run."""
        yield

    def from_first(self, make: Callable[[], Any]) -> Any:
        """What `make` gives on the first rank, which alone calls it."""
        return make()

    def any(self, flag: bool) -> bool:
        return flag

    def start_alike(self, model: Module, optimizer: Any) -> None:
        """Give every rank the first one's weights, optimizer state and random state."""

    def same_batches(self, batches: Iterator[Batch], epoch: int = 0) -> Iterator[Batch]:
        """An epoch's batches, which every rank must have alike."""
        return batches

    def forward(self, model: Forward, fewest_rows: int = 1) -> Forward:
        """A function from a whole batch to the model's output for it."""
        return model

    def backward(self, loss: Tensor, parameters: Sequence[Tensor]) -> None:
        """Give the parameters the gradient of the whole batch's loss."""
        loss.backward()

    def end_epoch(self, model: Module) -> None:
        """Give every rank the first one's buffers."""
