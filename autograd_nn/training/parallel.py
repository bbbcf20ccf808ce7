"""Who trains: this process alone, or the ranks of an MPI job.

Each rank runs the model on its shard of a batch. The ranks then exchange their outputs, and each
computes the loss of the whole batch. Averaging the shards' losses instead would be wrong for any
loss that is not a plain mean over rows, as with class weights or ignored labels.
"""

from __future__ import annotations

import faulthandler
import multiprocessing
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib.util import find_spec
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from autograd_nn.core import ShapeError, Tensor, constant, wrap
from autograd_nn.kernels.pool import thread_count
from autograd_nn.nn import Module
from autograd_nn.optim import Optimizer
from autograd_nn.optim.packing import Packing, vector_dtype
from autograd_nn.protocols import Array
from autograd_nn.random import generator, own_stream
from autograd_nn.training.feeding.inputs import Minibatch, call_model, input_rows
from autograd_nn.tree import Tree, map_leaves

Result = TypeVar("Result")


class Team:
    """One process, which has nothing to share. `Ranks` does each of these over MPI."""

    rank = 0
    share = 1.0  # this rank's part of the last batch

    def working(self) -> AbstractContextManager[None]:
        """Surrounds the whole run."""
        return nullcontext()

    def from_first(self, make: Callable[[], Result]) -> Result:
        """What `make` gives on the first rank, which alone calls it."""
        return make()

    def any(self, flag: bool) -> bool:
        return flag

    def start_alike(self, model: Module, optimizer: Optimizer) -> None:
        """Give every rank the first one's weights, optimizer state and random state."""

    def same_batches(self, batches: Iterator[Minibatch], epoch: int = 0) -> Iterator[Minibatch]:
        """An epoch's batches, which every rank must have alike."""
        return batches

    def forward(self, model: Module, batch: Minibatch, fewest_rows: int = 1) -> Tree:
        """The model's output for the whole batch."""
        return call_model(model, batch.inputs)

    def begin_part(self, number: int) -> None:
        """Say which of a step's several batches the next forward pass is for."""

    def backward(self, loss: Tensor) -> None:
        """Add this rank's part of the gradient of the last batch's loss."""
        loss.backward()

    def sum_gradients(self, parameters: Sequence[Tensor]) -> None:
        """Give the parameters the sum of all the ranks' parts."""

    def mean(self, loss: float) -> float:
        """The last batch's loss, alike on all ranks even if each has a term of its own in it."""
        return loss

    def end_epoch(self, model: Module) -> None:
        """Give every rank the first one's buffers."""


def team_for(parallel: Any) -> Team:
    """The team that fit's `parallel` argument means."""
    launched = _launched_ranks()
    if parallel is False or (parallel is None and launched < 2):
        return Team()
    if parallel is None or parallel is True:
        parallel = _mpi().COMM_WORLD
        if parallel.size < launched:
            raise RuntimeError(
                f"mpiexec started {launched} ranks, but mpi4py sees {parallel.size}. Use the "
                "mpiexec of the MPI library that mpi4py loads."
            )
    if not isinstance(parallel, _mpi().Intracomm):
        raise TypeError(f"parallel must be None, a bool or a communicator, but got {parallel!r}.")
    return Ranks(parallel) if parallel.size > 1 else Team()


def _launched_ranks() -> int:
    # A rank's worker processes, such as joblib's, inherit its variables but are no ranks.
    if multiprocessing.parent_process() is not None:
        return 1
    return int(os.environ.get("OMPI_COMM_WORLD_SIZE") or os.environ.get("PMI_SIZE") or 1)


@cache
def _mpi() -> Any:
    try:
        from mpi4py import MPI  # Importing it starts MPI.
    except ImportError as error:
        raise ImportError(
            "Training on several ranks needs mpi4py and an MPI library: pip install mpi4py. "
            "For a separate run on each rank, pass parallel=False."
        ) from error
    return MPI


