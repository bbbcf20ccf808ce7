"""Preparing batches in threads while a step runs, with the same result as without them.

Each batch draws from a stream of its own, so the order in which threads run does not matter. Other
generators cannot be divided like that, nor can a file's position. So code that may use one is read
in the caller's thread, and so is the rest of an epoch once a global generator has moved.
"""

from __future__ import annotations

import copy
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import count, islice
from typing import TypeVar

import numpy as np

from autograd_nn.random import being_read, generator, own_stream

Batch = TypeVar("Batch")


def prefetched(
    jobs: Iterable[Callable[[], Batch]], threads: int, is_shared: Callable[[], bool]
) -> Generator[Batch]:
    """What each job gives, in order. At most `threads + 1` are done ahead.

    `is_shared` is asked after the first job, which may have opened a file, and forbids threads.
    """
    seed = int(copy.deepcopy(generator()).integers(2**63))
    waiting = (partial(_on_own_stream, job, (seed, i)) for i, job in enumerate(jobs))
    started: deque[Future[tuple[Batch, bool]]] = deque()
    before = _global_states() if threads else None
    with ThreadPoolExecutor(threads or 1, "autograd_nn.data") as pool:
        for number in count():
            for other in set(being_read()).difference(started):
                other.exception()  # It waits, as that loader may have the same data set.
            if started:
                batch, has_drawn = _result_of(started.popleft())
            elif job := next(waiting, None):
                batch, has_drawn = job()
            else:
                return
            if has_drawn:  # Then the next epoch must get other streams, even if nothing else draws.
                generator().random()
            if threads and _global_states() == before and (number or not is_shared()):
                started += map(pool.submit, islice(waiting, threads + 1 - len(started)))
                being_read().update(started)
            else:
                threads = 0
            yield batch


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
