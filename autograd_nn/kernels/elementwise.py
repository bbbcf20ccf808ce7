"""Formulas that NumPy runs on small arrays, and one fused loop on large ones."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from autograd_nn.kernels.loops import FLOATS, leading_order, loop, spread
from autograd_nn.kernels.program import launch
from autograd_nn.kernels.schedule import Schedule

LARGE_ARRAY = 1 << 13  # elements


def _loop_operands(values: tuple[Any, ...]) -> list[Any] | None:
    """The values as arrays, if the first is large and would give its float dtype to the result."""
    first = values[0]
    if type(first) is not np.ndarray or first.size < LARGE_ARRAY or first.dtype not in FLOATS:
        return None
    arrays = []
    for value in values:
        if type(value) in (int, float):
            value = first.dtype.type(value)
        is_array = isinstance(value, np.ndarray | np.generic)
        if not (is_array and value.size and value.dtype in (first.dtype, bool)):
            return None
        arrays.append(value)
    return arrays


def emit_formula(
    schedule: Schedule,
    *arrays: np.ndarray,
    formula: Any,
    axis: Any = None,
    mode: str = "sum",
    dtype: Any = None,
) -> np.ndarray:
    """The formula's result, reduced by `mode` over `axis` if that is given."""
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    # The last of the largest arrays sets the layout: rules put the gradient first, and its own
    # layout is an accident of the next op.
    order = leading_order([spread(array, shape) for array in reversed(arrays)])
    kept = [1 if i in (axis or ()) else n for i, n in enumerate(shape)]
    out = schedule.temporary(kept, dtype or arrays[0].dtype, order)
    loop(schedule, formula, arrays, [out], "set" if axis is None else mode)
    return out


def fused(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Make an elementwise formula one pass over large arrays. Anything else it gets as it is."""

    @wraps(formula)
    def run(*values: Any) -> Any:
        if arrays := _loop_operands(values):
            return launch(emit_formula, *arrays, formula=formula)
        return formula(*values)

    return run


def fused_sum(formula: Callable[..., Any], *values: Any, axis: tuple[int, ...]) -> Any:
    """formula(*values).sum(axis, keepdims=True), without the array in between if that is large."""
    if arrays := _loop_operands(values):
        return launch(emit_formula, *arrays, formula=formula, axis=axis)
    return formula(*values).sum(axis, keepdims=True)


def rectify(x: Any) -> Any:
    return np.maximum(x, 0)


def gated(g: Any, gate: Any) -> Any:
    return np.where(gate <= 0, 0, g)
