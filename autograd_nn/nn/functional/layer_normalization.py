"""Layer normalisation."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from autograd_nn.core import ShapeError, Tensor, apply, builtin
from autograd_nn.core.primitives import widened
from autograd_nn.kernels import FUSED
from autograd_nn.nn.arguments import as_input, whole_number
from autograd_nn.nn.functional.moments import half_moments, mean_along, standardised


def _last_axes(x: Any, weight: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim - weight.ndim, x.ndim))


def _standardised(x: Any, weight: Any, eps: float) -> tuple[Any, Any]:
    """(x - mean) * scale, and the scale: 1 / sqrt(variance + eps)."""
    mean, rest, spread, _ = half_moments(x, _last_axes(x, weight), eps)
    return standardised(x, mean, rest, spread), 0.5 / spread


def _shares(g: Any, out: Any, x: Any, weight: Any, bias: Any, eps: float) -> list[Any]:
    unit, scale = _standardised(x, weight, eps)
    of_unit, axes, samples = g * weight, _last_axes(x, weight), tuple(range(x.ndim - weight.ndim))
    of_x = (of_unit - mean_along(of_unit, axes) - unit * mean_along(of_unit * unit, axes)) * scale
    return [of_x, (g * unit).sum(samples), g.sum(samples)]


layer_norm_op = builtin(
    "layer_norm",
    lambda x, weight, bias, eps: _standardised(x, weight, eps)[0] * weight + bias,
    _shares,
    reads="inputs",
    joint=True,
    kernel=FUSED,
    formula=(
        "u · weight + bias, where u = (x − mean) / s and s = sqrt(variance + eps) in each sample."
    ),
    gradient="With h = g · weight, x gets (h − mean(h) − u · mean(h · u)) / s.",
)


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
    wide = widened(x)
    weight, bias = (
        as_input(np.full(shape, default) if values is None else values, wide.dtype)
        for values, default in ((weight, 1), (bias, 0))
    )
    for name, values in (("weight", weight), ("bias", bias)):
        if values.shape != shape:
            raise ShapeError(f"The {name} must have shape {shape}, but has {values.shape}.")
    return as_input(apply(layer_norm_op, wide, weight, bias, eps=float(eps)), x.dtype)


def as_shape(normalized_shape: Any) -> tuple[int, ...]:
    lengths = normalized_shape if isinstance(normalized_shape, Iterable) else [normalized_shape]
    if not (shape := tuple(whole_number("normalized_shape", length) for length in lengths)):
        raise ValueError("normalized_shape needs at least one axis.")
    return shape
