"""Whole models in one line."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from itertools import pairwise

from numpy.typing import DTypeLike

from autograd_nn.core import ShapeError, Tensor
from autograd_nn.nn import activations
from autograd_nn.nn.arguments import choice, probability
from autograd_nn.nn.containers import ModuleList, Sequential
from autograd_nn.nn.dense import Dropout, Identity, Linear
from autograd_nn.nn.init import Initializer, initialize
from autograd_nn.nn.module import Module
from autograd_nn.nn.normalization import BatchNorm1d

Activation = str | type[Module] | Callable[[Tensor], object]
ACTIVATIONS: dict[str, type[Module]] = {
    "relu": activations.ReLU,
    "sigmoid": activations.Sigmoid,
    "tanh": activations.Tanh,
    "leaky_relu": activations.LeakyReLU,
    "elu": activations.ELU,
    "selu": activations.SELU,
    "gelu": activations.GELU,
    "silu": activations.SiLU,
    "mish": activations.Mish,
    "softplus": activations.Softplus,
    "step": activations.Step,
    "identity": Identity,
}


class MLP(Sequential):
    """Linear layers of the given sizes, from the input's to the output's, which has no activation.

    Each hidden layer is Linear, BatchNorm1d if asked for, the activation, and Dropout if asked for.

    Args:
        activation: A key of `ACTIVATIONS`, a Module or its class, or a function of a tensor.
        init: A key of `nn.init.SCHEMES`, or a function that fills a weight in place; biases then
            start at zero. None keeps Linear's own initialisation.
        output_bias: Whether the last layer has a bias.

    >>> MLP([784, 50, 10])
    MLP(
      (0): Linear(784, 50)
      (1): ReLU()
      (2): Linear(50, 10)
    )
    """

    def __init__(
        self,
        sizes: Iterable[int],
        activation: Activation = "relu",
        *,
        batch_norm: bool = False,
        dropout: float = 0.0,
        init: str | Initializer | None = "he_normal",
        output_bias: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        listed = list(sizes) if isinstance(sizes, Iterable) else []
        if len(listed) < 2:
            raise ValueError(
                f"MLP needs a list of sizes from input to output, such as [784, 100, 10], "
                f"but got {sizes!r}."
            )
        template = _as_module(activation)
        probability("dropout", dropout)
        super().__init__()
        for inputs, outputs in pairwise(listed[:-1]):
            self.append(Linear(inputs, outputs, dtype=dtype))
            if batch_norm:
                self.append(BatchNorm1d(outputs, dtype=dtype))
            self.append(copy.deepcopy(template))
            if dropout:
                self.append(Dropout(dropout))
        self.append(Linear(listed[-2], listed[-1], output_bias, dtype=dtype))
        if init is not None:
            initialize(self, init)
        if dtype is not None:
            self.astype(dtype)  # An activation may have parameters too.


class Lambda(Module):
    """A function of one tensor, as a layer."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function

    def forward(self, x: object) -> object:
        return self.function(x)

    def extra_repr(self) -> str:
        return getattr(self.function, "__name__", "")


def _as_module(activation: Activation) -> Module:
    if not callable(activation):
        activation = ACTIVATIONS[choice("activation", activation, ACTIVATIONS)]
    if isinstance(activation, type):
        return activation()
    return activation if isinstance(activation, Module) else Lambda(activation)


class Ensemble(ModuleList):
    """The mean of several models' outputs. End each in Softmax to average probabilities."""

    def __init__(self, models: Iterable[Module]) -> None:
        if isinstance(models, Sequential):
            raise TypeError("Ensemble takes a list of models, but got one model. Write [a, b].")
        super().__init__(models)
        if not len(self):
            raise ValueError("An Ensemble needs at least one model.")

    def forward(self, *inputs: object) -> Tensor:
        first, *rest = outputs = [model(*inputs) for model in self]
        if any(output.shape != first.shape for output in rest):
            shapes = [output.shape for output in outputs]
            raise ShapeError(f"An Ensemble's models must agree in shape, but gave {shapes}.")
        return sum(rest, first) / len(outputs)

    def _part(self, items: dict[str, Module]) -> Ensemble:
        return Ensemble(items.values())
