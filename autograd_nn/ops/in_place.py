"""NumPy's functions that edit their first argument. On a Tensor each is an item assignment."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from autograd_nn import tree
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
    value_of,
)
from autograd_nn.core.arrays import StandIn, snapshot
from autograd_nn.core.dispatch import call_on_arrays
from autograd_nn.core.mode import MODE
from autograd_nn.ops.arguments import cast, flat_or_axis, is_example
from autograd_nn.ops.batching import Flags, for_every_item
from autograd_nn.ops.indexing import index_along_axis, positions, take_rows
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


def _differs_by_item(index: Index) -> bool:
    """Whether `vmap` gives each item its own. Then it can only be an op's input, not a setting."""
    return any(isinstance(value_of(part), StandIn) for part in tree.leaves(index))


def _places(a: Array, index: Index) -> Array:
    """The flat positions of `a[index]`."""
    return as_tensor(np.arange(a.size).reshape(a.shape))[index]


def _assign_flat(a: Tensor, places: Array, values: ArrayLike) -> None:
    """`a.flat[places] = values`, with the values repeated as often as needed."""
    values, places = as_tensor(values), places.reshape(-1)
    if not (values.size and places.size):
        return
    if all_values(places).min() < -a.size or all_values(places).max() >= a.size:
        raise IndexError(f"An index is out of range for a tensor of {a.size} elements.")
    values, places = np.resize(values, places.size), places % a.size
    if a.ndim and not _differs_by_item(places):
        a[np.unravel_index(value_of(places), a.shape)] = values
    else:
        last = _at(np.full(a.size, -1), np.arange(places.size), places, ufunc=np.maximum)
        _assign_where(a, last >= 0, values[last])


def _flat_mask(mask: ArrayLike, a: Array) -> Array:
    mask = as_tensor(mask)
    if mask.size != a.size:
        raise ShapeError(f"The mask has shape {mask.shape}, but its tensor has {a.shape}.")
    return mask.reshape(-1) != 0


def _assign_where(a: Tensor, mask: Array, values: ArrayLike) -> None:
    """The mask and the values are flat, with an element for each of `a`'s."""
    stored = np.zeros_like(a, shape=a.size)
    stored[...] = values  # This casts, and refuses what would lose a gradient.
    a[...] = np.where(mask.reshape(a.shape), stored.reshape(a.shape), a)


@_edits(np.copyto)
def copyto(
    dst: Tensor, src: ArrayLike, casting: Casting = "same_kind", where: ArrayLike = True
) -> None:
    number = type(src) in (int, float, complex)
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
        return
    index, mode = index_along_axis(arr.shape, indices, flat_or_axis(arr, axis)[1]), MODE.get()
    # An index that `compile` has merely put off can be a setting, and then nobody waits for it.
    is_put_off = mode.backend and not (mode.interceptors or is_example(indices))
    if _differs_by_item(index) and not is_put_off:
        places = _places(arr, index)
        _assign_flat(arr, places, np.broadcast_to(values, places.shape))
    else:
        arr[index] = values


@_edits(np.fill_diagonal)
def fill_diagonal(a: Tensor, val: ArrayLike, wrap: bool = False) -> None:
    on_diagonal = np.zeros(a.shape, bool)
    np.fill_diagonal(on_diagonal, True, wrap)
    _assign_flat(a, np.flatnonzero(on_diagonal), val)


def _at_forward(a: np.ndarray, b: np.ndarray, places: np.ndarray, ufunc: np.ufunc) -> np.ndarray:
    """`ufunc.at` on a copy. All three are vectors."""
    result = np.array(a, b.dtype)
    ufunc.at(result, places, b)
    return result


def _at_shares(
    g: Array, out: Array, a: Array, b: Array, places: Array, ufunc: np.ufunc
) -> list[Array | None]:
    if ufunc in (np.add, np.subtract):
        return [g, ufunc(0, take_rows(g, places)), None]
    held, taken = is_chosen(a, out), is_chosen(b, take_rows(constant(out), places))
    g = g / _at(held, taken.astype(np.promote_types(g.dtype, np.float32)), places, ufunc=np.add)
    return [g * held, take_rows(g, places) * taken, None]


def _at_of_batch(batched: Flags, *inputs: Array, ufunc: np.ufunc) -> Array:
    """The items are put end to end."""
    a, b, places = for_every_item(batched, inputs)
    places = places + a.shape[1] * np.arange(len(a))[:, None]
    return _at(a.reshape(-1), b.reshape(-1), places.reshape(-1), ufunc=ufunc).reshape(a.shape)


_at: Op = builtin(
    "ufunc_at",
    _at_forward,
    _at_shares,
    drops=True,
    joint=True,
    on_complex="direct",
    batch=_at_of_batch,
)


def _edit_at(ufunc: np.ufunc) -> None:
    @_edits((ufunc, "at"))
    def at(a: Tensor, indices: Index, b: ArrayLike) -> None:
        b = as_tensor(b)
        b = cast(b, np.result_type(a.dtype, b.dtype))
        if ufunc in (np.add, np.subtract) and not _differs_by_item(indices):
            # Scattering moves whole rows at a time.
            index = snapshot(indices)
            b = np.broadcast_to(b, np.broadcast_to(False, a.shape)[index].shape)
            a[...] = ufunc(a, primitives.scatter_add(b, indices=[index], shape=a.shape))
        else:
            places = _places(a, indices)
            b = np.broadcast_to(primitives.widened(b), places.shape).reshape(-1)
            a[...] = _at(a.reshape(-1), b, places.reshape(-1), ufunc=ufunc).reshape(a.shape)


for _ufunc in (np.add, np.subtract, np.maximum, np.minimum):
    _edit_at(_ufunc)
