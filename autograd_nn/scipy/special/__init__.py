"""`scipy.special`, differentiable."""

from autograd_nn.ops.special import erf, xlogy

__all__ = ["erf", "xlogy"]
