"""ONNX nodes as plain values, and the builder that an op's form writes them with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn.core.arrays import ShapeDtype

OPSET = 20


class Value(ShapeDtype):
    """An input of an op. One that no node computes has its `array`."""

    __slots__ = ("array", "name")

    def __init__(self, name: str, like: Any, array: Any = None) -> None:
        super().__init__(like.shape, like.dtype)
        self.name, self.array = name, array


class Node(NamedTuple):
    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, object]


class Body(NamedTuple):
    """The graph inside a loop. All its inputs and outputs have one dtype."""

    nodes: list[Node]
    inputs: Sequence[str]
    outputs: Sequence[str]
    dtype: np.dtype


class Builder:
    """Collects nodes and constants, whose names all begin with its own.

    `g("Add", x, 1)` adds a node and gives its output's name. An input is a Value, a name, None for
    one that is left out, or a constant. Python's integers become int64.
    """

    def __init__(self, name: str, dtype: DTypeLike = np.int64) -> None:
        self.name, self.dtype = name, np.dtype(dtype)  # of the op's first result
        self.nodes: list[Node] = []
        self.constants: dict[str, np.ndarray] = {}

    def __call__(self, kind: str, /, *inputs: object, **attributes: object) -> str:
        return self.several(1, kind, *inputs, **attributes)[0]

    def several(
        self, count: int, kind: str, /, *inputs: object, **attributes: object
    ) -> tuple[str, ...]:
        outputs = tuple(f"{self.name}/{kind}_{len(self.nodes)}.{i}" for i in range(count))
        self.nodes.append(Node(kind, tuple(map(self.name_of, inputs)), outputs, attributes))
        return outputs

    def name_of(self, x: object) -> str:
        if isinstance(x, Value):
            return x.name or self.name_of(x.array)
        if x is None or isinstance(x, str):
            return x or ""
        name = f"{self.name}/constant_{len(self.constants)}"
        self.constants[name] = np.asarray(x, np.int64 if isinstance(x, list | tuple) else None)
        return name

    def cast(self, x: Value, dtype: DTypeLike | None = None) -> Value:
        """`x` in `dtype`, by default the result's. A weight keeps its name and its own dtype."""
        like = ShapeDtype(x.shape, self.dtype if dtype is None else np.dtype(dtype))
        if x.dtype == like.dtype:
            return x
        # In float16 a number that follows the batch size would overflow, or round off its law.
        if x.name or like.dtype == np.float16:
            return Value(self("Cast", x, to=like.dtype), like)
        with np.errstate(over="ignore"):
            return Value("", like, np.asarray(x.array).astype(like.dtype))

    def number(self, value: float) -> np.ndarray:
        """A constant of the result's dtype."""
        return np.asarray(value).astype(self.dtype)
