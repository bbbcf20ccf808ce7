"""A table of a model's layers, with their output shapes and parameter counts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from autograd_nn import tree
from autograd_nn.nn.parameter import Parameter
from autograd_nn.tree import Tree


class Part(Protocol):
    """What a summary asks of a Module."""

    def children(self) -> Iterable[object]: ...
    def named_parameters(self, *, recurse: bool) -> Iterable[tuple[str, Parameter]]: ...


class Layer(NamedTuple):
    name: str
    kind: str
    output_shape: Tree  # nested if the output is; None if there was none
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


class Calls(list[tuple[int, Tree]]):
    """Each call of a module, as its key and its output's shape."""

    def add(self, module: Part, output: Tree) -> None:
        self.append((_key(module), _shape_of(output)))


def summarize(named_parts: Iterable[tuple[str, Part]], calls: Calls) -> Summary:
    """The summary of a model that has these modules, and made these calls."""
    rows: dict[int, tuple[str, str, set[Parameter]]] = {}
    for name, part in named_parts:
        own = {parameter for _, parameter in part.named_parameters(recurse=False)}
        if own or not list(part.children()):  # A module that only holds others has no row.
            rows.setdefault(_key(part), (name, type(part).__name__, own))
    called = dict(calls)
    counted: set[Parameter] = set()
    layers = []
    for key, shape in [*calls, *[(key, None) for key in rows if key not in called]]:
        if key in rows:
            name, kind, own = rows[key]
            layers.append(Layer(name, kind, shape, sum(p.size for p in own - counted)))
            counted |= own
    return Summary(
        layers,
        parameters=sum(p.size for p in counted),
        trainable=sum(p.size for p in counted if p.requires_grad),
        nbytes=sum(p.nbytes for p in counted),
    )


def _key(module: Part) -> int:
    return id(vars(module))  # A compiled or checkpointed module has the plain one's dict.


def _shape_of(output: Tree) -> Tree:
    """Shapes in lists and dicts, as a tuple of them would look like a shape itself."""
    if output is None:
        return None
    if (parts := tree.children(output)) is None:
        return getattr(output, "shape", ())
    shapes = {key: _shape_of(part) for key, part in parts.items()}
    return list(shapes.values()) if isinstance(output, tuple | list) else shapes
