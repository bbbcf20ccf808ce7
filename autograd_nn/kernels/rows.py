"""Emitters that go along the rows of a matrix: scans, and picking or adding by index."""

from __future__ import annotations

import math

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


def emit_add_rows(
    schedule: Schedule, piece: np.ndarray, rows: np.ndarray, *, length: int
) -> np.ndarray:
    """So many rows of zeros, with `piece[i]` added to the row `rows[i]`."""
    from autograd_nn.kernels.native.scalar import add_rows

    piece, rows = _in_c_order(schedule, piece), _in_c_order(schedule, rows)
    out = schedule.temporary((length, piece.shape[1]), piece.dtype)
    clear(schedule, out)
    # Each task owns some of the output's rows, so a row that is named twice is added to in order.
    tasks = min(schedule.task_count(piece.size / 8), schedule.threads) if out.shape[1] > 8 else 1
    for part in schedule.blocks(length, math.ceil(length / tasks), tasks):
        kernel = add_rows(piece.dtype.name)
        schedule.call(kernel, piece, rows, out, *piece.shape, length, part.start, part.stop)
    return out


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
