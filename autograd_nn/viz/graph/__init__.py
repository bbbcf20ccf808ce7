"""Drawings of the graph. `draw` goes through `reading`, `layout` and `writing`, in that order."""

from autograd_nn.viz.graph.drawing import Drawing, draw

__all__ = ["Drawing", "draw"]
