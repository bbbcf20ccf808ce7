"""The error function's relatives. `erf`, `erfc` and `ndtr` themselves are in `ops.special`."""

from __future__ import annotations

import math

import numpy as np

from autograd_nn.core import Form, Op, builtin
from autograd_nn.kernels import special as fast
from autograd_nn.ops.special import erf_op, normal_density, quiet
from autograd_nn.protocols import Array
from autograd_nn.scipy.special.defining import analytic, or_series, takes_tensors, ufunc_op

_PEAK = 2 / math.sqrt(math.pi)  # erf's slope at 0
# Far out, 1 - √π x erfcx(x) is the sum of these over the powers of x².
_FAR = [0.0, *[-math.prod(0.5 - j for j in range(1, k + 1)) for k in range(1, 25)]]


def _shortfall(x: Array, scaled: Array) -> Array:
    """1 - √π x erfcx(x), given erfcx(x). It falls as 1 / (2 x²), so the plain form would cancel."""
    near = 1 - math.sqrt(math.pi) * x * scaled
    if x.dtype.kind == "c":
        return or_series((abs(x) > 8) & (x.real >= 0), x * x, _FAR, near)
    limit, terms = (8, 25) if x.dtype == np.float64 else (4.5, 17)
    return or_series(x > limit, x * x, _FAR[:terms], near)


erfcx = analytic("erfcx", lambda g, out, x: -_PEAK * g * _shortfall(x, out), loop=fast.erfcx)
_wofz = analytic("wofz", lambda g, out, z: 1j * _PEAK * g * _shortfall(-1j * z, out))
takes_tensors("wofz", lambda z: _wofz(z + 0j))


def _hazard_share(g: Array, out: Array, x: Array) -> Array:
    """-out (x + out). On the left, the two terms of that sum would cancel."""
    left = np.where(x < 0, x, 0) * -(0.5**0.5)
    total = np.where(x < 0, out * _shortfall(left, erfcx(left)), x + out)
    return -g * out * total


# φ(x) / Φ(x), the slope of log_ndtr.
_hazard: Op = builtin(
    "log_ndtr_slope",
    quiet(lambda x: math.sqrt(2 / math.pi) / erfcx(x * -(0.5**0.5))),
    _hazard_share,
    form=Form.POINTWISE,
)
log_ndtr = ufunc_op(
    "log_ndtr", lambda g, out, x: g * _hazard(x), loop=fast.log_ndtr, reads="inputs"
)
ndtri = ufunc_op("ndtri", lambda g, out, p: g / normal_density(out), wide=False, reads="out")
ufunc_op("ndtri_exp", lambda g, out, y: g / _hazard(out), reads="out")
ufunc_op("erfinv", lambda g, out, y: g * np.exp(out * out) / _PEAK, loop=fast.erfinv, reads="out")
ufunc_op("erfcinv", lambda g, out, y: -g * np.exp(out * out) / _PEAK, wide=False, reads="out")
analytic("erfi", lambda g, out, x: _PEAK * g * np.exp(x * x), reads="inputs")


def _dawson_share(g: Array, out: Array, x: Array) -> Array:
    # Away from the real axis, a term exp(-x²) joins the series.
    is_far = (x * x).real > 64 if x.dtype.kind == "c" else abs(x) > 8
    return g * or_series(is_far, -x * x, _FAR, 1 - 2 * x * out)


analytic("dawsn", _dawson_share)
ufunc_op(
    "owens_t",
    lambda g, out, h, a: -g * normal_density(h) * erf_op(a * h * 0.5**0.5) / 2,
    lambda g, out, h, a: g * np.exp(-0.5 * h * h * (1 + a * a)) / (2 * np.pi * (1 + a * a)),
    reads="inputs",
)
