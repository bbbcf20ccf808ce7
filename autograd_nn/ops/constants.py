"""Functions whose results carry no gradient: comparisons, positions, shapes and fresh arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from autograd_nn import tree
from autograd_nn.core import Form, Op, Tensor, as_tensor, builtin, implements, value_of, wrap
from autograd_nn.core.arrays import StandIn, is_complex, require_numbers, simplest
from autograd_nn.core.dispatch import NUMPY
from autograd_nn.core.ownership import path_to_root
from autograd_nn.ops.arguments import axes_of, blank_like, flat_or_axis, is_example, operand
from autograd_nn.ops.batching import Flags, for_every_item
from autograd_nn.protocols import Array, ArrayLike, AxisLike, Method

UFUNCS = (
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
    *(np.logical_and, np.logical_or, np.logical_xor, np.logical_not),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.left_shift, np.right_shift),
    *(np.isnan, np.isinf, np.isfinite, np.signbit, np.spacing, np.gcd, np.lcm),
)
# These give Tensors that need no grad: from the values, or from shapes and dtypes alone.
FUNCTIONS = (np.nonzero, np.flatnonzero, np.argwhere)
SHAPE_FUNCTIONS = (
    *(np.zeros_like, np.ones_like, np.empty_like),
    *(np.diag_indices_from, np.tril_indices_from, np.triu_indices_from),
)
# These give what they give for arrays: Python's own values, or dtypes.
QUERIES = (
    *(np.allclose, np.array_equal, np.array_equiv, np.min_scalar_type),
    *(np.array2string, np.array_str, np.array_repr),
)
SHAPE_QUERIES = (
    *(np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.common_type),
    *(np.isrealobj, np.iscomplexobj, np.einsum_path),
)
MEMORY_QUERIES = (np.may_share_memory, np.shares_memory)

# With no rules to go wrong, such an op takes complex numbers wherever NumPy does.
_constant_op = partial(builtin, on_complex="direct")


def _values(x: Tensor | StandIn) -> np.ndarray:
    return np.asarray(value_of(x))


def _constant(result: ArrayLike) -> Tensor:
    array = np.asarray(result)
    require_numbers(array.dtype)
    return wrap(simplest(array), computed=True)


def _register(function: Method, read: Callable[..., Array], gives_tensors: bool) -> None:
    def unwrap(x: object) -> object:
        return read(x) if isinstance(x, (Tensor, StandIn)) else x

    @implements(function)
    def call(*args: object, **kwargs: object) -> object:
        arguments = [unwrap(x) if type(x) is Tensor else tree.map_leaves(unwrap, x) for x in args]
        result = function(*arguments, **(kwargs and tree.map_leaves(unwrap, kwargs)))
        return tree.map_leaves(_constant, result) if gives_tensors else result


def _truth(function: Method, ufunc: np.ufunc) -> None:
    op = _constant_op(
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


def _position(function: Method, can_fail: bool = False) -> None:
    op = _constant_op(function.__name__, function, form=Form.ALONG_AXIS, can_fail=can_fail)

    @implements(function)
    def find(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
        rows, along = flat_or_axis(a, axis)
        if axis is None or not a.ndim:
            return op(rows, axis=along).reshape((1,) * a.ndim) if keepdims else op(rows, axis=along)
        return op(rows, axis=along, keepdims=keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Array, axis: AxisLike = None, *, keepdims: bool = False) -> Array:
    return np.sum(a != 0, axis, keepdims=keepdims)


_argsort = _constant_op("argsort", np.argsort, form=Form.ALONG_AXIS)
_argpartition = _constant_op("argpartition", np.argpartition, form=Form.ALONG_AXIS)
_lexsort = _constant_op("lexsort", lambda *keys, axis: np.lexsort(keys, axis), form=Form.ALONG_AXIS)


@implements(np.argsort)
def argsort(a: Array, axis: int | None = -1, *method: object, **named: object) -> Array:
    a, axis = flat_or_axis(a, axis)
    return _argsort(a, axis=axis, **dict(zip(("kind", "order"), method, strict=False)), **named)


@implements(np.argpartition)
def argpartition(
    a: Array, kth: ArrayLike, axis: int | None = -1, kind: str = "introselect"
) -> Array:
    a, axis = flat_or_axis(a, axis)
    return _argpartition(a, kth=kth, axis=axis, kind=kind)


@implements(np.lexsort)
def lexsort(keys: Sequence[ArrayLike], axis: int = -1) -> Array:
    # A key that is no Tensor may hold strings, whose ranks sort the same way.
    ranks = [
        key if isinstance(key, Tensor | StandIn) else np.unique(key, return_inverse=True)[1]
        for key in keys
    ]
    return _lexsort(*ranks, axis=flat_or_axis(ranks[0], axis)[1])


def _lookup(name: str, forward: Method, can_fail: bool = False) -> Op:
    """An op that looks each element of its first input up in its second."""

    def batch(batched: Flags, *inputs: Array, **how: object) -> Array:
        if not batched[1]:
            return op(*inputs, **how)
        # NumPy searches one table at a time.
        return np.stack(
            [op(*item, **how) for item in zip(*for_every_item(batched, inputs), strict=True)]
        )

    op = _constant_op(name, forward, batch=batch, can_fail=can_fail)
    return op


_searchsorted = _lookup("searchsorted", lambda v, a, side: np.searchsorted(a, v, side))
_digitize = _lookup("digitize", np.digitize, can_fail=True)
_isin = _lookup("isin", np.isin)
_isclose = _constant_op(
    "isclose",
    np.isclose,
    form=Form.POINTWISE,
)


@implements(np.searchsorted)
def searchsorted(
    a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None
) -> Array:
    table = as_tensor(a)
    return _searchsorted(as_tensor(v), table if sorter is None else table[sorter], side=side)


@implements(np.digitize)
def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Array:
    return _digitize(as_tensor(x), as_tensor(bins), right=right)


@implements(np.isin)
def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Array:
    """`assume_unique` only permits a shortcut, which a whole batch could not take."""
    return _isin(as_tensor(element), as_tensor(test_elements), invert=invert, kind=kind)


@implements(np.isclose)
def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Array:
    inputs = [x if type(x) in (int, float, complex) else as_tensor(x) for x in (a, b, rtol, atol)]
    return _isclose(*inputs, equal_nan=equal_nan)


@implements(np.isreal)
def isreal(x: Array) -> Array:
    return x.imag == 0


@implements(np.iscomplex)
def iscomplex(x: Array) -> Array:
    return x.imag != 0


@implements(np.isposinf)
def isposinf(x: Array) -> Array:
    return _equals_infinity(x, np.inf)


@implements(np.isneginf)
def isneginf(x: Array) -> Array:
    return _equals_infinity(x, -np.inf)


def _equals_infinity(x: Array, infinity: float) -> Array:
    if is_complex(x):
        raise TypeError("A complex infinity has no sign. Ask about .real or .imag, or use isinf.")
    return x == infinity


def _memory(x: ArrayLike, blanks: dict[int, np.ndarray]) -> ArrayLike:
    """An array that lies where `x` does. Under a transform, a view's own array may lie apart."""
    if not isinstance(x, Tensor | StandIn):
        return x
    root, steps = path_to_root(x) if isinstance(x, Tensor) else (x, [])
    array = value_of(root)
    if type(array) is not np.ndarray:
        array = blanks.setdefault(id(array), np.empty(array.shape, array.dtype))
    for step in steps:
        view = step.op.forward(array, **step.settings) if step.op else array
        if np.size(view) and not np.may_share_memory(view, array):
            break  # It is a view in another layout, and lies somewhere in here.
        array = view
    return array


