"""A copy of the graph that holds a few numbers for each value, and no array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.core import Op, Tensor, primitives, value_of
from autograd_nn.core.arrays import ShapeDtype
from autograd_nn.core.node import SEVERAL, Node, ancestors
from autograd_nn.protocols import Shape
from autograd_nn.viz.graph.text import settings_text


class Caption(NamedTuple):
    """What an Op says of itself. The Op is not kept, as its functions may hold on to arrays."""

    name: str
    label: str
    symbol: str
    input_names: tuple[str, ...]
    formula: str
    gradient: str
    outputs: int
    is_subscript: bool

    @staticmethod
    def of(op: Op) -> Caption:
        words = op.name, op.label or op.name, op.symbol, op.input_names, op.formula, op.gradient
        return Caption(*words, op.outputs, op is primitives.getitem)


@dataclass(slots=True, eq=False)
class Value:
    """The result of an op, a leaf or a constant.

    An op with several outputs gives a tuple, whose `parts` are what other ops use. A gradient is
    kept as one number: itself if it has one element, and otherwise its norm. None stands for a
    number that the graph no longer has.
    """

    shape: Shape
    name: str | None = None
    op: Caption | None = None
    order: int = -1  # of creation
    dtype: np.dtype | None = None
    settings: str = ""
    is_constant: bool = False
    is_parameter: bool = False
    inputs: Sequence[Value] = ()
    parts: Sequence[Value] = ()  # the outputs and residuals that are in the graph
    whole: Value | None = None  # what this is a part of
    index: int = 0  # its place among the op's outputs and residuals
    uses: int = 0
    seen: bool = False  # whether the graph still had the elements
    number: float | None = None  # the element, if there is only one
    non_finite: str = ""  # "NaN" or "inf", if an element is
    grad: float | None = None
    shares: Sequence[float | None] = ()  # the gradient that each input gets from here
    slopes: Sequence[float | None] = ()  # the local derivative by each input, between scalars
    alarm: str = ""  # the trouble that starts here

    @property
    def is_tuple(self) -> bool:
        return self.dtype is SEVERAL

    @property
    def results(self) -> Sequence[Value]:
        """The arrays that this stands for."""
        return self.parts or (self,)

    @property
    def origin(self) -> Value:
        """The value that has this one's inputs, and whose op is drawn."""
        return self.whole or self

    @property
    def is_scalar(self) -> bool:
        return math.prod(self.shape) == 1

    @property
    def is_literal(self) -> bool:
        """A plain number, such as the 2 of `x * 2`, which is written into its op."""
        return self.is_constant and self.name is None and not self.shape

    def input_name(self, position: int) -> str:
        return "".join(self.op.input_names[position : position + 1]) if self.op else ""

    def look_at(self, array: Any) -> None:
        if type(array) is tuple:
            for part in self.parts:
                part.look_at(array[part.index])
        elif not (self.seen or array is None or type(array) is ShapeDtype):
            self.seen = True
            if self.is_scalar:
                extreme = self.number = measure(array)
            else:
                extreme = _largest(array)
            self.non_finite = kind_of(extreme) if is_bad(extreme) else ""


ValuesByNode = dict[Node, Value]  # oldest first. The node of one of several outputs has that part.


def wholes(values: ValuesByNode) -> ValuesByNode:
    """The leaves and the calls of ops, without the nodes that only pick an output."""
    return {node: value for node, value in values.items() if node.op is not primitives.output}


def saved_values(node: Node) -> list[Any]:
    """The output and the inputs. Ask newest first, so that a checkpoint recomputes only once."""
    if node.recompute is None:
        return [node.out, *node.inputs]
    with node.recompute(node):
        return [node.out, *node.inputs]


def is_bad(number: float | None) -> bool:
    return number is not None and not math.isfinite(number)


def kind_of(bad: float | None) -> str:
    return "inf" if bad in (math.inf, -math.inf) else "NaN"


def _largest(array: np.ndarray) -> float:
    return max(float(array.max(initial=0)), -float(array.min(initial=0)))


def measure(array: Any) -> float:
    """The only element of `array`, or else its norm."""
    if not isinstance(array, np.ndarray):
        return float(array)
    return float(array.flat[0]) if array.size == 1 else norm(array)


def norm(array: np.ndarray) -> float:
    if array.itemsize > 2 and 1e-20 < (squares := float(np.vdot(array, array))) < math.inf:
        return math.sqrt(squares)
    # The squares of a vanishing or an exploding gradient are out of range unless it is scaled.
    largest = _largest(np.asarray(array))
    if largest == 0 or is_bad(largest):
        return abs(largest)
    return largest * float(np.linalg.norm(np.divide(array, largest, dtype=np.float64)))


def copy_graph(outputs: Sequence[Tensor]) -> tuple[ValuesByNode, list[Value]]:
    """A Value for each node behind `outputs`, and the Value of each output."""
    values: ValuesByNode = {}
    named: dict[object, Value] = {}
    caption_of = cache(Caption.of)
    for node in reversed(ancestors(y.node for y in outputs if y.node)):
        if node.op is primitives.output and node.parents[0]:
            values[node] = _part(values[node.parents[0]], node)
            continue
        value = values[node] = Value(node.shape, node.name, order=node.number, dtype=node.dtype)
        if node.op is None or not node.parents:  # A transform's argument is as good as a leaf.
            continue
        value.op = caption_of(node.op)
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
            source.uses += 1
            inputs.append(source)
        value.shares = value.slopes = (None,) * len(inputs)

    for node, value in reversed(values.items()):
        for known, array in zip((value, *value.inputs), saved_values(node), strict=False):
            known.look_at(array)

    ends = []
    for y in outputs:
        end = values[y.node] if y.node else _constant(value_of(y), y.name)
        end.look_at(value_of(y))
        end.uses += 1
        ends.append(end)
    return values, ends


def _part(whole: Value, node: Node) -> Value:
    """The output that `node` picks. A recorded backward pass makes further nodes for it."""
    index = node.settings["index"]
    part = next((part for part in whole.parts if part.index == index), None)
    if part is None:
        is_alone = index == 0 and whole.op and whole.op.outputs == 1  # beside its residuals
        part = whole if is_alone else Value((), op=whole.op, order=whole.order, whole=whole)
        part.shape, part.dtype, part.index = node.shape, node.dtype, index
        whole.parts = sorted([*whole.parts, part], key=lambda part: part.index)
    part.name = part.name or node.name
    return part


def _constant(array: object, name: str | None) -> Value:
    shape, dtype = getattr(array, "shape", ()), getattr(array, "dtype", None)
    constant = Value(shape, name, dtype=dtype, is_constant=True)
    constant.look_at(array)
    return constant
