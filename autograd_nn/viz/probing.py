"""Running a model to look inside it, and leaving no trace."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from autograd_nn.core import Tensor
from autograd_nn.nn import Module
from autograd_nn.nn.hooks import watching
from autograd_nn.nn.module import undisturbed
from autograd_nn.protocols import ArrayLike

Layer = str | Module | type[Module]
Layers = Layer | Sequence[Layer]


def layer_outputs(
    model: Module, x: ArrayLike, layers: Layers, evaluating: bool
) -> dict[str, np.ndarray]:
    """What `layers` give during `model(x)`, by name and class, in the order of the calls."""
    labels = {layer: label_of(name, layer) for name, layer in _chosen(model, layers).items()}
    calls: Counter[Module] = Counter()
    outputs: dict[str, np.ndarray] = {}

    def keep(layer: Module, output: object) -> None:
        count = calls[layer] = calls[layer] + 1
        if isinstance(output, Tensor):
            outputs[labels[layer] + f", call {count}" * (count > 1)] = output.numpy()

    with watching(labels, keep), undisturbed(model, evaluating):
        model(x)
    if not outputs:
        raise ValueError("None of the chosen layers gave a Tensor when the model ran.")
    return outputs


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
