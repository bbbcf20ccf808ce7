"""Running a model to look inside it, and leaving no trace."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from autograd_nn.core import Tensor
from autograd_nn.core.mode import Interceptor, intercept
from autograd_nn.nn import Module
from autograd_nn.nn.module import undisturbed
from autograd_nn.protocols import ArrayLike

Layer = str | Module | type[Module]
Layers = Layer | Sequence[Layer]


class _Outputs(Interceptor):
    """Keeps what the labelled layers give."""

    def __init__(self, layers: Mapping[str, Module]) -> None:
        # A checkpointed or compiled module shares its attribute dict with the plain one.
        self._labels = {id(vars(layer)): label_of(name, layer) for name, layer in layers.items()}
        self._calls: Counter[str] = Counter()
        self.arrays: dict[str, np.ndarray] = {}

    def after_module(self, module: Module, result: object) -> None:
        if label := self._labels.get(id(vars(module))):
            calls = self._calls[label] = self._calls[label] + 1
            if isinstance(result, Tensor):
                self.arrays[label if calls == 1 else f"{label}, call {calls}"] = result.numpy()


def layer_outputs(
    model: Module, x: ArrayLike, layers: Layers, evaluating: bool
) -> dict[str, np.ndarray]:
    """What `layers` give during `model(x)`, by name and class, in the order of the calls."""
    outputs = _Outputs(_chosen(model, layers))
    with undisturbed(model, evaluating), intercept(outputs):
        model(x)
    if not outputs.arrays:
        raise ValueError("None of the chosen layers gave a Tensor when the model ran.")
    return outputs.arrays


def label_of(name: str, layer: Module) -> str:
    return f"{name} {type(layer).__name__}".strip()


def _chosen(model: Module, layers: Layers) -> dict[str, Module]:
    named = dict(model.named_modules())
    chosen: dict[str, Module] = {}
    for wanted in layers if isinstance(layers, list | tuple) else [layers]:
        found = {
            name: layer
            for name, layer in named.items()
            if wanted in (name, layer) or (isinstance(wanted, type) and isinstance(layer, wanted))
        }
        if not found:
            raise ValueError(
                f"{type(model).__name__} has no layer {wanted!r}. Give a module, a class such as "
                f"nn.ReLU, or one of the names {[name for name in named if name]}."
            )
        chosen |= found
    return chosen
