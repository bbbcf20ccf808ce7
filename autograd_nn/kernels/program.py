"""A finished schedule, laid out as tables that the native driver runs on real arrays."""

from __future__ import annotations

import itertools
import math
import operator
import time
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.kernels import buffers, layout
from autograd_nn.kernels.pool import shared_pool
from autograd_nn.kernels.schedule import KernelCall, Memory, Schedule, Stage, address

_LARGEST_KEPT_WORKSPACE = 1 << 30
_LONGEST_STEP = 0.02  # seconds of native stages, after which Python gets to see a Ctrl-C
_workspaces: list[np.ndarray] = []  # Idle ones. All programs share them, which keeps them warm.


class _View(NamedTuple):
    slot: int
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    strides: tuple[int, ...]


class Program:
    """Runs a schedule. Threads can share it.

    The first run times each stage, and later ones join the short stages into steps. Ctrl-C takes
    effect between steps, so what must happen wholly or not at all has to be one stage.
    """

    def __init__(self, schedule: Schedule, results: Sequence[np.ndarray] = ()) -> None:
        """`results` are distinct temporaries, or transposes of them. Each run makes them anew."""
        given = [*schedule.arguments, *map(schedule.block_of, results)]
        self._places = {block: (layout.FIRST_ARRAY + i, 0) for i, block in enumerate(given)}
        self._results = [_allocator(result) for result in results]
        self._kept: list[np.ndarray] = []  # what the tables hold addresses of
        self._header = self._lay_out_workspace(schedule, len(given))
        self._stages = [self._encode(schedule, stage) for stage in schedule.stages]
        self.labels = [stage.label for stage in schedule.stages]
        self._steps: list[Any] | None = None
        del self._places

    def run(
        self,
        arrays: Sequence[np.ndarray],
        context: object = None,
        seconds: list[float] | None = None,
        results: list[np.ndarray] | None = None,
    ) -> list[np.ndarray] | None:
        """The results for `arrays`, which must be laid out as the stand-ins were.

        Gives None if a kernel set the stop flag. `seconds` gets each stage's time. `results`, an
        empty list, gets the results' arrays before they are filled.
        """
        results = [] if results is None else results
        results += map(operator.call, self._results)
        try:
            workspace = _workspaces.pop()
        except IndexError:
            workspace = buffers.aligned(self._workspace_size)
        if len(workspace) < self._workspace_size:
            workspace = buffers.aligned(self._workspace_size)
        everything = (*arrays, *results, workspace)
        steps = self._steps if seconds is None and self._steps else self._timed_steps(seconds)
        stopped = 0
        for action, detail in steps:
            if type(action) is not int:
                action(context, *[_real(view, everything) for view in detail])
            elif stopped := shared_pool().run(action, everything, detail):
                break
        if len(workspace) <= _LARGEST_KEPT_WORKSPACE:
            _workspaces.append(workspace)
        return None if stopped else results

    def new_results(self) -> list[np.ndarray]:
        """Arrays that are laid out as the results are, and not filled."""
        return list(map(operator.call, self._results))

    def _timed_steps(self, seconds: list[float] | None) -> Iterator[Any]:
        seconds = [] if seconds is None else seconds
        for stage in self._stages:
            kept: list[np.ndarray] = []
            step = self._step([stage], kept)
            start = time.perf_counter()
            yield step
            seconds.append(time.perf_counter() - start)
        if self._steps is None:
            self._steps = [self._step(run, self._kept) for run in _join(self._stages, seconds)]

    def _lay_out_workspace(self, schedule: Schedule, array_count: int) -> list[int]:
        """Place the frame, the temporaries and each thread's scratch, in that order."""
        runs = [run for stage in schedule.stages for task in stage.tasks for run in task]
        calls = [
            call for own in {id(run.calls): run.calls for run in runs}.values() for call in own
        ]
        used = [block for call in calls for block, _, _ in call.arguments if block]
        used += [schedule.block_of(array) for stage in schedule.stages for array in stage.arrays]
        blocks = [block for block in dict.fromkeys(used) if block not in self._places]

        start = _round_up(8 * (layout.FRAME_BASES + layout.FIRST_ARRAY + array_count))
        offsets, end = pack([block for block in blocks if block.kind == "temporary"], start)
        argument_space = _round_up(8 * max((len(call.arguments) for call in calls), default=0))
        for block in blocks:
            if block.kind == "temporary":
                self._places[block] = (layout.WORKSPACE, offsets[block])
            elif block.kind == "scratch":
                self._places[block] = (layout.SCRATCH, argument_space + block.place)
            elif block.kind == "stop":
                self._places[block] = (layout.WORKSPACE, 8 * layout.FRAME_STOP)
            else:
                self._places[block] = (layout.ABSOLUTE, 0)
                self._kept.append(block.memory)
        # The gap keeps one thread's prefetches out of the next one's scratch.
        scratch_size = argument_space + schedule.scratch_size + 4096
        self._workspace_size = end + schedule.threads * scratch_size
        return [array_count, end, scratch_size]

    def _encode(self, schedule: Schedule, stage: Stage) -> tuple[Any, Any]:
        """A stage's entry in `layout`, or (a Python function, the views that it takes)."""
        if stage.function is not None:
            return stage.function, [self._view(schedule, array) for array in stage.arrays]
        code: dict[int, tuple[int, int]] = {}
        tasks = []
        for task in stage.tasks:
            runs: list[int] = []
            for calls, start, stop in task:
                if id(calls) not in code:
                    words = [word for call in calls for word in self._words(call)]
                    code[id(calls)] = _table(words, self._kept), len(words)
                runs += [*code[id(calls)], start, stop]
            tasks.append(_table([*runs, 0], self._kept))
        return _table(tasks, self._kept), len(tasks) if stage.is_shared else -len(tasks)

    def _words(self, call: KernelCall) -> list[int]:
        words = [call.kernel, len(call.arguments)]
        for block, offset, step in call.arguments:
            slot, start = self._places[block] if block else (layout.ABSOLUTE, 0)
            words += [slot, start + offset, step]
        return words

    def _view(self, schedule: Schedule, array: np.ndarray) -> _View | np.ndarray:
        block = schedule.block_of(array)
        if block.kind == "constant":
            return array
        slot, start = self._places[block]
        offset = start + address(array) - block.origin
        return _View(slot, offset, array.shape, array.dtype, array.strides)

    def _step(self, stages: list[Any], kept: list[np.ndarray]) -> tuple[Any, Any]:
        """(A table of native stages, whether any is shared), or else the one Python stage."""
        if not _is_native(stages[0]):
            return stages[0]
        words = [*self._header, *itertools.chain.from_iterable(stages), 0]
        return _table(words, kept), any(count > 1 for _, count in stages)


