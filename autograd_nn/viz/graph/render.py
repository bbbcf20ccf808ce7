"""Running Graphviz: the copy inside pygraphviz, or else the system's `dot`."""

from __future__ import annotations

import graphviz

PNG_DPI = 144


def render(graph: graphviz.Digraph, file_format: str) -> bytes:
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
