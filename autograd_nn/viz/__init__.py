"""Graph drawings and plots."""

from autograd_nn.viz.graph import Drawing, draw

__all__ = ["Drawing", "draw"]
