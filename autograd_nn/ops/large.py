"""Sending large arrays to the kernels, which use all cores and reuse memory.

The ops themselves are written for NumPy. Their own forward functions and rules become the loops,
where they have a vector form.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_nn.core import primitives
from autograd_nn.core.op import BUILTIN_OPS
from autograd_nn.kernels import bulk
from autograd_nn.kernels.fusing.functions import run_fused
from autograd_nn.kernels.sizes import HUGE_ARRAY, goes_native

_ALSO_FUSED = {"maximum", "minimum", "clip", "max", "min", "logsumexp", "norm"}


def run_large(function: Callable[..., Any], *values: Any, **settings: Any) -> Any:
    for value in values:
        if type(value) is np.ndarray and goes_native(value.size, HUGE_ARRAY):
            return run_fused(function, *values, **settings)
    return function(*values, **settings)


def _large_if_first_is(function: Callable[..., Any]) -> Callable[..., Any]:
    def forward(first: Any, *values: Any, **settings: Any) -> Any:
        if type(first) is np.ndarray and goes_native(first.size, HUGE_ARRAY):
            return run_fused(function, first, *values, **settings)
        return function(first, *values, **settings)

    return forward


for _op in BUILTIN_OPS.values():
    if _op.flow == "elementwise" or _op.name in _ALSO_FUSED:
        _op.run_large = run_large

primitives.sum_.forward = bulk.with_long_sums(primitives.sum_.forward)
# Rules and the backward pass call these directly, so the choice is made in their forward functions.
for _op in (primitives.where, primitives.sum_, BUILTIN_OPS["concatenate"], BUILTIN_OPS["stack"]):
    _op.forward = _large_if_first_is(_op.forward)
primitives.scatter_add.forward = bulk.with_fast_scatter(primitives.scatter_add.forward)
primitives.setitem.forward = bulk.with_fast_copy(primitives.setitem.forward)
primitives.reshape.forward = bulk.reshape
