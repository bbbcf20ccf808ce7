"""Running a model to look inside it, and leaving no trace."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from autograd_nn.core import Tensor, generator, no_grad
from autograd_nn.nn import Module


@contextmanager
def undisturbed(model: Any, evaluating: bool = False) -> Iterator[None]:
    """Record nothing, and then put back the random state and a module's mode and buffers."""
    is_module = isinstance(model, Module)
    buffers = [(buffer, buffer.detach()) for buffer in model.buffers()] if is_module else []
    attributes = [(vars(part), dict(vars(part))) for part in model.modules()] if is_module else []
    streams = generator().bit_generator.state, np.random.get_state()
    try:
        if is_module and evaluating:
            model.eval()
        with no_grad():
            yield
    finally:
        generator().bit_generator.state = streams[0]
        np.random.set_state(streams[1])
        for buffer, value in buffers:
            buffer.data = value
        for present, saved in attributes:
            present.clear()
            present.update(saved)


def layer_outputs(model: Module, x: Any, layers: Any, evaluating: bool) -> dict[str, np.ndarray]:
    """What `layers` give during `model(x)`, by name and class, in the order of the calls.

    `layers` is a name, a module, a class of modules, or a list of those.
    """
    outputs: dict[str, np.ndarray] = {}

    def recording(label: str, forward: Callable[..., Any]) -> Callable[..., Any]:
        calls = 0

        def record(*args: Any, **kwargs: Any) -> Any:
            nonlocal calls
            calls += 1
            out = forward(*args, **kwargs)
            if isinstance(out, Tensor):
                outputs[label if calls == 1 else f"{label}, call {calls}"] = out.numpy()
            return out

        return record

    with undisturbed(model, evaluating):
        for name, layer in _chosen(model, layers).items():
            vars(layer)["forward"] = recording(label_of(name, layer), layer.forward)
        model(x)
    if not outputs:
        raise ValueError("None of the chosen layers gave a Tensor when the model ran.")
    return outputs


def label_of(name: str, layer: Module) -> str:
    return f"{name} {type(layer).__name__}".strip()


def _chosen(model: Module, layers: Any) -> dict[str, Module]:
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
