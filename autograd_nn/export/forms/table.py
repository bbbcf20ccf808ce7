"""The two tables, whose keys are ops.

A *form*, `form(g, *inputs, **settings)`, writes nodes with the builder `g`, and gives the result.
For settings that it cannot express it raises NotImplementedError. Lengths may go into constants,
which can follow the batch size, but must not decide attributes or which nodes there are.

An *expansion*, `expansion(*inputs, **settings)`, computes the op on Tensors with other ops.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from autograd_nn.core import Op, Tensor, as_tensor
from autograd_nn.core.dispatch import NUMPY
from autograd_nn.core.mode import Mode
from autograd_nn.ops.arguments import cast
from autograd_nn.tracing import Tracer

Function = TypeVar("Function", bound=Callable[..., Any])

FORMS: dict[Op, Callable[..., Any]] = {}
EXPANSIONS: dict[Op, Callable[..., Any]] = {}


def op_of(function: Callable[..., object]) -> Op:
    """An op itself, or the last op that a function of one matrix applies."""
    if isinstance(op := NUMPY.get(function, function), Op):
        return op
    Mode(interceptors=(tracer := Tracer(),)).run(function, Tensor(np.eye(2) + 1))
    return tracer.trace.calls[-1].op


def form(*functions: Callable[..., object]) -> Callable[[Function], Function]:
    """Register the form of the ops behind these functions."""

    def register(write: Function) -> Function:
        FORMS.update(dict.fromkeys(map(op_of, functions), write))
        return write

    return register


def expand(expansions: dict[Callable[..., object], Callable[..., Any]]) -> None:
    for function, expansion in expansions.items():
        op = op_of(function)
        is_ufunc = isinstance(op.forward, np.ufunc)
        EXPANSIONS[op] = partial(_in_result_dtype, op, expansion) if is_ufunc else expansion


def _in_result_dtype(op: Op, expansion: Callable[..., Any], *inputs: Any) -> Any:
    """A ufunc that gives floats first converts its inputs to them."""
    dtype = op.forward(*[np.empty(0, x.dtype) if type(x) is Tensor else x for x in inputs]).dtype
    return expansion(*[cast(as_tensor(x), dtype) if dtype.kind == "f" else x for x in inputs])


def inline(*functions: Callable[..., object]) -> None:
    """Expand ops whose own `forward` is written with NumPy functions that have forms."""
    EXPANSIONS.update({op: op.forward for op in map(op_of, functions)})
