"""The drawing as one HTML file that loads nothing.

The file holds the graph with every module open, and each repeat's numbers. Its script closes
modules and lays the picture out, so any choice of them can be shown, on a screen of any shape.
"""

from __future__ import annotations

import html
import json
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import chain
from string import Template
from typing import NamedTuple

from autograd_nn.viz.graph.layout import labels
from autograd_nn.viz.graph.layout.blocks import Block
from autograd_nn.viz.graph.layout.fitting import Fitted, summarise_inside
from autograd_nn.viz.graph.layout.scene import Item, Scene, build_scene
from autograd_nn.viz.graph.reading.values import Value
from autograd_nn.viz.graph.text import LONGEST_NAME, printable
from autograd_nn.viz.graph.writing.table import Record, ValueTable

# In the order in which they run. Each says what its job is.
SCRIPTS = (
    "numbers",
    "model",
    "scene",
    "layout",
    "picture",
    "camera",
    "charts",
    "practice",
    "steps",
    "panels",
)
FRAME_HEIGHT = 600  # pixels


class View(NamedTuple):
    """How the page opens."""

    closed: frozenset[Block]
    wrap: bool
    may_close: bool  # further modules, to make the picture fit the window


def write_page(title: str, fitted: Fitted, remarks: labels.Remarks, view: View) -> str:
    data = {
        **_graph_record(fitted, remarks.marks, view.closed),
        "verdict": [printable(line, 1000) for line in remarks.verdict],
        "notes": [printable(line, 1000) for line in remarks.notes],
        "wrap": bool(view.wrap),
        "mayClose": view.may_close,
        "longestDrawnSide": labels.LONGEST_DRAWN_SIDE,
        "mostNodesWithNumbers": labels.MOST_ITEMS_WITH_NUMBERS,
    }
    # This is read as JavaScript, which has NaN and Infinity as JSON has not.
    literal = json.dumps(data, separators=(",", ":"), check_circular=False)
    return Template(_read("page.html")).substitute(
        title=html.escape(printable(title)),
        style=_read("page.css"),
        script="\n".join([*(_read(f"scripts/{name}.js") for name in SCRIPTS), _read("page.js")]),
        data=literal.replace("<", "\\u003c"),  # so that no name can end the <script> that holds it
    )


def write_frame(page: str) -> str:
    """The page for a notebook, in a frame that keeps its names, styles and keys to itself."""
    source = page.replace("&", "&amp;").replace('"', "&quot;").replace("<", "&lt;")
    style = f"width:100%;height:{FRAME_HEIGHT}px;border:1px solid #9aa5b1;box-sizing:border-box"
    return (
        f'<div><iframe title="Computational graph" sandbox="allow-scripts" style="{style}" '
        f'srcdoc="{source}">Run this cell, or trust the notebook, to see the graph.</iframe></div>'
    )


@cache
def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _graph_record(fitted: Fitted, marks: Sequence[Value], closed: frozenset[Block]) -> Record:
    scene = fitted.scene
    if fitted.closed:
        summarise_inside(fitted.graph, fitted.closed, fitted.limit)
        scene = build_scene(fitted.graph, (), fitted.outputs)
    shown = {item: _shown_values(item, scene) for item in scene.items}
    table = ValueTable([value for values in shown.values() for value in values])
    boxes = {box: item.boxes[:i] for item in scene.items for i, box in enumerate(item.boxes)}
    numbers = {x: number for group in (boxes, scene.items) for number, x in enumerate(group)}

    def number_of(box: Block | None) -> int | None:
        return numbers[box] if box else None

    def item_record(item: Item) -> Record:
        return {
            "kind": item.kind,
            "title": printable(labels.title_of(item), 2 * LONGEST_NAME),
            "box": number_of(item.boxes[-1] if item.boxes else None),
            "values": table.ids(shown[item]),
            "parameters": table.ids(dict.fromkeys(chain(*item.parameters))),
        }

    def box_record(box: Block) -> Record:
        is_loop = box.kind == "loop"
        return {
            "kind": box.kind,
            "title": labels.loop_text(box) if is_loop else printable(labels.module_text(box), 200),
            "box": number_of(boxes[box][-1] if boxes[box] else None),
            "closed": box in closed,
            "name": printable(box.title),
            "calls": [
                (x.start, printable(x.path, 200), printable(x.extra, 200)) for x in box.calls
            ],
            "runs": box.runs,
            "telling": table.ids(labels.telling_values(box) if is_loop else ()),
        }

    edges = [
        {
            "tail": numbers[edge.tail],
            "head": numbers[edge.head],
            "loop": number_of(edge.loop),
            "users": table.ids([user for user, _ in edge.uses]),
            "positions": [position for _, position in edge.uses],
            "repeatRoles": [(text, numbers[loop]) for text, loop in labels.repeat_roles(edge)],
            "tailRole": labels.tail_role(edge),
            "headRole": labels.head_role(edge),
        }
        for edge in scene.edges
    ]
    return {
        "items": list(map(item_record, scene.items)),
        "boxes": list(map(box_record, boxes)),
        "edges": edges,
        "marks": table.ids(marks),
        **table.record(),
    }


def _shown_values(item: Item, scene: Scene) -> Sequence[Value]:
    """Of a summary, only the marks and the ops that have to do with what is outside it."""
    if item.kind != "summary" or item.block is None:
        return item.values
    inside = [value for op in item.block.ops() for value in op.values]
    kept = {user for edge in scene.edges if edge.head is item for user, _ in edge.uses}
    kept |= {x.origin for edge in scene.edges if edge.tail is item for x, _ in edge.flows()}
    leaves = {leaf for group in item.parameters for leaf in group}
    kept |= {x for x in inside if x.alarm or not leaves.isdisjoint(x.inputs)}
    return sorted(kept | {inside[-1]}, key=lambda value: value.order)
