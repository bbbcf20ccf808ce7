"""Activations as layers. `functional` has the formulas."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn.core import Tensor
from autograd_nn.nn import functional as F
from autograd_nn.nn.module import Module
from autograd_nn.nn.parameter import Parameter
from autograd_nn.protocols import ArrayLike


class InPlace(Module):
    """A layer that, with `inplace`, gives its input Tensor the result's values and returns it."""

    inplace = False

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def extra_repr(self) -> str:
        return "inplace=True" * self.inplace


class ReLU(InPlace):
    """max(x, 0)."""

    def forward(self, x: ArrayLike) -> Tensor:
        return F.relu(x, self.inplace)


class Sigmoid(Module):
    """1 / (1 + exp(-x))."""

    def forward(self, x: ArrayLike) -> Tensor:
        return F.sigmoid(x)


class Tanh(Module):
    """tanh(x)."""

    def forward(self, x: ArrayLike) -> Tensor:
        return F.tanh(x)


class Step(Module):
    """1 where x > 0, and 0 elsewhere."""

    def forward(self, x: ArrayLike) -> Tensor:
        return F.step(x)


class ReLU6(InPlace):
    """min(max(x, 0), 6)."""

    def forward(self, x: ArrayLike) -> Tensor:
        return F.relu6(x, self.inplace)


class LeakyReLU(InPlace):
    """x where x > 0, and negative_slope * x elsewhere."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = negative_slope

    def forward(self, x: ArrayLike) -> Tensor:
        return F.leaky_relu(x, self.negative_slope, self.inplace)


class PReLU(Module):
    """A leaky ReLU that learns its slope: one in all, or one for each channel."""

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, *, dtype: DTypeLike | None = None
    ) -> None:
        self.weight = Parameter(np.full(num_parameters, init), dtype=dtype)

    def forward(self, x: ArrayLike) -> Tensor:
        return F.prelu(x, self.weight)


class ELU(InPlace):
    """x where x > 0, and alpha * (exp(x) - 1) elsewhere."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    def forward(self, x: ArrayLike) -> Tensor:
        return F.elu(x, self.alpha, self.inplace)


class SELU(InPlace):
    """An ELU, scaled so that it keeps a mean of 0 and a variance of 1."""

    def forward(self, x: ArrayLike) -> Tensor:
        return F.selu(x, self.inplace)


class GELU(Module):
    """x * Φ(x), with Φ the standard normal's distribution function."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, x: ArrayLike) -> Tensor:
        return F.gelu(x, self.approximate)


class SiLU(InPlace):
    """x * sigmoid(x)."""

    def forward(self, x: ArrayLike) -> Tensor:
        return F.silu(x, self.inplace)


class Mish(InPlace):
    """x * tanh(softplus(x))."""

    def forward(self, x: ArrayLike) -> Tensor:
        return F.mish(x, self.inplace)


class Softplus(Module):
    """log(1 + exp(beta * x)) / beta."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self.beta = beta
        self.threshold = threshold

    def forward(self, x: ArrayLike) -> Tensor:
        return F.softplus(x, self.beta, self.threshold)


class LogSigmoid(Module):
    """log(sigmoid(x))."""

    def forward(self, x: ArrayLike) -> Tensor:
        return F.logsigmoid(x)


class Softmax(Module):
    """exp(x) / sum(exp(x)) along the axis `dim`."""

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, x: ArrayLike) -> Tensor:
        return F.softmax(x, self.dim)


class LogSoftmax(Softmax):
    """log(softmax(x)) along the axis `dim`."""

    def forward(self, x: ArrayLike) -> Tensor:
        return F.log_softmax(x, self.dim)
