"""Drawings of the graph.

`values`, `gradients` and `alarms` copy the graph's numbers; `blocks`, `folding` and `fitting` nest
it in modules and loops; `scene` picks what shows; `dot` and `page` draw it.
"""

from autograd_nn.viz.graph.drawing import Drawing, draw

__all__ = ["Drawing", "draw"]
