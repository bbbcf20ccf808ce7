"""Bessel functions. A derivative is made of the neighbouring orders; by the order there is none."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from autograd_nn.core import Op, constant
from autograd_nn.kernels import special as fast
from autograd_nn.protocols import Array
from autograd_nn.scipy.special.defining import analytic, or_series, ufunc_op

_OVER_X = [1 / (2 * math.factorial(k) * math.factorial(k + 1)) for k in reversed(range(8))]


def _over_x(first: Array, x: Array, sign: int, scale: Array | float = 1) -> Array:
    """`first / x`, where that is `scale` times I₁(x), or J₁(x) if `sign` is -1. Smooth at 0."""
    is_near = abs(x) < 0.25
    near = np.where(is_near, x, 0)
    series = fast.polynomial(_OVER_X, sign * near * near / 4) * scale
    return np.where(is_near, series, first / np.where(is_near, 1, x))


def _scaled_slope(order: int, x: Array, near: Array, sign: int = 1) -> Array:
    """The slope of ive(order, |x|), or of kve if `sign` is -1. Far out, `near` would cancel."""
    factors = [-sign * (4 * order**2 - (2 * j - 1) ** 2) / (8 * j) for j in range(1, 14)]
    series = [0, *[-(k + 0.5) * math.prod(factors[:k]) for k in range(14)]]
    is_far = abs(x) > 40
    root = np.sqrt(np.where(is_far, abs(x) * (2 * np.pi if sign > 0 else 2 / np.pi), 1))
    return or_series(is_far, abs(x), series, near) / root


def _i0e_share(g: Array, out: Array, x: Array) -> Array:
    sign = np.sign(constant(x))
    return g * sign * _scaled_slope(0, x, sign * i1e(x) - out)


def _i1e_share(g: Array, out: Array, x: Array) -> Array:
    near = i0e(x) - _over_x(out, x, 1, np.exp(-abs(x))) - abs(out)
    return g * _scaled_slope(1, x, near)


def _ive_share(g: Array, out: Array, v: Array, x: Array) -> Array:
    return g * ((ive(v - 1, x) + ive(v + 1, x)) / 2 - np.sign(constant(x)) * out)


j0: Op = ufunc_op("j0", lambda g, out, x: -g * j1(x), wide=False, reads="inputs")
j1: Op = ufunc_op("j1", lambda g, out, x: g * (j0(x) - _over_x(out, x, -1)), wide=False)
y0: Op = ufunc_op("y0", lambda g, out, x: -g * y1(x), wide=False, reads="inputs")
y1: Op = ufunc_op("y1", lambda g, out, x: g * (y0(x) - out / x), wide=False)
k0: Op = ufunc_op("k0", lambda g, out, x: -g * k1(x), wide=False, reads="inputs")
k1: Op = ufunc_op("k1", lambda g, out, x: -g * (k0(x) + out / x), wide=False)
k0e: Op = ufunc_op("k0e", lambda g, out, x: g * _scaled_slope(0, x, out - k1e(x), -1))
k1e: Op = ufunc_op("k1e", lambda g, out, x: g * _scaled_slope(1, x, out - k0e(x) - out / x, -1))
i0: Op = ufunc_op(
    "i0", lambda g, out, x: g * i1(x), loop=partial(fast.unscaled, fast.i0e), reads="inputs"
)
i1: Op = ufunc_op(
    "i1", lambda g, out, x: g * (i0(x) - _over_x(out, x, 1)), loop=partial(fast.unscaled, fast.i1e)
)
i0e: Op = ufunc_op("i0e", _i0e_share, loop=fast.i0e)
i1e: Op = ufunc_op("i1e", _i1e_share, loop=fast.i1e)
ive: Op = ufunc_op("ive", None, _ive_share)
kve: Op = analytic(
    "kve", None, lambda g, out, v, x: g * (out - (kve(v - 1, x) + kve(v + 1, x)) / 2)
)


def _of_any_order(name: str, below: int, above: int, on_complex: str = "holomorphic") -> None:
    def share(g: Array, out: Array, v: Array, x: Array) -> Array:
        v = np.trunc(v) if name == "yn" else v  # as SciPy does for its value
        return g * (below * op(v - 1, x) + above * op(v + 1, x)) / 2

    op = ufunc_op(name, None, share, reads="inputs", on_complex=on_complex)


_of_any_order("jv", 1, -1)
_of_any_order("yv", 1, -1)
_of_any_order("yn", 1, -1, on_complex="")
_of_any_order("iv", 1, 1)
_of_any_order("kv", -1, -1)
