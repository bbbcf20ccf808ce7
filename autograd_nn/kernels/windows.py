"""Sliding windows over images: their geometry, and views of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from autograd_nn.kernels.loops import clear, copy, loop
from autograd_nn.kernels.precision import sum_dtype
from autograd_nn.kernels.schedule import Schedule, strided

Pair = tuple[int, int]
CHANNELS_LAST = (0, 2, 3, 1)
CHANNELS_FIRST = (0, 3, 1, 2)
NO_PADDING = ((0, 0), (0, 0))
_BATCH_BYTES = 1 << 16  # of images that a task takes at once, so that they stay in its cache


class Window(NamedTuple):
    """Each field has an entry for the height and one for the width."""

    size: Pair
    stride: Pair = (1, 1)
    padding: tuple[Pair, Pair] = NO_PADDING  # before and after
    dilation: Pair = (1, 1)

    @property
    def reach(self) -> Pair:
        (kh, kw), (dh, dw) = self.size, self.dilation
        return (kh - 1) * dh + 1, (kw - 1) * dw + 1

    @property
    def overlap(self) -> int:
        """A bound on the number of windows that hold one pixel."""
        axes = zip(self.size, self.reach, self.stride, strict=True)
        return math.prod(min(size, math.ceil(reach / stride)) for size, reach, stride in axes)

    def padded(self, image: Sequence[int]) -> Pair:
        return image[0] + sum(self.padding[0]), image[1] + sum(self.padding[1])

    def grid(self, image: Sequence[int]) -> Pair:
        """How many windows fit an image of this height and width."""
        (height, width), (rh, rw), (sh, sw) = self.padded(image), self.reach, self.stride
        return (height - rh) // sh + 1, (width - rw) // sw + 1

    def inside(self, image: Sequence[int]) -> tuple[slice, slice]:
        """Where the image lies in the padded one."""
        (top, _), (left, _) = self.padding
        return slice(top, top + image[0]), slice(left, left + image[1])


def _bordered(x: np.ndarray, window: Window, fill: float) -> np.ndarray:
    if window.padding == NO_PADDING:
        return x
    padded = np.full((*x.shape[:2], *window.padded(x.shape[2:])), fill, x.dtype)
    padded[(..., *window.inside(x.shape[2:]))] = x
    return padded


@lru_cache(maxsize=256)
def _tap_places(window: Window, image: Pair) -> dict[tuple[int, ...], tuple[Any, ...]]:
    """For each place in the window, the index of its pixels in padded images."""
    (sh, sw), (dh, dw), (rows, columns) = window.stride, window.dilation, window.grid(image)
    return {
        (i, j): np.s_[..., i * dh : i * dh + rows * sh : sh, j * dw : j * dw + columns * sw : sw]
        for i, j in np.ndindex(window.size)
    }


def taps_of(x: np.ndarray, window: Window, fill: float = 0) -> list[np.ndarray]:
    """For each place in the window, its pixels of (N, C, H, W) images, as (N, C, rows, columns)."""
    padded = _bordered(x, window, fill)
    return [padded[place] for place in _tap_places(window, x.shape[2:]).values()]


def unfold(x: np.ndarray, window: Window, fill: float = 0) -> np.ndarray:
    """The windows of (N, C, H, W) images, as (N, C, rows, columns, kh, kw)."""
    padded = _bordered(x, window, fill)
    image, channel, row, column = padded.strides
    (sh, sw), (dh, dw) = window.stride, window.dilation
    shape = (*x.shape[:2], *window.grid(x.shape[2:]), *window.size)
    strides = (image, channel, sh * row, sw * column, dh * row, dw * column)
    return as_strided(padded, shape, strides, writeable=False)


def fold(windows: np.ndarray, window: Window, image: Pair) -> np.ndarray:
    """The transpose of `unfold`: each pixel gets the sum of its copies."""
    return fold_taps(lambda i, j: windows[..., i, j], window, image)


def fold_taps(tap: Callable[[int, int], np.ndarray], window: Window, image: Pair) -> np.ndarray:
    """As `fold`, for windows that have `tap(i, j)` in row i and column j."""
    first = tap(0, 0)
    dtype = sum_dtype(first.dtype, window.overlap)
    total = np.zeros((*first.shape[:2], *window.padded(image)), dtype)
    for (i, j), place in _tap_places(window, tuple(image)).items():
        pixels = total[place]
        pixels += tap(i, j)
    return total[(..., *window.inside(image))].astype(first.dtype, copy=False)


# The rest is for emitters, whose images are (N, H, W, C).


def windows_of(padded: np.ndarray, window: Window, count: Sequence[int]) -> np.ndarray:
    """The windows of padded images, as (N, rows, columns, kh, kw, C)."""
    image, row, column, channel = padded.strides
    (sh, sw), (dh, dw) = window.stride, window.dilation
    return strided(
        padded,
        (len(padded), *count, *window.size, padded.shape[3]),
        (image, sh * row, sw * column, dh * row, dw * column, channel),
    )


def is_channels_last(x: np.ndarray) -> bool:
    return x.shape[3] == 1 or x.strides[3] == x.itemsize


def _lowest() -> float:
    return float("-inf")


def pad(
    schedule: Schedule, x: np.ndarray, padding: Sequence[Pair], lowest: bool = False
) -> np.ndarray:
    """Images with adjacent channels and a border of 0 or -inf. Negative padding crops."""
    (top, bottom), (left, right) = padding
    count, height, width, channels = x.shape
    shape = (count, height + top + bottom, width + left + right, channels)
    x = x[:, max(-top, 0) : max(height + min(bottom, 0), 0)]
    x = x[:, :, max(-left, 0) : max(width + min(right, 0), 0)]
    if x.shape == shape and is_channels_last(x):
        return x
    out = schedule.temporary(shape, x.dtype)
    rows = slice(max(top, 0), max(top, 0) + x.shape[1])
    columns = slice(max(left, 0), max(left, 0) + x.shape[2])
    sides = out[:, rows, : columns.start], out[:, rows, columns.stop :]
    with schedule.together():
        for border in (out[:, : rows.start], out[:, rows.stop :], *sides):
            if lowest:
                loop(schedule, _lowest, [], [border])
            else:
                clear(schedule, border)
        copy(schedule, x, out[:, rows, columns])
    return out


def batches(schedule: Schedule, count: int, image_bytes: int, work: float) -> Iterable[slice]:
    """Slices of a batch, each of which one thread takes through all the steps of the loop's body.

    If there are too few images to share out, there is one slice, and each step is shared out.
    """
    tasks = schedule.task_count(work)
    if tasks > 1 and count < 3 * schedule.threads and count % schedule.threads:
        return [slice(0, count)]
    size = max(1, min(_BATCH_BYTES // image_bytes, count // tasks))
    return schedule.blocks(count, size, tasks)
