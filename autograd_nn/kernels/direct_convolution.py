"""Emitters for convolution without im2col: the tile reads the windows where they lie.

Shapes are (N, C, H, W) outside. In here they are (N, H, W, C), as the results are in memory.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator

import numpy as np

from autograd_nn.kernels.loops import clear, copied, identity, loop, stop_unless_finite
from autograd_nn.kernels.pooling import pool_images
from autograd_nn.kernels.precision import sum_dtype
from autograd_nn.kernels.products import Finish, contract, finishing
from autograd_nn.kernels.schedule import Schedule
from autograd_nn.kernels.windows import (
    CHANNELS_FIRST,
    CHANNELS_LAST,
    Pair,
    Window,
    batches,
    pad,
    windows_of,
)

FILTERS_LAST = (2, 3, 1, 0)  # the order in memory that spares filters a copy


def convolve(
    schedule: Schedule,
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray | None = None,
    *,
    window: Window,
    groups: int,
    relu: bool = False,
    pool: Window | None = None,
    keep: bool = True,
) -> np.ndarray | tuple[np.ndarray | None, np.ndarray]:
    """With `pool`, also max-pool each image while it is in the cache, and give both results.

    Without `keep`, the first of them is None and never reaches memory.
    """
    x = x.transpose(CHANNELS_LAST)
    filters = weight.transpose(FILTERS_LAST)
    filters = filters if filters.flags.c_contiguous else copied(schedule, filters)
    grid = window.grid(x.shape[1:3])
    out = schedule.temporary((len(x), *grid, len(weight)), x.dtype)
    pooled = pool and schedule.temporary((len(x), *pool.grid(grid), len(weight)), x.dtype)
    finish = finishing(schedule, out, bias, relu, None)
    for images in batches(schedule, len(out), out[0].nbytes, _work(out, weight)):
        part = out[images] if keep else schedule.temporary(out[images].shape, x.dtype)
        windows = windows_of(pad(schedule, x[images], window.padding), window, grid)
        _correlate(schedule, windows, filters, part, groups, finish)
        if pool and pooled is not None:
            pool_images(schedule, part, pooled[images], pool, "max")
    if pooled is None:
        return out.transpose(CHANNELS_FIRST)
    return out.transpose(CHANNELS_FIRST) if keep else None, pooled.transpose(CHANNELS_FIRST)


def input_gradient(
    schedule: Schedule,
    g: np.ndarray,
    weight: np.ndarray,
    gate: np.ndarray | None = None,
    *,
    window: Window,
    groups: int,
    image: Pair,
) -> np.ndarray:
    """A convolution of g with the flipped filters, for each position of a pixel in the stride.

    It stops the program if a weight is not finite: the zeros around g are no terms of any sum, and
    would turn that weight into NaN for pixels that it does not reach.
    """
    g = g.transpose(CHANNELS_LAST)
    own = len(weight) // groups
    out = schedule.temporary((len(g), *image, groups * weight.shape[1]), g.dtype)
    gate = None if gate is None else gate.transpose(CHANNELS_LAST)
    finish = finishing(schedule, out, None, False, gate)
    by_group = weight.reshape(groups, own, *weight.shape[1:]).transpose(3, 4, 1, 0, 2)
    filters = copied(schedule, by_group).reshape(*window.size, own, -1)
    stop_unless_finite(schedule, [filters])

    phases = [list(_phases(window, axis, image[axis])) for axis in (0, 1)]
    padding = [
        (
            -min(first for _, _, _, first, _ in phases[axis]),
            max(stop for *_, stop in phases[axis]) - g.shape[1 + axis],
        )
        for axis in (0, 1)
    ]
    for images in batches(schedule, len(g), out[0].nbytes, _work(g, weight)):
        padded = pad(schedule, g[images], padding)
        for down, along in itertools.product(*phases):
            pixels, taps, gaps, firsts, _ = zip(down, along, strict=True)
            index = (images, *pixels, slice(None))
            part = filters[taps]
            if not part.size:
                clear(schedule, out[index])
                continue
            corner = padded[:, firsts[0] + padding[0][0] :, firsts[1] + padding[1][0] :]
            windows = windows_of(
                corner, Window(part.shape[:2], dilation=gaps), out[index].shape[1:3]
            )
            _correlate(schedule, windows, part, out[index], groups, finish.part(index))
    return out.transpose(CHANNELS_FIRST)


def _phases(window: Window, axis: int, length: int) -> Iterator[tuple]:
    """For each set of pixels one stride apart: (those pixels, the taps that reach them, the gap
    between the outputs that those taps come from, the first such output, one past the last)."""
    stride, dilation, before = window.stride[axis], window.dilation[axis], window.padding[axis][0]
    common = math.gcd(stride, dilation)
    for start in range(min(stride, length)):
        pixels = slice(start, None, stride)
        taps = [
            i for i in range(window.size[axis]) if (start + before - i * dilation) % stride == 0
        ]
        if not taps:
            yield pixels, slice(0), 1, 0, 1
            continue
        first, last = ((start + before - tap * dilation) // stride for tap in (taps[-1], taps[0]))
        stop = last + len(range(start, length, stride))
        yield pixels, slice(taps[-1], None, -(stride // common)), dilation // common, first, stop


def weight_gradient(
    schedule: Schedule,
    x: np.ndarray,
    g: np.ndarray,
    *,
    window: Window,
    groups: int,
) -> np.ndarray:
    x, g = x.transpose(CHANNELS_LAST), g.transpose(CHANNELS_LAST)
    channels, filters = x.shape[3], g.shape[3]
    out = schedule.temporary((*window.size, channels // groups, filters), x.dtype)

    def add_images(images: slice, total: np.ndarray, add: bool) -> None:
        windows = windows_of(pad(schedule, x[images], window.padding), window, g.shape[1:3])
        pixels = pad(schedule, g[images], ((0, 0), (0, 0)))
        depthwise = groups == channels == filters > 1
        apart = total.dtype != x.dtype or (add and depthwise)
        sums = schedule.temporary(out.shape, x.dtype) if apart else total
        if depthwise:
            products = [windows, pixels[:, :, :, None, None]]
            loop(schedule, operator.mul, products, [sums[None, None, None, :, :, 0]], "sum")
        else:
            finish = Finish(add=add and not apart)
            for inputs, outputs in _groups(groups, channels, filters):
                taps = windows[..., inputs].transpose(3, 4, 5, 0, 1, 2)
                contract(schedule, taps, pixels[..., outputs], sums[..., outputs], finish)
        if apart:
            loop(schedule, identity, [sums], [total], "add" if add else "set")

    tasks = min(schedule.task_count(_work(g, out)), 2 * schedule.threads, len(x))
    # Each task sums over its own images, unless the sums would be larger than the images.
    if out.size * tasks <= x.size + g.size and tasks >= min(2, schedule.threads):
        _sum_over_images(schedule, add_images, out, len(x), tasks)
    else:
        add_images(slice(None), out, add=False)
    return out.transpose(3, 2, 0, 1)


def _sum_over_images(
    schedule: Schedule, add_images: Callable[..., None], out: np.ndarray, count: int, tasks: int
) -> None:
    """Give each task a sum of its own, to add one image at a time to."""
    partials = schedule.temporary((tasks, *out.shape), sum_dtype(out.dtype, count // tasks))
    with schedule.together(shared=True):
        for task, partial in enumerate(partials):
            first, stop = count * task // tasks, count * (task + 1) // tasks
            with schedule.in_sequence():
                for _ in schedule.blocks(1, 1, tasks=1):
                    add_images(slice(first, first + 1), partial, add=False)
                for at in schedule.blocks(stop - first - 1, 1, tasks=1):
                    add_images(slice(first + 1 + at.start, first + 1 + at.stop), partial, add=True)
    loop(schedule, identity, [partials], [out[None]], "sum")


def _work(pixels: np.ndarray, weight: np.ndarray) -> float:
    return math.prod(pixels.shape[:3]) * max(weight.size / 24, 8)


def _groups(groups: int, channels: int, filters: int) -> list[tuple[slice, slice]]:
    c, f = channels // groups, filters // groups
    return [(slice(i * c, (i + 1) * c), slice(i * f, (i + 1) * f)) for i in range(groups)]


def _correlate(
    schedule: Schedule,
    windows: np.ndarray,
    filters: np.ndarray,
    out: np.ndarray,
    groups: int,
    finish: Finish,
) -> None:
    if groups == windows.shape[-1] == out.shape[-1] > 1:
        # Depthwise: a group has one column, so the vectors run across the groups instead.
        loop(schedule, operator.mul, [windows, filters[:, :, 0]], [out[:, :, :, None, None]], "sum")
        finish.apply(schedule, out, out)
        return
    for channels, columns in _groups(groups, windows.shape[-1], out.shape[-1]):
        index = (..., columns)
        contract(schedule, windows[..., channels], filters[index], out[index], finish.part(index))
