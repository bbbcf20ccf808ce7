"""Functions whose results carry no gradient: comparisons, positions, shapes and fresh arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_nn.core import Tensor, builtin, implements, wrap
from autograd_nn.core.arrays import require_real, simplest

UFUNCS = (
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
    *(np.logical_and, np.logical_or, np.logical_xor, np.logical_not),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.left_shift, np.right_shift),
    *(np.isnan, np.isinf, np.isfinite, np.signbit, np.spacing, np.gcd, np.lcm),
)
# These give Tensors that need no grad.
FUNCTIONS = (
    *(np.zeros_like, np.ones_like, np.empty_like),
    *(np.argmax, np.argmin, np.nanargmax, np.nanargmin, np.argsort, np.argpartition, np.lexsort),
    *(np.nonzero, np.flatnonzero, np.argwhere, np.count_nonzero, np.searchsorted, np.digitize),
    *(np.all, np.any, np.isclose, np.isin, np.isposinf, np.isneginf, np.isreal, np.iscomplex),
    *(np.diag_indices_from, np.tril_indices_from, np.triu_indices_from),
)
# These give what they give for arrays: Python's own values, or dtypes.
QUERIES = (
    *(np.shape, np.ndim, np.size, np.allclose, np.array_equal, np.array_equiv),
    *(np.result_type, np.can_cast, np.min_scalar_type, np.common_type),
    *(np.isrealobj, np.iscomplexobj, np.may_share_memory, np.shares_memory),
    *(np.array2string, np.array_str, np.array_repr, np.einsum_path),
)


def _values(argument: Any) -> Any:
    if type(argument) in (list, tuple):
        return type(argument)(map(_values, argument))
    return argument.numpy() if isinstance(argument, Tensor) else argument


def _constant(result: Any) -> Any:
    if type(result) is tuple:
        return tuple(map(_constant, result))
    array = np.asarray(result)
    require_real(array.dtype)
    return wrap(simplest(array), computed=True)


def _on_values(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("out") is not None:
            raise TypeError(f"{function.__name__} on a Tensor does not support the keyword 'out'.")
        return function(*map(_values, args), **{key: _values(v) for key, v in kwargs.items()})

    return call


def _as_constant(function: Callable[..., Any]) -> Callable[..., Any]:
    on_values = _on_values(function)
    return lambda *args, **kwargs: _constant(on_values(*args, **kwargs))


for _ufunc in UFUNCS:
    implements(_ufunc)(builtin(_ufunc.__name__, _ufunc, flow="elementwise"))
for _function in FUNCTIONS:
    implements(_function)(_as_constant(_function))
for _query in QUERIES:
    implements(_query)(_on_values(_query))
