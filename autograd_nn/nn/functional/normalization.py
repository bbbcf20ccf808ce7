"""Batch normalisation."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autograd_nn.core import Form, Op, ShapeError, Tensor, apply, builtin, constant
from autograd_nn.core.primitives import widened
from autograd_nn.kernels import FUSED
from autograd_nn.nn.arguments import as_input
from autograd_nn.nn.functional.dense import as_bias
from autograd_nn.nn.functional.moments import half_moments, standardised
from autograd_nn.ops.arguments import count_along
from autograd_nn.ops.batching import for_every_item
from autograd_nn.protocols import Array, ArrayLike

# The setting `axis` of these ops names the axes of x that a channel's statistics are taken over.
# The moments, the weight and the bias have the other axes.
Reduced = tuple[int, ...]


def _against(x: Array, axis: Reduced, vectors: Sequence[Array]) -> Sequence[Array]:
    """Values for each channel, shaped to broadcast against x."""
    if axis == (0,):
        return vectors
    shape = tuple([1 if i in axis else n for i, n in enumerate(x.shape)])
    return [vector.reshape(shape) for vector in vectors]


def _moments(x: Array, axis: Reduced, eps: float) -> tuple[Array, ...]:
    shape = tuple([n for i, n in enumerate(x.shape) if i not in axis])
    return tuple([moment.reshape(shape) for moment in half_moments(x, axis, eps)])


def _moments_share(
    g: Sequence[Array | None], out: Sequence[Array], x: Array, axis: Reduced, eps: float
) -> Array:
    each, blank = 0.5 / count_along(x.shape, axis), out[0]
    shares = [np.zeros(blank.shape, blank.dtype) if part is None else part * each for part in g]
    of_mean, of_spread, *moments = _against(x, axis, [*shares, out[0], out[1], constant(out[2])])
    return standardised(x, *moments) * of_spread + of_mean


def _normalise(x: Array, *vectors: Array, axis: Reduced) -> Array:
    *moments, weight, bias = _against(x, axis, vectors)
    return standardised(x, *moments) * weight + bias


def _normalise_shares(g: Array, out: None, x: Array, *vectors: Array, axis: Reduced) -> list[Array]:
    mean, spread, rest, weight, _ = vectors
    scale = weight / spread
    factor, *moments = _against(x, axis, [scale * 0.5, mean, spread, rest])
    of_bias, of_weight = g.sum(axis), (g * standardised(x, *moments)).sum(axis)
    of_mean = -of_bias * scale
    return [g * factor, of_mean, -of_weight * scale, of_mean, of_weight, of_bias]


@np.errstate(over="ignore")
def _blend(old_mean: Array, old_var: Array, *inputs: Array) -> tuple[Array, Array]:
    """The running statistics, moved by `momentum` and by `unbiased` towards the batch's."""
    mean, spread, part, momentum, unbiased = inputs
    return (
        old_mean * (1 - momentum) + mean * (momentum * 2),
        old_var * (1 - momentum) + part * (unbiased * 4) * spread * spread,
    )


# The mean and the spread of x / 2. The other two of `half_moments` have no derivative.
channel_moments = builtin(
    "channel_moments",
    _moments,
    _moments_share,
    form=Form.ALONG_AXIS,
    outputs=2,
    residuals=2,
    kernel=FUSED,
    formula="Half of each channel's mean, and half of its sqrt(variance + eps).",
    gradient="Each element gets an equal part of the mean's g, and of the other's by its distance.",
)
# One rule serves all the inputs, whose gradients share a pass over the batch.
batch_norm_op: Op = builtin(
    "batch_norm",
    _normalise,
    _normalise_shares,
    reads="inputs",
    joint=True,
    reach=lambda used, x, *vectors, axis: [used, *[used.any(axis)] * len(vectors)],
    batch=lambda batched, *inputs, axis: batch_norm_op(
        *for_every_item(batched, inputs), axis=tuple([i + 1 for i in axis])
    ),
    kernel=FUSED,
    formula="(x − mean) / sqrt(variance + eps) · weight + bias, for each channel.",
    gradient="The bias gets the sum of g, and the weight that of g times the standardised x.",
)
blend = builtin("blend", _blend, outputs=2)


def batch_norm(
    input: ArrayLike,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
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
    if running_mean is not None and running_var is not None:
        mean = as_bias(running_mean, channels, dtype, "running mean")
        variance = as_bias(running_var, channels, dtype, "running variance")
    axis = (0, *range(2, x.ndim))
    if not training:
        mean, spread = mean * 0.5, np.sqrt(variance + eps) * 0.5
        rest = spread.detach() * 0  # NaN for a variance of inf, which would give plausible zeros
    elif (count := count_along(x.shape, axis)) < 2:
        raise ShapeError(
            f"BatchNorm cannot train on input of shape {x.shape}: it needs more than one "
            "value for each channel. Use a larger batch, or call model.eval() to predict."
        )
    else:
        mean, spread, rest, part = apply(channel_moments, wide, axis=axis, eps=eps)
        rest = rest.detach()
        if running_mean is not None and running_var is not None:
            # `blend` has no rules, so this is not recorded.
            running, unbiased = (running_mean, running_var), momentum * count / (count - 1)
            blended = apply(blend, *running, mean, spread, part, momentum, unbiased)
            for old, new in zip(running, blended, strict=True):
                old.data = as_input(new, old.dtype)
    out = apply(batch_norm_op, wide, mean, spread, rest, weight, bias, axis=axis)
    return as_input(out, x.dtype)
