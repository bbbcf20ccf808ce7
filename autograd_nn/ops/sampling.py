"""Random draws. As ops, they are made anew for each item under `vmap`."""

from __future__ import annotations

import math

import numpy as np

from autograd_nn.core import Form, builtin
from autograd_nn.kernels.sizes import LARGE_ARRAY
from autograd_nn.protocols import Shape
from autograd_nn.random import generator


def _draw_kept(*, shape: Shape, p: float) -> np.ndarray:
    """True with probability 1 - p."""
    rng, size = generator(), math.prod(shape)
    if size < LARGE_ARRAY:
        return rng.random(shape, np.float32) >= p
    # A uniform number's first byte settles how it compares with p, but for one time in 256.
    words = rng.integers(2**64, size=math.ceil(size / 8), dtype=np.uint64)
    digits = words.astype("<u8", copy=False).view(np.uint8)[:size]
    first = min(int(p * 256), 255)
    kept = digits >= first
    if rest := float(p) * 256 - first:
        ties = np.flatnonzero(digits == first)
        kept[ties] = rng.random(len(ties)) >= rest
    return kept.reshape(shape)


bernoulli = builtin("bernoulli", _draw_kept, form=Form.RANDOM)
