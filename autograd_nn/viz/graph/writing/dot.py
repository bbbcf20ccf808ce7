"""A scene as a Graphviz graph, and running Graphviz on it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import groupby

import graphviz

from autograd_nn.viz.graph.layout import labels
from autograd_nn.viz.graph.layout.blocks import Block
from autograd_nn.viz.graph.layout.fitting import assign_rows
from autograd_nn.viz.graph.layout.scene import Edge, Item, Scene
from autograd_nn.viz.graph.writing import markup
from autograd_nn.viz.graph.writing.colours import ALARM, BLANK, FAINT, LINE

PNG_DPI = 144
FONT = {"fontname": "Arial"}
MODULE_BOX = {"style": "rounded,filled", "fillcolor": "#f7f9fb", "color": "#c3ccd6"}
LOOP_BOX = {"style": "rounded,filled,dashed", "fillcolor": BLANK, "color": FAINT}


class Picture:
    """`graph` has the ids n0, n1, ... for the scene's items and e0, e1, ... for its edges."""

    def __init__(self, scene: Scene, notes: Sequence[str], wrap: bool) -> None:
        self.scene = scene
        self.ids = {item: f"n{number}" for number, item in enumerate(scene.items)}
        self.boxes: dict[str, Block] = {}  # by the id of the cluster
        self._rows = assign_rows(scene) if wrap else dict.fromkeys(scene.items, 0)
        self._linked = {edge.tail for edge in scene.edges}
        self._letters: dict[tuple[object, ...], str] = {}  # of the values that go to another row
        self._with_numbers = labels.has_room_for_numbers(scene)

        self.graph = graphviz.Digraph("autograd_nn", node_attr=FONT)
        self.graph.edge_attr.update(FONT, color=LINE, arrowsize="0.7", penwidth="1.2")
        self.graph.graph_attr.update(FONT, rankdir="LR", nodesep="0.25", ranksep="0.2", pad="0.2")
        # The limits keep a tangled graph from stalling the layout.
        self.graph.graph_attr.update(label=self._legend(notes), nslimit="20", mclimit="2")
        if len(scene.edges) < len(scene.items):
            # First operands come in on top. In anything but a tree that would cross edges.
            self.graph.graph_attr.update(ordering="in")
        rows = [list(row) for _, row in groupby(scene.items, self._rows.get)]
        for row in reversed(rows):  # Graphviz stacks unconnected parts from the bottom up.
            self._add_items(self.graph, row, 0)
        for number, edge in enumerate(scene.edges):
            self._add_edge(edge, f"e{number}")

    def _legend(self, notes: Sequence[str]) -> str:
        items = self.scene.items
        notes = list(notes)
        if any(item.is_copy for item in items):
            notes.append("A dashed input is drawn again near each use; its gradient is the total.")
        if any(item.kind == "summary" for item in items):
            notes.append("Part of the graph is summarised. Raise max_nodes to see more of it.")
        scalars = {value.is_scalar for item in items for value in item.values[0].results}
        groups = [group for item in items for group in (item.values, *item.parameters)]
        return markup.legend(notes, scalars, [value.grad for group in groups for value in group])

    def _add_items(self, graph: graphviz.Digraph, items: Collection[Item], level: int) -> None:
        inside: dict[Block, list[Item]] = {}
        for item in items:
            if len(item.boxes) > level:
                inside.setdefault(item.boxes[level], []).append(item)
            else:
                label = markup.item_label(item, item not in self._linked, self._with_numbers)
                graph.node(self.ids[item], label, id=self.ids[item], **_style(item))
        for box, members in inside.items():
            name = f"cluster{len(self.boxes)}"
            first = next(item for item in self.scene.items if box in item.boxes)
            label = markup.box_label(box, continued=first not in members)
            self.boxes[name] = box
            with graph.subgraph(name=name) as cluster:
                style = MODULE_BOX if box.kind == "module" else LOOP_BOX
                cluster.attr(id=name, label=label, labeljust="l", **style)
                self._add_items(cluster, members, level + 1)

    def _add_edge(self, edge: Edge, name: str) -> None:
        tail, head = self.ids[edge.tail], self.ids[edge.head]
        label = markup.edge_label(edge, self._with_numbers)
        if self._rows[edge.tail] != self._rows[edge.head]:
            length = self._length(edge.head, ())
            style = "dashed" if edge.loop else "solid"
            entry = self._bridge(edge, name, style)
            self.graph.edge(entry, head, label, id=name, weight="150", minlen=length, style=style)
        elif not edge.loop:
            # Heavy edges stay straight, so the main line runs level and the leaves join it.
            weight = "100" if edge.tail.kind == "leaf" else "150"
            length = self._length(edge.head, edge.tail.boxes)
            self.graph.edge(tail, head, label, id=name, weight=weight, minlen=length)
        elif self.scene.items.index(edge.tail) > self.scene.items.index(edge.head):
            self.graph.edge(head, tail, label, id=name, style="dashed", dir="back")
        else:
            self.graph.edge(tail, head, label, id=name, style="dashed")

    def _bridge(self, edge: Edge, name: str, style: str) -> str:
        """The lettered node at which an edge comes into its head's row.

        Edges from one value share it, so a skip connection is seen to fork there.
        """
        key = edge.tail, edge.loop, edge.lag, edge.flows()[0][0], self._rows[edge.head]
        if key not in self._letters:
            self._letters[key] = name
            mark = f"<{markup.write(_letter(len(self._letters)), 11, FAINT)}>"
            circle = {"shape": "circle", "width": "0.26", "fixedsize": "true", "color": LINE}
            for end in "out", "in":
                self.graph.node(f"{name}{end}", mark, id=f"{name}{end}", **circle)
            tail = self.ids[edge.tail]
            self.graph.edge(tail, f"{name}out", id=f"{name}start", weight="150", style=style)
        return f"{self._letters[key]}in"

    def _length(self, head: Item, source_boxes: Collection[Block]) -> str:
        """The columns that an edge needs to enter its head's boxes from the left, not the top."""
        entered = {box for box in head.boxes if box not in source_boxes}
        columns = [
            item.column
            for item in self.scene.items
            if self._rows[item] == self._rows[head] and not entered.isdisjoint(item.boxes)
        ]
        return str(head.column - min(columns, default=head.column) + 1)


