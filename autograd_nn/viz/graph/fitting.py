"""Making a graph fit: which modules to close, and what to summarise past the node limit."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import groupby

from autograd_nn.viz.graph.blocks import Block
from autograd_nn.viz.graph.folding import fold_loops
from autograd_nn.viz.graph.rows import assign_rows
from autograd_nn.viz.graph.scene import Scene, build_scene, visible
from autograd_nn.viz.graph.values import Value

FEW_OPS = 12  # A graph this small is never folded.
SCREENFUL = 36  # ops and closed modules
EDGES_PER_NODE = 3  # Layout time depends on the edges more than on the nodes.


def arrange(graph: Block, depth: int | None, fold: bool) -> frozenset[Block]:
    """Fold `graph` in place, and give the modules to close."""
    if fold and len(graph.ops()) > FEW_OPS:
        fold_loops(graph, exact=True)
        size = _size(graph, _closed_from(graph, depth))
        while size > SCREENFUL:
            fold_loops(graph, exact=False)
            size, before = _size(graph, _closed_from(graph, depth)), size
            if size == before:
                break
    closed = _closed_from(graph, depth)
    if depth is None:
        deepest = max((level for _, level in _modules(graph)), default=0)
        while deepest and _size(graph, closed) > SCREENFUL:
            closed |= _closed_from(graph, deepest)
            deepest -= 1
    return closed


def _size(graph: Block, closed: Collection[Block]) -> int:
    return sum(1 for _ in visible(graph, closed))


def _modules(box: Block, level: int = 0) -> Iterator[tuple[Block, int]]:
    for block in box.children:
        if block.kind == "module":
            yield block, level
        if block.children:
            yield from _modules(block, level + (block.kind == "module"))


def _closed_from(graph: Block, depth: int | None) -> frozenset[Block]:
    """The modules at `depth` and below; for None, the layers. Trouble keeps a module open."""
    modules = list(_modules(graph))

    def is_closed(module: Block, level: int) -> bool:
        is_one_op = len(module.ops()) == 1
        if module.alarmed() and not is_one_op:
            return False
        if depth is not None:
            return level >= depth
        is_layer = not any(_modules(module))
        return is_layer and (level > 0 or (is_one_op and len(modules) > 1))

    return frozenset(module for module, level in modules if is_closed(module, level))


def fit_scene(graph: Block, closed: Collection[Block], outputs: list[Value], limit: int) -> Scene:
    """The scene, with as much of its middle summarised as it takes to have `limit` nodes."""
    units = [item.block for item in visible(graph, closed) if item.block]
    if len(units) <= limit and _fits(scene := build_scene(graph, closed, outputs), limit):
        return scene
    alarmed = [unit for unit in units if unit.alarmed()]
    count = min(limit, len(units)) // 8
    while True:
        kept = {*units[:count], *units[len(units) - count :], *alarmed[: count + 1]}
        scene = build_scene(_summarise(graph, kept), closed, outputs)
        if _fits(scene, limit):
            return scene
        if not count:
            return build_scene(_summarise(graph, set()), closed, outputs)
        count //= 2


def _fits(scene: Scene, limit: int) -> bool:
    if len(scene.items) > limit or len(scene.edges) > EDGES_PER_NODE * limit:
        return False
    rows = assign_rows(scene)  # An edge from row to row has a node at each loose end.
    return len(rows) + sum(2 for edge in scene.edges if rows[edge.tail] != rows[edge.head]) <= limit


def _summarise(box: Block, kept: set[Block]) -> Block:
    """A copy of `box` in which each stretch of blocks with nothing to keep is one summary."""
    children = []
    for shown, blocks in groupby(box.children, lambda block: not kept.isdisjoint(block.walk())):
        if shown:
            children += [block if block in kept else _summarise(block, kept) for block in blocks]
        else:
            children.append(Block("summary", list(blocks)))
    return replace(box, children=children)
