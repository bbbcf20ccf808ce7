"""What one picture shows: its nodes, the boxes around them and the edges between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from autograd_nn.viz.graph.layout.blocks import Block
from autograd_nn.viz.graph.reading.values import Value

MOST_LEAVES = 8  # More leaves than this into one node are drawn as one.
LONGEST_LEAF_EDGE = 4  # in columns. A leaf that is used farther on is drawn again there.

Boxes = tuple[Block, ...]
Use = tuple[Value, int]  # a value, and the position of one of its inputs


@dataclass(slots=True, eq=False)
class Item:
    """A node of the picture: an op, a closed module, a summary, a leaf or an output."""

    kind: Literal["op", "module", "summary", "leaf", "output"]
    values: list[Value]  # what it gives, in each repeat
    boxes: Boxes = ()  # the open modules and the loops around it, outermost first
    block: Block | None = None
    parameters: list[list[Value]] = field(default_factory=list)  # hidden inside it
    column: int = 0
    is_copy: bool = False


@dataclass(slots=True, eq=False)
class Edge:
    tail: Item
    head: Item
    carried: bool = False  # from one repeat of a loop to the next
    uses: list[Use] = field(default_factory=list)

    @property
    def starts_loop(self) -> bool:
        """Whether this is a leaf that only the first repeat reads."""
        if self.tail.kind != "leaf" or len(self.head.values) == 1:
            return False
        return all(user.order <= self.head.values[0].order for user, _ in self.uses)

    def flows(self) -> Sequence[tuple[Value, float | None]]:
        """Each value that goes along the edge, with the gradient that comes back for it."""
        if self.head.kind == "output":
            return [(value, _seed(value)) for value in self.head.values]
        shares: dict[Value, list[float | None]] = defaultdict(list)
        for user, position in self.uses:
            shares[user.inputs[position]].append(user.shares[position])
        ordered = sorted(shares, key=lambda source: source.order)
        return [(source, _total(source, shares[source])) for source in ordered]


def _seed(output: Value) -> float | None:
    return output.grad if output.uses == 1 else None


def _total(source: Value, shares: list[float | None]) -> float | None:
    if len(shares) == source.uses and source.grad is not None:
        return source.grad
    if None in shares or (len(shares) > 1 and not source.is_scalar):
        return None  # Norms cannot be added up.
    return sum(filter(None, shares))


class Scene(NamedTuple):
    items: list[Item]  # each after those that feed it, loops aside
    edges: list[Edge]


def visible(box: Block, closed: Collection[Block], around: Boxes = ()) -> Iterator[Item]:
    """The items for the blocks in `box`."""
    for block in box.children:
        if block.kind == "loop" or (block.kind == "module" and block not in closed):
            yield from visible(block, closed, (*around, block))
        else:
            assert block.kind != "graph"
            yield Item(block.kind, block.ops()[-1].values, around, block)


def build_scene(graph: Block, closed: Collection[Block], outputs: list[Value]) -> Scene:
    builder = _Builder(graph, list(visible(graph, closed)))
    for item in builder.units:
        builder.connect(item)
    builder.add_outputs(outputs)
    return Scene(builder.items, list(builder.edges.values()))


class _Place(NamedTuple):
    """Where the op of a value is drawn."""

    item: Item
    rank: int
    loop: Block | None
    superseded: float  # the order of the same op's result in the next repeat


class _Builder:
    def __init__(self, graph: Block, units: list[Item]) -> None:
        self.units = units
        self.items: list[Item] = []
        self.edges: dict[object, Edge] = {}
        self.leaves: dict[tuple[Value, ...], Item] = {}
        self.places: dict[Value, _Place] = {}
        self.ops = {item: item.block.ops() for item in units if item.block}
        loops = {op: box for box in graph.walk() if box.kind == "loop" for op in box.ops()}
        ranked = [(item, op) for item in units for op in self.ops[item]]
        for rank, (item, op) in enumerate(ranked):
            later = [value.order for value in op.values[1:]]
            for value, order in zip(op.values, [*later, float("inf")], strict=True):
                self.places[value] = _Place(item, rank, loops.get(op), order)

    def connect(self, item: Item) -> None:
        """Add `item`, with the edges that lead into it and the leaves that they come from."""
        leaf_uses: dict[tuple[Block, int], list[Use]] = defaultdict(list)
        fed = False
        for op in self.ops[item]:
            for value in op.values:
                for position, source in enumerate(value.inputs):
                    if source.op is not None:
                        fed |= self._link(source, value, position)
                    elif not source.is_literal:
                        leaf_uses[op, position].append((value, position))
        groups = list(leaf_uses.values())
        if item.kind != "op":
            groups = self._hide_leaves(item, groups, fed)
        if len(groups) > MOST_LEAVES:
            groups = [[use for uses in groups for use in uses]]
        for uses in groups:
            leaf = self._leaf(_sources(uses), item)
            self._edge(leaf, item, False, *uses[0]).uses += uses
        self.items.append(item)

    def _link(self, source: Value, user: Value, position: int) -> bool:
        """Add an edge between two ops, unless it lies inside one item."""
        tail, head = self.places[source.origin], self.places[user]
        carried = tail.rank >= head.rank or (
            tail.loop is head.loop and tail.superseded < user.order
        )
        if tail.item is head.item and not (carried and _leaves_and_returns(tail, head)):
            return False
        self._edge(tail.item, head.item, carried, user, position).uses.append((user, position))
        if not carried:
            head.item.column = max(head.item.column, tail.item.column + 1)
        return True

    def _edge(self, tail: Item, head: Item, carried: bool, user: Value, position: int) -> Edge:
        # `x * x` has two edges, but a stack of a loop's 200 results has one.
        is_apart = head.kind == "op" and (len(user.inputs) <= 3 or user.input_name(position))
        key = tail, _outlet(tail, user.inputs[position]), head, position if is_apart else 0, carried
        if key not in self.edges:
            self.edges[key] = Edge(tail, head, carried)
        return self.edges[key]

    def _hide_leaves(self, item: Item, groups: list[list[Use]], fed: bool) -> list[list[Use]]:
        """Move parameters into a closed item, and drop its masks and other private constants."""
        shown, parameters = [], {}
        for uses in groups:
            leaves = _sources(uses)
            if leaves[0].is_parameter or (item.kind == "summary" and not leaves[0].is_constant):
                parameters[leaves] = list(leaves)
            elif item.kind == "module":
                is_input = uses is groups[0] and uses[0][1] == 0
                is_input &= not fed or len(uses) < len(item.values)
                if is_input or leaves[0].name is not None or not leaves[0].is_constant:
                    shown.append(uses)
        item.parameters = list(parameters.values())
        return shown

    def _leaf(self, leaves: tuple[Value, ...], user: Item) -> Item:
        boxes = user.boxes
        while boxes and boxes[-1].kind == "module" and not leaves[0].is_parameter:
            boxes = boxes[:-1]  # An input is no part of the module that reads it.
        earlier = self.leaves.get(leaves)
        if earlier and earlier.boxes == boxes and user.column - earlier.column <= LONGEST_LEAF_EDGE:
            return earlier
        leaf = self.leaves[leaves] = Item("leaf", list(leaves), boxes, column=user.column - 1)
        if earlier:
            earlier.is_copy = leaf.is_copy = True
        self.items.append(leaf)
        return leaf

    def add_outputs(self, outputs: list[Value]) -> None:
        ends: dict[tuple[Item, int], list[Value]] = defaultdict(list)
        bare = [value for value in dict.fromkeys(outputs) if value.op is None]
        for value in dict.fromkeys(outputs):
            if value.op is not None:
                item = self.places[value.origin].item
                ends[item, _outlet(item, value)].append(value)
        for leaves in [bare] if len(bare) > MOST_LEAVES else [[value] for value in bare]:
            if tuple(leaves) not in self.leaves:
                self.items.append(Item("leaf", leaves))
        for (item, _), values in ends.items():
            end = Item("output", values, column=item.column + 1)
            self.items.append(end)
            self.edges[end] = Edge(item, end)


def _outlet(item: Item, value: Value) -> int:
    """Each output of an op has edges of its own."""
    return value.index if item.kind == "op" else 0


def _leaves_and_returns(tail: _Place, head: _Place) -> bool:
    """Whether an edge within one item belongs to a loop around the item, not to one inside it."""
    return head.loop in head.item.boxes or tail.loop in head.item.boxes


def _sources(uses: list[Use]) -> tuple[Value, ...]:
    return tuple(dict.fromkeys(user.inputs[position] for user, position in uses))
