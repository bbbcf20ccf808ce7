"""Batch normalisation."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.core import ShapeError, Tensor, apply, builtin
from autograd_nn.core.edits import overwrite
from autograd_nn.core.primitives import broadcast_to
from autograd_nn.kernels import fused
from autograd_nn.nn.arguments import as_input
from autograd_nn.nn.functional.dense import as_bias


def _along_channels(vector: Any, x: Any) -> Any:
    return vector if x.ndim == 2 else vector.reshape(-1, *[1] * (x.ndim - 2))


def _count(x: Any) -> int:
    return x.size // x.shape[1]


def _channel_sums(x: Any) -> Any:
    return x.sum((0, *range(2, x.ndim)))


def _channel_means(x: Any) -> Any:
    if x.itemsize == 2:  # In float16 the sum, or the count, could overflow.
        return _channel_means(x.astype(np.float32)).astype(x.dtype)
    return _channel_sums(x) / _count(x)


@fused
def _variance(x: Any, mean: Any) -> Any:
    deviation = x - _along_channels(mean, x)
    deviation = deviation.astype(np.float32) if x.itemsize == 2 else deviation
    return _channel_means(deviation * deviation).astype(x.dtype, copy=False)


@fused
def _variance_shares(g: Any, out: Any, x: Any, mean: Any) -> list[Any]:
    deviation = x - _along_channels(mean, x)
    of_x = deviation * _along_channels(g * (2 / _count(x)), x)
    return [of_x, -2 * g * _channel_means(deviation)]


@fused
def _normalise(x: Any, mean: Any, variance: Any, weight: Any, bias: Any, eps: float) -> Any:
    scale = weight / np.sqrt(variance + eps)
    mean, scale, bias = (_along_channels(vector, x) for vector in (mean, scale, bias))
    return (x - mean) * scale + bias


@fused
def _normalise_shares(
    g: Any, out: Any, x: Any, mean: Any, variance: Any, weight: Any, bias: Any, eps: float
) -> list[Any]:
    variance = variance + eps
    spread = np.sqrt(variance)
    scale = weight / spread
    of_bias = _channel_sums(g)
    of_scale = _channel_sums(g * (x - _along_channels(mean, x)))
    of_variance = -0.5 * of_scale * scale / variance
    of_x = g * _along_channels(scale, x)
    return [of_x, -of_bias * scale, of_variance, of_scale / spread, of_bias]


channel_mean = builtin(
    "channel_mean",
    fused(_channel_means),
    lambda g, out, x: broadcast_to(_along_channels(g * (1 / _count(x)), x), shape=x.shape),
    flow="routing",
    reads="shapes",
)
# Each of these has one rule for all its inputs, whose gradients share a pass over the batch.
channel_variance = builtin(
    "channel_variance", _variance, _variance_shares, reads="inputs", variadic=True
)
batch_norm_op = builtin("batch_norm", _normalise, _normalise_shares, reads="inputs", variadic=True)
blend = builtin("blend", lambda old, new, keep, take: old * keep + new * take, flow="elementwise")


def batch_norm(
    input: Any,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """(input - mean) / sqrt(variance + eps) * weight + bias, for each channel of (N, C, ...).

    In training the statistics are the batch's, and the running ones move `momentum` of the way
    towards them, the variance unbiased. Otherwise the running ones are used.
    """
    leader = running_mean if weight is None else weight
    x = as_input(input, None if leader is None else as_input(leader).dtype)
    if x.ndim < 2:
        raise ShapeError(f"batch_norm got input of shape {x.shape}; it needs (N, C, ...).")
    channels, dtype = x.shape[1], x.dtype
    weight = as_bias(np.ones(channels) if weight is None else weight, channels, dtype, "weight")
    bias = as_bias(np.zeros(channels) if bias is None else bias, channels, dtype)
    if (running_mean is None) != (running_var is None) or (running_mean is None and not training):
        raise ValueError("batch_norm needs both running statistics or, in training, neither.")
    if running_mean is not None:
        mean = as_bias(running_mean, channels, dtype, "running mean")
        variance = as_bias(running_var, channels, dtype, "running variance")
    if training:
        count = _count(x)
        if count < 2:
            raise ShapeError(
                f"BatchNorm cannot train on input of shape {x.shape}: it needs more than one "
                "value for each channel. Use a larger batch, or call model.eval() to predict."
            )
        mean = apply(channel_mean, x)
        variance = apply(channel_variance, x, mean)
        if running_mean is not None and running_var is not None:
            # `blend` has no rules, so this is not recorded.
            unbiased = momentum * count / (count - 1)
            overwrite(running_mean, apply(blend, running_mean, mean, 1 - momentum, momentum))
            overwrite(running_var, apply(blend, running_var, variance, 1 - momentum, unbiased))
    return apply(batch_norm_op, x, mean, variance, weight, bias, eps=eps)
