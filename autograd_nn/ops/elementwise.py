"""Functions of each element of one array."""

from __future__ import annotations

import math

import numpy as np

from autograd_nn.core import Form, Op, builtin, constant, implements
from autograd_nn.core.op import Rule
from autograd_nn.protocols import Array

LN2, LN10 = math.log(2), math.log(10)


def ufunc_op(ufunc: np.ufunc, *rules: Rule | None, reads: str = "inputs") -> Op:
    """Define the op behind an elementwise ufunc."""
    op = builtin(ufunc.__name__, ufunc, *rules, form=Form.POINTWISE, reads=reads)
    return implements(ufunc)(op)


# A rule puts its temporary array on the left of `*`, where NumPy can reuse it for the product.
exp = ufunc_op(np.exp, lambda g, out, x: g * out, reads="out")
exp2 = ufunc_op(np.exp2, lambda g, out, x: LN2 * out * g, reads="out")
expm1 = ufunc_op(np.expm1, lambda g, out, x: np.exp(x) * g)  # out + 1 is 0 below -37
log = ufunc_op(np.log, lambda g, out, x: g / x)
log2 = ufunc_op(np.log2, lambda g, out, x: g / x / LN2)
log10 = ufunc_op(np.log10, lambda g, out, x: g / x / LN10)
log1p = ufunc_op(np.log1p, lambda g, out, x: g / (1 + x))

square = ufunc_op(np.square, lambda g, out, x: g * x * 2)
sqrt = ufunc_op(np.sqrt, lambda g, out, x: g / out * 0.5, reads="out")
cbrt = ufunc_op(np.cbrt, lambda g, out, x: g / (3 * out * out), reads="out")
reciprocal = ufunc_op(np.reciprocal, lambda g, out, x: -g * out * out, reads="out")
absolute = ufunc_op(np.absolute, lambda g, out, x: np.sign(constant(x)) * g)
fabs = ufunc_op(np.fabs, *absolute.rules)

sin = ufunc_op(np.sin, lambda g, out, x: np.cos(x) * g)
cos = ufunc_op(np.cos, lambda g, out, x: -np.sin(x) * g)
tan = ufunc_op(np.tan, lambda g, out, x: (out * out + 1) * g, reads="out")
# Near ±1, (1 - x)(1 + x) keeps the digits that 1 - x² loses.
arcsin = ufunc_op(np.arcsin, lambda g, out, x: g / np.sqrt((1 - x) * (1 + x)))
arccos = ufunc_op(np.arccos, lambda g, out, x: -g / np.sqrt((1 - x) * (1 + x)))
arctan = ufunc_op(np.arctan, lambda g, out, x: g / (x * x + 1))

sinh = ufunc_op(np.sinh, lambda g, out, x: np.cosh(x) * g)
cosh = ufunc_op(np.cosh, lambda g, out, x: np.sinh(x) * g)
tanh = ufunc_op(np.tanh, lambda g, out, x: tanh_slope(x) * g)
arcsinh = ufunc_op(np.arcsinh, lambda g, out, x: g / np.hypot(x, 1))
arccosh = ufunc_op(np.arccosh, lambda g, out, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)))
arctanh = ufunc_op(np.arctanh, lambda g, out, x: g / ((1 - x) * (1 + x)))

deg2rad = ufunc_op(np.deg2rad, lambda g, out, x: g * (math.pi / 180), reads="shapes")
rad2deg = ufunc_op(np.rad2deg, lambda g, out, x: g * (180 / math.pi), reads="shapes")
radians = ufunc_op(np.radians, *deg2rad.rules, reads="shapes")
degrees = ufunc_op(np.degrees, *rad2deg.rules, reads="shapes")


def _sech_squared(x: Array) -> Array:
    """1 - tanh(x)², in a form whose digits do not cancel where tanh nears ±1."""
    small = np.exp(-2 * abs(x))
    return 4 * small / np.square(1 + small)


tanh_slope: Op = builtin(
    "tanh_slope",
    _sech_squared,
    lambda g, out, x: -2 * np.tanh(x) * out * g,
    form=Form.POINTWISE,
    formula="1 − tanh(x)².",
)


def _sinc_derivative(x: np.ndarray, order: int) -> Array:
    """Any derivative of sinc: its Taylor series near 0, where the closed form cancels."""
    if not order:
        return np.sinc(x)
    u = np.pi * np.asarray(x, np.float64)
    near = np.abs(u) < 1
    small, large = np.where(near, u, 0), np.where(near, 1, u)
    series = sum(
        (-1) ** ((k + order) // 2) / (math.factorial(k) * (k + order + 1)) * small**k
        for k in range(order % 2, 20, 2)
    )
    # Differentiating u·f = sin(u) n times gives u·f⁽ⁿ⁾ + n·f⁽ⁿ⁻¹⁾ = sin⁽ⁿ⁾(u).
    sine, cosine = np.sin(large), np.cos(large)
    closed = sine / large
    for n in range(1, order + 1):
        sine, cosine = cosine, -sine
        closed = (sine - n * closed) / large
    return (np.pi**order * np.where(near, series, closed)).astype(x.dtype)


_sinc: Op = builtin(
    "sinc",
    _sinc_derivative,
    lambda g, out, x, order: _sinc(x, order=order + 1) * g,
    form=Form.POINTWISE,
    reads="inputs",
)


@implements(np.sinc)
def sinc(x: Array) -> Array:
    return _sinc(x, order=0)
