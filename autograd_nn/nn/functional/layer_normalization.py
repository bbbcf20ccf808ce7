"""Layer normalisation."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from autograd_nn.core import ShapeError, Tensor
from autograd_nn.nn.arguments import as_input, whole_number, widened


def layer_norm(
    input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    """(input - mean) / sqrt(variance + eps) * weight + bias, over the last axes of each sample.

    Those axes, `weight` and `bias` all have `normalized_shape`.
    """
    shape = as_shape(normalized_shape)
    x = as_input(input, None if weight is None else as_input(weight).dtype)
    if x.shape[-len(shape) :] != shape:
        raise ShapeError(f"LayerNorm got input of shape {x.shape}; it must end in {shape}.")
    axes = tuple(range(-len(shape), 0))
    wide = widened(x)
    deviation = wide - wide.mean(axes, keepdims=True)
    variance = np.square(deviation).mean(axes, keepdims=True)
    out: Any = as_input(deviation * (1 / np.sqrt(variance + float(eps))), x.dtype)
    for name, values, combine in (("weight", weight, np.multiply), ("bias", bias, np.add)):
        if values is not None:
            values = as_input(values, x.dtype)
            if values.shape != shape:
                raise ShapeError(f"The {name} must have shape {shape}, but has {values.shape}.")
            out = combine(out, values)
    return out


def as_shape(normalized_shape: Any) -> tuple[int, ...]:
    lengths = normalized_shape if isinstance(normalized_shape, Iterable) else [normalized_shape]
    if not (shape := tuple(whole_number("normalized_shape", length) for length in lengths)):
        raise ValueError("normalized_shape needs at least one axis.")
    return shape
