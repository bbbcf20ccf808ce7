"""Who trains: this process alone, or the ranks of an MPI job."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from autograd_nn.core import Tensor
from autograd_nn.nn import Module
from autograd_nn.training.batches import Batch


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

    def same_batches(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """An epoch's batches, which every rank must have alike."""
        return batches

    def forward(self, model: Module, fewest_rows: int = 1) -> Callable[[Tensor], Any]:
        """A function from a whole batch to the model's output for it."""
        return model

    def backward(self, loss: Tensor, parameters: Sequence[Tensor]) -> None:
        """Give the parameters the gradient of the whole batch's loss."""
        loss.backward()

    def end_epoch(self, model: Module) -> None:
        """Give every rank the first one's buffers."""


def team_for(parallel: Any) -> Team:
    """The team that fit's `parallel` argument means."""
    launched = _launched_ranks()
    if parallel is False or (parallel is None and launched < 2):
        return Team()
    try:
        from autograd_nn.training.parallel import MPI, Ranks
    except ImportError as error:
        raise ImportError(
            "Training on several ranks needs mpi4py: pip install 'autograd_nn[mpi]'. For separate "
            "runs on each rank, pass parallel=False."
        ) from error
    if parallel is None or parallel is True:
        parallel = MPI.COMM_WORLD
        if parallel.size < launched:
            raise RuntimeError(
                f"mpiexec started {launched} ranks, but mpi4py sees {parallel.size}. Use the "
                "mpiexec of the MPI library that mpi4py loads."
            )
    if not isinstance(parallel, MPI.Intracomm):
        raise TypeError(f"parallel must be None, a bool or a communicator, but got {parallel!r}.")
    return Ranks(parallel) if parallel.size > 1 else Team()


def _launched_ranks() -> int:
    # A rank's worker processes, such as joblib's, inherit its variables but are no ranks.
    if multiprocessing.parent_process() is not None:
        return 1
    return int(os.environ.get("OMPI_COMM_WORLD_SIZE") or os.environ.get("PMI_SIZE") or 1)
