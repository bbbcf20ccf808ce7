"""Resizing along one axis, where each output is a weighted sum of a few inputs.

That is a product with a sparse matrix, and its gradient is the product with the transpose.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from autograd_nn.kernels.loops import copied, copy, leading_order
from autograd_nn.kernels.precision import sum_dtype
from autograd_nn.kernels.schedule import Schedule

_TURNED = 64  # rows at a time: a few vectors across, and few enough to stay in the cache

PADDING_MODES = ("reflect", "replicate", "circular")


class Grid(NamedTuple):
    """How `size` outputs read `length` inputs.

    | mode | an output is | `amount` is |
    | --- | --- | --- |
    | nearest, nearest-exact | one input | the step between outputs |
    | linear, linear-corners | on the line between two | the same |
    | area | the mean of a window | unused |
    | windows | one input of those windows, laid end to end | the number of windows |
    | a padding mode | one input | the outputs before the first input |
    """

    mode: str
    length: int
    size: int
    amount: float = 0
    is_transposed: bool = False

    @property
    def transposed(self) -> Grid:
        return self._replace(is_transposed=not self.is_transposed)

    @property
    def outputs(self) -> int:
        return self.length if self.is_transposed else self.size


def taps(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Each output's places and their weights, both (size, taps). A weight of 0 marks no tap."""
    mode, length, size, amount, _ = grid
    at = np.arange(size)[:, None]
    if mode == "area":
        first, stop = at * length // size, -(-(at + 1) * length // size)
        places = first + np.arange((stop - first).max())
        return np.minimum(places, stop - 1), (places < stop) / (stop - first)
    if mode == "windows":  # A short one repeats its last input.
        return taps(Grid("area", length, int(amount)))[0].reshape(-1, 1), np.ones((size, 1))
    if mode in PADDING_MODES:
        at, period = at - int(amount), max(2 * length - 2, 1)
        copied_from = {
            "reflect": np.minimum(at % period, -at % period),
            "replicate": at.clip(0, length - 1),
            "circular": at % length,
        }
        return copied_from[mode], np.ones((size, 1))
    if mode.startswith("nearest"):
        # PyTorch rounds to float32 here, which decides the pixel where two are equally near.
        exact = (at + 0.5 * (mode == "nearest-exact")) * float(np.float32(amount))
        return np.minimum(exact.astype(np.float32).astype(int), length - 1), np.ones((size, 1))
    exact = np.clip(
        at * amount if mode == "linear-corners" else (at + 0.5) * amount - 0.5, 0, length - 1
    )
    left = exact.astype(int)
    places = np.hstack([left, np.minimum(left + 1, length - 1)])
    return places, np.hstack([1 - (exact - left), exact - left])


@lru_cache(maxsize=64)
def _matrix(grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In compressed rows: output i has the places and weights from starts[i] to starts[i + 1]."""
    places, weights = taps(grid)
    rows, tap = np.nonzero(weights)
    columns, weights = places[rows, tap], weights[rows, tap]
    if grid.is_transposed:
        order = np.argsort(columns, kind="stable")
        rows, columns, weights = columns[order], rows[order], weights[order]
    return np.searchsorted(rows, np.arange(grid.outputs + 1)), columns, weights


def resample(x: np.ndarray, *, axis: int, grid: Grid) -> np.ndarray:
    starts, places, weights = _matrix(grid)
    counts = np.diff(starts)
    weights = weights.astype(sum_dtype(x.dtype, counts.max()))
    out = np.zeros_like(x, shape=(*x.shape[:axis], grid.outputs, *x.shape[axis + 1 :]))
    terms = x.swapaxes(axis, -1)[..., places] * weights
    out.swapaxes(axis, -1)[..., counts > 0] = np.add.reduceat(terms, starts[:-1][counts > 0], -1)
    return out


def emit_resample(schedule: Schedule, x: np.ndarray, *, axis: int, grid: Grid) -> np.ndarray:
    """The result has its axes in memory in the order of x's."""
    from autograd_nn.kernels.native.scalar import mix_rows

    order = leading_order([x])
    out = schedule.temporary((*x.shape[:axis], grid.outputs, *x.shape[axis + 1 :]), x.dtype, order)
    x = x if x.transpose(order).flags.c_contiguous else copied(schedule, x, order)
    stack = math.prod([x.shape[i] for i in order[: order.index(axis)]])
    source, target = (a.transpose(order).reshape(stack, a.shape[axis], -1) for a in (x, out))
    starts, places, weights = _matrix(grid)
    kernel = mix_rows(x.dtype.name, sum_dtype(x.dtype, np.diff(starts).max()).name)
    starts, *entries = map(schedule.constant, (starts, places, weights.astype(x.dtype)))

    def mix(source: np.ndarray, target: np.ndarray, first: int = 0) -> None:
        steps = source.strides[0], target.strides[0]
        schedule.call(kernel, source, target, starts[first:], *entries, *target.shape, *steps)

    work = max(x.size, out.size) / 2
    if source.shape[2] == 1 and stack > 1:
        # Along adjacent elements there are no vectors to mix, so a few rows at a time are turned.
        for rows in schedule.blocks(stack, _TURNED, schedule.task_count(work)):
            turned = copied(schedule, source[rows].T)
            mixed = schedule.temporary(target[rows].T.shape, x.dtype)
            mix(turned, mixed)
            copy(schedule, mixed, target[rows].T)
    elif stack >= schedule.task_count(work):
        for part in schedule.split(stack, work):
            mix(source[part], target[part])
    else:
        for part in schedule.split(grid.outputs, work):
            mix(source, target[:, part], part.start)
    return out
