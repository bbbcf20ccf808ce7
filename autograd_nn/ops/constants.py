"""Functions whose results carry no gradient: comparisons, positions, shapes and fresh arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_nn import tree
from autograd_nn.core import Form, Tensor, builtin, implements, value_of, wrap
from autograd_nn.core.arrays import StandIn, require_real, simplest
from autograd_nn.ops.arguments import axes_of, blank_like, flat_or_axis, operand
from autograd_nn.protocols import Array, ArrayLike, AxisLike

UFUNCS = (
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
    *(np.logical_and, np.logical_or, np.logical_xor, np.logical_not),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.left_shift, np.right_shift),
    *(np.isnan, np.isinf, np.isfinite, np.signbit, np.spacing, np.gcd, np.lcm),
)
# These give Tensors that need no grad: from the values, or from shapes and dtypes alone.
FUNCTIONS = (
    *(np.nanargmax, np.nanargmin, np.argsort, np.argpartition, np.lexsort),
    *(np.nonzero, np.flatnonzero, np.argwhere, np.count_nonzero, np.searchsorted, np.digitize),
    *(np.isclose, np.isin, np.isposinf, np.isneginf),
)
SHAPE_FUNCTIONS = (
    *(np.zeros_like, np.ones_like, np.empty_like, np.isreal, np.iscomplex),
    *(np.diag_indices_from, np.tril_indices_from, np.triu_indices_from),
)
# These give what they give for arrays: Python's own values, or dtypes.
QUERIES = (
    *(np.allclose, np.array_equal, np.array_equiv, np.min_scalar_type),
    *(np.may_share_memory, np.shares_memory, np.array2string, np.array_str, np.array_repr),
)
SHAPE_QUERIES = (
    *(np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.common_type),
    *(np.isrealobj, np.iscomplexobj, np.einsum_path),
)


def _values(x: Tensor | StandIn) -> np.ndarray:
    return np.asarray(value_of(x))


def _constant(result: ArrayLike) -> Tensor:
    array = np.asarray(result)
    require_real(array.dtype)
    return wrap(simplest(array), computed=True)


def _register(function: Callable[..., Any], read: Callable[..., Array], as_tensor: bool) -> None:
    def unwrap(x: object) -> object:
        return read(x) if isinstance(x, (Tensor, StandIn)) else x

    @implements(function)
    def call(*args: object, **kwargs: object) -> object:
        arguments = [unwrap(x) if type(x) is Tensor else tree.map_leaves(unwrap, x) for x in args]
        result = function(*arguments, **(kwargs and tree.map_leaves(unwrap, kwargs)))
        return tree.map_leaves(_constant, result) if as_tensor else result


def _truth(function: Callable[..., Any], ufunc: np.ufunc) -> None:
    op = builtin(
        function.__name__,
        lambda x, axis, keepdims: ufunc.reduce(x, axis, bool, keepdims=keepdims),
        form=Form.ALONG_AXIS,
    )

    @implements(function)
    def reduce(
        a: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False, where: ArrayLike = True
    ) -> Array:
        x = operand(a)
        if where is not True:
            x = np.where(np.broadcast_to(where, x.shape), x != 0, ufunc.identity)
        return op(x, axis=axes_of(x, axis), keepdims=keepdims)


def _position(function: Callable[..., Any]) -> None:
    op = builtin(function.__name__, function, form=Form.ALONG_AXIS)

    @implements(function)
    def find(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
        rows, along = flat_or_axis(a, axis)
        if axis is None or not a.ndim:
            return op(rows, axis=along).reshape((1,) * a.ndim) if keepdims else op(rows, axis=along)
        return op(rows, axis=along, keepdims=keepdims)


REDUCTIONS = (np.all, np.any, np.argmax, np.argmin)

for _ufunc in UFUNCS:
    implements(_ufunc)(builtin(_ufunc.__name__, _ufunc, form=Form.POINTWISE))
_function: Any
for _function in (*FUNCTIONS, *QUERIES):
    _register(_function, _values, as_tensor=_function in FUNCTIONS)
for _function in (*SHAPE_FUNCTIONS, *SHAPE_QUERIES):
    _register(_function, blank_like, as_tensor=_function in SHAPE_FUNCTIONS)
_truth(np.all, np.logical_and)
_truth(np.any, np.logical_or)
_position(np.argmax)
_position(np.argmin)
