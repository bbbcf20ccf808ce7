"""Functions that rearrange elements without changing them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autograd_nn.core import Op, builtin, implements, primitives, value_of

_transpose: Op = builtin(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: _transpose(g, axes=tuple(map(axes.index, range(len(axes))))),
    flow="routing",
    reads="shapes",
    makes_view=True,
)


def _split_shares(g: Any, out: Any, *parts: Any, axis: int) -> list[Any]:
    edges = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    return [g[(slice(None),) * axis + (slice(*span),)] for span in itertools.pairwise(edges)]


_concatenate = builtin(
    "concatenate",
    lambda *parts, axis: np.concatenate(parts, axis),
    _split_shares,
    flow="routing",
    reads="shapes",
    variadic=True,
)


@implements(np.astype)
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    return x if not copy and x.dtype == dtype else primitives.astype(x, dtype=np.dtype(dtype))


@implements(np.copy, np.positive)
def copy(a: Any) -> Any:
    return primitives.astype(a, dtype=a.dtype)


@implements(np.reshape)
def reshape(a: Any, shape: Any) -> Any:
    return primitives.reshape(a, shape=shape)


@implements(np.ravel)
def ravel(a: Any, order: str = "C") -> Any:
    if order not in ("C", "F"):
        raise ValueError(f"A Tensor supports the orders 'C' and 'F', not {order!r}.")
    return reshape(a if order == "C" else a.T, -1)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Any:
    return primitives.broadcast_to(array, shape=np.broadcast_shapes(shape))


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Any:
    order = tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return _transpose(a, axes=order)


@implements(np.swapaxes)
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    order = list(range(a.ndim))
    i, j = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    order[i], order[j] = j, i
    return _transpose(a, axes=tuple(order))


@implements(np.matrix_transpose)
def matrix_transpose(x: Any) -> Any:
    return swapaxes(x, -1, -2)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    return reshape(a, np.expand_dims(value_of(a), axis).shape)


@implements(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Any:
    return reshape(a, np.squeeze(value_of(a), axis).shape)


@implements(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Any:
    if axis is None:
        return concatenate([np.ravel(part) for part in arrays])
    return _concatenate(*arrays, axis=normalize_axis_index(axis, np.ndim(arrays[0])))


@implements(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    return concatenate([np.expand_dims(part, axis) for part in arrays], axis)
