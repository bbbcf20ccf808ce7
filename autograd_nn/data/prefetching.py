"""Preparing batches in threads while a step runs, with the same result as without them.

Each batch draws from a stream of its own, so the order in which threads run does not matter. The
global generators of NumPy, Python and PyTorch cannot be divided like that. So once anything draws
from one of them, the rest of the epoch is read in the caller's thread.
"""

from __future__ import annotations

import copy
import pickle
import random
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import islice
from typing import TypeVar
from weakref import WeakSet

import numpy as np

from autograd_nn.random import generator, own_stream

Batch = TypeVar("Batch")
_OWN = threading.local()


def prefetched(jobs: Iterable[Callable[[], Batch]], threads: int) -> Generator[Batch]:
    """What each job gives, in order. At most `threads + 1` are done ahead."""
    seed = int(copy.deepcopy(generator()).integers(2**63))
    waiting = (partial(_on_own_stream, job, (seed, i)) for i, job in enumerate(jobs))
    started: deque[Future[tuple[Batch, bool]]] = deque()
    before = _global_states() if threads else None
    with ThreadPoolExecutor(threads or 1, "autograd_nn.data") as pool:
        while True:
            if started:
                batch, has_drawn = _result_of(started.popleft())
            elif job := next(waiting, None):
                batch, has_drawn = job()
            else:
                return
            if has_drawn:  # Then the next epoch must get other streams, even if nothing else draws.
                generator().random()
            if threads and _global_states() == before:
                started += map(pool.submit, islice(waiting, threads + 1 - len(started)))
                _own_jobs().update(started)
            else:
                threads = 0
            yield batch


def finish_reading() -> None:
    """Wait for the batches that this thread has asked for. No more start until it takes one.

    Call it before noting the global generators in order to rewind them, or a reader's draw might
    be taken back too.
    """
    wait(list(_own_jobs()))


def _own_jobs() -> WeakSet[Future]:
    return vars(_OWN).setdefault("jobs", WeakSet())


def _on_own_stream(job: Callable[[], Batch], seed: tuple[int, int]) -> tuple[Batch, bool]:
    with own_stream(seed):
        before = generator().bit_generator.state
        return job(), generator().bit_generator.state != before


def _result_of(future: Future[Batch]) -> Batch:
    if error := future.exception():
        error.add_note("The batch was read in another thread. With num_workers=0 none is used.")
    return future.result()


def _global_states() -> tuple[object, ...]:
    torch = sys.modules.get("torch")

    return (
        pickle.dumps(np.random.get_state(legacy=False)),
        random.getstate(),
        torch and torch.get_rng_state().numpy().tobytes(),
    )
