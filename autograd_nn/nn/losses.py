"""Losses as modules. `functional` has the formulas."""

from __future__ import annotations

from typing import Any

from autograd_nn.core import Tensor
from autograd_nn.nn import functional as F
from autograd_nn.nn.functional.losses import check_reduction
from autograd_nn.nn.module import Module


class MSELoss(Module):
    """The mean of (input - target) ** 2."""

    def __init__(self, *, reduction: str = "mean") -> None:
        self.reduction = check_reduction(reduction)

    def forward(self, input: Any, target: Any) -> Tensor:
        return F.mse_loss(input, target, reduction=self.reduction)


class CrossEntropyLoss(Module):
    """The cross-entropy of logits against labels or probabilities."""

    weight: Tensor | None

    def __init__(
        self,
        weight: Any = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        self.register_buffer("weight", weight)
        self.ignore_index = ignore_index
        self.reduction = check_reduction(reduction)
        self.label_smoothing = label_smoothing

    def forward(self, input: Any, target: Any) -> Tensor:
        return F.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )
