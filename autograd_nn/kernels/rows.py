"""Emitters that go along the rows of a matrix: scans, and picking or adding by index."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from autograd_nn.kernels.loops import clear, converted, copied
from autograd_nn.kernels.precision import sum_dtype
from autograd_nn.kernels.schedule import Schedule


def emit_scan(schedule: Schedule, x: np.ndarray, *, multiplies: bool) -> np.ndarray:
    """The running sum or product of each row."""
    from autograd_nn.kernels.native.scalar import scan_rows

    dtype = x.dtype if multiplies else sum_dtype(x.dtype, x.shape[1])
    is_ready = x.dtype == dtype and abs(x.strides[1]) in (0, x.itemsize)
    rows = x if is_ready else copied(schedule, x, dtype=dtype)
    out = schedule.temporary(x.shape, dtype)
    for part in schedule.split(len(x), x.size):
        kernel = scan_rows(dtype.name, multiplies)
        schedule.call(kernel, rows[part], out[part], *rows[part].shape, *rows.strides)
    return converted(schedule, out, x.dtype)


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


def emit_along_rows(
    schedule: Schedule, x: np.ndarray, picks: np.ndarray, *, width: int | None
) -> np.ndarray:
    """x[i, picks[i, j]]. With a `width`, its transpose: zeros, with each of x added at its pick."""
    from autograd_nn.kernels.native.scalar import along_rows

    x, picks = _in_c_order(schedule, x), _in_c_order(schedule, picks)
    out = schedule.temporary(picks.shape if width is None else (len(x), width), x.dtype)
    wide, few = (x, out) if width is None else (out, x)
    for rows in schedule.split(len(x), picks.size + out.size / 8):
        if width is not None:
            clear(schedule, out[rows])
        kernel = along_rows(x.dtype.name, width is not None)
        schedule.call(kernel, wide[rows], few[rows], picks[rows], *wide[rows].shape, few.shape[1])
    return out


def _in_c_order(schedule: Schedule, x: np.ndarray) -> np.ndarray:
    return x if x.flags.c_contiguous else copied(schedule, x)
