"""Losses that compare a prediction with a target of the same shape."""

from __future__ import annotations

from typing import Any

from autograd_nn.core import ShapeError, Tensor
from autograd_nn.nn.arguments import as_input


def check_reduction(reduction: str) -> str:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'reduction must be "mean", "sum" or "none", but got {reduction!r}.')
    return reduction


def reduce_loss(losses: Tensor, reduction: str) -> Tensor:
    if check_reduction(reduction) == "none":
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()


def matched(loss: str, input: Any, target: Any) -> tuple[Tensor, Tensor]:
    """Both as Tensors of the prediction's dtype. Broadcasting them would compare every pair."""
    prediction = as_input(input)
    target = as_input(target, prediction.dtype)
    if prediction.shape != target.shape:
        raise ShapeError(
            f"{loss} got a prediction of shape {prediction.shape} and a target of shape "
            f"{target.shape}; they must be the same. Reshape one of them."
        )
    return prediction, target


def mse_loss(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    """(input - target) ** 2."""
    prediction, target = matched("mse_loss", input, target)
    return reduce_loss((prediction - target) ** 2, reduction)
