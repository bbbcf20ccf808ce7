"""Breaking a long picture into rows, as a long sentence is broken into lines."""

from __future__ import annotations

from bisect import bisect_right
from itertools import accumulate, pairwise, zip_longest

from autograd_nn.viz.graph import labels
from autograd_nn.viz.graph.scene import Item, Scene

# In points. The widths are estimates, since only Graphviz measures text.
SCREEN_WIDTH = 1300
ROW_HEIGHT = 150
EDGE_WIDTH = 85
MOST_BROKEN_EDGES = 2
LONGEST_ROW = 50  # in columns
SPARE_COLUMNS = 3  # The last row may be this much longer, so that no stub is left over.


def assign_rows(scene: Scene) -> dict[Item, int]:
    """The row of each item. Rows break outside loops, where few edges cross."""
    columns = list(accumulate((max(0, item.column) for item in scene.items), max))
    widths = [0] * (columns[-1] + 1)
    for item, column in zip(scene.items, columns, strict=True):
        widths[column] = max(widths[column], _width(item))
    costs = _break_costs(scene) if sum(widths) > SCREEN_WIDTH else {}
    first_column = {place: columns[place - 1] + 1 for place in costs}

    def breaks_for(length: int) -> list[int]:
        """Where rows of about `length` columns start."""
        breaks, start = [], 0
        while len(widths) - start > length + SPARE_COLUMNS:
            misses = {
                place: costs[place] + EDGE_WIDTH * abs(column - start - length)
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

    breaks = min([[], *map(breaks_for, range(3, min(len(widths), LONGEST_ROW)))], key=badness)
    return {item: bisect_right(breaks, place) for place, item in enumerate(scene.items)}


def _break_costs(scene: Scene) -> dict[int, int]:
    """For each place where a row may start, how many points of width it is worth to avoid it."""
    items = scene.items
    places = {item: place for place, item in enumerate(items)}
    spans = [sorted((places[edge.tail], places[edge.head])) for edge in scene.edges]
    costs = {}
    for place, (before, item) in enumerate(pairwise(items), 1):
        shared = [box for box in item.boxes if box in before.boxes]
        crossing = [items[tail] for tail, head in spans if tail < place <= head]
        if (
            len(crossing) <= MOST_BROKEN_EDGES
            and item.kind != "output"
            and all(tail.kind != "leaf" for tail in crossing)
            and all(box.kind != "loop" for box in shared)
        ):
            is_activation = item.kind == "module" and not item.parameters
            costs[place] = 60 * (len(shared) + len(crossing)) + 200 * is_activation
    return costs


def _width(item: Item) -> int:
    own = 170 if item.parameters else 20 + 7 * len(labels.title_of(item))
    return own + EDGE_WIDTH
