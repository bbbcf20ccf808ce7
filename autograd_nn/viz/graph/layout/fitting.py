"""Making a graph fit: which modules to close, what to summarise, and where rows break."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import accumulate, groupby, islice, pairwise, zip_longest
from typing import NamedTuple

from autograd_nn.viz.graph.layout import labels
from autograd_nn.viz.graph.layout.blocks import Block
from autograd_nn.viz.graph.layout.folding import fold_loops
from autograd_nn.viz.graph.layout.scene import Item, Scene, build_scene, is_open
from autograd_nn.viz.graph.reading.values import Value

FEW_OPS = 12  # A graph this small is never folded.
SCREENFUL = 36  # ops and closed modules
EDGES_PER_NODE = 3  # Layout time depends on the edges more than on the nodes.

# In points. The widths are estimates, since only Graphviz measures text.
SCREEN_WIDTH = 1300
WIDEST = 2200  # Modules close until no row is wider, and no loop is broken.
ROW_HEIGHT = 150
EDGE_WIDTH = 85
MOST_BROKEN_VALUES = 3
SKIP_COST = 3000  # A skip connection is broken only if the row would be far too long.
LONGEST_ROW = 50  # in columns
SPARE_COLUMNS = 3  # The last row may be this much longer, so that no stub is left over.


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
    if depth is not None:
        return closed
    return close_while(lambda graph, closed: _size(graph, closed) > SCREENFUL, graph, closed)


def close_while(
    overflows: Callable[[Block, Collection[Block]], bool], graph: Block, closed: frozenset[Block]
) -> frozenset[Block]:
    """Close the modules level by level, from the innermost to all but the outermost."""
    deepest = max((level for _, level in _modules(graph)), default=0)
    while deepest and overflows(graph, closed):
        closed |= _closed_from(graph, deepest)
        deepest -= 1
    return closed


def is_too_wide(graph: Block, closed: Collection[Block]) -> bool:
    """For Graphviz, which has no good way to break a loop or a skip connection into rows."""
    if _size(graph, closed) > SCREENFUL:
        return True
    scene = build_scene(graph, closed, [])
    rows = assign_rows(scene)
    widths = {(rows[item], item.column): _width(item) for item in sorted(scene.items, key=_width)}
    totals: Counter[int] = Counter()
    for (row, _), width in widths.items():
        totals[row] += width
    is_loop_broken = any(x.loop and rows[x.tail] != rows[x.head] for x in scene.edges)
    return is_loop_broken or max(totals.values()) > WIDEST


def _size(graph: Block, closed: Collection[Block]) -> int:
    return len(_units(graph, closed))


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
        if module.is_alarmed() and not is_one_op:
            return False
        if depth is not None:
            return level >= depth
        is_layer = not any(_modules(module))
        return is_layer and (level > 0 or (is_one_op and len(modules) > 1))

    return frozenset(module for module, level in modules if is_closed(module, level))


class Fitted(NamedTuple):
    """A graph that is folded and summarised, and the scene of its first picture."""

    graph: Block
    closed: frozenset[Block]
    outputs: list[Value]
    limit: int
    scene: Scene


def fit_scene(graph: Block, closed: frozenset[Block], outputs: list[Value], limit: int) -> Fitted:
    """Summarise as much of the graph's middle as it takes to have `limit` nodes."""
    units = _units(graph, closed)
    if len(units) <= limit and _fits(scene := build_scene(graph, closed, outputs), limit):
        return Fitted(graph, closed, outputs, limit, scene)
    count = min(limit, len(units)) // 8
    while True:
        short = _summarise(graph, _ends_and_alarms(units, count) if count >= 0 else set())
        scene = build_scene(short, closed, outputs)
        if count < 0 or _fits(scene, limit):
            return Fitted(short, closed, outputs, limit, scene)
        count = count // 2 if count else -1


