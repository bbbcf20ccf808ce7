"""Loops inside a plan: one function for each matrix of a stack, or for each step in time.

The function is NumPy code. It is planned once, as a small schedule of its own, and a thread repeats
those calls on one item after another. So the planning does not grow with the number of items, and
what the function computes on the way stays in the thread's cache.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from autograd_nn import tree
from autograd_nn.kernels import loops
from autograd_nn.kernels.fusing.grouping import absorb_into_kernels, group_symbols, users_of
from autograd_nn.kernels.fusing.lowering import Lowering
from autograd_nn.kernels.fusing.steps import Emit, Output, Python
from autograd_nn.kernels.fusing.symbols import Graph, Symbol, Untraceable, emitted
from autograd_nn.kernels.pool import thread_count
from autograd_nn.kernels.program import pack
from autograd_nn.kernels.schedule import KernelCall, Memory, Repeat, Schedule, Stage, Task
from autograd_nn.kernels.sizes import FLOATS

Layout = tuple[tuple[int, ...], np.dtype, tuple[int, ...]]  # shape, dtype, strides
Place = tuple[np.ndarray, int]  # a stand-in for the first item, and the bytes to the next one
Arrays = Sequence[Any]  # arrays, Tensors or symbols

_CACHE_LINE = 64
_MOST_RUNS = 64  # into which the loop over a stack is cut


class _Body(NamedTuple):
    """`function(*arguments, **settings)`, where the arguments are nested as `template` is."""

    function: Callable[..., Any]
    template: tuple
    settings: tuple[tuple[str, object], ...]

    def results(self, likes: Sequence[Symbol]) -> list[Symbol]:
        """Symbols of a graph of its own. Raises `Untraceable` unless loops can do all the work."""
        return _traced(self, tuple([(x.shape, x.dtype) for x in likes]))


@lru_cache(maxsize=64)
def _traced(body: _Body, likes: tuple[tuple, ...]) -> list[Symbol]:
    arguments = tree.rebuild(body.template, Graph().arguments(likes, [])[0])
    results = tree.leaves(body.function(*arguments, **dict(body.settings)))
    users = users_of(results)
    if any(type(x.step) is Python for x in users) or any(x.dtype not in FLOATS for x in results):
        raise Untraceable("a part of it has no loop")
    absorb_into_kernels(users)
    return results


def _body(function: Callable[..., Any], arguments: tuple, settings: dict[str, Any]) -> _Body:
    return _Body(function, tree.map_leaves(lambda _: 0, arguments), tuple(settings.items()))


def _outputs(call: Symbol, shapes: Sequence[tuple[int, ...]]) -> list[Symbol]:
    return [call.graph.add(Output(i), [call], shape, call.dtype) for i, shape in enumerate(shapes)]


# For each matrix


def for_each_matrix(function: Callable[..., Arrays], *arrays: Any, **settings: Any) -> Arrays:
    """`function(*arrays, **settings)`, which treats each matrix of the stacks by itself.

    The stacks broadcast. Result i lies in memory as array i does.
    """
    if type(arrays[0]) is not Symbol:
        return function(*arrays, **settings)
    stack = np.broadcast_shapes(*[x.shape[:-2] for x in arrays])
    if math.prod(stack) < max(thread_count(), 2):  # Then the threads had better share each step.
        return function(*arrays, **settings)
    stacks: list[Any] = [np.broadcast_to(x, stack + x.shape[-2:]) for x in arrays]
    body = _body(function, arrays, settings)
    results = body.results([x[(0,) * len(stack)] for x in stacks])
    shapes = [stack + x.shape for x in results]
    step = Emit(_emit_for_each, {"body": body, "shapes": shapes})
    return _outputs(stacks[0].graph.add(step, stacks, shapes[0], results[0].dtype), shapes)


def _emit_for_each(
    schedule: Schedule, *stacks: np.ndarray, body: _Body, shapes: list[tuple[int, ...]]
) -> tuple[np.ndarray, ...]:
    outs = [
        schedule.temporary(shape, stacks[0].dtype, _rows_last(like))
        for shape, like in zip(shapes, stacks, strict=False)
    ]
    stage = _open_stage(schedule)
    # The longest axis of the stack is a loop in the program. The others are written out.
    axis = max(range(outs[0].ndim - 2), key=outs[0].shape.__getitem__)
    arrays = [np.moveaxis(array, axis, -3) for array in (*stacks, *outs)]
    *outer, length = arrays[0].shape[:-2]
    lines = [
        _calls(schedule, body, [(x[index][0], x.strides[-3]) for x in arrays], len(stacks))
        for index in np.ndindex(*outer)
    ]
    # Neighbours in the stack follow each other, as they often share cache lines and pages.
    runs = [[Repeat(calls, x.start, x.stop) for x in _parts(length, _MOST_RUNS)] for calls in lines]
    in_order = [run for some in (runs if axis else zip(*runs, strict=True)) for run in some]
    count = schedule.task_count(sum(x.size for x in arrays) / 2)
    stage.tasks += [in_order[part] for part in _parts(len(in_order), count)]
    stage.is_shared = count > 1
    return tuple(outs)


def _rows_last(like: np.ndarray) -> tuple[int, ...]:
    last = like.ndim - 1
    return (*[axis for axis in loops.leading_order([like]) if axis != last], last)


def stopping_unless_finite(x: Symbol) -> Symbol:
    """`x`, in a plan that stops if it holds an inf or NaN."""
    return emitted(_emit_checked, [x], x.shape)


def _emit_checked(schedule: Schedule, x: np.ndarray) -> np.ndarray:
    loops.stop_unless_finite(schedule, [x])
    return x


# For each step in time


def scan(
    step: Callable[..., tuple[Arrays, Arrays]],
    carry: Arrays,
    sequences: tuple,
    shared: Arrays,
    reverse: bool = False,
    **settings: Any,
) -> tuple[Arrays, Arrays]:
    """Run `carry, outputs = step(carry, items, shared, **settings)` along the sequences.

    Gives the last carry and the stacked outputs. The sequences may be nested, and may hold None.
    Carries, items and outputs are matrices, whose rows `step` must treat each by itself.
    """
    flat = tree.leaves(sequences)
    length = len(flat[0])
    if type(flat[0]) is not Symbol:
        history = []
        for t in range(length)[:: -1 if reverse else 1]:
            items = tree.rebuild(sequences, [x[t] for x in flat])
            carry, outputs = step(carry, items, shared, **settings)
            history.append(outputs)
        return carry, [np.stack(x[::-1] if reverse else x) for x in zip(*history, strict=True)]

    graph, count = flat[0].graph, len(carry)
    carry, shared = tuple(map(graph.lift, carry)), tuple(map(graph.lift, shared))
    body = _body(step, (carry, sequences, shared), settings)
    results = body.results([*carry, *[x[0] for x in flat], *shared])
    shapes = [x.shape if i < count else (length, *x.shape) for i, x in enumerate(results)]
    emit = Emit(_emit_scan, {"body": body, "shapes": shapes, "reverse": reverse})
    outs = _outputs(graph.add(emit, [*carry, *flat, *shared], shapes[0], results[0].dtype), shapes)
    return outs[:count], outs[count:]


def _emit_scan(
    schedule: Schedule,
    *arrays: np.ndarray,
    body: _Body,
    shapes: list[tuple[int, ...]],
    reverse: bool,
) -> tuple[np.ndarray, ...]:
    """Each thread takes some of the rows through all the steps, so none waits for another."""
    first, nested, shared = tree.rebuild(body.template, arrays)
    sequences = tree.leaves(nested)
    length, rows = sequences[0].shape[:2]
    with schedule.together():
        carry = [loops.copied(schedule, x) for x in first]
        shared = [_in_lines(schedule, x) if x.ndim == 2 < length else x for x in shared]
    outs = [schedule.temporary(shape, carry[0].dtype) for shape in shapes[len(carry) :]]

    def places(part: slice, sequences: Sequence[np.ndarray]) -> list[Place]:
        in_turn = [x[::-1] if reverse else x for x in sequences]
        return [(x[part], 0) for x in carry] + [(x[0, part], x.strides[0]) for x in in_turn]

    stage = _open_stage(schedule)
    count = min(schedule.task_count(sum(x.size for x in sequences)), schedule.threads)
    for part in _parts(rows, count):
        inputs = places(part, sequences) + [(x, 0) for x in shared]
        calls = _calls(schedule, body, inputs + places(part, outs), len(inputs))
        stage.tasks.append([Repeat(calls, 0, length)])
    stage.is_shared = count > 1
    return (*carry, *outs)


def _in_lines(schedule: Schedule, matrix: np.ndarray) -> np.ndarray:
    """A copy for a product to read many times: each row starts a cache line, and takes an odd
    number of them, so that a column spreads over all the cache's sets."""
    each, (rows, columns) = _CACHE_LINE // matrix.itemsize, matrix.shape
    padded = schedule.temporary((rows, (math.ceil(columns / each) | 1) * each), matrix.dtype)
    loops.copy(schedule, matrix, padded[:, :columns])
    return padded[:, :columns]


