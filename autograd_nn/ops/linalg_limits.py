"""Two identity ops that mark the elements at which linear algebra is not smooth.

They are elementwise, so the engine drops what they do to an element that the result never uses.
"""

from __future__ import annotations

import numpy as np

from autograd_nn.core import Form, builtin
from autograd_nn.ops.arguments import surely
from autograd_nn.protocols import Array

_no_slope = builtin(
    "no_slope",
    lambda x, at: x,
    lambda g, out, x, at: g * np.where(at, np.nan, 1).astype(g.dtype),
    None,
    form=Form.POINTWISE,
    singular="kink",
    reads="inputs",
    on_complex="direct",
)
# The factor is a constant, but depends on x in the graph so that its own derivative can be NaN.
_cusp = builtin(
    "cusp",
    lambda x, at: x,
    lambda g, out, x, at: g * np.where(at, without_slope(x, at), 1),
    None,
    form=Form.POINTWISE,
    singular="kink",
    reads="inputs",
)


def without_slope(x: Array, at: Array) -> Array:
    """`x`, with a derivative of NaN where the mask `at` is true."""
    return x if surely(~at) else _no_slope(x, at)


def with_cusps(x: Array, at: Array) -> Array:
    """`x`, whose zeros at the mask `at` get the derivative 0 and the second derivative NaN."""
    return x if surely(~at) else _cusp(x, at)
