"""The estimators' losses. They hold no estimator, so a step that uses one can be replayed."""

from __future__ import annotations

import numpy as np
from scipy import special

from autograd_nn.core import Tensor
from autograd_nn.nn import functional as F
from autograd_nn.nn.functional.losses import reduce_loss


def mean_loss(
    activation: str, output: Tensor, target: Tensor, weights: Tensor | None = None
) -> Tensor:
    """The loss that goes with an output activation, of the values before it."""
    if weights is None:
        return _losses(activation, output, target, "batchmean")
    losses = _losses(activation, output, target, "none")
    return (losses * (weights if losses.ndim == 1 else weights[:, None])).sum() / len(losses)


def _losses(activation: str, output: Tensor, target: Tensor, reduction: str) -> Tensor:
    if activation == "softmax":
        return F.cross_entropy(output, target, reduction=reduction.removeprefix("batch"))
    if activation == "logistic":  # The labels' losses add up, as their probabilities multiply.
        return F.binary_cross_entropy_with_logits(output, target, reduction=reduction)
    if activation == "identity":
        return F.half_sum_of_squares(output, target, reduction=reduction)
    # Half the Poisson deviance, written in the log of the prediction.
    counts = target.numpy()
    offset = special.xlogy(counts, counts) - counts
    return reduce_loss(np.exp(output) - target * output + offset, reduction)
