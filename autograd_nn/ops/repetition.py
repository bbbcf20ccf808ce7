"""Functions that repeat, shift or surround the elements of a tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd_nn.core import Form, Op, ShapeError, as_tensor, builtin, implements, value_of
from autograd_nn.core.arrays import StandIn
from autograd_nn.kernels import tuned
from autograd_nn.ops.arguments import along, cast, flat_or_axis, operand, require_choice
from autograd_nn.ops.shapes import with_shape
from autograd_nn.protocols import (
    Array,
    ArrayLike,
    AxisLike,
    Method,
)


@implements(np.tile)
def tile(A: ArrayLike, reps: int | Sequence[int]) -> Array:
    a, counts = as_tensor(A), np.ravel(value_of(reps)).tolist()
    lengths = [1] * (len(counts) - a.ndim) + list(a.shape)
    pairs = list(zip([1] * (a.ndim - len(counts)) + counts, lengths, strict=True))
    spaced = with_shape(a, tuple([n for length in lengths for n in (1, length)]))
    tiles = np.copy(np.broadcast_to(spaced, [n for pair in pairs for n in pair]), "C")
    return with_shape(tiles, tuple(map(math.prod, pairs)))


def _repeat_share(g: Array, out: Array, x: Array, repeats: int, axis: int) -> Array:
    copies = g.reshape((*x.shape[: axis + 1], repeats, *x.shape[axis + 1 :]))
    if axis < x.ndim - 1:
        return copies.sum(axis + 1)
    return copies @ np.ones(repeats, g.dtype)  # NumPy is slow to sum a short last axis.


_repeat = builtin(
    "repeat",
    np.repeat,
    _repeat_share,
    form=Form.ALONG_AXIS,
    routes=True,
    reads="shapes",
    on_complex="direct",
    kernel=tuned.REPEAT,
)


@implements(np.repeat)
def repeat(a: Array, repeats: int | Sequence[int], axis: int | None = None) -> Array:
    a, axis = flat_or_axis(a, axis)
    if type(repeats) is int:
        return _repeat(a, repeats=repeats, axis=axis)
    return a[along(axis, np.repeat(np.arange(a.shape[axis]), value_of(repeats)))]


@implements(np.resize)
def resize(a: Array, new_shape: int | Sequence[int]) -> Array:
    if not a.size:
        return np.zeros_like(a, shape=new_shape)
    return a.reshape(-1)[np.resize(np.arange(a.size), new_shape)]


_roll: Op = builtin(
    "roll",
    lambda x, shift, axis: np.roll(x, shift, axis),
    lambda g, out, x, shift, axis: _roll(g, shift=tuple([-n for n in shift]), axis=axis),
    kernel=tuned.ROLL,
    form=Form.ALONG_AXIS,
    routes=True,
    reads="shapes",
    on_complex="direct",
)


@implements(np.roll)
def roll(a: Array, shift: int | Sequence[int], axis: AxisLike = None) -> Array:
    a = as_tensor(a)
    if axis is None:
        return with_shape(roll(a.reshape(-1), shift, 0), a.shape)
    axes = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    shifts = operand(shift)
    if shifts.ndim > 1 or (shifts.size and shifts.dtype.kind == "f"):
        raise TypeError(f"roll needs an integer or a sequence of them, but got shift={shift}.")
    if isinstance(value_of(shifts), StandIn):  # Under vmap, each item may have its own.
        shifts, places = np.broadcast_arrays(shifts.reshape(-1), axes)
        for n, i in zip(shifts, places.tolist(), strict=True):
            a = a[along(i, (np.arange(a.shape[i]) - n) % max(a.shape[i], 1))]
        return a
    return _roll(a, shift=tuple(map(int, np.ravel(value_of(shifts)))), axis=axes)


def _half_roll(x: Array, axes: AxisLike, direction: int) -> Array:
    axes = tuple(range(x.ndim)) if axes is None else tuple(np.ravel(axes))
    return roll(x, [direction * (x.shape[i] // 2) for i in axes], axes)


@implements(np.fft.fftshift)
def fftshift(x: Array, axes: AxisLike = None) -> Array:
    return _half_roll(x, axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Array, axes: AxisLike = None) -> Array:
    return _half_roll(x, axes, -1)


def _interior(shape: tuple[int, ...], widths: Sequence[tuple[int, int]]) -> tuple[slice, ...]:
    return tuple([slice(left, left + n) for n, (left, _) in zip(shape, widths, strict=True)])


def _surround(x: Array, widths: Sequence[tuple[int, int]], fill: float) -> np.ndarray:
    shape = [n + left + right for n, (left, right) in zip(x.shape, widths, strict=True)]
    padded = np.full(shape, fill, x.dtype) if fill else np.zeros(shape, x.dtype)
    padded[_interior(x.shape, widths)] = x
    return padded


_pad: Op = builtin(
    "pad",
    _surround,
    lambda g, out, x, widths, fill: g[_interior(x.shape, widths)],
    form=Form.MOVING,
    batch=lambda _, x, widths, fill: _pad(x, widths=((0, 0), *widths), fill=fill),
    kernel=tuned.PAD,
    routes=True,
    reads="shapes",
    on_complex="direct",
)

_STATISTICS: dict[str, Method] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}
# For each mode, its one keyword and that keyword's default.
_PAD_KEYWORDS: dict[str, dict[str, Any]] = {
    "constant": {"constant_values": 0},
    "linear_ramp": {"end_values": 0},
    **{mode: {"stat_length": None} for mode in _STATISTICS},
    **{mode: {"reflect_type": "even"} for mode in ("reflect", "symmetric")},
    **{mode: {} for mode in ("edge", "wrap", "empty")},
}


def _pad_widths(
    pad_width: ArrayLike | dict[int, ArrayLike], ndim: int
) -> tuple[tuple[int, int], ...]:
    if isinstance(pad_width, dict):
        by_axis = np.zeros((ndim, 2), int)
        for axis, width in pad_width.items():
            by_axis[axis] = width
        pad_width = by_axis
    widths = np.broadcast_to(np.asarray(pad_width), (ndim, 2))
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ShapeError(f"pad needs widths that are integers of 0 or more, but got {pad_width}.")
    return tuple(map(tuple, widths.tolist()))


def _margin(x: Array, axis: int, width: int, mode: str, option: Any) -> Array:
    """What goes before `x` along an axis."""
    shape = (*x.shape[:axis], width, *x.shape[axis + 1 :])
    if mode == "constant":
        return np.broadcast_to(cast(option, x.dtype), shape)
    if mode == "linear_ramp":
        ramp = np.linspace(option, x[along(axis, 0)], width, False, dtype=x.dtype, axis=axis)
        return np.broadcast_to(ramp, shape)
    statistic = _STATISTICS[mode](x[along(axis, slice(option))], axis, keepdims=True)
    rounded = statistic if x.dtype.kind in "fc" else statistic.round()
    return np.broadcast_to(cast(rounded, x.dtype), shape)


def _with_copied_margins(x: Array, axis: int, width: tuple[int, int], mode: Any) -> Array:
    length = x.shape[axis]
    places = np.pad(np.arange(length), width, mode)
    before, after = places[: width[0]], places[width[0] + length :]
    parts = [_taken(x, axis, before.tolist()), x, _taken(x, axis, after.tolist())]
    return np.concatenate([part for part in parts if part is not None], axis)


def _taken(x: Array, axis: int, places: list[int]) -> Array | None:
    """x at these places along an axis: if it can be, as a view, whose gradient is cheaper."""
    if not places:
        return None
    first, last, steps = places[0], places[-1], set(np.diff(places).tolist())
    if steps <= {0}:
        shape = (*x.shape[:axis], len(places), *x.shape[axis + 1 :])
        return np.broadcast_to(x[along(axis, slice(first, first + 1))], shape)
    if steps == {1}:
        return x[along(axis, slice(first, last + 1))]
    return x[along(axis, slice(first, last - 1 if last else None, -1) if steps == {-1} else places)]


@implements(np.pad)
def pad(
    array: Array,
    pad_width: ArrayLike | dict[int, ArrayLike],
    mode: Any = "constant",
    **kwargs: ArrayLike | str,
) -> Array:
    require_choice("pad", "mode", mode, *_PAD_KEYWORDS)
    for keyword in kwargs.keys() - _PAD_KEYWORDS[mode].keys():
        raise ValueError(f"pad with mode={mode!r} does not support the keyword {keyword!r}.")
    option = next(iter((kwargs or _PAD_KEYWORDS[mode]).values()), 0)
    widths = _pad_widths(pad_width, array.ndim)
    if not array.ndim:
        return array.copy()
    if mode in ("constant", "empty") and isinstance(option, int | float):
        return _pad(array, widths=widths, fill=option)

    if mode in ("edge", "wrap", "reflect", "symmetric"):
        require_choice("pad", "reflect_type", kwargs.get("reflect_type", "even"), "even")
        for axis, width in enumerate(widths):
            if any(width):
                array = _with_copied_margins(array, axis, width, mode)
        return array if any(map(any, widths)) else array.copy()

    options = np.broadcast_to(option if mode in _STATISTICS else as_tensor(option), (array.ndim, 2))
    for axis, (left, right) in enumerate(widths):
        parts = [array]
        if left:
            parts.insert(0, _margin(array, axis, left, mode, options[axis, 0]))
        if right:
            parts.append(
                np.flip(_margin(np.flip(array, axis), axis, right, mode, options[axis, 1]), axis)
            )
        array = np.concatenate(parts, axis)
    return array
