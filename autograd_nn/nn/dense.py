"""The fully connected layer, and the layers without weights that go around it."""

from __future__ import annotations

import math

from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from autograd_nn.core import ShapeError, Tensor, as_tensor
from autograd_nn.nn import functional as F
from autograd_nn.nn.activations import InPlace
from autograd_nn.nn.arguments import probability, whole_number
from autograd_nn.nn.module import Module
from autograd_nn.nn.parameter import uniform_parameter
from autograd_nn.protocols import ArrayLike


class Linear(Module):
    """x @ weight.T + bias, from (..., in_features) to (..., out_features)."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.in_features = whole_number("in_features", in_features)
        self.out_features = whole_number("out_features", out_features)
        # With the outputs adjacent in memory, the product reads the weight where it lies.
        self.weight = uniform_parameter((out_features, in_features), in_features, dtype, (1, 0))
        self.bias = uniform_parameter((out_features,), in_features, dtype) if bias else None

    def forward(self, x: ArrayLike) -> Tensor:
        return F.linear(x, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}" + ", bias=False" * (self.bias is None)


class Flatten(Module):
    """Join the axes from `start_dim` to `end_dim`: by default, all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim = start_dim
        self.end_dim = end_dim

    def forward(self, x: ArrayLike) -> Tensor:
        x = as_tensor(x)
        shape = x.shape
        start = normalize_axis_index(self.start_dim, len(shape), "Flatten")
        stop = normalize_axis_index(self.end_dim, len(shape), "Flatten") + 1
        if start >= stop:
            raise ShapeError(f"Flatten's start_dim comes after its end_dim for shape {shape}.")
        return x.reshape((*shape[:start], math.prod(shape[start:stop]), *shape[stop:]))


class Identity(Module):
    """Gives back its input."""

    def forward(self, x: ArrayLike) -> Tensor:
        return as_tensor(x)


class Dropout(InPlace):
    """In training, zero each element with probability p and divide the rest by 1 - p."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.p = probability("The dropout probability", p)

    def forward(self, x: ArrayLike) -> Tensor:
        return F.dropout(x, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        return f"p={self.p}" + ", inplace=True" * self.inplace


class Dropout2d(Dropout):
    """Dropout of whole channels of (N, C, H, W) images, each sample's apart.

    >>> Dropout2d(1.0)([[[[1.0, 2.0]]]]).tolist()
    [[[[0.0, 0.0]]]]
    """

    def forward(self, x: ArrayLike) -> Tensor:
        return F.dropout2d(x, self.p, self.training, self.inplace)
