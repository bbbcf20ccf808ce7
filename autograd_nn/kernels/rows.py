"""Emitters that go along the rows of a matrix: scans, and picking or adding by index."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from autograd_nn.kernels.loops import clear, converted, copied, copy
from autograd_nn.kernels.precision import sum_dtype
from autograd_nn.kernels.schedule import Schedule

_CACHED = 4096  # elements that fit in a core's first cache


def emit_scan(schedule: Schedule, x: np.ndarray, *, multiplies: bool) -> np.ndarray:
    """The running sum or product of each row."""
    from autograd_nn.kernels.native.scalar import scan_rows

    is_long = not multiplies and sum_dtype(x.dtype, x.shape[1]) != x.dtype
    rows = x if abs(x.strides[1]) in (0, x.itemsize) else copied(schedule, x)
    out = schedule.temporary(x.shape, x.dtype)
    for part in schedule.split(len(x), x.size):
        kernel = scan_rows(x.dtype.name, multiplies, is_long)
        schedule.call(kernel, rows[part], out[part], *rows[part].shape, *rows.strides)
    return out


def emit_take_rows(schedule: Schedule, table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """table[:, rows], for a stack of matrices. Here and below, no row's number is negative."""
    table, rows = _in_c_order(schedule, table), _in_c_order(schedule, rows)
    out = schedule.temporary((len(table), len(rows), table.shape[2]), table.dtype)
    for stack, part in _shared_out(schedule, out):
        _move_rows(schedule, table[stack], out[stack, part], rows[part], puts=False)
    return out


def emit_put_rows(
    schedule: Schedule, table: np.ndarray, few: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """table[:, rows] = few. One task takes all the rows of a matrix, as the last write counts."""
    table, few, rows = (_in_c_order(schedule, x) for x in (table, few, rows))
    for stack in schedule.split(len(table), few.size / 4):
        _move_rows(schedule, table[stack], few[stack], rows, puts=True)
    return table


def emit_add_rows(
    schedule: Schedule, few: np.ndarray, rows: np.ndarray, *, length: int
) -> np.ndarray:
    """Matrices of so many rows of zeros, with `few[:, i]` added to the row `rows[i]`.

    The terms of each row are linked up first. Its sum can then be kept in registers, with more
    digits, and is written once, by one task.
    """
    from autograd_nn.kernels.native.scalar import link_repeats, sum_repeats

    few, rows = _in_c_order(schedule, few), _in_c_order(schedule, rows)
    width = few.shape[2]
    out = schedule.temporary((len(few), length, width), few.dtype)
    links = rows, *(schedule.temporary((n,), np.int64) for n in (length, len(rows)))
    with schedule.together():
        for _ in schedule.split(1, 0):
            schedule.call(link_repeats("float64"), *links, len(rows))
        clear(schedule, out)
    for stack, part in _shared_out(schedule, few):
        sizes = len(few[stack]), part.start, len(rows[part]), width, out.strides[0], few.strides[0]
        kernel = sum_repeats(few.dtype.name, width == 1)
        schedule.call(kernel, out[stack], few[stack], *links, *sizes)
    return out


def _shared_out(schedule: Schedule, few: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """Each task's part of the first two axes."""
    stack, count, width = few.shape
    for part in schedule.split(max(stack, count), stack * count * (2 + width / 4)):
        yield (part, slice(0, count)) if stack > count else (slice(0, stack), part)


def _move_rows(
    schedule: Schedule, table: np.ndarray, few: np.ndarray, rows: np.ndarray, puts: bool
) -> None:
    from autograd_nn.kernels.native.scalar import move_rows

    kernel = move_rows(table.dtype.name, puts, few.shape[2] == 1)
    schedule.call(kernel, table, few, rows, *few.shape, table.strides[0], few.strides[0])


def emit_pick(schedule: Schedule, x: np.ndarray, picks: np.ndarray) -> np.ndarray:
    """x[i, picks[i, j]]."""
    x, picks = _in_c_order(schedule, x), _in_c_order(schedule, picks)
    out = schedule.temporary(picks.shape, x.dtype)
    for rows in schedule.split(len(x), picks.size + out.size / 8):
        _along_rows(schedule, x[rows], out[rows], picks[rows], adds=False)
    return out


def emit_place(schedule: Schedule, x: np.ndarray, picks: np.ndarray, *, width: int) -> np.ndarray:
    """The transpose of `emit_pick`: rows of so many zeros, with each of x added at its pick."""
    x, picks = _in_c_order(schedule, x), _in_c_order(schedule, picks)
    out, dtype = schedule.temporary((len(x), width), x.dtype), sum_dtype(x.dtype, x.shape[1])
    # A few rows at a time, so that sums which need more digits never leave the cache.
    height = max(1, _CACHED // (width + x.shape[1]))
    for rows in schedule.blocks(len(x), height, schedule.task_count(picks.size + out.size / 8)):
        sums = out[rows] if dtype == x.dtype else schedule.temporary(out[rows].shape, dtype)
        clear(schedule, sums)
        _along_rows(schedule, sums, converted(schedule, x[rows], dtype), picks[rows], adds=True)
        if dtype != x.dtype:
            copy(schedule, sums, out[rows])
    return out


def _along_rows(
    schedule: Schedule, wide: np.ndarray, few: np.ndarray, picks: np.ndarray, adds: bool
) -> None:
    from autograd_nn.kernels.native.scalar import along_rows

    schedule.call(along_rows(wide.dtype.name, adds), wide, few, picks, *wide.shape, few.shape[1])


def _in_c_order(schedule: Schedule, x: np.ndarray) -> np.ndarray:
    return x if x.flags.c_contiguous else copied(schedule, x)