def summarise_inside(graph: Block, closed: Collection[Block], limit: int) -> None:
    """See to it, in place, that no closed module opens to more than `limit` blocks."""
    for block in graph.children:
        if block in closed and len(units := _units(block, closed)) > limit:
            block.children = _summarise(block, _ends_and_alarms(units, limit // 8)).children
        if block.kind in ("module", "loop"):
            summarise_inside(block, closed, limit)


def _units(box: Block, closed: Collection[Block]) -> list[Block]:
    """The ops, summaries and closed modules that show in `box`."""
    units = []
    for block in box.children:
        units += _units(block, closed) if is_open(block, closed) else [block]
    return units


def _ends_and_alarms(units: list[Block], count: int) -> set[Block]:
    alarmed = islice(filter(Block.is_alarmed, units), count + 1)
    return {*units[:count], *units[len(units) - count :], *alarmed}


def _fits(scene: Scene, limit: int) -> bool:
    if len(scene.items) > limit or len(scene.edges) > EDGES_PER_NODE * limit:
        return False
    rows = assign_rows(scene)  # An edge from row to row has a node at each loose end.
    return len(rows) + sum(2 for edge in scene.edges if rows[edge.tail] != rows[edge.head]) <= limit


def _summarise(box: Block, kept: set[Block]) -> Block:
    """A copy of `box` in which each stretch of blocks with nothing to keep is one summary."""
    children = []

    def is_shown(block: Block) -> bool:
        return not kept.isdisjoint(block.walk()) if block.children else block in kept

    for shown, blocks in groupby(box.children, is_shown):
        if shown:
            children += [block if block in kept else _summarise(block, kept) for block in blocks]
        else:
            children.append(Block("summary", list(blocks)))
    return replace(box, children=children)


def assign_rows(scene: Scene) -> dict[Item, int]:
    """The row of each item. Rows break where few values cross, and best outside loops."""
    columns = list(accumulate((max(0, item.column) for item in scene.items), max))
    widths = [0] * (columns[-1] + 1)
    for item, column in zip(scene.items, columns, strict=True):
        widths[column] = max(widths[column], _width(item))
    costs = _break_costs(scene) if sum(widths) > SCREEN_WIDTH else {}
    first_column = {place: columns[place - 1] + 1 for place in costs}

    def breaks_for(length: int, caution: float) -> list[int]:
        """Where rows of about `length` columns start."""
        breaks, start = [], 0
        while len(widths) - start > length + SPARE_COLUMNS:
            misses = {
                place: caution * costs[place] + EDGE_WIDTH * abs(column - start - length)
                for place, column in first_column.items()
                if column > start + 1
            }
            if not misses:
                break
            breaks.append(min(misses, key=misses.__getitem__))
            start = first_column[breaks[-1]]
        return breaks

    def badness(breaks: list[int]) -> float:
        # Graphviz lines up the columns of all rows, so wide nodes are best above one another.
        starts = [0, *map(first_column.__getitem__, breaks), len(widths)]
        rows = [widths[start:stop] for start, stop in pairwise(starts)]
        width = sum(map(max, zip_longest(*rows, fillvalue=0)))
        screen = max(SCREEN_WIDTH, width, len(rows) * ROW_HEIGHT * 16 / 9)
        return screen + sum(map(costs.__getitem__, breaks)) / len(rows) + 20 * len(rows)

    lengths = range(3, min(len(widths), LONGEST_ROW)) if costs else ()
    breaks = min(
        [[], *(breaks_for(n, caution) for n in lengths for caution in (1, 0.1))], key=badness
    )
    return {item: bisect_right(breaks, place) for place, item in enumerate(scene.items)}


def _break_costs(scene: Scene) -> dict[int, int]:
    """For each place where a row may start, how many points of width it is worth to avoid it."""
    items = scene.items
    places = {item: place for place, item in enumerate(items)}
    spans = [(places[edge.tail], places[edge.head]) for edge in scene.edges if not edge.loop]
    costs = {}
    for place, (before, item) in enumerate(pairwise(items), 1):
        shared = [box for box in item.boxes if box in before.boxes]
        tails = {tail for tail, head in spans if tail < place <= head}
        used = {tail for tail, head in spans if head < place}
        if (
            len(tails) <= MOST_BROKEN_VALUES
            and item.kind != "output"
            and all(items[tail].kind != "leaf" or tail in used for tail in tails)
        ):
            is_activation = item.kind == "module" and not item.parameters
            loops = sum(box.kind == "loop" for box in shared)
            costs[place] = 60 * (len(shared) + len(tails)) + 200 * is_activation + 900 * loops
            costs[place] += SKIP_COST * len(tails & used)
    return costs


def _width(item: Item) -> int:
    return max(170 * bool(item.parameters), 20 + 7 * len(labels.title_of(item))) + EDGE_WIDTH
