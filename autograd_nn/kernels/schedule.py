"""Planning native work: which kernels run on which parts of which arrays, and side by side.

An *emitter* is a function `emit(schedule, *arrays, **settings)`. It gets stand-ins, which have the
shapes and strides of the real arrays and no values, slices them with NumPy, and notes kernel calls
on the slices. So NumPy checks every bound once, and the kernels need not. `Program` then runs the
calls on any arrays of that layout. The compiler strings many emitters into one schedule.
"""

from __future__ import annotations

import math
import mmap
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn.kernels import buffers
from autograd_nn.kernels.loading import load_native
from autograd_nn.kernels.pool import thread_count

# Work is counted in vector instructions, roughly. A task with less does not repay the hand-over.
_LEAST_WORK = 6_000
_TASKS_PER_THREAD = 4


@dataclass(eq=False)
class Memory:
    """The memory behind a stand-in and its views."""

    kind: str  # "argument", "temporary", "scratch", "constant" or "stop"
    memory: np.ndarray
    origin: int  # the address that offsets count from
    first: int = -1  # the stages between which it is in use
    last: int = -1
    place: int = 0  # a scratch block's offset in its thread's scratch


class KernelCall(NamedTuple):
    kernel: int
    arguments: list[tuple[Memory | None, int, int]]  # block, offset, step for each item


class Repeat(NamedTuple):
    """Calls that are made for each item from `start` up to `stop`."""

    calls: list[KernelCall]
    start: int
    stop: int


Task = list[Repeat]  # what one thread does, in order


@dataclass
class Stage:
    """Tasks that may run at the same time, or one Python function of arrays."""

    label: Any
    tasks: list[Task] = field(default_factory=list)
    is_shared: bool = False  # Small tasks that merely stand side by side stay on one thread.
    function: Callable[..., None] | None = None
    arrays: Sequence[np.ndarray] = ()


def address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def strided(array: np.ndarray, shape: Sequence[int], strides: Sequence[int]) -> np.ndarray:
    """Another view from the first element of a stand-in. It must stay inside the memory."""
    memory: Any = array.base
    return np.ndarray(shape, array.dtype, memory, address(array) - address(memory), strides)


def blank(shape: Sequence[int], dtype: DTypeLike, strides: Sequence[int]) -> np.ndarray:
    """Zeros with any strides. While nobody writes them, the system gives them no pages."""
    reaches = [max(n - 1, 0) * stride for n, stride in zip(shape, strides, strict=True)]
    size = sum(map(abs, reaches)) + np.dtype(dtype).itemsize
    # malloc would clear memory that it has handed out before, and so bring in its pages.
    is_large = size >= 1 << 20
    memory = (
        np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), np.uint8)
        if is_large
        else np.zeros(size, np.uint8)
    )
    return np.ndarray(shape, dtype, memory, -sum(min(reach, 0) for reach in reaches), strides)


def memory_order(array: np.ndarray) -> tuple[int, ...]:
    """The axes, from the one with the longest stride to the one with the shortest."""
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))


