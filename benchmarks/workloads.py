"""The networks that are timed, as lists of layers that each library builds in its own way."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np


class Workload(NamedTuple):
    input_shape: tuple[int, ...]  # with the batch
    layers: list[tuple[Any, ...]]  # a class name of torch.nn and its arguments
    optimizer: str | None  # None for inference
    loss: str = "cross_entropy"


RELU, POOL, FLATTEN = ("ReLU",), ("MaxPool2d", 2), ("Flatten",)


def mlp(*sizes: int, between: Any = lambda width: [RELU]) -> list[tuple[Any, ...]]:
    layers: list[tuple[Any, ...]] = []
    for inputs, outputs in pairwise(sizes[:-1]):
        layers += [("Linear", inputs, outputs), *between(outputs)]
    return [*layers, ("Linear", *sizes[-2:])]


def conv(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, padding: int = 1, groups: int = 1
) -> Any:
    return ("Conv2d", inputs, outputs, size, stride, padding, 1, groups)


SIMPLE_CNN = [conv(1, 30, 5, padding=0), RELU, POOL, FLATTEN, *mlp(4320, 100, 10)]
DEEP_CNN = [
    *(conv(1, 16), RELU, conv(16, 16), RELU, POOL),
    *(conv(16, 32), RELU, conv(32, 32, padding=2), RELU, POOL),
    *(conv(32, 64), RELU, conv(64, 64), RELU, POOL),
    *(FLATTEN, *mlp(1024, 50, 10)),
]

MAIN = {
    "tiny": Workload((32, 2), mlp(2, 16, 16, 3), "Adam"),
    "two_layer": Workload((100, 784), mlp(784, 50, 10), "SGD"),
    "bn_mlp": Workload(
        (128, 784),
        mlp(784, 100, 100, 100, 100, 10, between=lambda width: [("BatchNorm1d", width), RELU]),
        "Adam",
    ),
    "wide": Workload((128, 784), mlp(784, 512, 512, 10), "Adam"),
    "simple_cnn": Workload((100, 1, 28, 28), SIMPLE_CNN, "Adam"),
    "deep_cnn": Workload((100, 1, 28, 28), DEEP_CNN, "Adam"),
}

# These were fixed before any tuning, to show whether the speed carries over to other networks.
_COLOUR_CNN = [
    *(conv(3, 24, 5, padding=2), RELU, POOL, conv(24, 48), RELU, POOL),
    *(FLATTEN, *mlp(3072, 120, 10)),
]
_BN = ("BatchNorm2d", 32)
HELD_OUT = {
    "colour_cnn": Workload((64, 3, 32, 32), _COLOUR_CNN, "Adam"),
    "residual": Workload(
        (32, 3, 32, 32),
        [
            *(conv(3, 32, stride=2), _BN, RELU),
            ("Residual", [conv(32, 32), _BN, RELU, conv(32, 32), _BN]),
            *(RELU, ("AvgPool2d", 4), FLATTEN, ("Linear", 512, 10)),
        ],
        "SGD",
    ),
    "separable": Workload(
        (32, 3, 40, 40),
        [
            *(conv(3, 20, 7, 2, 3), RELU, conv(20, 20, groups=20), RELU, conv(20, 40, 1, 1, 0)),
            *(RELU, conv(40, 40, stride=2, groups=40), RELU, conv(40, 72, 1, 1, 0), RELU),
            *(("AvgPool2d", 10), FLATTEN, ("Linear", 72, 10)),
        ],
        "Adam",
    ),
    "autoencoder": Workload(
        (256, 300),
        [*mlp(300, 200, 40, 200, 300, between=lambda width: [("Tanh",)]), ("Sigmoid",)],
        "Adam",
        "mse_loss",
    ),
    "infer_1": Workload((1, 3, 32, 32), _COLOUR_CNN, None),
    "infer_1000": Workload((1000, 1, 28, 28), SIMPLE_CNN, None),
}
WORKLOADS = MAIN | HELD_OUT
LEARNING_RATES = {"SGD": 0.01, "Adam": 0.001}


def build(nn: Any, layers: list[tuple[Any, ...]]) -> Any:
    """The network in `nn`, which is ours or PyTorch's."""

    class Residual(nn.Module):
        def __init__(self, inner: list[tuple[Any, ...]]) -> None:
            super().__init__()
            self.inner = build(nn, inner)

        def forward(self, x: Any) -> Any:
            return x + self.inner(x)

    classes = {"Residual": Residual}
    return nn.Sequential(
        *((classes.get(name) or getattr(nn, name))(*args) for name, *args in layers)
    )


def initial_weights(layers: list[tuple[Any, ...]], prefix: str = "") -> dict[str, np.ndarray]:
    """The same He-scaled weights for every library, under PyTorch's keys."""
    weights = {}
    for i, (name, *args) in enumerate(layers):
        rng = np.random.default_rng([len(prefix), i])
        if name == "Residual":
            weights |= initial_weights(args[0], f"{prefix}{i}.inner.")
        elif name.startswith("BatchNorm"):
            weights[f"{prefix}{i}.weight"] = np.ones(args[0], np.float32)
            weights[f"{prefix}{i}.bias"] = np.zeros(args[0], np.float32)
        elif name in ("Linear", "Conv2d"):
            shape = (
                args[1::-1] if name == "Linear" else [args[1], args[0] // args[6], *[args[2]] * 2]
            )
            scale = np.float32(2 / np.prod(shape[1:])) ** 0.5
            weights[f"{prefix}{i}.weight"] = rng.standard_normal(shape, np.float32) * scale
            weights[f"{prefix}{i}.bias"] = np.zeros(args[1], np.float32)
    return weights


def batches(workload: Workload, count: int = 4) -> list[tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(0)
    inputs = rng.random((count, *workload.input_shape), np.float32)
    if workload.loss == "mse_loss":
        return [(x, x) for x in inputs]
    return [(x, rng.integers(workload.layers[-1][2], size=len(x))) for x in inputs]
