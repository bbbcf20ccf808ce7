"""The drawing as one HTML file that loads nothing.

A browser has no Graphviz, so the page carries a finished picture for each choice of open modules.
"""

from __future__ import annotations

import html
import json
from collections import deque
from collections.abc import Callable
from importlib.resources import files
from string import Template
from typing import Any

from autograd_nn.viz.graph.blocks import Block
from autograd_nn.viz.graph.colours import GRADIENT
from autograd_nn.viz.graph.dot import Picture
from autograd_nn.viz.graph.render import render_svg
from autograd_nn.viz.graph.steps import describe
from autograd_nn.viz.graph.text import printable

# No more pictures are added once they hold this many nodes, or have taken this many ops to make.
NODE_BUDGET = 2500
OP_BUDGET = 200_000
MIXTURE_BUDGET = 600  # nodes. Mixtures are a comfort, and their number grows exponentially.

Closed = frozenset[Block]


def write_page(
    title: str, graph: Block, closed: Closed, picture_with: Callable[[Closed], Picture]
) -> str:
    modules = [block for block in graph.walk() if block.kind == "module"]
    numbers = {module: number for number, module in enumerate(modules)}
    op_count = sum(len(op.values) for op in graph.ops())
    views = [_view(picture, numbers) for picture in _pictures(closed, picture_with, op_count)]
    data = json.dumps({"views": views, "gradientColour": GRADIENT}, ensure_ascii=True)
    page, style, script = (
        files(__package__).joinpath(f"page.{suffix}").read_text("utf-8")
        for suffix in ("html", "css", "js")
    )
    return Template(page).substitute(
        title=html.escape(printable(title)),
        style=style,
        script=script,
        data=data.replace("<", "\\u003c"),  # so that no name can end the <script> that holds it
    )


def _pictures(
    start: Closed, picture_with: Callable[[Closed], Picture], op_count: int
) -> list[Picture]:
    """The first picture, then one that shows each module toggled, then mixtures of those."""
    pictures: list[Picture] = []
    waiting, mixtures = deque([start]), deque[Closed]()
    seen = {start}
    toggled: set[Block] = set()
    node_count = 0
    while waiting or (mixtures and node_count < MIXTURE_BUDGET):
        if node_count > NODE_BUDGET or len(pictures) * op_count > OP_BUDGET:
            break
        closed = (waiting or mixtures).popleft()
        pictures.append(picture := picture_with(closed))
        node_count += len(picture.scene.items)
        for module in _modules_in(picture).values():
            if (changed := closed ^ {module}) not in seen:
                (mixtures if module in toggled else waiting).append(changed)
                seen.add(changed)
                toggled.add(module)
    return pictures


def _modules_in(picture: Picture) -> dict[str, Block]:
    """The modules that show, open or closed, by the id of their element."""
    blocks = picture.boxes | {name: item.block for item, name in picture.ids.items() if item.block}
    return {name: block for name, block in blocks.items() if block.kind == "module"}


def _view(picture: Picture, numbers: dict[Block, int]) -> dict[str, Any]:
    items, edges = picture.scene
    nodes = []
    for item in items:
        incoming = [edge for edge in edges if edge.head is item]
        outgoing = [edge for edge in edges if edge.tail is item]
        nodes.append({"id": picture.ids[item], **describe(item, incoming, outgoing)})
    return {
        "svg": render_svg(picture.graph),
        "nodes": nodes,
        "edges": [
            {"id": f"e{number}", "tail": picture.ids[edge.tail], "head": picture.ids[edge.head]}
            for number, edge in enumerate(edges)
        ],
        "modules": [
            {"id": name, "number": numbers[module], "open": name in picture.boxes}
            for name, module in _modules_in(picture).items()
            if module in numbers
        ],
    }
