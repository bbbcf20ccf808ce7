"""Normalising each sample's channels, in groups or one by one. Both run on layer_norm's op."""

from __future__ import annotations

import math

import numpy as np

from autograd_nn.core import ShapeError, Tensor, apply
from autograd_nn.core.primitives import widened
from autograd_nn.nn.arguments import as_input, whole_number
from autograd_nn.nn.functional.layer_normalization import layer_norm_op
from autograd_nn.nn.functional.normalization import batch_norm, channel_affine, running_pair
from autograd_nn.protocols import ArrayLike


def group_norm(
    input: ArrayLike,
    num_groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """(input - mean) / sqrt(variance + eps) * weight + bias, for input of shape (N, C, ...).

    Each sample has statistics for each of `num_groups` runs of channels. `weight` and `bias` are
    (C,).

    >>> group_norm([[1.0, 3.0, 10.0, 50.0]], 2, eps=0).tolist()
    [[-1.0, 1.0, -1.0, 1.0]]
    """
    x = as_input(input, None if weight is None else as_input(weight).dtype)
    groups = whole_number("num_groups", num_groups)
    if x.ndim < 2 or 0 in x.shape[1:] or x.shape[1] % groups:
        raise ShapeError(
            f"GroupNorm got input of shape {x.shape}; it needs (N, C, ...) with C a multiple of "
            f"{groups} groups."
        )
    wide, shape = widened(x), (groups, x.shape[1] // groups)
    affine = [vector.reshape(*shape, 1) for vector in channel_affine(wide, weight, bias)]
    grouped = wide.reshape(len(x), *shape, math.prod(x.shape[2:]))
    out = apply(layer_norm_op, grouped, *affine, ndim=2, eps=float(eps))
    return as_input(out.reshape(x.shape), x.dtype)


def instance_norm(
    input: ArrayLike,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """`group_norm` with each channel of (N, C, ...) as a group of its own.

    Running statistics move `momentum` of the way to the mean of the samples', the variance
    unbiased. They take the samples' place unless `use_input_stats`.

    >>> instance_norm([[[1.0, 3.0], [10.0, 50.0]]], eps=0).tolist()
    [[[-1.0, 1.0], [-1.0, 1.0]]]
    """
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, eps=eps)
    x = as_input(input)
    if math.prod(x.shape[2:]) < 2:
        raise ShapeError(
            f"InstanceNorm got input of shape {x.shape}; it needs (N, C, ...) with more than one "
            "value in each channel of a sample."
        )
    out = group_norm(x, x.shape[1], weight, bias, eps)
    wide, axes = widened(x.detach()), tuple(range(2, x.ndim))
    if running_pair(wide, running_mean, running_var, True) and len(x):
        statistics = wide.mean(axes), np.var(wide, axes, ddof=1)
        for running, each in zip((running_mean, running_var), statistics, strict=True):
            assert running is not None
            blended = running.detach() * (1 - momentum) + each.mean(0) * momentum
            running.data = as_input(blended, running.dtype)
    return out
