"""Arithmetic, and the few other ops that the backward pass and in-place edits need themselves.

They are closed under differentiation: sum and broadcast_to are each other's rules, as are getitem
and scatter_add.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.core.arrays import is_complex, require_room
from autograd_nn.core.op import Form, Op, builtin
from autograd_nn.protocols import Array, Axes, Index, Operand, Same, Shape

HALF = np.dtype(np.float16)

pointwise = functools.partial(builtin, form=Form.POINTWISE)
holomorphic = functools.partial(pointwise, on_complex="holomorphic")
# An op that is linear over the reals. Its rules need no values.
linear = functools.partial(pointwise, reads="shapes", on_complex="direct")
# An op that only moves elements about, or adds them up. Its rule moves the gradient back.
moving = functools.partial(linear, form=Form.MOVING, routes=True)
indexing = functools.partial(linear, form=Form.INDEXING, drops=True)


# The operators, unlike the ufuncs, have a fast path for NumPy's scalars.
add = linear("add", operator.add, lambda g, out, a, b: g, lambda g, out, a, b: g, symbol="+")
subtract = linear(
    "subtract",
    operator.sub,
    lambda g, out, a, b: g,
    lambda g, out, a, b: -g,
    symbol="−",
    input_names=("", "subtracted"),
)
multiply = holomorphic(
    "multiply",
    operator.mul,
    lambda g, out, a, b: g * b,
    lambda g, out, a, b: g * a,
    reads="inputs",
    symbol="×",
)
divide = holomorphic(
    "divide",
    operator.truediv,
    lambda g, out, a, b: g / b,
    lambda g, out, a, b: -g * out / b,
    symbol="÷",
    input_names=("", "divisor"),
)
negative = linear("negative", operator.neg, lambda g, out, x: -g, symbol="−")


def _astype(x: Array, dtype: np.dtype) -> Array:
    require_room(x, dtype)
    return x.astype(dtype)


astype = linear("astype", _astype, lambda g, out, x, dtype: g)
real = linear("real", np.real, lambda g, out, z: g, makes_view=True)
conjugate: Op = linear("conjugate", np.conjugate, lambda g, out, z: conjugate(g))


def conj(x: Any) -> Any:
    """The conjugate of a complex value, and anything else as it is."""
    return conjugate(x) if is_complex(x) else x


def widened(x: Same) -> Same:
    """float16 as float32, and anything else as it is.

    A running total in float16 stops growing at 2,048 times its terms, and overflows at 65,504.
    """
    return astype(x, dtype=np.float32) if x.dtype == HALF else x


where: Op = pointwise(
    "where",
    np.where,
    None,
    lambda g, out, condition, a, b: where(condition, g, 0),
    lambda g, out, condition, a, b: where(condition, 0, g),
    drops=True,
    reads="inputs",
    on_complex="direct",
)


def _broadcast(x: Array, shape: Shape) -> np.ndarray:
    if isinstance(x, np.generic):
        # Every `loss.sum()` comes back through here, and np.broadcast_to takes microseconds.
        return np.ndarray(shape, x.dtype, x, 0, (0,) * len(shape))
    return np.broadcast_to(x, shape)


reshape: Op = moving(
    "reshape",
    lambda x, shape: x.reshape(shape),
    lambda g, out, x, shape: reshape(g, shape=x.shape),
    makes_view=True,
)
broadcast_to = moving("broadcast_to", _broadcast, lambda g, out, x, shape: g, makes_view=True)


def restore_axes(reduced: Array, shape: Shape, axis: Axes) -> Array:
    """Put back, with length 1, the axes that a reduction took from `shape`. None is negative."""
    if axis is None or reduced.ndim in (0, len(shape)):
        return reduced
    return reshape(reduced, shape=tuple([1 if i in axis else n for i, n in enumerate(shape)]))


def _sum(x: Array, axis: Axes, keepdims: Any) -> Array:
    if x.dtype == HALF:
        return np.add.reduce(x, axis, np.float32, keepdims=keepdims).astype(HALF)
    return np.add.reduce(x, axis, keepdims=keepdims)


sum_ = moving(
    "sum",
    _sum,
    lambda g, out, x, axis, keepdims: broadcast_to(restore_axes(g, x.shape, axis), shape=x.shape),
    form=Form.ALONG_AXIS,
)


class SparseGradient(NamedTuple):
    """A gradient that is zero outside the index `at`.

    Spelling out the zeros for each `x[i]` of a loop would make its backward pass quadratic.
    """

    values: Any
    at: Any

    def spelled_out(self, shape: Shape) -> Array:
        return scatter_add(self.values, indices=[self.at], shape=shape)


def _may_repeat(index: Index) -> bool:
    """Whether an index can name one element twice, as only an array of integers can."""
    return any(
        hasattr(part, "__len__") and np.asarray(part).dtype != bool
        for part in (index if type(index) is tuple else (index,))
    )


def common_dtype(arrays: Sequence[Array]) -> np.dtype:
    return np.result_type(*{x.dtype for x in arrays}) if arrays[1:] else arrays[0].dtype


def _scatter_add(*pieces: Array, indices: list[Any], shape: Shape) -> np.ndarray:
    if (dtype := common_dtype(pieces)) == HALF:
        return _scatter_add(*map(widened, pieces), indices=indices, shape=shape).astype(HALF)
    total = np.zeros(shape, dtype)
    for piece, index in zip(pieces, indices, strict=True):
        if type(index) not in (int, slice) and _may_repeat(index):
            np.add.at(total, index, piece)
        elif len(pieces) == 1:
            total[index] = piece
        else:
            total[index] += piece
    return total


getitem = indexing(
    "getitem",
    lambda x, index: x[index],
    lambda g, out, x, index: SparseGradient(g, index),
    makes_view=True,
)
# One of the several outputs of an op. It is never called: `apply` makes its nodes.
output = dataclasses.replace(getitem, name="output", makes_view=False)
scatter_add = moving(
    "scatter_add",
    _scatter_add,
    lambda g, out, *pieces, indices, shape: [g[index] for index in indices],
    form=Form.INDEXING,
    joint=True,
)


def _setitem(x: Array, value: Operand, index: Any) -> np.ndarray:
    edited = np.array(x)
    edited[index] = value
    return edited


def _assigned_share(g: Array, out: None, x: Array, value: Array, index: Any) -> Array:
    share = g[index]
    if _may_repeat(index):
        # Of several values written to one element, only the last is still there.
        writers = np.arange(share.size).reshape(share.shape)
        last = _setitem(np.zeros(x.shape, np.intp), writers, index)
        share = where(last[index] == writers, share, 0)
    # NumPy lets the value have more axes than its place, if they have length 1.
    extra = value.ndim - share.ndim
    return reshape(share, shape=(1,) * extra + share.shape) if extra > 0 else share


setitem: Op = indexing(
    "setitem",
    _setitem,
    lambda g, out, x, value, index: setitem(g, 0, index=index),
    _assigned_share,
)