def _letter(number: int) -> str:
    return chr(ord("A") + number - 1) if number <= 26 else str(number)


def _style(item: Item) -> dict[str, str]:
    fill = markup.fill_of([value.grad for value in item.values])
    style = {"shape": "box", "style": "rounded,filled", "fillcolor": fill, "color": FAINT}
    style.update(margin="0.09,0.05", width="0.4", height="0.4")
    if item.kind == "output":
        return {"shape": "plaintext", "margin": "0.04", "width": "0", "height": "0"}
    trouble, starts_here = labels.trouble_of(item)
    is_short = len(labels.title_of(item)) <= 4 and not (trouble or labels.total_text(item))
    if item.kind == "op" and is_short:
        style.update(shape="circle", margin="0", width="0.55", height="0.55", style="filled")
    elif item.kind == "leaf":
        style.update(style="filled,dashed" if item.is_copy else "filled", color=LINE)
    elif item.kind == "summary":
        style.update(shape="box3d", style="filled", margin="0.2")
    if trouble:
        style.update(color=ALARM, penwidth="3.5" if starts_here else "1.3")
    return style


def render(graph: graphviz.Digraph, file_format: str) -> bytes:
    """Uses the copy of Graphviz inside pygraphviz, or else the system's `dot`."""
    if file_format == "png":
        graph = graph.copy()
        graph.graph_attr["dpi"] = str(PNG_DPI)
    try:
        import pygraphviz
    except ImportError:
        pygraphviz = None
    if pygraphviz is not None:
        return pygraphviz.AGraph(string=graph.source).draw(format=file_format, prog="dot")
    try:
        return graph.pipe(format=file_format)
    except graphviz.ExecutableNotFound:
        raise ImportError(
            "Laying out a drawing needs Graphviz, but neither pygraphviz nor a `dot` program was "
            "found. Run `pip install pygraphviz`, or install Graphviz on the system. "
            "Saving as .dot needs neither."
        ) from None


def render_svg(graph: graphviz.Digraph) -> str:
    """The <svg> element alone, to go inside a page."""
    document = render(graph, "svg").decode()
    return document[document.index("<svg") :]