class Schedule:
    def __init__(self) -> None:
        load_native()
        self.threads = thread_count()
        self.arguments: list[Memory] = []
        self.stages: list[Stage] = []
        self.label: Any = None  # given to the stages that are added
        self.scratch_size = 0
        self._blocks: dict[int, Memory] = {}
        self._constants: dict[Any, np.ndarray] = {}
        self._stage: Stage | None = None
        self._calls: list[KernelCall] | None = None  # of the task that is being written
        self._scratch_used = 0
        self.stop_flag = self._new("stop", (), np.int64, ())  # A kernel sets it to end the run.

    # Memory

    def argument(
        self, shape: Sequence[int], dtype: DTypeLike, strides: Sequence[int]
    ) -> np.ndarray:
        """A stand-in for the program's next argument."""
        stand_in = self._new("argument", shape, dtype, strides)
        self.arguments.append(self.block_of(stand_in))
        return stand_in

    def temporary(
        self, shape: Sequence[int], dtype: DTypeLike, order: Sequence[int] | None = None
    ) -> np.ndarray:
        """New memory with its axes in `order`. Inside a task it lasts for one item."""
        strides, size = [0] * len(shape), np.dtype(dtype).itemsize
        for axis in reversed(order or range(len(shape))):
            strides[axis] = size
            size *= shape[axis]
        stand_in = self._new("scratch" if self.in_task else "temporary", shape, dtype, strides)
        if self.in_task:
            self.block_of(stand_in).place = self._scratch_used
            self._scratch_used += size + -size % 64
            self.scratch_size = max(self.scratch_size, self._scratch_used)
        return stand_in

    def constant(self, array: np.ndarray) -> np.ndarray:
        """A copy of `array` that the program keeps."""
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            kept = buffers.aligned(array.nbytes).view(array.dtype).reshape(array.shape)
            kept[...] = array
            memory: Any = kept.base
            self._blocks[id(memory)] = Memory("constant", memory, 0)
            self._constants[key] = kept
        return self._constants[key]

    def _new(
        self, kind: str, shape: Sequence[int], dtype: DTypeLike, strides: Sequence[int]
    ) -> np.ndarray:
        stand_in = blank(shape, dtype, strides)
        memory: Any = stand_in.base
        self._blocks[id(memory)] = Memory(kind, memory, address(stand_in))
        return stand_in

    def block_of(self, view: np.ndarray) -> Memory:
        return self._blocks[id(view.base)]

    def locate(self, view: np.ndarray) -> tuple[Memory, int]:
        """A view's block and its offset there. The block is in use in the current stage."""
        block = self.block_of(view)
        block.last = len(self.stages) - 1
        if block.first < 0:
            block.first = block.last
        return block, address(view) - block.origin

    # Work

    @property
    def in_task(self) -> bool:
        return self._calls is not None

    @property
    def is_gathering(self) -> bool:
        """Whether new work joins an open stage, and so cannot wait for other new work."""
        return self._stage is not None

    def call(self, kernel: int, *arguments: np.ndarray | int) -> None:
        """Note one call of a kernel, inside a loop over `blocks` or `split`."""
        assert self._calls is not None
        located: list[tuple[Memory | None, int, int]] = [
            (*self.locate(item), 0) if isinstance(item, np.ndarray) else (None, int(item), 0)
            for item in arguments
        ]
        self._calls.append(KernelCall(kernel, located))

    def python(self, function: Callable[..., None], arrays: Sequence[np.ndarray]) -> None:
        """Add a stage that calls `function(context, *arrays)` with the real arrays."""
        self.stages.append(Stage(self.label, function=function, arrays=arrays))
        for array in arrays:
            self.locate(array)

    @contextmanager
    def together(self, shared: bool = False) -> Iterator[None]:
        """Let the tasks that are added inside run at the same time. They do so if one of them
        was worth splitting, or if `shared` says that together they are."""
        if self._stage is not None:
            yield
            return
        self._stage = Stage(self.label, is_shared=shared)
        self.stages.append(self._stage)
        yield
        self._stage = None

    @contextmanager
    def in_sequence(self) -> Iterator[None]:
        """Inside `together`, make one task of all that are added."""
        assert self._stage is not None
        tasks, first = self._stage.tasks, len(self._stage.tasks)
        yield
        tasks[first:] = [[run for task in tasks[first:] for run in task]]

    def task_count(self, work: float) -> int:
        """How many tasks to make of so much work: one, or a multiple of the threads."""
        count = int(min(work // _LEAST_WORK, self.threads * _TASKS_PER_THREAD))
        if self.in_task or self.threads == 1 or count < 2:
            return 1
        return count - count % self.threads if count > self.threads else count

    def split(self, length: int, work: float, multiple: int = 1) -> Iterator[slice]:
        """Share `range(length)` among as many tasks as `work` repays. In a task, give it whole."""
        if self.in_task:
            return iter([slice(0, length)])
        tasks = self.task_count(work)
        return self.blocks(length, math.ceil(length / tasks / multiple) * multiple, tasks)

    def blocks(self, length: int, size: int, tasks: int) -> Iterator[slice]:
        """Run the loop's body on `range(length)` in slices of `size`, as up to `tasks` tasks.

        The body is written out only for the first and the last full slice and for the rest. The
        others are interpolated, so all that it passes to kernels must be linear in the slice.
        """
        if self.in_task:
            yield from (slice(at, min(at + size, length)) for at in range(0, length, size))
            return
        full, rest = divmod(length, max(size, 1))
        with self.together():
            assert self._stage is not None
            added = []
            if full:
                calls = yield from self._body(slice(0, size))
                if full > 1:
                    last = yield from self._body(slice((full - 1) * size, full * size))
                    calls = [
                        _interpolate(*pair, full - 1) for pair in zip(calls, last, strict=True)
                    ]
                count = min(tasks, full)
                edges = [full * i // count for i in range(count + 1)]
                added = [[Repeat(calls, *edges[i : i + 2])] for i in range(count)]
            if rest:
                added.append([Repeat((yield from self._body(slice(length - rest, length))), 0, 1)])
            self._stage.tasks += added
            self._stage.is_shared |= tasks > 1

    def _body(self, part: slice) -> Generator[slice, None, list[KernelCall]]:
        calls = self._calls = []
        self._scratch_used = 0
        yield part
        self._calls = None
        return calls


def _interpolate(first: KernelCall, last: KernelCall, distance: int) -> KernelCall:
    arguments = []
    for (block, start, _), (other, end, _) in zip(first.arguments, last.arguments, strict=True):
        step, remainder = divmod(end - start, distance)
        same = block is other or (block and other and block.kind == other.kind == "scratch")
        if remainder or not same or first.kernel != last.kernel:
            raise AssertionError("The body of a loop over blocks must be linear in its slice.")
        arguments.append((block, start, step))
    return KernelCall(first.kernel, arguments)
