"""Breaking a long picture into rows, as a long sentence is broken into lines."""

from __future__ import annotations

import math
from itertools import accumulate

from autograd_nn.viz.graph import labels
from autograd_nn.viz.graph.scene import Item, Scene

# In points. The widths are estimates, since only Graphviz measures text.
SCREEN_WIDTH = 1300
ROW_HEIGHT = 130
EDGE_WIDTH = 95
MOST_BROKEN_EDGES = 2


def assign_rows(scene: Scene) -> dict[Item, int]:
    """The row of each item. Rows break outside loops, where few edges cross."""
    items = scene.items
    reached = list(accumulate((item.column for item in items), max))
    widths: dict[int, int] = {}
    for item, column in zip(items, reached, strict=True):
        widths[column] = max(widths.get(column, 0), _width(item))
    ends = dict(zip(widths, accumulate(widths.values()), strict=True))
    total = sum(widths.values())
    count = math.ceil(total / max(SCREEN_WIDTH, math.sqrt(total * ROW_HEIGHT * 16 / 9)))

    places = {item: place for place, item in enumerate(items)}
    spans = [sorted((places[edge.tail], places[edge.head])) for edge in scene.edges]
    costs = {}
    for place, item in enumerate(items[1:], 1):
        before = items[place - 1]
        shared = [box for box in item.boxes if box in before.boxes]
        crossing = [items[tail] for tail, head in spans if tail < place <= head]
        if (
            len(crossing) <= MOST_BROKEN_EDGES
            and item.kind != "output"
            and all(tail.kind != "leaf" for tail in crossing)
            and all(box.kind != "loop" for box in shared)
        ):
            # A break inside a box, across a second edge or before an activation costs extra.
            is_activation = item.kind == "module" and not item.parameters
            costs[place] = 150 * (len(shared) + len(crossing)) + 200 * is_activation

    breaks: list[int] = []
    for row in range(1, count):
        aim = total * row / count
        misses = {place: abs(ends[reached[place - 1]] - aim) for place in costs}
        near = [place for place in costs if misses[place] < total / count / 2]
        if near:
            breaks.append(min(near, key=lambda place: misses[place] + costs[place]))
    return {item: sum(place >= start for start in breaks) for item, place in places.items()}


def _width(item: Item) -> int:
    own = 170 if item.parameters else 20 + 7 * len(labels.title_of(item))
    return own + EDGE_WIDTH
