"""Max and average pooling of (N, C, H, W) images, and their gradients.

Each is a formula over a window's taps. The definitions for NumPy come first, then the emitters.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd_nn.kernels.loops import clear, copied, copy, identity, loop
from autograd_nn.kernels.precision import sum_dtype
from autograd_nn.kernels.schedule import Schedule
from autograd_nn.kernels.sizes import FLOATS
from autograd_nn.kernels.windows import (
    CHANNELS_FIRST,
    CHANNELS_LAST,
    NO_PADDING,
    Pair,
    Window,
    batches,
    fold,
    fold_taps,
    pad,
    taps_of,
    unfold,
    windows_of,
)

_MOST_TAPS = 25  # Larger windows are not unrolled.
_WIDE = 64  # taps in a row


def _largest(*taps: np.ndarray) -> np.ndarray:
    return functools.reduce(np.maximum, taps)


def _route(g: np.ndarray, first_real: np.ndarray, *taps: np.ndarray) -> list[Any]:
    """g for the first tap that is the largest or NaN and is no padding, and 0 for the others."""
    largest = _largest(*taps)
    shares = []
    for place, tap in enumerate(taps):
        wins = ((tap == largest) | (tap != tap)) & (first_real <= place)
        shares.append(np.where(wins, g, 0))
        g = np.where(wins, 0, g)
    return shares


def _route_through_relu(g: np.ndarray, first_real: np.ndarray, *taps: np.ndarray) -> list[Any]:
    return _route(np.where(_largest(*taps) <= 0, 0, g), first_real, *taps)


def _place_if_largest(tap: Any, largest: Any, place: Any, first_real: Any) -> Any:
    return np.where(((tap == largest) | (tap != tap)) & (first_real <= place), place, np.inf)


def _nowhere_unless_positive(winner: Any, largest: Any) -> Any:
    return np.where(largest <= 0, -1, winner)


def _at_place(g: Any, winner: Any, place: Any) -> Any:
    return np.where(place == winner, g, 0)


def _first_real(window: Window, image: Pair) -> np.ndarray:
    """Each window's first tap that is no padding. Padding ties in a window that is all -inf."""
    if window.padding == NO_PADDING:
        return np.zeros((1, 1), int)
    real = unfold(np.ones((1, 1, *image), bool), window)[0, 0]
    return real.reshape(*real.shape[:2], -1).argmax(-1)


def _winners(x: np.ndarray, window: Window) -> np.ndarray:
    """For `unfold`'s layout, whether each tap is its window's first maximum. Padding never is."""
    windows, count = unfold(x, window, -np.inf), math.prod(window.size)
    first = windows.reshape(*windows.shape[:4], count).argmax(-1)
    first = np.maximum(first, _first_real(window, x.shape[2:]))
    return (np.arange(count) == first[..., None]).reshape(windows.shape)


def _reduced(combine: np.ufunc, x: np.ndarray, window: Window, fill: float) -> np.ndarray:
    # NumPy reduces short axes slowly, so a few taps are combined as whole arrays.
    if window.size != (1, 1) and unrolls(window) and x.dtype in FLOATS:
        return functools.reduce(combine, taps_of(x, window, fill))
    return combine.reduce(unfold(x, window, fill), (4, 5))


def unrolls(window: Window) -> bool:
    return math.prod(window.size) <= _MOST_TAPS


def max_pool(x: np.ndarray, *, window: Window) -> np.ndarray:
    lowest = -np.inf if x.dtype.kind == "f" else x.min(initial=0)
    return _reduced(np.maximum, x, window, lowest)


def max_unpool(g: np.ndarray, x: np.ndarray, *, window: Window) -> np.ndarray:
    """Send each element of g to the place of its window's maximum in x."""
    return fold(np.where(_winners(x, window), g[..., None, None], 0), window, x.shape[2:])


def max_pick(values: np.ndarray, x: np.ndarray, *, window: Window) -> np.ndarray:
    """The transpose of `max_unpool`: `values` at the place of each window's maximum in x."""
    return np.where(_winners(x, window), unfold(values, window), 0).sum((4, 5))


def sum_pool(x: np.ndarray, *, window: Window) -> np.ndarray:
    wide = sum_dtype(x.dtype, math.prod(window.size))
    if wide == x.dtype:
        return _reduced(np.add, x, window, 0)
    return _reduced(np.add, x.astype(wide), window, 0).astype(x.dtype)


def sum_unpool(g: np.ndarray, *, window: Window, image: Pair) -> np.ndarray:
    """The transpose of `sum_pool`."""
    return fold_taps(lambda i, j: g, window, image)


def _taps(windows: np.ndarray) -> list[np.ndarray]:
    return [windows[:, :, :, i, j] for i, j in np.ndindex(windows.shape[3:5])]


def _total(*taps: np.ndarray) -> np.ndarray:
    return functools.reduce(np.add, taps)


