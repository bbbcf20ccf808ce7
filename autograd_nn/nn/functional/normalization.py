"""Batch normalisation."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.core import ShapeError, Tensor, apply, builtin
from autograd_nn.core.primitives import widened
from autograd_nn.kernels import FUSED
from autograd_nn.nn.arguments import as_input
from autograd_nn.nn.functional.dense import as_bias
from autograd_nn.nn.functional.moments import half_moments, standardised

# The ops here pass `half_moments` on as the rows of one array, with a column for each channel.
# Row 1 is rest + spread: alone the rest is pure rounding, whose derivative no check could confirm.


def _batch_axes(x: Any) -> tuple[int, ...]:
    return (0, *range(2, x.ndim))


def _count(x: Any) -> int:
    return x.size // x.shape[1]


def _along_channels(vector: Any, x: Any) -> Any:
    return vector if x.ndim == 2 else vector.reshape(-1, *[1] * (x.ndim - 2))


def _rows(vectors: list[Any]) -> Any:
    return np.concatenate([vector.reshape(1, -1) for vector in vectors])


def _standardised(x: Any, moments: Any) -> Any:
    vectors = moments[0], moments[1] - moments[2], moments[2]
    return standardised(x, *(_along_channels(vector, x) for vector in vectors))


def _moments(x: Any, eps: float) -> Any:
    mean, rest, spread, part = half_moments(x, _batch_axes(x), eps)
    return _rows([mean, rest + spread, spread, part])


def _moments_share(g: Any, out: Any, x: Any, eps: float) -> Any:
    # The last row is 1 - eps / (2 spread)².
    of_spread, each = g[1] + g[2] + eps / 2 / out[2] / out[2] / out[2] * g[3], 0.5 / _count(x)
    of_mean, of_spread = _along_channels(g[0] * each, x), _along_channels(of_spread * each, x)
    return _standardised(x, out) * of_spread + of_mean


def _normalise(x: Any, moments: Any, weight: Any, bias: Any) -> Any:
    return _standardised(x, moments) * _along_channels(weight, x) + _along_channels(bias, x)


def _normalise_shares(g: Any, out: Any, x: Any, moments: Any, weight: Any, bias: Any) -> list[Any]:
    scale = weight / moments[2]
    of_bias = g.sum(_batch_axes(x))
    of_weight = (g * _standardised(x, moments)).sum(_batch_axes(x))
    of_mean = -of_bias * scale
    of_spread = (of_bias - of_weight) * scale
    of_moments = _rows([of_mean, of_mean, of_spread, np.zeros(scale.shape, scale.dtype)])
    return [g * _along_channels(scale * 0.5, x), of_moments, of_weight, of_bias]


@np.errstate(over="ignore")
def _blend(old: Any, moments: Any, keep: float, take: float, of_variance: bool) -> Any:
    """keep * old + take * the batch's mean or variance."""
    if of_variance:
        return old * keep + moments[3] * take * 4 * moments[2] * moments[2]
    return old * keep + moments[0] * take * 2


channel_variance = builtin("channel_variance", _moments, _moments_share, kernel=FUSED)
# One rule serves all the inputs, whose gradients share a pass over the batch.
batch_norm_op = builtin(
    "batch_norm",
    _normalise,
    _normalise_shares,
    reads="inputs",
    joint=True,
    kernel=FUSED,
    formula="(x − mean) / sqrt(variance + eps) · weight + bias, for each channel.",
    gradient="The bias gets the sum of g, and the weight that of g times the standardised x.",
)
blend = builtin("blend", _blend)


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
    towards them, the variance unbiased. Otherwise the running ones are used, and a running variance
    that has overflowed its dtype gives NaN.
    """
    # A float16 model keeps its running statistics in float32.
    is_half = getattr(input, "dtype", None) == np.float16
    leader = running_mean if weight is None and not is_half else weight
    x = as_input(input, None if leader is None else as_input(leader).dtype)
    if x.ndim < 2:
        raise ShapeError(f"batch_norm got input of shape {x.shape}; it needs (N, C, ...).")
    wide, eps = widened(x), float(eps)
    channels, dtype = x.shape[1], wide.dtype
    weight = as_bias(np.ones(channels) if weight is None else weight, channels, dtype, "weight")
    bias = as_bias(np.zeros(channels) if bias is None else bias, channels, dtype)
    if (running_mean is None) != (running_var is None) or (running_mean is None and not training):
        raise ValueError("batch_norm needs both running statistics or, in training, neither.")
    if running_mean is not None:
        mean = as_bias(running_mean, channels, dtype, "running mean")
        variance = as_bias(running_var, channels, dtype, "running variance")
    if not training:
        spread = np.sqrt(variance + eps)
        moments = np.stack([mean, spread, spread, np.zeros(channels, dtype)]) * 0.5
    elif (count := _count(x)) < 2:
        raise ShapeError(
            f"BatchNorm cannot train on input of shape {x.shape}: it needs more than one "
            "value for each channel. Use a larger batch, or call model.eval() to predict."
        )
    else:
        moments = apply(channel_variance, wide, eps=eps)
        if running_mean is not None and running_var is not None:
            # `blend` has no rules, so this is not recorded.
            unbiased = momentum * count / (count - 1)
            for old, take in ((running_mean, momentum), (running_var, unbiased)):
                new = apply(blend, old, moments, 1 - momentum, take, of_variance=old is running_var)
                old.data = as_input(new, old.dtype)
    return as_input(apply(batch_norm_op, wide, moments, weight, bias), x.dtype)
