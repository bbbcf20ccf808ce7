"""Sending large arrays to the kernels, which use all cores and reuse memory.

The ops themselves are written for NumPy. An elementwise op's own forward function and rules become
the loops, where they have a vector form.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.core import primitives
from autograd_nn.core.op import BUILTIN_OPS
from autograd_nn.kernels import bulk

def _where(condition: Any, a: Any, b: Any) -> Any:
    if type(condition) is np.ndarray and condition.size >= bulk.HUGE and condition.dtype == bool:
        return bulk.elementwise(np.where, condition, a, b)
    return np.where(condition, a, b)


for _op in BUILTIN_OPS.values():
    # An op without rules gives booleans, which a loop would turn into floats.
    if _op.rules and (_op.flow == "elementwise" or _op.name in ("maximum", "minimum")):
        _op.run_large = bulk.elementwise

# Rules and the backward pass call these directly, so the choice is made in their forward functions.
primitives.where.forward = _where
primitives.sum_.forward = bulk.reduction(np.add, "sum")
primitives.scatter_add.forward = bulk.with_fast_scatter(primitives.scatter_add.forward)
primitives.reshape.forward = bulk.reshape
