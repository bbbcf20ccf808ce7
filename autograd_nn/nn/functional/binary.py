"""Binary cross-entropy, of probabilities or of logits. `reduction` is as in `losses`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd_nn.core import Tensor, apply, builtin, value_of
from autograd_nn.kernels import fused
from autograd_nn.nn.arguments import as_input, check_broadcasts
from autograd_nn.nn.functional.losses import matched, reduce_loss
from autograd_nn.nn.functional.rectifiers import exp_of_negatives
from autograd_nn.ops.special import softplus

_LOWEST_LOG = -100.0


def _ends(p: Any) -> tuple[Any, Any]:
    """Where p counts as 0, and where as 1."""
    # Below the smallest normal number, the slope 1 / p would overflow.
    return p < max(math.exp(_LOWEST_LOG), float(np.finfo(p.dtype).tiny)), p == 1


def _logs(p: Any) -> tuple[Any, Any]:
    """log(p) and log(1 - p)."""
    is_zero, is_one = _ends(p)
    return (
        np.where(is_zero, _LOWEST_LOG, np.log(np.where(is_zero, 1, p))),
        np.where(is_one, _LOWEST_LOG, np.log1p(-np.where(is_one, 0, p))),
    )


@fused
def _entropy(p: Any, target: Any) -> Any:
    log_p, log_rest = _logs(p)
    return (target - 1) * log_rest - target * log_p


@fused
def _probability_share(g: Any, out: Any, p: Any, target: Any) -> Any:
    # A log that has been cut off is flat, which dividing by inf gives.
    is_zero, is_one = _ends(p)
    of_rest = g * (1 - target) / np.where(is_one, np.inf, 1 - p)
    return of_rest - g * target / np.where(is_zero, np.inf, p)


@fused
def _target_share(g: Any, out: Any, p: Any, target: Any) -> Any:
    log_p, log_rest = _logs(p)
    return g * (log_rest - log_p)


of_probabilities = builtin(
    "binary_cross_entropy",
    _entropy,
    _probability_share,
    _target_share,
    flow="elementwise",
    reads="inputs",
)


@fused
def _logit_share(g: Any, out: Any, x: Any, target: Any) -> Any:
    # sigmoid(x) - target, in a form that keeps its digits as the sigmoid nears the target.
    small, rest = exp_of_negatives(x), 1 - target
    return g * (np.where(x > 0, rest - target * small, rest * small - target) / (1 + small))


of_logits = builtin(
    "binary_cross_entropy_with_logits",
    fused(lambda x, target: np.where(x > 0, 1 - target, -target) * x + np.log1p(np.exp(-abs(x)))),
    _logit_share,
    fused(lambda g, out, x, target: -g * x),
    flow="elementwise",
    reads="inputs",
)


def binary_cross_entropy(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean"
) -> Tensor:
    """-weight * (t * log(p) + (1 - t) * log(1 - p)), for probabilities p. log(0) counts as -100.

    After a sigmoid, prefer `binary_cross_entropy_with_logits`, which cannot saturate.
    """
    p, target = matched("binary_cross_entropy", input, target)
    for name, values in (("predictions", value_of(p)), ("targets", value_of(target))):
        if values.min(initial=0) < 0 or values.max(initial=0) > 1:
            advice = " For raw scores use binary_cross_entropy_with_logits."
            raise ValueError(
                f"binary_cross_entropy needs {name} between 0 and 1, but they run from "
                f"{values.min():g} to {values.max():g}.{advice * (name == 'predictions')}"
            )
    losses = apply(of_probabilities, p, target)
    return reduce_loss(_weighted(losses, weight, "weight"), reduction)


def binary_cross_entropy_with_logits(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    reduction: str = "mean",
    pos_weight: Any = None,
) -> Tensor:
    """The binary cross-entropy of sigmoid(input), finite and accurate for any logit.

    `pos_weight` multiplies the term of the positive class.
    """
    logits, target = matched("binary_cross_entropy_with_logits", input, target)
    if pos_weight is None:
        losses = apply(of_logits, logits, target)
    else:
        of_positives = _weighted(target * softplus(-logits), pos_weight, "pos_weight")
        losses = of_positives + (1 - target) * softplus(logits)
    return reduce_loss(_weighted(losses, weight, "weight"), reduction)


def _weighted(losses: Any, weight: Any, name: str) -> Tensor:
    if weight is None:
        return losses
    weight = as_input(weight, losses.dtype)
    check_broadcasts(name, weight.shape, losses.shape)
    return losses * weight