def pool_images(
    schedule: Schedule, x: np.ndarray, out: np.ndarray, window: Window, mode: str
) -> None:
    """Pool (N, H, W, C) images by "max" or "sum"."""
    padded = pad(schedule, x, window.padding, lowest=mode == "max")
    windows = windows_of(padded, window, out.shape[1:3])
    if unrolls(window):
        loop(schedule, _largest if mode == "max" else _total, _taps(windows), [out])
    else:
        loop(schedule, identity, [windows], [out[:, :, :, None, None]], mode)


def _goes_by_planes(x: np.ndarray, window: Window) -> bool:
    """Whether to take each channel as an image: a wide window fills vectors where it lies."""
    return window.size[1] >= _WIDE and x.shape[1] > 1 and x.flags.c_contiguous


def _planes(x: np.ndarray) -> np.ndarray:
    return x.reshape(-1, 1, *x.shape[2:])


def _emit_pool(schedule: Schedule, x: np.ndarray, *, window: Window, mode: str) -> np.ndarray:
    if _goes_by_planes(x, window):
        out = _emit_pool(schedule, _planes(x), window=window, mode=mode)
        return out.reshape(*x.shape[:2], *out.shape[2:])
    x = x.transpose(CHANNELS_LAST)
    out = schedule.temporary((len(x), *window.grid(x.shape[1:3]), x.shape[3]), x.dtype)
    for images in batches(schedule, len(x), x[0].nbytes, x.size / 3):
        pool_images(schedule, x[images], out[images], window, mode)
    return out.transpose(CHANNELS_FIRST)


emit_max_pool = functools.partial(_emit_pool, mode="max")
emit_sum_pool = functools.partial(_emit_pool, mode="sum")


def _unpool(
    schedule: Schedule,
    g: np.ndarray,
    window: Window,
    image: Sequence[int],
    send: Callable[[slice, np.ndarray, np.ndarray, str], None],
) -> np.ndarray:
    """Have `send(images, g, windows, mode)` write or add to the windows of a new gradient."""
    g = g.transpose(CHANNELS_LAST)
    out = schedule.temporary((len(g), *image, g.shape[3]), g.dtype)
    count, size = g.shape[1:3], window.padded(image)
    overlaps = any(s < r for s, r in zip(window.stride, window.reach, strict=True))
    tiles = not overlaps and size == (count[0] * window.size[0], count[1] * window.size[1])
    dtype = sum_dtype(g.dtype, window.overlap)
    apart = size != tuple(image) or dtype != g.dtype
    tasks = schedule.task_count(out.size / 2)
    # Always by whole images: windows that overlap must not be added to from two threads.
    for images in schedule.blocks(len(g), 1, tasks):
        total = out[images]
        if apart:
            total = schedule.temporary((1, *size, g.shape[3]), dtype)
        if not tiles:
            clear(schedule, total)
        own = pad(schedule, g[images], NO_PADDING)
        send(images, own, windows_of(total, window, count), "add" if overlaps else "set")
        if apart:
            copy(schedule, total[(slice(None), *window.inside(image))], out[images])
    return out.transpose(CHANNELS_FIRST)


def emit_max_unpool(
    schedule: Schedule, g: np.ndarray, x: np.ndarray, *, window: Window, relu: bool = False
) -> np.ndarray:
    """With `relu`, x is the output of a ReLU, and the gradient is that of the ReLU's input."""
    if _goes_by_planes(x, window):
        planes = _planes(copied(schedule, g)), _planes(x)
        return emit_max_unpool(schedule, *planes, window=window, relu=relu).reshape(x.shape)
    x = x.transpose(CHANNELS_LAST)
    route = _route_through_relu if relu else _route
    first_real = schedule.constant(_first_real(window, x.shape[1:3]).astype(x.dtype))[..., None]

    def send(images: slice, g: np.ndarray, windows: np.ndarray, mode: str) -> None:
        padded = pad(schedule, x[images], window.padding, lowest=True)
        values = windows_of(padded, window, g.shape[1:3])
        if unrolls(window):
            loop(schedule, route, [g, first_real, *_taps(values)], _taps(windows), mode)
            return
        # The maximum, then its first place, and then the gradient: each is one loop over the taps.
        numbers = np.arange(math.prod(window.size), dtype=x.dtype).reshape(*window.size, 1)
        places, g = schedule.constant(numbers), g[:, :, :, None, None]
        largest, winner = (schedule.temporary(g.shape, x.dtype) for _ in range(2))
        loop(schedule, identity, [values], [largest], "max")
        inputs = [values, largest, places, first_real[..., None, None]]
        loop(schedule, _place_if_largest, inputs, [winner], "min")
        if relu:
            loop(schedule, _nowhere_unless_positive, [winner, largest], [winner])
        loop(schedule, _at_place, [g, winner, places], [windows], mode)

    return _unpool(schedule, g, window, x.shape[1:3], send)


def emit_sum_unpool(
    schedule: Schedule, g: np.ndarray, *, window: Window, image: Pair
) -> np.ndarray:
    def send(images: slice, g: np.ndarray, windows: np.ndarray, mode: str) -> None:
        if mode == "set":
            loop(schedule, identity, [g[:, :, :, None, None]], [windows])
        else:
            for tap in _taps(windows):
                loop(schedule, identity, [g], [tap], mode)

    return _unpool(schedule, g, window, image, send)
