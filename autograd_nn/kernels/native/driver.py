"""The loops that run a program's tasks: one for the calling thread, one for each worker.

They hold no lock and never enter Python. Work is offered on a board in shared memory, where a
waiting thread sees it within a microsecond; waking a sleeping thread takes about fifty.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from autograd_nn.kernels import layout
from autograd_nn.kernels.native.jit import IS_X86, compile_function

_WORD = ir.IntType(64)
_OBJECT_HEAD, _TUPLE_HEAD = object.__basicsize__, tuple.__basicsize__
_PAUSES = 64 if IS_X86 else 1024  # polls between two offers of the core to other threads
_PATIENCE = 1500  # offers before a worker goes to sleep: a few milliseconds


def _on_words(count: int, returns: types.Type = types.int64) -> Callable[..., Any]:
    """Make an intrinsic of `count` integers from a function that writes its instructions."""

    def decorate(write: Callable[..., ir.Value]) -> Callable[..., int]:
        def typer(
            context: object, a: types.Type, b: types.Type | None = None, c: types.Type | None = None
        ) -> tuple:
            def generate(
                context: object, builder: ir.IRBuilder, signature: object, args: Sequence[ir.Value]
            ) -> ir.Value:
                return write(builder, *args[:count])

            given = [types.int64] * count + [types.none] * (3 - count)
            return returns(*given), generate

        typer.__name__ = write.__name__
        return intrinsic(typer)

    return decorate


def _pointer(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.inttoptr(address, _WORD.as_pointer())


@_on_words(1, types.CPointer(types.int64))
def _words(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return _pointer(builder, address)


@_on_words(1)
def _peek(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.load_atomic(_pointer(builder, address), "acquire", 8)


@_on_words(2)
def _add(builder: ir.IRBuilder, address: ir.Value, amount: ir.Value) -> ir.Value:
    return builder.atomic_rmw("add", _pointer(builder, address), amount, "acq_rel")


@_on_words(2)
def _post(builder: ir.IRBuilder, address: ir.Value, value: ir.Value) -> ir.Value:
    builder.store_atomic(value, _pointer(builder, address), "release", 8)
    return value


@_on_words(3, types.boolean)
def _swap(builder: ir.IRBuilder, address: ir.Value, old: ir.Value, new: ir.Value) -> ir.Value:
    outcome = builder.cmpxchg(_pointer(builder, address), old, new, "acq_rel", "acquire")
    return builder.extract_value(outcome, 1)


@_on_words(2)
def _call(builder: ir.IRBuilder, function: ir.Value, argument: ir.Value) -> ir.Value:
    kind = ir.FunctionType(ir.VoidType(), [_WORD])
    builder.call(builder.inttoptr(function, kind.as_pointer()), [argument])
    return argument


@_on_words(1)
def _pause(builder: ir.IRBuilder, polls: ir.Value) -> ir.Value:
    if IS_X86:
        kind = ir.FunctionType(ir.VoidType(), [])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), []
        )
    return builder.add(polls, _WORD(1))


@register_jitable
def _run_task(task: int, frame: int, thread: int) -> None:
    """Run a task's calls for each of its items. See `layout` for the tables."""
    head = _words(frame)
    own = head[layout.FRAME_SCRATCH] + thread * head[layout.FRAME_SCRATCH_SIZE]
    arguments, bases = _words(own), _words(frame + 8 * layout.FRAME_BASES)
    while _words(task)[0]:
        run = _words(task)
        code, item = _words(run[0]), run[2]
        while item < run[3]:
            at = 0
            while at < run[1]:
                function, count = code[at], code[at + 1]
                at += 2
                k = 0
                while k < count:
                    base = own if code[at] == layout.SCRATCH else bases[code[at]]
                    arguments[k] = base + code[at + 1] + item * code[at + 2]
                    at += 3
                    k += 1
                _call(function, own)
            item += 1
        task += 4 * 8


@register_jitable
def _take_task(board: int, thread: int) -> bool:
    """Run one task from the board, if there is one.

    The caller takes from the front and workers from the back, so that from one stage to the next
    a thread tends to meet the rows that are already in its cache.
    """
    span = _peek(board + layout.BOARD_SPAN)
    first, stop = span >> 32, span & 0xFFFFFFFF
    if first >= stop:
        return False
    if _swap(board + layout.BOARD_SPAN, span, span - 1 if thread else span + (1 << 32)):
        task = _words(_peek(board + layout.BOARD_TASKS))[stop - 1 if thread else first]
        _run_task(task, _peek(board + layout.BOARD_FRAME), thread)
        _add(board + layout.BOARD_DONE, 1)
    return True


@register_jitable
def _wait(board: int, polls: int) -> int:
    if polls % _PAUSES == _PAUSES - 1:
        # The thread that we wait for may need this very core.
        _call(_peek(board + layout.BOARD_YIELD), 0)
    return _pause(polls)


def _run(stages: int, arrays: int, board: int) -> int:
    """Run stages in turn on a tuple of arrays, of which the last is the workspace.

    With no board, this thread does it all. Returns whether a kernel set the stop flag.
    """
    table = _words(stages)
    count = table[layout.STAGES_ARRAYS]
    items = _words(arrays + _TUPLE_HEAD)
    # An ndarray's first field is the address of its data.
    frame = (_words(items[count] + _OBJECT_HEAD)[0] + 63) & -64
    head = _words(frame)
    head[layout.FRAME_STOP] = 0
    head[layout.FRAME_SCRATCH] = frame + table[layout.STAGES_SCRATCH]
    head[layout.FRAME_SCRATCH_SIZE] = table[layout.STAGES_SCRATCH_SIZE]
    head[layout.FRAME_BASES + layout.ABSOLUTE] = 0
    head[layout.FRAME_BASES + layout.WORKSPACE] = frame
    k = 0
    while k < count:
        head[layout.FRAME_BASES + layout.FIRST_ARRAY + k] = _words(items[k] + _OBJECT_HEAD)[0]
        k += 1

    at = layout.STAGES_FIRST
    while table[at] and not head[layout.FRAME_STOP]:
        tasks, total = table[at], table[at + 1]
        at += 2
        if board and total > 1:
            _post(board + layout.BOARD_TASKS, tasks)
            _post(board + layout.BOARD_FRAME, frame)
            _post(board + layout.BOARD_DONE, 0)
            _post(board + layout.BOARD_SPAN, total)
            polls = 0
            while _peek(board + layout.BOARD_DONE) < total:
                if not _take_task(board, 0):
                    polls = _wait(board, polls)
        else:
            k = 0
            while k < abs(total):
                _run_task(_words(tasks)[k], frame, 0)
                k += 1
    return head[layout.FRAME_STOP]


def _serve(board: int, thread: int) -> int:
    """Take tasks until none has come for a while."""
    polls = 0
    while polls < _PATIENCE * _PAUSES:
        polls = 0 if _take_task(board, thread) else _wait(board, polls)
    return 0


_TABLES = [(name, value) for name, value in vars(layout).items() if name.isupper()]
run = compile_function(_run, "int64(int64, int64, int64)", _TABLES).ctypes
serve = compile_function(_serve, "int64(int64, int64)", _TABLES).ctypes
