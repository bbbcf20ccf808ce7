"""Ops that move elements: changes of shape, joining, and indexing."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from autograd_nn.core import primitives
from autograd_nn.export.forms.table import expand, form
from autograd_nn.export.nodes import Builder, Value
from autograd_nn.kernels.indices import picks_of
from autograd_nn.ops import in_place, indexing
from autograd_nn.protocols import Array, AxisLike, Index, Shape
from autograd_nn.transforms.variables import identity

_END = np.iinfo(np.int64).max

form(identity, np.copy)(lambda g, x, **order: g("Identity", x))
form(np.ravel)(lambda g, x: g("Reshape", x, [-1]))
form(primitives.broadcast_to)(lambda g, x, shape: g("Expand", x, shape))
form(np.transpose)(lambda g, x, axes: g("Transpose", x, perm=axes) if axes else g("Identity", x))
form(np.flip)(
    lambda g, x, axis: _view(
        g, x, [slice(None, None, -1 if i in axis else 1) for i in range(x.ndim)]
    )
)
form(lambda x: np.concatenate([x, x]))(
    lambda g, *parts, axis: g("Concat", *map(g.cast, parts), axis=axis)
)
form(lambda x: np.stack([x, x]))(
    lambda g, *parts, axis: g(
        "Concat", *[g("Unsqueeze", g.cast(x), [axis]) for x in parts], axis=axis
    )
)
form(lambda x: np.pad(x, 1))(
    lambda g, x, widths, fill: g("Pad", x, np.transpose(widths).ravel().tolist(), g.number(fill))
)
form(np.tril)(lambda g, x, k, upper: g("Trilu", x, int(k), upper=int(upper)))


@form(primitives.reshape)
def _reshape(g: Builder, x: Value, shape: Any) -> str:
    lengths = [max(operator.index(n), -1) for n in (shape if np.iterable(shape) else [shape])]
    return g("Reshape", x, lengths, allowzero=int(-1 not in lengths))


def _repeat(x: Array, repeats: int, axis: int) -> Array:
    before, (length, *after) = x.shape[:axis], x.shape[axis:]
    copies = np.broadcast_to(np.expand_dims(x, axis + 1), (*before, length, repeats, *after))
    return copies.reshape(*before, length * repeats, *after)


@form(lambda x: np.roll(x, 1, 0))
def _roll(g: Builder, x: Value, shift: Sequence[int], axis: Sequence[int]) -> object:
    rolled: object = g("Identity", x)
    for n, i in np.broadcast(shift, axis):
        places = g("Mod", g("Sub", g("Range", 0, x.shape[i], 1), int(n)), x.shape[i])
        rolled = g("Gather", rolled, places, axis=int(i))
    return rolled


def _diagonal(x: Array, offset: int) -> Array:
    top, left = max(-offset, 0), max(offset, 0)
    steps = np.arange(max(min(x.shape[-2] - top, x.shape[-1] - left), 0))
    return x[..., steps + top, steps + left]


def _windows(x: Array, window_shape: int | Sequence[int], axis: AxisLike) -> Array:
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    for i, size in zip(axes, np.ravel(window_shape).tolist(), strict=True):
        places = sliding_window_view(np.arange(x.shape[i]), size)
        x = np.moveaxis(np.take(x, places, i), i + 1, -1)
    return x


expand(
    {
        lambda x: np.repeat(x, 2, 0): _repeat,
        np.diagonal: _diagonal,
        lambda x: sliding_window_view(x, 1, 0): _windows,
    }
)


def _in_range(g: Builder, places: Value, length: int) -> str:
    """ONNX would count a negative label or token from the end. This way the graph refuses it."""
    wide = g.cast(places, np.int64)
    return g("Where", g("Less", wide, 0), length, wide)


form(indexing.take_rows)(lambda g, x, rows: g("Gather", x, _in_range(g, rows, x.shape[0])))
form(indexing.pick)(
    lambda g, x, picks: g("GatherElements", x, _in_range(g, picks, x.shape[1]), axis=1)
)


def _parts(index: Index, ndim: int) -> list[Any]:
    """An index with no ellipsis but an empty one, and with positions in place of masks."""
    parts: list[Any] = []
    for part in index if type(index) is tuple else (index,):
        if part is None or part is ... or isinstance(part, slice | Value):
            parts.append(part)
        elif (array := np.asarray(part)).dtype != bool:
            parts.append(Value("", array, array))
        elif array.ndim:
            parts += [Value("", places, places) for places in array.nonzero()]
        else:
            raise NotImplementedError("for an index that is one boolean")
    at = next((i for i, part in enumerate(parts) if part is ...), len(parts))
    spare = ndim - sum(part is not None and part is not ... for part in parts)
    return [*parts[:at], *[slice(None)] * spare, *parts[at + bool(spare) :]]


def _view(g: Builder, x: Value, parts: Sequence[Any]) -> str:
    """For an index of slices and None, with a slice for each axis."""
    parts = [part for part in parts if part is not ...]
    spans, name = [part for part in parts if part is not None], g.name_of(x)
    cuts = []
    for axis, span in enumerate(spans):
        if (span.start, span.stop, span.step or 1) != (None, None, 1):
            step = span.step or 1
            ends = (0, _END) if step > 0 else (-1, -_END)
            start, stop = (
                e if n is None else n for n, e in zip((span.start, span.stop), ends, strict=True)
            )
            # Going backwards from before the first element, ONNX would still take that one.
            is_outside = step < 0 and start < -x.shape[axis]
            cuts.append((0, 0, axis, step) if is_outside else (start, stop, axis, step))
    if cuts:
        name = g("Slice", name, *zip(*cuts, strict=True))
    if cuts and x.array is not None:
        # A table's first rows, one for each item: a batch that is longer than it must fail.
        name = g("Reshape", name, x.array[tuple(spans)].shape, allowzero=1)
    new = [i for i, part in enumerate(parts) if part is None]
    return g("Unsqueeze", name, new) if new else name


@form(primitives.getitem)
def _getitem(g: Builder, x: Value, index: Index) -> str:
    parts = _parts(index, x.ndim)
    if not any(isinstance(part, Value) for part in parts):
        return g("Identity", _view(g, x, parts))
    view, arrays, axes, first = picks_of(parts, x.ndim)
    name, places = _view(g, x, view), [g.cast(array, np.int64) for array in arrays]
    count = max(array.ndim for array in arrays)
    if not count or len(places) == 1:
        for axis, own in zip(axes[::-1], places[::-1], strict=True):
            name = g("Gather", name, own, axis=axis)
        return name
    others = [i for i in range(x.ndim + view.count(None)) if i not in axes]
    shape = g("Shape", reduce(lambda a, b: g("Add", a, b), map(g.name_of, places)))
    columns = [g("Unsqueeze", g("Expand", own, shape), [-1]) for own in places]
    name = g("Transpose", name, perm=[*axes, *others])
    name = g("GatherND", name, g("Concat", *columns, axis=-1))
    rest = range(count, count + len(others))
    return g("Transpose", name, perm=[*rest[:first], *range(count), *rest[first:]])


def _scatter(g: Builder, x: object, shape: Shape, value: Value, index: Index, how: str) -> str:
    """Indexing the elements' numbers tells where each value goes."""
    numbers = g("Reshape", g("Range", 0, g("Size", x), 1), shape, allowzero=1)
    places = _getitem(g, Value(numbers, np.broadcast_to(0, shape)), index)
    values = g("Expand", g.cast(value), g("Shape", places))
    flat = [g("Reshape", each, [-1]) for each in (x, places, values)]
    return g("Reshape", g("ScatterElements", *flat, reduction=how), shape, allowzero=1)


form(primitives.setitem)(lambda g, x, value, index: _scatter(g, x, x.shape, value, index, "none"))


@form(in_place._at)
def _at(g: Builder, x: Value, values: Value, places: Value, ufunc: np.ufunc) -> str:
    how = "max" if ufunc is np.maximum else "min" if ufunc is np.minimum else "add"
    terms = g("Neg", values) if ufunc is np.subtract else values
    return g("ScatterElements", g.cast(x), g.cast(places, np.int64), terms, reduction=how)


@form(primitives.scatter_add)
def _scatter_add(g: Builder, *pieces: Value, indices: Sequence[Index], shape: Shape) -> str:
    total = g("Expand", g.number(0), shape)
    for piece, index in zip(pieces, indices, strict=True):
        total = _scatter(g, total, shape, piece, index, "add")
    return total