# What both need


def _parts(length: int, count: int) -> list[slice]:
    count = min(count, length)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def _open_stage(schedule: Schedule) -> Stage:
    schedule.stages.append(Stage(schedule.label))
    return schedule.stages[-1]


@lru_cache(maxsize=64)
def _planned(body: _Body, layouts: tuple[Layout, ...], inputs: int) -> Schedule:
    """For one thread. The schedule's arguments are the inputs, and then places for the results."""
    results = _traced(body, tuple([layout[:2] for layout in layouts[:inputs]]))
    users = users_of(results)
    lowering = Lowering(layouts[:inputs], 0, users)
    schedule = lowering.schedule
    schedule.threads = 1
    del schedule.arguments[inputs:]  # It has no numbers.
    for group in group_symbols(users):
        lowering.add(group)
    # A place may be an input too, so a result that is a view of an input has to be copied first.
    arrays = [lowering[symbol] for symbol in results]
    arrays = [x if schedule.block_of(x).kind != "argument" else lowering.copied(x) for x in arrays]
    for array, layout in zip(arrays, layouts[inputs:], strict=True):
        loops.copy(schedule, array, schedule.argument(*layout))
    return schedule


def _calls(schedule: Schedule, body: _Body, places: list[Place], inputs: int) -> list[KernelCall]:
    """The body's calls, on these places of `schedule`, with its temporaries in the scratch."""
    inner = _planned(body, tuple([(x.shape, x.dtype, x.strides) for x, _ in places]), inputs)
    moved: dict[Memory | None, tuple[Memory | None, int, int]] = {
        block: (*schedule.locate(x), step)
        for block, (x, step) in zip(inner.arguments, places, strict=True)
    }
    tasks: list[Task] = [task for stage in inner.stages for task in stage.tasks]
    repeats = [repeat for task in tasks for repeat in task]
    used = dict.fromkeys(x[0] for run in repeats for call in run.calls for x in call.arguments)
    offsets, end = pack([x for x in used if x and x.kind == "temporary"], inner.scratch_size)
    for block, offset in offsets.items():
        moved[block] = (Memory("scratch", block.memory, block.origin, place=offset), 0, 0)
    schedule.scratch_size = max(schedule.scratch_size, end)

    def located(block: Memory | None, offset: int) -> tuple[Memory | None, int, int]:
        block, start, step = moved.get(block, (block, 0, 0))
        return block, start + offset, step

    return [
        KernelCall(kernel, [located(block, at + item * step) for block, at, step in arguments])
        for calls, start, stop in repeats
        for item in range(start, stop)
        for kernel, arguments in calls
    ]
