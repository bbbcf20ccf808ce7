"""A table of a model's layers, with their output shapes and parameter counts."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from autograd_nn.core import no_grad
from autograd_nn.nn.parameter import Parameter
from autograd_nn.random import generator

if TYPE_CHECKING:
    from autograd_nn.nn.module import Module


class Layer(NamedTuple):
    name: str
    kind: str
    output_shape: Any  # nested if the output is; None if the layer was not called
    parameters: int  # those that no earlier row has counted


@dataclass(repr=False)
class Summary:
    """A row for each call of a layer, in order. Printing it gives the table."""

    layers: list[Layer]
    parameters: int
    trainable: int
    nbytes: int

    def __repr__(self) -> str:
        rows = [("layer", "type", "output shape", "parameters")]
        for name, kind, shape, count in self.layers:
            rows.append(
                (name or "(model)", kind, "-" if shape is None else str(shape), f"{count:,}")
            )
        a, b, c, d = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = [f"{row[0]:{a}}  {row[1]:{b}}  {row[2]:{c}}  {row[3]:>{d}}" for row in rows]
        rule = "-" * len(lines[0])
        total = f"{self.parameters:,} parameters, {self.trainable:,} trainable, "
        return "\n".join([lines[0], rule, *lines[1:], rule, f"{total}{self.nbytes / 1e3:,.1f} kB"])


def summarize(model: Module, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Summary:
    # A module that only holds others has no row.
    names = {
        module: name
        for name, module in model.named_modules()
        if any(True for _ in module._own(Parameter)) or not any(True for _ in module.children())
    }
    calls = _calls(model, inputs, keywords)
    called = {module for module, _ in calls}
    calls += [(module, None) for module in names if module not in called]
    counted: set[Parameter] = set()
    layers = []
    for module, shape in calls:
        if module in names:
            new = {parameter for _, parameter in module._own(Parameter)} - counted
            counted |= new
            count = sum(parameter.size for parameter in new)
            layers.append(Layer(names[module], type(module).__name__, shape, count))
    return Summary(
        layers,
        parameters=sum(p.size for p in counted),
        trainable=sum(p.size for p in counted if p.requires_grad),
        nbytes=sum(p.nbytes for p in counted),
    )


def _calls(model: Module, inputs: Any, keywords: dict[str, Any]) -> list[tuple[Module, Any]]:
    """Each module call with its output's shape, from a pass in eval mode that leaves no trace."""
    calls = []

    def watched(module: Module, forward: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            output = forward(*args, **kwargs)
            calls.append((module, _shape_of(output)))
            return output

        return run

    with ExitStack() as undo, no_grad():
        bits = generator().bit_generator
        undo.callback(setattr, bits, "state", bits.state)
        for buffer in model.buffers():
            undo.callback(setattr, buffer, "data", buffer.detach())
        for module in list(model.modules()):
            attributes = vars(module)
            undo.callback(attributes.update, dict(attributes))
            undo.callback(attributes.clear)
            attributes.update(forward=watched(module, module.forward), training=False)
        model(*inputs, **keywords)
    return calls


def _shape_of(output: Any) -> Any:
    if isinstance(output, tuple | list):
        return [_shape_of(part) for part in output]
    if isinstance(output, dict):
        return {key: _shape_of(part) for key, part in output.items()}
    return getattr(output, "shape", ())