def _overlap(function: Method) -> None:
    @implements(function)
    def overlap(a: ArrayLike, b: ArrayLike, /, *args: int, **kwargs: int) -> bool:
        blanks: dict[int, np.ndarray] = {}
        return function(_memory(a, blanks), _memory(b, blanks), *args, **kwargs)


for _ufunc in UFUNCS:
    implements(_ufunc)(_constant_op(_ufunc.__name__, _ufunc, form=Form.POINTWISE))
_function: Method
for _function in MEMORY_QUERIES:
    _overlap(_function)
for _function in (*FUNCTIONS, *QUERIES):
    _register(_function, _values, gives_tensors=_function in FUNCTIONS)
for _function in (*SHAPE_FUNCTIONS, *SHAPE_QUERIES):
    _register(_function, blank_like, gives_tensors=_function in SHAPE_FUNCTIONS)
_empty_like = NUMPY[np.empty_like]


@implements(np.empty_like)
def empty_like(prototype: Array, /, *args: object, **kwargs: object) -> Array:
    """An exported file would keep whatever the memory happened to hold, so it gets zeros."""
    fill = NUMPY[np.zeros_like] if is_example(prototype) else _empty_like
    return fill(prototype, *args, **kwargs)


_truth(np.all, np.logical_and)
_truth(np.any, np.logical_or)
_position(np.argmax)
_position(np.argmin)
_position(np.nanargmax, can_fail=True)
_position(np.nanargmin, can_fail=True)
