"""Exponential and trigonometric integrals, the dilogarithm, and hypergeometric functions."""

from __future__ import annotations

import numpy as np

from autograd_nn.core import Op
from autograd_nn.core.op import Rule
from autograd_nn.ops.special import from_scipy
from autograd_nn.protocols import Array
from autograd_nn.scipy.special.defining import Function, analytic, ufunc_op

hyp0f1: Op = analytic("hyp0f1", None, lambda g, out, v, z: g * hyp0f1(v + 1, z) / v, reads="inputs")
hyp1f1: Op = analytic(
    "hyp1f1",
    None,
    None,
    lambda g, out, a, b, x: g * a / b * hyp1f1(a + 1, b + 1, x),
    # At +inf, SciPy's series never ends.
    forward=lambda a, b, x: from_scipy("hyp1f1")(a, b, np.where(x == np.inf, np.nan, x)),
    reads="inputs",
)
hyp2f1: Op = analytic(
    "hyp2f1",
    *[None] * 3,
    lambda g, out, a, b, c, z: g * a * b / c * hyp2f1(a + 1, b + 1, c + 1, z),
    reads="inputs",
)


def _expn_share(g: Array, out: Array, n: Array, x: Array) -> Array:
    return -g * np.where(n < 1, out * (1 + 1 / x), expn(np.maximum(n - 1, 0), x))


def _spence_share(g: Array, out: Array, z: Array) -> Array:
    """log(z) / (1 - z), which is 0 / 0 at 1."""
    is_near = abs(1 - z) < 0.1
    near, far = np.where(is_near, 1 - z, 0), np.where(is_near, 2, z)
    return g * np.where(is_near, -hyp2f1(1.0, 1.0, 2.0, near), np.log(far) / (1 - far))


def _of_two(*slopes: Function) -> Rule:
    return lambda g, out, x: sum(
        part * slope(x) for part, slope in zip(g, slopes, strict=True) if part is not None
    )


expn: Op = ufunc_op("expn", None, _expn_share)
analytic("exp1", lambda g, out, x: -g * np.exp(-x) / x, reads="inputs")
analytic("expi", lambda g, out, x: g * np.exp(x) / x, reads="inputs")
analytic("spence", _spence_share, reads="inputs")
analytic(
    "sici",
    _of_two(lambda x: np.sinc(x / np.pi), lambda x: np.cos(x) / x),
    outputs=2,
    reads="inputs",
)
analytic(
    "fresnel",
    _of_two(lambda x: np.sin(np.pi / 2 * x * x), lambda x: np.cos(np.pi / 2 * x * x)),
    outputs=2,
    reads="inputs",
)
