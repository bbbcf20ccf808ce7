"""Functions whose results carry no gradient: comparisons, positions, shapes and fresh arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_nn.core import builtin, implements, value_of, wrap
from autograd_nn.core.arrays import require_real, simplest

for _ufunc in (
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
    *(np.logical_and, np.logical_or, np.logical_xor, np.logical_not),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert),
    *(np.isnan, np.isinf, np.isfinite, np.signbit),
):
    implements(_ufunc)(builtin(_ufunc.__name__, _ufunc, flow="elementwise"))


def _on_values(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("out") is not None:
            raise TypeError(f"{function.__name__} on a Tensor does not support the keyword 'out'.")
        return function(*map(value_of, args), **{key: value_of(v) for key, v in kwargs.items()})

    return call


def _as_constant(function: Callable[..., Any]) -> Callable[..., Any]:
    on_values = _on_values(function)

    def call(*args: Any, **kwargs: Any) -> Any:
        result = np.asarray(on_values(*args, **kwargs))
        require_real(result.dtype)
        return wrap(simplest(result), computed=True)

    return call


for _function in (np.zeros_like, np.ones_like, np.argmax, np.argmin, np.all, np.any):
    implements(_function)(_as_constant(_function))
for _query in (np.shape, np.ndim, np.size, np.result_type, np.allclose, np.array_equal):
    implements(_query)(_on_values(_query))
