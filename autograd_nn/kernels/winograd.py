"""Winograd's F(4×4, 3×3): a 3×3 convolution with a quarter of the multiplications.

A 6×6 patch d and a filter w give 4×4 outputs as A [(G w Gᵀ) ⊙ (B d Bᵀ)] Aᵀ. Summed over channels,
each of the 36 products is a matrix product. Images are (N, H, W, C), and filters (3, 3, C, F).

The transforms would spread an inf or NaN over a whole patch. So these emitters stop the program if
a result is not finite, and the caller then convolves directly.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd_nn.kernels.loops import stop_unless_finite
from autograd_nn.kernels.products import Finish, contract
from autograd_nn.kernels.schedule import Schedule, strided
from autograd_nn.kernels.windows import Window, pad, windows_of

# These points lose about a third as many digits as the usual 0, ±1, ±2, and are exact in binary.
_POINTS = np.array([0, 0.625, -0.625, 1.5, -1.5])
_PATCHES, _TILES = Window((6, 6), (4, 4)), Window((4, 4), (4, 4))
_CHUNK_BYTES = 1 << 19  # of transformed patches and products that one thread holds at a time


def _matrices() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A, G and B, from interpolating polynomials at the points and at infinity."""
    others = [np.delete(_POINTS, i) for i in range(5)]
    scales = [np.prod(point - rest) for point, rest in zip(_POINTS, others, strict=True)]
    a = np.vstack([np.vander(_POINTS, 4, increasing=True), [0, 0, 0, 1]]).T
    g = np.vstack([np.vander(_POINTS, 3, increasing=True) / np.c_[scales], [0, 0, 1]])
    b = np.array([*(np.append(np.poly(rest)[::-1], 0) for rest in others), np.poly(_POINTS)[::-1]])
    return a, g, b


_A, _G, _B = _matrices()
# Rows for p and -p agree on the even powers and are opposite on the odd ones, and columns for p
# and -p enter only as their sum or their difference.
_BY_PARITY, _BY_POINT = ((0, 2, 4), (1, 3, 5)), ((0,), (1, 2), (3, 4), (5,))


def wins(window: Window, groups: int, dtype: Any, out_shape: Any, channels: int) -> bool:
    """Whether it clearly takes fewer instructions, for an (N, H, W, F) output."""
    plain = window == Window((3, 3), padding=window.padding) and groups == 1
    count, height, width, filters = out_shape
    if not plain or dtype != np.float32 or min(channels, filters) < 12:
        return False
    tiles = count * math.ceil(height / 4) * math.ceil(width / 4)
    cost = tiles * (36 * channels * filters + 300 * (channels + filters)) + 900 * channels * filters
    return cost < 0.8 * count * height * width * 9 * channels * filters


def _transform(schedule: Schedule, matrix: np.ndarray, source: np.ndarray, out: np.ndarray) -> None:
    """Both arrays are (N, rows, columns, size, size, channels)."""
    from autograd_nn.kernels.native.sandwich import sandwich

    size = matrix.shape[1]
    by_point = size == 6 and len(matrix) < 6
    groups = _BY_POINT if by_point else tuple(tuple(k for k in g if k < size) for g in _BY_PARITY)
    kernel = sandwich("float32", tuple(map(tuple, matrix.tolist())), groups)
    axis = max(range(3), key=source.shape.__getitem__)
    for part in schedule.split(source.shape[axis], max(source.size, out.size) / 2):
        a, b = (array[(slice(None),) * axis + (part,)] for array in (source, out))
        schedule.call(kernel, a, b, *a.shape[:3], a.shape[5], *a.strides[:5], *b.strides[:5])


def _planes(schedule: Schedule, grid: Any, channels: int) -> tuple[np.ndarray, np.ndarray]:
    """New memory as 36 matrices with a row for each patch, and again as `_transform` takes it."""
    size = math.prod(grid) * channels
    # An odd number of cache lines apart, so that the 36 do not compete for one cache set.
    planes = schedule.temporary((36, (math.ceil(size / 16) | 1) * 16), np.float32)[:, :size]
    plane, row = planes.strides[0], 4 * channels
    strides = (grid[1] * grid[2] * row, grid[2] * row, row, 6 * plane, plane, 4)
    return planes.reshape(36, -1, channels), strided(planes, (*grid, 6, 6, channels), strides)


