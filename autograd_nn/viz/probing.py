"""Running a model to look inside it, and leaving no trace."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from threading import get_ident
from typing import Any

import numpy as np

from autograd_nn.core import Tensor, no_grad
from autograd_nn.nn import Module
from autograd_nn.nn.module import evaluating as in_eval_mode
from autograd_nn.nn.normalization import BatchNorm
from autograd_nn.random import generator, own_stream


@contextmanager
def undisturbed(model: Any, evaluating: bool = False) -> Iterator[None]:
    """Record nothing, and then put back the random state and a module's attributes and buffers."""
    with ExitStack() as stack:
        stack.enter_context(no_grad())
        stack.enter_context(own_stream(deepcopy(generator())))
        stack.callback(np.random.set_state, np.random.get_state())
        if isinstance(model, Module):
            if evaluating:
                stack.enter_context(in_eval_mode(model))
            for part in model.modules():
                stack.callback(_restore, vars(part), dict(vars(part)))
                # Statistics that this pass leaves alone may be moving in a thread that trains.
                if part.training or not isinstance(part, BatchNorm):
                    for _, buffer in part._own_buffers():
                        stack.callback(setattr, buffer, "data", buffer.detach())
        yield


def _restore(attributes: dict[str, Any], saved: dict[str, Any]) -> None:
    """Never empties `attributes`, which another thread may be reading."""
    attributes.update(saved)
    for name in attributes.keys() - saved.keys():
        del attributes[name]


def layer_outputs(model: Module, x: Any, layers: Any, evaluating: bool) -> dict[str, np.ndarray]:
    """What `layers` give during `model(x)`, by name and class, in the order of the calls.

    `layers` is a name, a module, a class of modules, or a list of those.
    """
    outputs: dict[str, np.ndarray] = {}

    def recording(label: str, forward: Callable[..., Any]) -> Callable[..., Any]:
        calls, thread = 0, get_ident()

        def record(*args: Any, **kwargs: Any) -> Any:
            nonlocal calls
            if get_ident() != thread:
                return forward(*args, **kwargs)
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