class Ranks(Team):
    def __init__(self, comm: Any) -> None:
        self._comm = comm
        self.rank = comm.rank
        self._buffer = np.empty(0)
        self._place = (0, 0)  # the epoch and the batch
        self._part = 0

    @contextmanager
    def working(self) -> Iterator[None]:
        _end_job_on_uncaught_errors()
        try:
            with threadpool_limits(thread_count(), "blas"):
                yield
        except BaseException as error:
            # The others would wait for this rank for ever, even if the caller caught the error.
            sys.excepthook(type(error), error, error.__traceback__)
            _end_job()

    def from_first(self, make: Callable[[], Result]) -> Result:
        return self._comm.bcast(make() if self.rank == 0 else None)

    def any(self, flag: bool) -> bool:
        return any(self._comm.allgather(flag))

    def start_alike(self, model: Module, optimizer: Optimizer) -> None:
        tensors = list(dict.fromkeys([*model.parameters(), *optimizer.parameters()]))
        self._copy_from_first([*tensors, *model.buffers()])
        optimizer.load_state_dict(self.from_first(optimizer.state_dict))
        generator().bit_generator.state = self.from_first(lambda: generator().bit_generator.state)

    def end_epoch(self, model: Module) -> None:
        self._copy_from_first(list(model.buffers()))

    def _copy_from_first(self, tensors: Sequence[Tensor]) -> None:
        values = self.from_first(lambda: [tensor.numpy() for tensor in tensors])
        for tensor, value in zip(tensors, values, strict=True):
            tensor.data = value

    def same_batches(self, batches: Iterator[Minibatch], epoch: int = 0) -> Iterator[Minibatch]:
        for number, batch in enumerate(batches):
            # Inputs may differ, by an augmentation with its own generator: one rank uses each row.
            targets = [zlib.crc32(part.numpy().tobytes()) for part in batch.targets]
            self._require_same((batch.rows, targets))
            self._place = (epoch, number)
            yield batch
        self._require_same(None)

    def _require_same(self, summary: object) -> None:
        if any(other != summary for other in self._comm.allgather(summary)):
            raise ValueError(
                "The ranks have different data. Give fit the whole data set, in the same order, on "
                "every rank (seed whatever makes or splits it); fit shares out each batch itself."
            )

    def forward(self, model: Module, batch: Minibatch, fewest_rows: int = 1) -> Tree:
        rows = batch.rows
        busy = max(1, min(self._comm.size, rows // fewest_rows))
        start, stop = (min(rank, busy) * rows // busy for rank in (self.rank, self.rank + 1))
        self.share = (stop - start) / rows
        if not self.share:  # It still needs outputs of the right kind, to send none of.
            start, stop = 0, min(fewest_rows, rows)
        # Dropout must differ between shards, while the stream that orders the data stays alike.
        common = generator().bit_generator.state["state"]["state"]
        with own_stream([common, *self._place, self.rank, self._part]):
            output = call_model(model, input_rows(batch.inputs, slice(start, stop)))
        return map_leaves(lambda part: self._gather(part, stop - start), output)

    def _gather(self, part: Tensor, rows: int) -> Array:
        if not part.ndim:  # A term of the loss, which stays this shard's.
            return part
        if len(part) != rows:
            raise ShapeError(
                f"The model gave shape {part.shape} for {rows} rows. On several ranks each output "
                "must have the batch as its first axis, or be a scalar."
            )
        # `backward` scales the loss by this rank's share, so that a penalty on the weights counts
        # once in the sum over ranks. What flows through this rank's own rows must count in full.
        own = _scale_gradient(part, 1 / self.share) if self.share else part[:0]
        shards = self._comm.allgather(part.numpy()[: len(own)])
        shards[self.rank] = own
        return np.concatenate(shards)

    def begin_part(self, number: int) -> None:
        self._part = number

    def backward(self, loss: Tensor) -> None:
        (loss * self.share).backward()

    def mean(self, loss: float) -> float:
        return sum(self._comm.allgather(loss * self.share))

    def sum_gradients(self, parameters: Sequence[Tensor]) -> None:
        trained = [p for p in parameters if p.requires_grad]
        # After the gradients comes a count for each, so that one that no rank has stays None.
        packing = Packing.like(trained)
        dtype = vector_dtype(trained)
        if (self._buffer.size, self._buffer.dtype) != (packing.size + len(trained), dtype):
            self._buffer = np.empty(packing.size + len(trained), dtype)
        slots, counts = packing.unpack(self._buffer), self._buffer[packing.size :]
        for parameter, slot in zip(trained, slots, strict=True):
            slot[...] = 0 if parameter.grad is None else parameter.grad.numpy()
        counts[:] = [p.grad is not None for p in trained]
        self._comm.Allreduce(_mpi().IN_PLACE, self._buffer)
        for parameter, slot, count in zip(trained, slots, counts, strict=True):
            parameter.grad = wrap(slot) if count else None  # The setter copies.


def _scale_gradient(x: Tensor, factor: float) -> Tensor:
    """Exactly `x`, but with `factor` times its gradient."""
    if not x.requires_grad:
        return x
    finite = np.where(np.isfinite(x.numpy()), x, 0)  # A logit may be -inf, and inf - inf is NaN.
    return x + (finite - constant(finite)) * (factor - 1)


def _end_job() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    time.sleep(1)  # The launcher drops whatever it has not yet passed on, such as the traceback.
    # If MPI has not started yet, starting it waits for ranks that may never come. MPICH's launcher
    # ends the job when a rank dies, but only once that rank has at least tried to start MPI.
    faulthandler.dump_traceback_later(5, exit=True)
    _mpi().COMM_WORLD.Abort(1)


@cache
def _end_job_on_uncaught_errors() -> None:
    """Otherwise the other ranks would wait for ever for one that failed outside `fit`."""
    report = sys.excepthook

    def report_and_end(*error: Any) -> None:
        report(*error)
        # Before MPI starts, only MPICH's launcher needs telling that a rank has failed. Slurm sets
        # PMI_SIZE for tasks that have nothing to do with MPI, which must be left alone.
        under_mpich = "MPI_LOCALNRANKS" in os.environ
        if "mpi4py.MPI" in sys.modules or (under_mpich and find_spec("mpi4py")):
            _end_job()

    sys.excepthook = report_and_end


if _launched_ranks() > 1:
    _end_job_on_uncaught_errors()