def _is_native(stage: tuple[Any, Any]) -> bool:
    return isinstance(stage[0], int)


def _join(stages: list[Any], times: list[float]) -> list[list[Any]]:
    """Join neighbouring native stages, as long as they are quick together."""
    joined: list[list[Any]] = []
    elapsed = math.inf
    for stage, seconds in zip(stages, times, strict=True):
        seconds = seconds if _is_native(stage) else math.inf
        elapsed += seconds
        if elapsed > _LONGEST_STEP:
            joined.append([])
            elapsed = seconds
        joined[-1].append(stage)
    return joined


def _table(words: list[int], kept: list[np.ndarray]) -> int:
    kept.append(np.array(words, np.int64))
    return address(kept[-1])


def _round_up(size: int) -> int:
    return size + -size % 64


def pack(blocks: list[Memory], start: int) -> tuple[dict[Memory, int], int]:
    """Give each block the lowest offset that is free while it is in use. Also gives the end."""
    offsets: dict[Memory, int] = {}
    live: list[tuple[int, int, int]] = []  # start, end, last stage
    top = start
    for block in sorted(blocks, key=lambda block: block.first):
        live = sorted(span for span in live if span[2] >= block.first)
        size, at = _round_up(block.memory.size), start
        for low, high, _ in live:
            if low - at >= size:
                break
            at = high
        offsets[block] = at
        live.append((at, at + size, block.last))
        top = max(top, at + size)
    return offsets, top


def _allocator(like: np.ndarray) -> Callable[[], Any]:
    shape, dtype, strides, size = like.shape, like.dtype, like.strides, like.nbytes
    if size < buffers.SMALLEST:
        return partial(np.ndarray, shape, dtype, None, 0, strides)  # type: ignore[arg-type]
    return lambda: np.ndarray(shape, dtype, *buffers.take(size), strides)


def _real(view: _View | np.ndarray, everything: tuple[np.ndarray, ...]) -> np.ndarray:
    if isinstance(view, np.ndarray):
        return view
    if view.slot == layout.WORKSPACE:
        return np.ndarray(view.shape, view.dtype, everything[-1], view.offset, view.strides)
    whole = everything[view.slot - layout.FIRST_ARRAY]
    if (view.offset, view.shape, view.strides) == (0, whole.shape, whole.strides):
        return whole
    # An array with gaps lends no buffer, so reach the first element by a stride of its own.
    pair = np.lib.stride_tricks.as_strided(whole, (2, *view.shape), (view.offset, *view.strides))
    return pair[1, ...]


@lru_cache(maxsize=512)
def _program(emit: Callable[..., Any], layouts: tuple[Any, ...], settings: tuple) -> Program:
    schedule = Schedule()
    stand_ins = [own and schedule.argument(*own) for own in layouts]
    result = emit(schedule, *stand_ins, **dict(settings))
    return Program(schedule, () if result is None else (result,))


def launch(emit: Callable[..., Any], *arrays: np.ndarray | None, **settings: object) -> Any:
    """Run an emitter on real arrays, of which some may be None, and give its result.

    That is None if the program stopped.
    """
    layouts = tuple([a if a is None else (a.shape, a.dtype, a.strides) for a in arrays])
    program = _program(emit, layouts, tuple(settings.items()))
    results = program.run([np.asarray(a) for a in arrays if a is not None])
    return results[0] if results else None