def _into_planes(schedule: Schedule, matrix: np.ndarray, windows: np.ndarray) -> np.ndarray:
    planes, patches = _planes(schedule, windows.shape[:3], windows.shape[5])
    _transform(schedule, matrix, windows, patches)
    return planes


def _patches(schedule: Schedule, x: np.ndarray, padding: Any, grid: Any, window: Window) -> Any:
    """Windows of the images, padded further so that `grid` of them fit."""
    sides = [
        (before, 4 * tiles + window.size[0] - 4 - before - length)
        for (before, _), tiles, length in zip(padding, grid, x.shape[1:3], strict=True)
    ]
    return windows_of(pad(schedule, x, sides), window, grid)


def _grid(out: np.ndarray) -> tuple[int, int]:
    return math.ceil(out.shape[1] / 4), math.ceil(out.shape[2] / 4)


def _multiply(schedule: Schedule, a: Any, b: Any, out: np.ndarray, finish: Finish) -> None:
    tasks = schedule.task_count(a.size * out.shape[2] / 24)
    for plane in schedule.blocks(36, 1, tasks):
        contract(schedule, a[plane.start], b[plane.start], out[plane.start], finish)


def images_at_once(schedule: Schedule, out: np.ndarray, channels: int) -> int | None:
    """How many images a thread takes through all steps, or None to share out each step instead."""
    filters = out.shape[3]
    if len(out) < 2 * schedule.threads or 36 * 4 * channels * filters > 2 * _CHUNK_BYTES:
        return None
    image_bytes = 36 * 4 * math.prod(_grid(out)) * (channels + filters)
    chunks = math.ceil(len(out) / max(1, _CHUNK_BYTES // image_bytes))
    return math.ceil(len(out) / (chunks + -chunks % schedule.threads))


def transformed_filters(schedule: Schedule, filters: np.ndarray) -> np.ndarray:
    return _into_planes(schedule, _G, filters.transpose(2, 0, 1, 3)[None, None])


def correlate(
    schedule: Schedule,
    x: np.ndarray,
    padding: Any,
    filters: np.ndarray,
    out: np.ndarray,
    finish: Finish,
) -> None:
    """`filters` come from `transformed_filters`."""
    grid, (count, height, width, channels) = _grid(out), out.shape
    patches = _into_planes(schedule, _B, _patches(schedule, x, padding, grid, _PATCHES))
    products, as_patches = _planes(schedule, (count, *grid), channels)
    _multiply(schedule, patches, filters, products, Finish())
    whole = schedule.temporary((count, 4 * grid[0], 4 * grid[1], channels), np.float32)
    _transform(schedule, _A, as_patches, windows_of(whole, _TILES, grid))
    stop_unless_finite(schedule, [whole])
    finish.apply(schedule, whole[:, :height, :width], out)


def add_filter_gradient(
    schedule: Schedule, x: np.ndarray, padding: Any, g: np.ndarray, total: np.ndarray, add: bool
) -> None:
    """The gradient of the transformed filters, which is (36, C, F)."""
    grid = _grid(g)
    patches = _into_planes(schedule, _B, _patches(schedule, x, padding, grid, _PATCHES))
    tiles = _into_planes(schedule, _A.T, _patches(schedule, g, ((0, 0), (0, 0)), grid, _TILES))
    _multiply(schedule, patches.transpose(0, 2, 1), tiles, total, Finish(add=add))


def restore_filter_gradient(schedule: Schedule, total: np.ndarray, out: np.ndarray) -> None:
    squares = total.reshape(6, 6, *total.shape[1:])
    source, target = (array.transpose(2, 0, 1, 3)[None, None] for array in (squares, out))
    _transform(schedule, _G.T, source, target)
    stop_unless_finite(schedule, [out])
