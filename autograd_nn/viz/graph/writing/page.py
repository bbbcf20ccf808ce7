"""The drawing as one HTML file that loads nothing.

A browser has no Graphviz, so the page carries a finished picture for each choice of open modules.
"""

from __future__ import annotations

import html
import json
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from string import Template

from autograd_nn.viz.graph.layout import labels
from autograd_nn.viz.graph.layout.blocks import Block
from autograd_nn.viz.graph.layout.scene import Edge, Item
from autograd_nn.viz.graph.reading.values import Caption, Value
from autograd_nn.viz.graph.text import number_text, printable, shape_text, span
from autograd_nn.viz.graph.writing.colours import GRADIENT
from autograd_nn.viz.graph.writing.dot import Picture, render_svg

# No more pictures are added once they hold this many nodes, or have taken this many ops to make.
NODE_BUDGET = 2500
OP_BUDGET = 200_000
MIXTURE_BUDGET = 600  # nodes. Mixtures are a comfort, and their number grows exponentially.
MOST_ROWS = 8
UNKNOWN = "not kept"

Row = list[str]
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


def _view(picture: Picture, numbers: dict[Block, int]) -> dict[str, object]:
    items, edges = picture.scene
    nodes = []
    for item in items:
        incoming = [edge for edge in edges if edge.head is item]
        outgoing = [edge for edge in edges if edge.tail is item]
        nodes.append({"id": picture.ids[item], **_describe(item, incoming, outgoing)})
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


def _describe(item: Item, incoming: Sequence[Edge], outgoing: Sequence[Edge]) -> dict[str, object]:
    """What the page says about a node: its details, and its part in each pass.

    `backward` has rows of (input, upstream gradient, local derivative, their product).
    """
    op = item.values[0].op if item.kind == "op" else None
    return {
        "meaning": op.formula if op else "",
        "rule": op.gradient if op else "",
        "title": op.name if op else labels.title_of(item),
        "kind": item.kind,
        "details": _details(item),
        "forward": _op_forward(op, item.values) if op else _box_forward(item, incoming),
        "sum": ". ".join(_sums(item, outgoing)),
        "backward": _op_backward(op, item.values) if op else _box_backward(item, incoming),
    }


def _gradient(value: Value, gradient: float | None) -> str:
    if gradient is None:
        return UNKNOWN
    return number_text(gradient, 6) if value.is_scalar else f"‖∇‖ {number_text(gradient)}"


def _own_gradient(value: Value) -> str:
    return labels.each_output(value, lambda part: _gradient(part, part.grad))


def _details(item: Item) -> list[Row]:
    values, block = item.values, item.block
    rows = [
        ["name", labels.name_text(values)],
        ["in", " › ".join(map(_box_name, item.boxes))],
        ["settings", span(block.extras or [value.settings for value in values]) if block else ""],
        ["shape", span(values, lambda v: labels.each_output(v, lambda x: shape_text(x.shape)))],
        ["dtype", labels.each_output(values[0], lambda x: str(x.dtype or ""))],
        ["value", span(values, lambda v: "" if v.number is None else number_text(v.number, 12))],
        ["gradient", "" if values[0].is_constant else span(values, _own_gradient)],
        ["trouble", labels.trouble_of(item)[0]],
    ]
    for name, shape, gradients in labels.parameter_rows(item, MOST_ROWS):
        size = span(gradients, number_text) if gradients else UNKNOWN
        rows.append([name, f"{shape} gradient size {size}".strip()])
    return [row for row in rows if row[1]]


def _box_name(box: Block) -> str:
    return labels.module_text(box) if box.kind == "module" else f"loop {labels.loop_text(box)}"


def _ends(values: Sequence[Value]) -> list[tuple[str, Value]]:
    """The repeats that stand for a loop, each with a heading."""
    if len(values) == 1:
        return [("", values[0])]
    return [("first repeat: ", values[0]), ("last repeat: ", values[-1])]


def _op_forward(op: Caption, values: Sequence[Value]) -> list[str]:
    lines = []
    for heading, value in _ends(values):
        operands = [labels.value_text(source) for source in value.inputs[:MOST_ROWS]]
        if op.symbol and len(operands) == 2:
            operands = [f"({text})" if text.startswith("-") else text for text in operands]
            formula = f" {op.symbol} ".join(operands)
        else:
            formula = f"{op.name}({', '.join(operands + ['…'] * (len(value.inputs) > MOST_ROWS))})"
        sign = "=" if all(result.is_scalar for result in value.results) else "→"
        lines.append(f"{heading}{formula} {sign} {labels.value_text(value)}")
    return lines


def _op_backward(op: Caption, values: Sequence[Value]) -> list[Row]:
    rows = []
    for heading, value in reversed(_ends(values)):
        inputs = list(zip(value.inputs, value.slopes, value.shares, strict=True))
        for position, (source, slope, share) in enumerate(inputs[:MOST_ROWS], 1):
            if not source.is_constant:
                made = source.op and f"{labels.output_name(source) or 'result'} of {source.op.name}"
                name = source.name or made or f"input {position}"
                local = f"Jacobian of {op.name}" if slope is None else number_text(slope, 6)
                rows.append([heading + name, _own_gradient(value), local, _gradient(source, share)])
    return rows


def _box_forward(item: Item, incoming: Sequence[Edge]) -> list[str]:
    inputs = [span([value for value, _ in edge.flows()], labels.value_text) for edge in incoming]
    return [f"{', '.join(dict.fromkeys(inputs))} → {span(item.values, labels.value_text)}"]


def _box_backward(item: Item, incoming: Sequence[Edge]) -> list[Row]:
    if item.block is None:
        return []
    targets = [(labels.title_of(edge.tail), edge.flows()) for edge in incoming]
    targets += [(labels.name_text(group), labels.own_flows(group)) for group in item.parameters]
    upstream = span(item.values, _own_gradient)
    local = f"Jacobian of {item.block.title or 'these ops'}"
    return [
        [name or "input", upstream, local, span(flows, lambda flow: _gradient(*flow))]
        for name, flows in targets[:MOST_ROWS]
        if not flows[0][0].is_constant
    ]


def _sums(item: Item, outgoing: Sequence[Edge]) -> Iterator[str]:
    """How the gradients of a value's uses add up, if it has several."""
    if len(item.values) > 1 or item.kind == "output":
        return
    for value in item.values[0].results:
        if value.uses > 1 and value.grad is not None:
            shares = [share for edge in outgoing for x, share in edge.flows() if x is value]
            total = _own_gradient(value)
            if value.is_scalar and len(shares) == value.uses <= MOST_ROWS and None not in shares:
                total = f"{' + '.join(number_text(share, 6) for share in shares)} = {total}"
            whose = f"{labels.output_name(value)}'s" if value.whole else "its"
            yield f"The gradients from {whose} {value.uses:,} uses add up: {total}"
