"""A copy of the graph that holds a few numbers for each value, and no array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd_nn.core import Tensor, value_of
from autograd_nn.core.arrays import ShapeDtype
from autograd_nn.core.node import Node, ancestors
from autograd_nn.viz.graph.text import settings_text


@dataclass(slots=True, eq=False)
class Value:
    """The result of an op, a leaf or a constant.

    A gradient is kept as one number: itself if it has one element, and otherwise its norm.
    None stands for a number that the graph no longer has.
    """

    shape: tuple[int, ...]
    name: str | None = None
    op: str | None = None
    is_builtin: bool = False  # A user's primitive may bear the name of one of the library's ops.
    order: int = -1  # of creation
    dtype: Any = None
    settings: str = ""
    is_constant: bool = False
    is_parameter: bool = False
    inputs: Sequence[Value] = ()
    uses: int = 0
    seen: bool = False  # whether the graph still had the elements
    number: float | None = None  # the element, if there is only one
    non_finite: str = ""  # "NaN" or "inf", if an element is
    grad: float | None = None
    shares: Sequence[float | None] = ()  # the gradient that each input gets from here
    slopes: Sequence[float | None] = ()  # the local derivative by each input, between scalars
    alarm: str = ""  # the trouble that starts here

    @property
    def is_scalar(self) -> bool:
        return math.prod(self.shape) == 1

    @property
    def is_literal(self) -> bool:
        """A plain number, such as the 2 of `x * 2`, which is written into its op."""
        return self.is_constant and self.name is None and not self.shape

    def look_at(self, array: Any) -> None:
        if self.seen or array is None or type(array) is ShapeDtype:
            return
        self.seen = True
        if self.is_scalar:
            extreme = self.number = measure(array)
        else:
            extreme = _largest(array)
        self.non_finite = kind_of(extreme) if is_bad(extreme) else ""


def is_bad(number: float | None) -> bool:
    return number is not None and not math.isfinite(number)


def kind_of(bad: Any) -> str:
    return "NaN" if math.isnan(bad) else "inf"


def _largest(array: np.ndarray) -> float:
    return max(float(array.max(initial=0)), -float(array.min(initial=0)))


def measure(array: Any) -> float:
    """The only element of `array`, or else its norm."""
    if not isinstance(array, np.ndarray):
        return float(array)
    return float(array.flat[0]) if array.size == 1 else norm(array)


def norm(array: Any) -> float:
    if array.itemsize > 2 and 1e-20 < (squares := float(np.vdot(array, array))) < math.inf:
        return math.sqrt(squares)
    # The squares of a vanishing or an exploding gradient are out of range unless it is scaled.
    largest = _largest(np.asarray(array))
    if largest == 0 or is_bad(largest):
        return abs(largest)
    return largest * float(np.linalg.norm(np.divide(array, largest, dtype=np.float64)))


def copy_graph(outputs: Sequence[Tensor]) -> tuple[dict[Node, Value], list[Value]]:
    """A Value for each node behind `outputs`, oldest first, and the Value of each output."""
    values: dict[Node, Value] = {}
    named: dict[Any, Value] = {}
    for node in reversed(ancestors(y.node for y in outputs if y.node)):
        value = values[node] = Value(node.shape, node.name, order=node.number, dtype=node.dtype)
        if node.op is None:
            continue
        value.op = node.op.name
        value.is_builtin = node.op.is_builtin
        value.look_at(node.out)
        if node.settings:
            value.settings = settings_text(node.settings)
        value.inputs = inputs = []
        for position, (parent, array) in enumerate(zip(node.parents, node.inputs, strict=True)):
            if parent is None:
                source = _constant(array, (node.constant_names or {}).get(position))
                if source.name is not None:
                    source = named.setdefault((source.name, source.shape, source.number), source)
            else:
                source = values[parent]
                source.look_at(array)
            source.uses += 1
            inputs.append(source)
        value.shares = value.slopes = (None,) * len(inputs)

    ends = []
    for y in outputs:
        end = values[y.node] if y.node else _constant(value_of(y), y.name)
        end.look_at(value_of(y))
        end.uses += 1
        ends.append(end)
    return values, ends


def _constant(array: Any, name: str | None) -> Value:
    shape, dtype = getattr(array, "shape", ()), getattr(array, "dtype", None)
    constant = Value(shape, name, dtype=dtype, is_constant=True)
    constant.look_at(array)
    return constant
