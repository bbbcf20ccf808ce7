"""The tails of the gamma and beta distributions as integrals, which SciPy does not have.

They give the derivatives of the incomplete functions by their shapes, and the logarithm of a tail
that underflows. By log t, or by logit t, each density is smooth and log-concave. So one fixed
double-exponential quadrature does for all shapes, from a point outwards.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from autograd_nn.core import Form, Op, builtin
from autograd_nn.ops.special import quiet, sigmoid_op
from autograd_nn.protocols import Array

# The step in s, where v = exp(s - exp(-s)). That suits integrands which fall off exponentially.
_STEP = 1 / 8
_CHUNK = 256  # elements, whose values at all the nodes stay in the cache


def _integral(terms: Callable[..., Any], scales: Callable[..., Any], *inputs: Array) -> Any:
    """For each element, the integral of `terms(v, *inputs)` over v > 0.

    `scales` gives the shortest distance over which the integrand changes, and the one over which it
    falls off in the end. The nodes lie evenly below the first, and by equal ratios beyond.
    """
    arrays = np.broadcast_arrays(*map(np.asarray, inputs))
    columns = [x.reshape(-1, 1).astype(np.float64) for x in arrays]
    total = np.empty(arrays[0].size)
    for start in range(0, total.size, _CHUNK):
        part = [x[start : start + _CHUNK] for x in columns]
        short, long = scales(*part)
        # Beyond the usual nodes come more, for as long as some element has not fallen off.
        more = np.log(np.max(long / short, where=np.isfinite(long / short), initial=1))
        s = np.arange(-3.75, 4.5 + min(more, 100), _STEP)
        v = short * np.exp(s - np.exp(-s))
        total[start : start + _CHUNK] = (terms(v, *part) * v) @ (_STEP * (1 + np.exp(-s)))
    return total.reshape(arrays[0].shape)[()]


@quiet
def _gamma_moment(a: Array, x: Array, side: Array, order: int) -> Array:
    """∫ log(t/x)^order (t/x)^a exp(x - t) dt/t, above x if `side` is 1, and below if it is -1."""

    def terms(v: Array, a: Array, x: Array, side: Array) -> Array:
        step = np.minimum(side * v, 700)
        return np.exp(a * step - x * np.expm1(step)) * step**order

    def scales(a: Array, x: Array, side: Array) -> tuple[Array, Array]:
        rate = abs(a - x) + np.sqrt(x)
        return 1 / np.maximum(rate, 1), 1 / np.where(side < 0, np.minimum(rate, a), rate)

    return _integral(terms, scales, a, x, side)


def _gamma_moment_by_x(g: Array, out: Array, a: Array, x: Array, side: Array, order: int) -> Array:
    lower = order * gamma_moment(a, x, side, order=order - 1) if order else side
    return g * ((x - a) * out - lower) / x


gamma_moment: Op = builtin(
    "gamma_moment",
    _gamma_moment,
    lambda g, out, a, x, side, order: g * gamma_moment(a, x, side, order=order + 1),
    _gamma_moment_by_x,
    None,
    form=Form.POINTWISE,
)


@quiet
def _beta_moment(a: Array, b: Array, u: Array, i: int, j: int) -> Array:
    """∫ p^i q^j exp(a p + b q) d logit t below x = expit(u); p = log(t/x), q = log((1-t)/(1-x))."""

    def terms(v: Array, a: Array, b: Array, u: Array) -> Array:
        x, y = expit(u), expit(-u)
        # Each of the two has a form that keeps its digits for small steps, and one for large.
        fall = x * np.expm1(-v)
        q = -np.where(fall > -0.5, np.log1p(fall), np.log(y + x * np.exp(-v)))
        p = np.where(v < 700, -np.log1p(y * np.expm1(v)), q - v)
        return np.exp(a * p + b * q) * p**i * q**j

    def scales(a: Array, b: Array, u: Array) -> tuple[Array, Array]:
        x, y = expit(u), expit(-u)
        rate = abs(a * y - b * x) + np.sqrt((a + b) * x * y)
        return 1 / np.maximum(rate, 1), 1 / np.minimum(rate, a)

    return _integral(terms, scales, a, b, u)


def _beta_moment_by_u(g: Array, out: Array, a: Array, b: Array, u: Array, i: int, j: int) -> Array:
    x, y = sigmoid_op(u), sigmoid_op(-u)
    slope = (b * x - a * y) * out + int(i == j == 0)
    if i:
        slope = slope - i * y * beta_moment(a, b, u, i=i - 1, j=j)
    if j:
        slope = slope + j * x * beta_moment(a, b, u, i=i, j=j - 1)
    return g * slope


beta_moment: Op = builtin(
    "beta_moment",
    _beta_moment,
    lambda g, out, a, b, u, i, j: g * beta_moment(a, b, u, i=i + 1, j=j),
    lambda g, out, a, b, u, i, j: g * beta_moment(a, b, u, i=i, j=j + 1),
    _beta_moment_by_u,
    form=Form.POINTWISE,
)
