"""A copy of the graph that holds a few numbers for each value, and none of its arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.core import Op, Tensor, primitives, value_of
from autograd_nn.core.arrays import ShapeDtype
from autograd_nn.core.node import SEVERAL, Node, ancestors
from autograd_nn.protocols import Array, Settings, Shape
from autograd_nn.viz.graph.text import printable

FEW_ELEMENTS = 36  # Up to here an array's elements are written out.
# A larger array keeps a sample, whose size is its part of a budget for the whole graph.
MOST_KEPT = 1024
ELEMENT_BUDGET = 500_000


class Caption(NamedTuple):
    """What an Op says of itself. It is equal for ops that a loop makes anew in each repeat."""

    name: str
    label: str
    symbol: str
    input_names: tuple[str, ...]
    formula: str
    gradient: str
    outputs: int
    is_subscript: bool
    code: tuple[object, ...]  # Ops that were given no name are all called "lambda".

    @staticmethod
    def of(op: Op) -> Caption:
        words = op.name, op.label or op.name, op.symbol, op.input_names, op.formula, op.gradient
        return Caption(*words, op.outputs, op is primitives.getitem, _code_of(op))


def _code_of(op: Op) -> tuple[object, ...]:
    """That of the functions which a user's op wraps."""
    cells = () if op.is_builtin else getattr(op.forward, "__closure__", None) or ()
    return tuple(getattr(cell.cell_contents, "__code__", None) for cell in cells)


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
    definition: Op | None = None
    settings: Settings | None = None  # with a word in place of each array
    is_constant: bool = False
    is_parameter: bool = False
    is_hooked: bool = False  # so that its gradient may differ from the sum of its shares
    inputs: Sequence[Value] = ()
    parts: Sequence[Value] = ()  # the outputs and residuals that are in the graph
    whole: Value | None = None  # what this is a part of
    index: int = 0  # its place among the op's outputs and residuals
    uses: int = 0
    seen: bool = False  # whether the graph still had the elements
    number: float | None = None  # the element, if there is only one
    elements: np.ndarray | None = None  # or else all of them, or a sample
    non_finite: str = ""  # "NaN" or "inf", if an element is
    spoils: bool = False  # whether such an element reaches the result
    seed: float | None = None  # the gradient that an output starts with
    grad: float | None = None
    grad_elements: np.ndarray | None = None
    seed_elements: np.ndarray | None = None
    share_elements: Sequence[np.ndarray | None] = ()  # of the inputs that have few
    shares: Sequence[float | None] = ()  # the gradient that each input gets from here
    slopes: Sequence[float | None] = ()  # the local derivative by each input, between scalars
    alarm: str = ""  # the trouble that starts here
    findings: Sequence[str] = ()  # what is known of it
    reads_alarm: bool = False  # Trouble starts at a leaf that this op reads.
    is_scalar: bool = True  # One real number. A complex one is treated as an array is.

    def __post_init__(self) -> None:
        self.is_scalar = math.prod(self.shape) == 1 and not self.is_complex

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
    def is_complex(self) -> bool:
        return self.dtype is not None and self.dtype.kind == "c"

    @property
    def is_literal(self) -> bool:
        """A plain number, such as the 2 of `x * 2`, which is written into its op."""
        return self.is_constant and self.name is None and not self.shape and not self.is_complex

    @property
    def title(self) -> str:
        """What to call it in a sentence."""
        if self.op:
            return self.op.name
        return printable(self.name or ("constant" if self.is_constant else "input"))

    def input_name(self, position: int) -> str:
        return "".join(self.op.input_names[position : position + 1]) if self.op else ""

    @property
    def precision(self) -> int:
        """How many digits of its numbers are more than rounding noise."""
        is_float = self.dtype is not None and self.dtype.kind == "f"
        return {2: 4, 4: 7}.get(self.dtype.itemsize, 14) if self.dtype and is_float else 14

    def look_at(self, array: Any, most: int) -> None:
        """Note what is to be shown of the elements, of which `most` may be kept."""
        if self.seen or not is_kept(array):
            return
        if type(array) is tuple:
            for part in self.parts:
                part.look_at(array[part.index], most)
            return
        self.seen = True
        if self.is_scalar:
            extreme = self.number = measure(array)
        else:
            self.elements = sample(array, most)
            extreme = norm(array) if array.dtype.kind in "fc" else 0
            extreme = extreme if math.isfinite(extreme) else _largest(array)
        if not math.isfinite(extreme):
            self.non_finite = kind_of(extreme)

    def mark(self, alarm: str, *findings: str) -> None:
        self.alarm, self.findings = self.alarm or alarm, [*self.findings, *findings]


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


def is_kept(array: object) -> bool:
    return array is not None and type(array) is not ShapeDtype


