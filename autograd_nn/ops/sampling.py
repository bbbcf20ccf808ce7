"""Random draws. As ops, they are made anew for each item under `vmap`."""

from __future__ import annotations

import numpy as np

from autograd_nn.core import Form, builtin
from autograd_nn.protocols import Shape
from autograd_nn.random import generator


def _draw_kept(*, shape: Shape, p: float) -> np.ndarray:
    """True with probability 1 - p."""
    return generator().random(shape, np.float32) >= p


bernoulli = builtin("bernoulli", _draw_kept, form=Form.RANDOM)
