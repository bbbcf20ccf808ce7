"""Ways to fill a weight in place. Each function returns the tensor that it was given.

A weight of shape (out, in, *kernel) has fan_in = in * prod(kernel), fan_out = out * prod(kernel).

    scheme   variance
    LeCun    1 / fan_in
    Glorot   2 / (fan_in + fan_out)    PyTorch's "xavier"
    He       2 / fan_in                PyTorch's "kaiming"
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from autograd_nn.core import ShapeError, Tensor
from autograd_nn.nn.arguments import choice
from autograd_nn.nn.convolution import Conv1d, Conv2d, ConvTranspose1d, ConvTranspose2d
from autograd_nn.nn.dense import Linear
from autograd_nn.nn.module import Module
from autograd_nn.protocols import ArrayLike
from autograd_nn.random import generator

Initializer = Callable[[Tensor], ArrayLike | None]


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with `val`."""
    return _fill(tensor, val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with 0."""
    return _fill(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with 1."""
    return _fill(tensor, 1)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Draw from a normal distribution."""
    return _fill(tensor, generator().normal(mean, std, np.shape(tensor)))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Draw uniformly between `a` and `b`."""
    return _fill(tensor, generator().uniform(a, b, np.shape(tensor)))


def lecun_normal_(tensor: Tensor) -> Tensor:
    """Normal, with variance 1 / fan_in."""
    return kaiming_normal_(tensor, nonlinearity="linear")


def lecun_uniform_(tensor: Tensor) -> Tensor:
    """Uniform, with variance 1 / fan_in."""
    return kaiming_uniform_(tensor, nonlinearity="linear")


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Normal, with variance gain² * 2 / (fan_in + fan_out)."""
    return normal_(tensor, std=gain * math.sqrt(2 / sum(fans(tensor))))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Uniform, with variance gain² * 2 / (fan_in + fan_out)."""
    return _uniform_with(tensor, std=gain * math.sqrt(2 / sum(fans(tensor))))


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Normal, with variance gain² / fan: by default 2 / fan_in. `a` is the leaky ReLU's slope."""
    return normal_(tensor, std=_kaiming_std(tensor, a, mode, nonlinearity))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Uniform, with variance gain² / fan: by default 2 / fan_in. `a` is the leaky ReLU's slope."""
    return _uniform_with(tensor, std=_kaiming_std(tensor, a, mode, nonlinearity))


glorot_normal_, glorot_uniform_ = xavier_normal_, xavier_uniform_
he_normal_, he_uniform_ = kaiming_normal_, kaiming_uniform_


def orthogonal_(tensor: Tensor, gain: float = 1) -> Tensor:
    """Orthonormal rows or columns, whichever are fewer, times `gain`. Later axes count as one."""
    shape = (len(tensor), fans(tensor)[0])
    q, r = np.linalg.qr(generator().normal(size=(max(shape), min(shape))))
    # QR's own choice of signs would favour some orthogonal matrices.
    q *= np.sign(np.diag(r)) * gain
    return _fill(tensor, (q if q.shape == shape else q.T).reshape(tensor.shape))


SCHEMES: dict[str, Initializer] = {
    "lecun_normal": lecun_normal_,
    "lecun_uniform": lecun_uniform_,
    "glorot_normal": glorot_normal_,
    "glorot_uniform": glorot_uniform_,
    "he_normal": he_normal_,
    "he_uniform": he_uniform_,
    "xavier_normal": xavier_normal_,
    "xavier_uniform": xavier_uniform_,
    "kaiming_normal": kaiming_normal_,
    "kaiming_uniform": kaiming_uniform_,
    "orthogonal": orthogonal_,
}


def initialize(model: Module, scheme: str | Initializer = "he_normal") -> Module:
    """Fill the weight of each linear and convolution layer, and zero its bias.

    `scheme` is a key of `SCHEMES`, or a function of a weight that fills it or returns its values.

    >>> from autograd_nn import nn
    >>> initialize(nn.Linear(2, 1), lambda weight: constant_(weight, 0.5))([1.0, 3.0]).item()
    2.0
    """
    fill = scheme if callable(scheme) else SCHEMES[choice("init", scheme, SCHEMES)]
    for layer in model.modules():
        if isinstance(layer, Linear | Conv1d | Conv2d | ConvTranspose1d | ConvTranspose2d):
            values = fill(layer.weight)
            if values is not None and values is not layer.weight:
                layer.weight.data = values
            if layer.bias is not None:
                zeros_(layer.bias)
    return model


def fans(weight: Tensor) -> tuple[int, int]:
    """(fan_in, fan_out): how many inputs reach one output, and how many outputs one input."""
    shape = np.shape(weight)
    if len(shape) < 2 or 0 in shape:
        raise ShapeError(
            f"Fans need a weight of shape (out, in, ...), but got {shape}. "
            "Fill a bias with zeros_ or constant_."
        )
    return math.prod(shape[1:]), shape[0] * math.prod(shape[2:])


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's standard deviation that makes up for what an activation takes."""
    slope = 0.01 if param is None else param
    convolutions = [f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3)]
    gains = dict.fromkeys(["linear", "sigmoid", *convolutions], 1.0)
    gains |= {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}
    gains["leaky_relu"] = math.sqrt(2 / (1 + slope**2))
    return gains[choice("nonlinearity", nonlinearity, gains)]


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fan = fans(tensor)[choice("mode", mode, ("fan_in", "fan_out")) == "fan_out"]
    return calculate_gain(nonlinearity, a) / math.sqrt(fan)


def _uniform_with(tensor: Tensor, std: float) -> Tensor:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std)


def _fill(tensor: Tensor, values: np.ndarray | float) -> Tensor:
    if not isinstance(tensor, Tensor):
        raise TypeError(
            f"An initialiser fills a Tensor, such as layer.weight, but got a "
            f"{type(tensor).__name__}. For a whole model use nn.init.initialize(model, scheme)."
        )
    tensor.data[...] = values
    return tensor
