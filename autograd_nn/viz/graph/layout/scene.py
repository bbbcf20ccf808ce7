"""What one picture shows: its nodes, the boxes around them and the edges between them."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal, NamedTuple

from autograd_nn.viz.graph.layout.blocks import Block
from autograd_nn.viz.graph.reading.values import Value

MOST_LEAVES = 8  # More leaves than this into one node are drawn as one.
LONGEST_LEAF_EDGE = 4  # in columns. A leaf that is used farther on is drawn again there,
MOST_LONG_USES = 4  # unless it has so few uses that the long edge may be a skip connection.

Boxes = tuple[Block, ...]
Use = tuple[Value, int]  # a value, and the position of one of its inputs


@dataclass(slots=True, eq=False)
class Item:
    """A node of the picture: an op, a closed module, a summary, a leaf or an output."""

    kind: Literal["op", "module", "summary", "leaf", "output"]
    values: Sequence[Value]  # what it gives, in each repeat
    boxes: Boxes = ()  # the open modules and the loops around it, outermost first
    block: Block | None = None
    parameters: list[list[Value]] = field(default_factory=list)  # hidden inside it
    column: int = 0
    is_copy: bool = False
    title: str = ""  # Kept once it is known, as it takes a look at every repeat.


@dataclass(slots=True, eq=False)
class Edge:
    tail: Item
    head: Item
    loop: Block | None = None  # that carries it from one repeat to a later one
    lag: int = 0  # in repeats
    uses: list[Use] = field(default_factory=list)

    def flows(self) -> Sequence[tuple[Value, float | None]]:
        """Each value that goes along the edge, with the gradient that comes back for it."""
        if self.head.kind == "output":
            return [(value, _seed(value)) for value in self.head.values]
        shares: dict[Value, list[float | None]] = defaultdict(list)
        for user, position in self.uses:
            shares[user.inputs[position]].append(user.shares[position])
        is_leaf = self.tail.kind == "leaf"
        ordered = _sources(self.uses) if is_leaf else sorted(shares, key=lambda x: x.order)
        return [(source, _total(source, shares[source])) for source in ordered]


def _seed(output: Value) -> float | None:
    return output.grad if output.uses == 1 else output.seed


def _total(source: Value, shares: list[float | None]) -> float | None:
    if len(shares) == source.uses and source.grad is not None and not source.is_hooked:
        return source.grad
    if None in shares or (len(shares) > 1 and not source.is_scalar):
        return None  # Norms cannot be added up.
    return sum(filter(None, shares))


class Scene(NamedTuple):
    items: list[Item]  # each after those that feed it, loops aside
    edges: list[Edge]


def is_open(block: Block, closed: Collection[Block]) -> bool:
    return block.kind == "loop" or (block.kind == "module" and block not in closed)


def visible(box: Block, closed: Collection[Block], around: Boxes = ()) -> Iterator[Item]:
    """The items for the blocks in `box`."""
    for block in box.children:
        if is_open(block, closed):
            yield from visible(block, closed, (*around, block))
        else:
            assert block.kind != "graph" and block.kind != "loop"
            yield Item(block.kind, block.ops()[-1].values, around, block)


def build_scene(graph: Block, closed: Collection[Block], outputs: list[Value]) -> Scene:
    builder = _Builder(list(visible(graph, closed)))
    for item in builder.units:
        builder.connect(item)
    builder.add_outputs(outputs)
    return Scene(builder.items, list(builder.edges.values()))


class _Builder:
    def __init__(self, units: list[Item]) -> None:
        self.units = units
        self.items: list[Item] = []
        self.edges: dict[object, Edge] = {}
        self.leaves: dict[tuple[Value, ...], Item] = {}
        self.ops = {item: item.block.ops() for item in units if item.block}
        self.places = {
            value: (item, op) for item in units for op in self.ops[item] for value in op.values
        }
        self.loops = {item: [box for box in item.boxes if box.kind == "loop"] for item in units}
        self.starts = {loop: loop.starts for loop in set().union(*self.loops.values())}

    def connect(self, item: Item) -> None:
        """Add `item`, with the edges that lead into it and the leaves that they come from."""
        leaf_uses: dict[tuple[Block, int], list[Use]] = defaultdict(list)
        for op in self.ops[item]:
            for value in op.values:
                for position, source in enumerate(value.inputs):
                    if source.op is not None:
                        self._link(source, item, value, position)
                    elif not source.is_literal:
                        leaf_uses[op, position].append((value, position))
        groups = list(leaf_uses.values())
        if item.kind != "op":
            groups = self._hide_leaves(item, groups)
        if len(groups) > MOST_LEAVES:
            groups = [[use for uses in groups for use in uses]]
        for uses in groups:
            self._edge(self._leaf(uses, item), 0, item, *uses[0]).uses += uses
        self.items.append(item)

    def _link(self, source: Value, head: Item, user: Value, position: int) -> None:
        """Add an edge between two ops, unless it lies inside one item."""
        tail, op = self.places[source.whole or source]
        carrier, lag = None, 0
        for loop, other in zip(self.loops[head], self.loops[tail], strict=False):
            if loop is other:
                starts = self.starts[loop]
                if lag := bisect_right(starts, user.order) - bisect_right(starts, source.order):
                    carrier = loop
                    break
        if tail is head and not carrier:
            return
        edge = self._edge(tail, _outlet(tail, op, source), head, user, position, carrier, lag)
        edge.uses.append((user, position))
        if not carrier and head.column <= tail.column:
            head.column = tail.column + 1

    def _edge(
        self,
        tail: Item,
        outlet: object,
        head: Item,
        user: Value,
        position: int,
        loop: Block | None = None,
        lag: int = 0,
    ) -> Edge:
        # `x * x` has two edges, but a stack of a loop's 200 results has one.
        is_apart = head.kind == "op" and (len(user.inputs) <= 3 or user.input_name(position))
        key = tail, outlet, head, position if is_apart else 0, loop, lag
        if key not in self.edges:
            self.edges[key] = Edge(tail, head, loop, lag)
        return self.edges[key]

    def _hide_leaves(self, item: Item, groups: list[list[Use]]) -> list[list[Use]]:
        """Move parameters into a closed item, and drop its masks and other private constants."""
        shown, parameters = [], {}
        for uses in groups:
            leaves = _sources(uses)
            if leaves[0].is_parameter or (item.kind == "summary" and not leaves[0].is_constant):
                parameters[leaves] = list(leaves)
            elif item.kind == "module":
                if item.block and _is_input(item.block, uses):
                    shown.append(uses)
            elif leaves[0].alarm:
                shown.append(uses)
        item.parameters = list(parameters.values())
        return shown

    def _leaf(self, uses: list[Use], user: Item) -> Item:
        leaves = _sources(uses)
        boxes = tuple(takewhile(lambda box: not _is_input(box, uses), user.boxes))
        earlier = self.leaves.get(leaves)
        if earlier and _can_share(earlier, boxes, user):
            return earlier
        leaf = self.leaves[leaves] = Item("leaf", list(leaves), boxes, column=user.column - 1)
        if earlier:
            earlier.is_copy = leaf.is_copy = True
        self.items.append(leaf)
        return leaf

    def add_outputs(self, outputs: list[Value]) -> None:
        ends: dict[tuple[Item, object], list[Value]] = defaultdict(list)
        bare = [value for value in dict.fromkeys(outputs) if value.op is None]
        for value in dict.fromkeys(outputs):
            if value.op is not None:
                item, op = self.places[value.origin]
                ends[item, _outlet(item, op, value)].append(value)
        for leaves in [bare] if len(bare) > MOST_LEAVES else [[value] for value in bare]:
            if tuple(leaves) not in self.leaves:
                self.items.append(Item("leaf", leaves))
        for (item, _), values in ends.items():
            end = Item("output", values, column=item.column + 1)
            self.items.append(end)
            self.edges[end] = Edge(item, end)


def _outlet(item: Item, op: Block, value: Value) -> object:
    """Each output of an op or a module has edges of its own."""
    return None if item.kind == "summary" else (op, value.index)


def _is_input(box: Block, uses: list[Use]) -> bool:
    """Whether a leaf comes into a module from outside, as its weights and its masks do not."""
    user, position = uses[0]
    leaf = user.inputs[position]
    if box.kind != "module" or leaf.is_parameter:
        return False
    if leaf.name is not None or leaf.alarm or not leaf.is_constant:
        return True
    is_first = position == 0 and any(call.start == user.order for call in box.calls)
    return is_first or len(uses) < leaf.uses


def _can_share(leaf: Item, boxes: Boxes, user: Item) -> bool:
    value = leaf.values[0]
    if value.uses <= MOST_LONG_USES and not value.is_parameter:
        return leaf.boxes == boxes[: len(leaf.boxes)]
    return leaf.boxes == boxes and user.column - leaf.column <= LONGEST_LEAF_EDGE


def _sources(uses: list[Use]) -> tuple[Value, ...]:
    """Each leaf once, in the order of use. The last repeat's ends the list, even if it is in it."""
    leaves = [user.inputs[position] for user, position in uses]
    once = tuple(dict.fromkeys(leaves))
    return once if once[-1] is leaves[-1] else (*once, leaves[-1])