def most_kept(values: ValuesByNode) -> int:
    return min(MOST_KEPT, max(FEW_ELEMENTS, ELEMENT_BUDGET // (len(values) + 1)))


def sample(values: Array, most: int) -> np.ndarray:
    """A flat copy of the elements, or of `most` that are drawn at random."""
    array = np.asarray(values)
    return array.flatten() if array.size <= most else array.ravel("K")[_places(array.size, most)]


@lru_cache(64)
def _places(size: int, count: int) -> np.ndarray:
    # Even steps could meet the same column of every row.
    return np.sort(np.random.default_rng(0).choice(size, count, replace=False))


def is_bad(number: float | None) -> bool:
    return number is not None and not math.isfinite(number)


def kind_of(bad: float | None) -> str:
    return "inf" if bad in (math.inf, -math.inf) else "NaN"


def _largest(array: np.ndarray) -> float:
    if array.dtype.kind == "c":
        return math.nan if np.isnan(array).any() else _largest(abs(array))
    return max(float(array.max(initial=0)), -float(array.min(initial=0)))


def measure(array: Any) -> float:
    """The only element of `array` if that is real, or else its norm."""
    if isinstance(array, float | int):
        return float(array)
    return float(array.flat[0]) if array.size == 1 and array.dtype.kind != "c" else norm(array)


def norm(array: np.ndarray) -> float:
    array = np.asarray(array).ravel("K")
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag]).ravel()
    least = 1e-20 if array.itemsize < 8 else 1e-280
    if array.itemsize > 2 and least < (squares := float(array.dot(array))) < math.inf:
        return math.sqrt(squares)
    # The squares of a vanishing or an exploding gradient are out of range unless it is scaled.
    largest = _largest(array)
    if largest == 0 or is_bad(largest):
        return abs(largest)
    return largest * float(np.linalg.norm(np.divide(array, largest, dtype=np.float64)))


def copy_graph(outputs: Sequence[Tensor]) -> tuple[ValuesByNode, list[Value]]:
    """A Value for each node behind `outputs`, and the Value of each output."""
    values: ValuesByNode = {}
    caption_of = cache(Caption.of)
    for node in reversed(ancestors(y.node for y in outputs if y.node)):
        if node.op is primitives.output and node.parents[0]:
            values[node] = _part(values[node.parents[0]], node)
            continue
        value = values[node] = Value(node.shape, node.name, None, len(values), node.dtype)
        if node.op and node.parents:  # A transform's argument is as good as a leaf.
            value.op, value.definition = caption_of(node.op), node.op
            if node.settings:
                value.settings = {key: _light(item) for key, item in node.settings.items()}

    most = most_kept(values)
    constants = _Constants(most)
    for node, value in reversed(wholes(values).items()):
        out, *arrays = saved_values(node)
        value.look_at(out, most)
        if value.op is None:
            continue
        inputs: list[Value] = []
        for parent, array in zip(node.parents, arrays, strict=True):
            if parent is None:
                names = node.constant_names
                source = constants.value_for(array, names.get(len(inputs)) if names else None)
            elif not (source := values[parent]).seen:
                source.look_at(array, most)
            source.uses += 1
            inputs.append(source)
        value.inputs = inputs
        value.shares = value.slopes = (None,) * len(inputs)

    ends = []
    for y in outputs:
        end = values[y.node] if y.node else constants.value_for(value_of(y), y.name)
        end.look_at(value_of(y), most)
        end.uses += 1
        ends.append(end)
    return values, ends


def recover_arrays(values: ValuesByNode, largest: float) -> dict[Node, list[Any]]:
    """The output and the inputs of each op, as far as they can be had.

    The graph drops the results that no rule reads. Those of up to `largest` elements are computed
    again where their inputs are known.
    """
    saved = {node: saved_values(node) for node in reversed(values)}
    arrays: dict[Node | None, Any] = {
        place: array
        for node, held in saved.items()
        for place, array in zip((node, *node.parents), held, strict=True)
        if place and is_kept(array)
    }
    for node, value in values.items():
        inputs = saved[node][1:] = list(map(arrays.get, node.parents, saved[node][1:]))
        can_run = inputs and not node.released and all(map(is_kept, inputs))
        if node.op and can_run and node not in arrays and node.size <= largest:
            arrays[node] = node.op.compute(node.op.forward, inputs, node.settings)
            value.look_at(arrays[node], most_kept(values))
        saved[node][0] = arrays.get(node)
    return saved


def fill_small_arrays(values: ValuesByNode) -> None:
    small = (x for node, x in values.items() if not x.seen and node.size <= MOST_KEPT)
    if any(value.op and not value.is_tuple for value in small):
        recover_arrays(values, MOST_KEPT)


def _light(setting: object) -> object:
    if type(setting) is tuple:
        return tuple(map(_light, setting))
    is_heavy = isinstance(setting, np.ndarray | list | dict)
    return type(setting).__name__.removeprefix("nd") if is_heavy else setting


def _part(whole: Value, node: Node) -> Value:
    """The output that `node` picks. A recorded backward pass makes further nodes for it."""
    index = node.settings["index"]
    part = next((part for part in whole.parts if part.index == index), None)
    if part is None:
        is_alone = index == 0 and whole.op and whole.op.outputs == 1  # beside its residuals
        part = whole if is_alone else Value((), op=whole.op, order=whole.order, whole=whole)
        part.shape, part.dtype, part.index = node.shape, node.dtype, index
        part.is_scalar = node.size == 1 and not part.is_complex
        whole.parts = sorted([*whole.parts, part], key=lambda part: part.index)
    part.name = part.name or node.name
    return part


class _Constants:
    """One Value for all the uses of a constant, where its name or its array tells them."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._known: dict[object, tuple[Value, object]] = {}  # The array keeps its id taken.

    def value_for(self, array: Any, name: str | None) -> Value:
        shape, dtype = getattr(array, "shape", ()), getattr(array, "dtype", None)
        new = Value(shape, name, None, -1, dtype)
        new.is_constant = True
        new.look_at(array, self._most)
        if name is None and not (shape and new.seen):
            return new
        key = id(array) if name is None else (name, shape, new.number)
        old, _ = self._known.setdefault(key, (new, array))
        old.look_at(array, self._most)
        if old.elements is None or new.elements is None or old is new:
            return old
        if old.non_finite == new.non_finite and old.elements.tobytes() == new.elements.tobytes():
            return old
        self._known[key] = new, array
        return new
