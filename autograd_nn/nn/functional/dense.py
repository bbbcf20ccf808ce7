"""The fully connected layer."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd_nn import kernels
from autograd_nn.core import ShapeError, Tensor, apply, builtin
from autograd_nn.core.primitives import sum_
from autograd_nn.nn.arguments import as_input
from autograd_nn.ops.products import matmul


def _rows(x: Any) -> Any:
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _own_row(used: Any, x: Any, *parameters: Any) -> list[Any]:
    return [used.any(-1, keepdims=True), *[np.True_] * len(parameters)]


linear_op = builtin(
    "linear",
    lambda x, weight, bias=None: kernels.matmul(x, weight.T, bias),
    lambda g, out, x, weight, bias=None: matmul(g, weight),
    # Transposed last, so that the gradient lies in memory as `Linear` lays out its weight.
    lambda g, out, x, weight, bias=None: matmul(_rows(x).T, _rows(g)).T,
    lambda g, out, x, weight, bias: sum_(_rows(g), axis=(0,), keepdims=False),
    reads="inputs",
    reach=_own_row,
)


def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """input @ weight.T + bias, for (..., in), (out, in) and (out,), in the weight's dtype."""
    weight = as_input(weight)
    shape, dtype = weight._array.shape, weight._array.dtype
    x = as_input(input, dtype)
    if len(shape) != 2:
        raise ShapeError(f"linear needs a weight of shape (out, in), but got {shape}.")
    if x._array.shape[-1:] != shape[1:]:
        flattens = x.ndim > 2 and np.prod(x.shape[1:]) == shape[1]
        raise ShapeError(
            f"Linear({shape[1]}, {shape[0]}) got input of shape {x.shape}; its last axis must be "
            f"{shape[1]}.{' Put nn.Flatten() before it.' if flattens else ''}"
        )
    if bias is None:
        return apply(linear_op, x, weight)
    return apply(linear_op, x, weight, as_bias(bias, shape[0], dtype))


def as_bias(bias: Any, length: int, dtype: np.dtype, name: str = "bias") -> Tensor:
    """One value for each output or channel."""
    bias = as_input(bias, dtype)
    if bias._array.shape != (length,):
        raise ShapeError(f"The {name} must have shape ({length},), but has {bias.shape}.")
    return bias
