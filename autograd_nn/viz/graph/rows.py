"""Breaking a long picture into rows, as a long sentence is broken into lines."""

from __future__ import annotations

import math
from bisect import bisect_right
from itertools import accumulate, pairwise, zip_longest

from autograd_nn.viz.graph import labels
from autograd_nn.viz.graph.scene import Item, Scene

# In points. The widths are estimates, since only Graphviz measures text.
SCREEN_WIDTH = 1300
ROW_HEIGHT = 170
EDGE_WIDTH = 85
MOST_BROKEN_EDGES = 2


def assign_rows(scene: Scene) -> dict[Item, int]:
    """The row of each item. Rows break outside loops, where few edges cross."""
    columns = list(accumulate((max(0, item.column) for item in scene.items), max))
    widths = [0] * (columns[-1] + 1)
    for item, column in zip(scene.items, columns, strict=True):
        widths[column] = max(widths[column], _width(item))
    total = sum(widths)
    row_count = math.ceil(total / max(SCREEN_WIDTH, math.sqrt(total * ROW_HEIGHT * 16 / 9)))
    costs = _break_costs(scene)
    if not costs:
        return dict.fromkeys(scene.items, 0)

    def badness(breaks: set[int]) -> int:
        # Graphviz lines up the columns of all rows, so wide nodes are best above one another.
        starts = [0, *sorted(columns[place - 1] + 1 for place in breaks), len(widths)]
        rows = [widths[start:stop] for start, stop in pairwise(starts)]
        return sum(map(max, zip_longest(*rows, fillvalue=0))) + sum(map(costs.__getitem__, breaks))

    ends = list(accumulate(widths))
    breaks = {
        min(costs, key=lambda place: abs(ends[columns[place - 1]] - total * row / row_count))
        for row in range(1, row_count)
    }
    for place in sorted(breaks):  # Each break moves to where it does best, or goes.
        others = breaks - {place}
        breaks = min([others, *(others | {moved} for moved in costs)], key=badness)
    starts = sorted(breaks)
    return {item: bisect_right(starts, place) for place, item in enumerate(scene.items)}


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
            costs[place] = 60 * (len(shared) + len(crossing) + is_activation)
    return costs


def _width(item: Item) -> int:
    own = 170 if item.parameters else 20 + 7 * len(labels.title_of(item))
    return own + EDGE_WIDTH
