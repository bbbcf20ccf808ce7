"""Batch normalisation."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.core import ShapeError, Tensor, apply, builtin, no_grad
from autograd_nn.kernels import fused, fused_sum
from autograd_nn.kernels.loops import identity
from autograd_nn.nn.arguments import as_input
from autograd_nn.nn.functional.dense import as_bias


def _along_channels(vector: Any, x: Any) -> Any:
    return vector if x.ndim == 2 else vector.reshape(-1, *[1] * (x.ndim - 2))


def _channel_sum(formula: Any, x: Any, *others: Any) -> Any:
    """The formula's sum over every axis but the channels'."""
    return fused_sum(formula, x, *others, axis=(0, *range(2, x.ndim))).reshape(-1)


def _channel_average(formula: Any, x: Any, *others: Any) -> Any:
    if x.dtype == np.float16:  # The sum, or the count, could overflow.
        return _channel_average(formula, x.astype(np.float32), *others).astype(np.float16)
    return _channel_sum(formula, x, *others) / _count(x)


def _count(x: Any) -> int:
    return x.size // x.shape[1]


def _deviation(x: Any, mean: Any) -> Any:
    return x - mean


def _squared_deviation(x: Any, mean: Any) -> Any:
    deviation = x - mean
    return deviation * deviation


def _weighted_deviation(x: Any, mean: Any, weight: Any) -> Any:
    return (x - mean) * weight


_scale_deviation = fused(_weighted_deviation)
_scale = fused(lambda g, scale: g * scale)
_rescale = fused(lambda x, mean, scale, bias: (x - mean) * scale + bias)

channel_mean = builtin(
    "channel_mean",
    lambda x: _channel_average(identity, x),
    lambda g, out, x: np.broadcast_to(_along_channels(g * (1 / _count(x)), x), x.shape),
    flow="routing",
    reads="shapes",
)
channel_variance = builtin(
    "channel_variance",
    lambda x, mean: _channel_average(_squared_deviation, x, _along_channels(mean, x)),
    lambda g, out, x, mean: _scale_deviation(
        x, _along_channels(mean, x), _along_channels(g * (2 / _count(x)), x)
    ),
    lambda g, out, x, mean: -2 * g * _channel_average(_deviation, x, _along_channels(mean, x)),
    reads="inputs",
)


def _normalise(x: Any, mean: Any, variance: Any, weight: Any, bias: Any, eps: float) -> Any:
    scale = weight / np.sqrt(variance + eps)
    return _rescale(x, *(_along_channels(vector, x) for vector in (mean, scale, bias)))


def _normalise_shares(
    g: Any, out: Any, x: Any, mean: Any, variance: Any, weight: Any, bias: Any, eps: float
) -> list[Any]:
    variance = variance + eps
    spread = np.sqrt(variance)
    scale = weight / spread
    of_bias = _channel_sum(identity, g)
    of_scale = _channel_sum(_weighted_deviation, x, _along_channels(mean, x), g)
    of_variance = -0.5 * of_scale * scale / variance
    of_x = _scale(g, _along_channels(scale, x))
    return [of_x, -of_bias * scale, of_variance, of_scale / spread, of_bias]


# One rule for all five inputs, as their gradients share two sums over the batch.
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
            with no_grad():
                unbiased = momentum * count / (count - 1)
                running_mean[...] = apply(blend, running_mean, mean, 1 - momentum, momentum)
                running_var[...] = apply(blend, running_var, variance, 1 - momentum, unbiased)
    return apply(batch_norm_op, x, mean, variance, weight, bias, eps=eps)
