"""Matrix products, and the general contraction that convolutions also use."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.kernels.formula import read_formula
from autograd_nn.kernels.loops import copied, copy, identity, loop, merge_axes
from autograd_nn.kernels.precision import LONGEST_SUM
from autograd_nn.kernels.schedule import Schedule, strided
from autograd_nn.protocols import Array

_PANEL_BYTES = 1 << 18  # of b that a tile walks through: a part of the second-level cache
_WORTH_NOT_TURNING = 1 << 16  # elements of b
_DEEPEST = 1 << 16  # terms: as many of the tile's blocks as a block has terms


def rectify(x: Array) -> Array:
    return np.maximum(x, 0)


def gated(g: Array, gate: Array) -> Array:
    return np.where(gate <= 0, 0, g)


class Finish(NamedTuple):
    """What a contraction does to its sums while they are still in registers."""

    bias: np.ndarray | None = None  # one value for each column
    relu: bool = False
    gate: np.ndarray | None = None  # laid out as the output; zeroes it where not positive
    add: bool = False  # to what the output holds; it goes with none of the others

    def part(self, index: tuple[Any, ...]) -> Finish:
        """For `out[index]`, where the index's last entry is for the columns."""
        return self._replace(
            bias=None if self.bias is None else self.bias[index[-1]],
            gate=None if self.gate is None else self.gate[index],
        )

    def apply(self, schedule: Schedule, sums: np.ndarray, out: np.ndarray) -> None:
        """The same in a loop of its own, for sums that do not come from the tile."""

        def formula(total: Array, *others: Array) -> Array:
            total = total if self.bias is None else total + others[0]
            total = rectify(total) if self.relu else total
            return total if self.gate is None else gated(total, others[-1])

        inputs = [array for array in (sums, self.bias, self.gate) if array is not None]
        if len(inputs) > 1 or self.relu or sums is not out:
            mode = "add" if self.add else "set"
            loop(schedule, read_formula(formula, len(inputs), out.dtype), inputs, [out], mode)


PLAIN = Finish()


def emit_matmul(
    schedule: Schedule,
    a: np.ndarray,
    b: np.ndarray,
    bias: np.ndarray | None = None,
    relu: bool = False,
    gate: np.ndarray | None = None,
) -> np.ndarray:
    out = schedule.temporary((len(a), b.shape[1]), a.dtype)
    finish = finishing(schedule, out, bias, relu, gate)
    # The tile reads b by rows. Turning b round, as a layer's weights need, takes longer than
    # multiplying it by a few rows of a.
    lies_by_columns = b.strides[0] == b.itemsize != b.strides[1]
    if lies_by_columns and len(a) == 1:
        loop(schedule, np.multiply, [b.T, a], [out.T], "sum")
        finish.apply(schedule, out, out)
    elif lies_by_columns and b.size >= _WORTH_NOT_TURNING and 8 * len(a) <= min(b.shape):
        turned = schedule.temporary(out.T.shape, a.dtype)
        contract(schedule, b.T, a.T, turned)
        copy(schedule, turned.T, out)
        finish.apply(schedule, out, out)
    else:
        contract(schedule, a, b, out, finish)
    return out


