"""NumPy's functions that edit their first argument. On a Tensor each is an item assignment."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from autograd_nn.core import (
    Op,
    ShapeError,
    Tensor,
    all_values,
    as_tensor,
    builtin,
    constant,
    implements,
    primitives,
)
from autograd_nn.core.arrays import snapshot
from autograd_nn.core.dispatch import call_on_arrays
from autograd_nn.ops.arguments import cast, flat_or_axis
from autograd_nn.ops.batching import for_every_item
from autograd_nn.ops.indexing import index_along_axis, positions
from autograd_nn.ops.joining import Casting
from autograd_nn.ops.selection import is_chosen
from autograd_nn.protocols import (
    Array,
    ArrayLike,
    Index,
)

_WOULD_LOSE_GRADIENT = (
    "Writing a tensor that requires grad into a NumPy array, as np.full and np.copyto do, would "
    "lose its gradient. Start from np.zeros_like(tensor), use np.full_like(tensor, value), or pass "
    "like=tensor to np.full."
)


def _edits(key: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Register an edit of a Tensor. NumPy still edits an array, if no gradient would be lost."""
    function = getattr(*key) if type(key) is tuple else key

    def register(edit: Callable[..., None]) -> Callable[..., None]:
        @implements(key)
        @wraps(edit)
        def call(*args: object, **kwargs: object) -> None:
            if args and not isinstance(args[0], Tensor):
                call_on_arrays(function, args, kwargs, _WOULD_LOSE_GRADIENT)
            else:
                edit(*args, **kwargs)

        return edit

    return register


def _assign_flat(a: Tensor, places: ArrayLike, values: ArrayLike) -> None:
    """`a.flat[places] = values`, with the values repeated as often as needed."""
    values, places = as_tensor(values), np.ravel(places)
    if values.size and places.size:
        if places.min() < -a.size or places.max() >= a.size:
            raise IndexError(f"An index is out of range for a tensor of {a.size} elements.")
        values = np.resize(values, places.size)
        if a.ndim:
            a[np.unravel_index(places % a.size, a.shape)] = values
        else:
            a[...] = values[-1]


def _flat_mask(mask: ArrayLike, a: Array) -> Array:
    mask = as_tensor(mask)
    if mask.size != a.size:
        raise ShapeError(f"The mask has shape {mask.shape}, but its tensor has {a.shape}.")
    return mask.reshape(-1) != 0


def _assign_where(a: Tensor, mask: Array, values: ArrayLike) -> None:
    """The mask and the values are flat, with an element for each of `a`'s."""
    stored = np.empty_like(a, shape=a.size)
    stored[...] = values  # This casts, and refuses what would lose a gradient.
    a[...] = np.where(mask.reshape(a.shape), stored.reshape(a.shape), a)


@_edits(np.copyto)
def copyto(
    dst: Tensor, src: ArrayLike, casting: Casting = "same_kind", where: ArrayLike = True
) -> None:
    number = type(src) in (int, float)
    src = as_tensor(np.asarray(src, np.result_type(dst.dtype, src)) if number else src)
    if not np.can_cast(src.dtype, dst.dtype, casting):
        raise TypeError(f"copyto cannot store {src.dtype} as {dst.dtype} with {casting=}.")
    dst[...] = src if where is True else np.where(where, cast(src, dst.dtype), dst)


@_edits(np.put)
def put(a: Tensor, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    _assign_flat(a, positions(ind, a.size, mode), v)


@_edits(np.place)
def place(arr: Tensor, mask: ArrayLike, vals: ArrayLike) -> None:
    mask, values = _flat_mask(mask, arr), as_tensor(vals).reshape(-1)
    if values.size:
        _assign_where(arr, mask, values[(np.cumsum(mask) - 1) % values.size])
    elif all_values(mask).any():
        raise ValueError("place got no values to put where the mask is true.")


@_edits(np.putmask)
def putmask(a: Tensor, mask: ArrayLike, values: ArrayLike) -> None:
    mask, values = _flat_mask(mask, a), as_tensor(values)
    if values.size:
        _assign_where(a, mask, np.resize(values, a.size))


@_edits(np.put_along_axis)
def put_along_axis(arr: Tensor, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    if axis is None:
        put(arr, indices, np.broadcast_to(values, np.shape(indices)))
    else:
        arr[index_along_axis(arr.shape, indices, flat_or_axis(arr, axis)[1])] = values


@_edits(np.fill_diagonal)
def fill_diagonal(a: Tensor, val: ArrayLike, wrap: bool = False) -> None:
    on_diagonal = np.zeros(a.shape, bool)
    np.fill_diagonal(on_diagonal, True, wrap)
    _assign_flat(a, np.flatnonzero(on_diagonal), val)


def _spread(a: Array, index: Index, b: Array) -> Array:
    """`b` with one element for each place that `index` names in `a`."""
    b = as_tensor(b)
    shape = primitives.getitem(np.broadcast_to(False, a.shape), index=index).shape
    return np.broadcast_to(cast(b, np.result_type(a.dtype, b.dtype)), shape)


def _scattered(a: Array, index: Index, b: Array) -> Array:
    return primitives.scatter_add(_spread(a, index, b), indices=[index], shape=a.shape)


@_edits((np.add, "at"))
def add_at(a: Tensor, indices: Index, b: Array) -> None:
    a[...] = a + _scattered(a, snapshot(indices), b)


@_edits((np.subtract, "at"))
def subtract_at(a: Tensor, indices: Index, b: Array) -> None:
    a[...] = a - _scattered(a, snapshot(indices), b)


def _contest(a: np.ndarray, b: np.ndarray, places: np.ndarray, ufunc: np.ufunc) -> np.ndarray:
    """`ufunc.at` along the last axis."""
    winners = np.array(a, b.dtype)
    ufunc.at(winners.T, places, b.T)
    return winners


def _contest_shares(
    g: Array, out: Array, a: Array, b: Array, places: Array, ufunc: np.ufunc
) -> list[Array | None]:
    out, index = constant(out), (..., np.asarray(places))
    held, taken = is_chosen(a, out), is_chosen(b, out[index])
    counted = taken.astype(np.promote_types(g.dtype, np.float32))
    g = g / (held + primitives.scatter_add(counted, indices=[index], shape=a.shape))
    return [g * held, g[index] * taken, None]


_extreme_at: Op = builtin(
    "extreme_at",
    _contest,
    _contest_shares,
    drops=True,
    joint=True,
    shared=(2,),
    batch=lambda batched, a, b, places, ufunc: _extreme_at(
        *for_every_item(batched[:2], (a, b)), places, ufunc=ufunc
    ),
)


def _keep_extremes(ufunc: np.ufunc) -> None:
    @_edits((ufunc, "at"))
    def extreme_at(a: Tensor, indices: Index, b: Array) -> None:
        index = snapshot(indices)
        places, b = np.arange(a.size).reshape(a.shape)[index].ravel(), _spread(a, index, b)
        winners = _extreme_at(a.reshape(-1), b.reshape(-1), places, ufunc=ufunc)
        a[...] = winners.reshape(a.shape)


_keep_extremes(np.maximum)
_keep_extremes(np.minimum)
