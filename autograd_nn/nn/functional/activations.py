"""Activations that squash their input into a range: sigmoid, tanh and softmax."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd_nn.core import Op, Tensor, apply, builtin
from autograd_nn.kernels import fused
from autograd_nn.nn.arguments import as_input
from autograd_nn.ops import elementwise, special
from autograd_nn.ops.reach import along_axis


def _shifted(x: Any, axis: int) -> Any:
    # Subtracting the maximum keeps exp() from overflowing and cancels in the ratio.
    return x - np.maximum.reduce(x, axis, keepdims=True)


@fused
def _softmax(x: Any, axis: int) -> Any:
    weights = np.exp(_shifted(x, axis))
    return weights / weights.sum(axis, keepdims=True)


@fused
def _log_softmax(x: Any, axis: int) -> Any:
    shifted = _shifted(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


softmax_op = builtin(
    "softmax",
    _softmax,
    fused(lambda g, out, x, axis: out * (g - (g * out).sum(axis, keepdims=True))),
    reads="out",
    reach=along_axis,
)
log_softmax_op = builtin(
    "log_softmax",
    _log_softmax,
    fused(lambda g, out, x, axis: g - np.exp(out) * g.sum(axis, keepdims=True)),
    reads="out",
    reach=along_axis,
)


def sigmoid(input: Any) -> Tensor:
    """1 / (1 + exp(-input))."""
    return special.sigmoid(as_input(input))


def tanh(input: Any) -> Tensor:
    return apply(elementwise.tanh, as_input(input))


def softmax(input: Any, dim: int = -1, *, axis: int | None = None) -> Tensor:
    """exp(input) / sum(exp(input)) along an axis, which `dim` or `axis` names."""
    return _along(softmax_op, input, dim if axis is None else axis)


def log_softmax(input: Any, dim: int = -1, *, axis: int | None = None) -> Tensor:
    """log(softmax(input)), finite even where the softmax rounds to 0."""
    return _along(log_softmax_op, input, dim if axis is None else axis)


def _along(op: Op, input: Any, axis: int) -> Tensor:
    x = as_input(input)
    return apply(op, x, axis=normalize_axis_index(axis, x.ndim))