def emit_stacked_matmul(schedule: Schedule, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The products of two stacks of matrices, which have the same leading axes."""
    out = schedule.temporary((*a.shape[:-1], b.shape[-1]), a.dtype)
    tasks = schedule.task_count(a.size * max(b.shape[-1], 16) / 24)
    # The longest axis of the stack is a loop in the program. The others are written out.
    axis = max(range(out.ndim - 2), key=out.shape.__getitem__)
    left, right, total = (np.moveaxis(array, axis, 0) for array in (a, b, out))
    few = tasks > 1 and len(total) < schedule.threads
    for part in [slice(None)] if few else schedule.blocks(len(total), 1, tasks):
        for index in np.ndindex(total[part].shape[:-2]):
            contract(schedule, left[part][index], right[part][index], total[part][index])
    return out


def finishing(
    schedule: Schedule,
    out: np.ndarray,
    bias: np.ndarray | None,
    relu: bool,
    gate: np.ndarray | None,
) -> Finish:
    """A `Finish` for the new array `out`, with its arrays in the layout that the tile reads."""
    if bias is not None and not bias.flags.c_contiguous:
        bias = copied(schedule, bias)
    if gate is not None and not gate.flags.c_contiguous:
        gate = copied(schedule, gate)
    return Finish(bias, relu, None if gate is None else strided(gate, out.shape, out.strides))


def contract(
    schedule: Schedule, a: np.ndarray, b: np.ndarray, out: np.ndarray, finish: Finish = PLAIN
) -> None:
    """out[rows..., n] = sum of a[rows..., k...] * b[k..., n]. Out's last axis must be adjacent."""
    from autograd_nn.kernels.native.tile import MOST_ROWS
    from autograd_nn.kernels.native.vectors import lanes_of

    lanes, columns = lanes_of(out.dtype), out.shape[-1]
    rows, depth = math.prod(out.shape[:-1]), math.prod(b.shape[:-1])
    vectors = math.ceil(columns / lanes)
    panels = math.ceil(vectors / len(MOST_ROWS))
    width = math.ceil(vectors / panels) * lanes
    work = max(rows, 4) * depth * vectors / 2
    tasks = schedule.task_count(work)
    across = columns > 1 and b.strides[-1] != b.itemsize

    def panel(rows: slice, columns: slice, b: np.ndarray, pack: bool) -> None:
        index = (rows, ..., columns)
        _panel(schedule, a[rows], b[..., columns], out[index], finish.part(index), pack)

    if not schedule.in_task and out.ndim > 2 and len(out) == 1:
        contract(schedule, a[0], b, out[0], finish.part((0, ..., slice(None))))
    elif depth > _DEEPEST:
        finish.apply(schedule, _sum_of_parts(schedule, a, b, work), out)
    elif (
        tasks > 1
        and panels >= schedule.threads
        and (panels >= 2 * tasks or columns >= rows)
        and (panels % schedule.threads == 0 or panels >= 2 * schedule.threads)
    ):
        for part in schedule.blocks(columns, width, tasks):
            panel(slice(None), part, b, across or _is_worth_packing(b, rows))
    else:
        if across:
            b = copied(schedule, b)
        multiple = MOST_ROWS[width // lanes - 1] if out.ndim == 2 else 1
        for part in schedule.split(len(out), work, multiple):
            for start in range(0, columns, width):
                share = rows * (part.stop - part.start) // len(out)
                panel(part, slice(start, start + width), b, _is_worth_packing(b, share))


def _sum_of_parts(schedule: Schedule, a: np.ndarray, b: np.ndarray, work: float) -> np.ndarray:
    """Contract each part of a very long sum by itself, and add up the results."""
    split = a.ndim - b.ndim + 1
    axis = next(axis for axis, n in enumerate(b.shape) if n > 1)
    length = b.shape[axis]
    size = max(1, _DEEPEST * length // math.prod(b.shape[:-1]))
    count = math.ceil(length / size)
    partials = schedule.temporary((count, *a.shape[:split], b.shape[-1]), a.dtype)
    # Many parts are the threads' tasks. Of a few, each is shared out in turn.
    parts: Iterable[slice] = (slice(at, at + size) for at in range(0, length, size))
    if count >= 2 * schedule.threads:
        parts = schedule.blocks(length, size, schedule.task_count(work))
    for part in parts:
        index = (slice(None),) * axis + (part,)
        left = a[(slice(None),) * split + index]
        contract(schedule, left, b[index], partials[part.start // size])
    total = schedule.temporary(partials.shape[1:], a.dtype)
    loop(schedule, identity, [partials], [total[None]], "sum")
    return total


def _is_worth_packing(b: np.ndarray, rows: int) -> bool:
    """Rows of b that lie far apart crowd into few cache sets and defeat the prefetcher."""
    return rows >= 48 and abs(b.strides[-2]) >= 1024


def _panel(
    schedule: Schedule, a: np.ndarray, b: np.ndarray, out: np.ndarray, finish: Finish, pack: bool
) -> None:
    """Contract for as many columns as one tile is wide, a cache-sized part of the sum at a time."""
    from autograd_nn.kernels.native.tile import BLOCK, MOST_ROWS, tile
    from autograd_nn.kernels.native.vectors import lanes_of

    lanes, width, split = lanes_of(out.dtype), out.shape[-1], out.ndim - 1
    vectors = math.ceil(width / lanes)
    rows = math.prod(out.shape[:-1])
    tiles = math.ceil(rows / MOST_ROWS[vectors - 1])
    height = math.ceil(rows / tiles)
    in_blocks = finish.add or b.size // width > LONGEST_SUM
    kernel = tile(out.dtype.name, height, vectors, width % lanes > 0, in_blocks)
    a_rows = _offsets(schedule, a.shape[:split], a.strides[:split], tiles * height)
    out_rows = _offsets(schedule, out.shape[:split], out.strides[:split], tiles * height)
    zeros = schedule.constant(np.zeros(vectors * lanes, out.dtype))

    axis = next((axis for axis, n in enumerate(b.shape[:-1]) if n > 1), 0)
    length = b.shape[axis]
    panel_bytes = b.nbytes // width * vectors * lanes
    size = math.ceil(length / math.ceil(panel_bytes / _PANEL_BYTES))
    if pack:
        shape = (*b.shape[:axis], size, *b.shape[axis + 1 : -1], vectors * lanes)
        packed = schedule.temporary(shape, b.dtype)
    for at in range(0, length, size):
        lead = (slice(None),) * axis
        left = a[(slice(None),) * split + (*lead, slice(at, at + size))]
        right = b[(*lead, slice(at, at + size))]
        if pack:
            source, right = right, packed[tuple(map(slice, right.shape))]
            copy(schedule, source, right)
        left, taps = merge_axes([left[(0,) * split], right[..., 0]])
        adds, ends = finish.add or at > 0, at + size >= length
        start = out if adds else zeros if finish.bias is None else finish.bias
        gate = finish.gate if ends else None
        schedule.call(
            kernel,
            *(left, right, out, start, zeros if gate is None else gate, a_rows, out_rows),
            _offsets(schedule, left.shape[:-1], left.strides[:-1]),
            _offsets(schedule, taps.shape[:-1], taps.strides[:-1]),
            *(
                tiles,
                math.prod(left.shape[:-1]),
                left.shape[-1],
                left.strides[-1],
                taps.strides[-1],
            ),
            *(width, adds, ends and finish.relu, gate is not None),
            max(1, BLOCK // left.shape[-1]),
        )


def _offsets(
    schedule: Schedule, shape: Sequence[int], strides: Sequence[int], padded: int = 0
) -> np.ndarray:
    """The offset of each element, with the last repeated to make up `padded` entries."""
    table = np.zeros(1, np.int64)
    for length, stride in zip(shape, strides, strict=True):
        table = np.add.outer(table, np.arange(length) * stride).ravel()
    return schedule.constant(table.take(np.arange(max(padded, len(table))), mode="clip"))
