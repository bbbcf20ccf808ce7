"""Functions whose textbook formulas overflow or lose digits, and scipy.special's ufuncs.

They take Tensors, arrays, lists or numbers, and give a Tensor if they are given one.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_nn.core import Op, Tensor, builtin, implements, value_of
from autograd_nn.core.arrays import as_real
from autograd_nn.core.primitives import restore_axes, where
from autograd_nn.kernels import fused
from autograd_nn.ops.arguments import axes_of
from autograd_nn.ops.reach import along_axis


def logsumexp(a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """`log(sum(exp(a), axis))`, without overflow. Its gradient is the softmax of `a`.

    An element of -inf adds nothing. Where the result is infinite, the elements that equal it
    share the gradient, as for `max`.

    >>> print(logsumexp([1000.0, 1000.0, -np.inf]) - np.log(2))
    1000.0
    """
    a = _floating(a)
    return _logsumexp(a, axis=axes_of(a, axis), keepdims=keepdims)


@implements(("scipy.special", "expit"))
def sigmoid(x: Any) -> Any:
    """`1 / (1 + exp(-x))`, without overflow.

    >>> sigmoid([-1000, 0, 1000])
    array([0. , 0.5, 1. ])
    """
    return sigmoid_op(_floating(x))


def softplus(x: Any) -> Any:
    """`log(1 + exp(x))`, without overflow.

    >>> softplus([-1000, 1000])
    array([   0., 1000.])
    """
    return _softplus(_floating(x))


@implements(("scipy.special", "xlogy"))
def xlogy(x: Any, y: Any) -> Any:
    """`x * log(y)`, which is 0 where x is 0, even if y is. So is its derivative by y.

    >>> xlogy([0, 2], [0, 1])
    array([0., 0.])
    """
    x, y = (v if type(v) in (int, float) or isinstance(v, Tensor) else as_real(v) for v in (x, y))
    dtype = np.result_type(value_of(x), value_of(y), 1.0)
    return _xlogy(_cast(x, dtype), _cast(y, dtype))


@implements(("scipy.special", "erf"))
def erf(x: Any) -> Any:
    """The error function: the integral of `2 / √π * exp(-t²)` from 0 to x."""
    return erf_op(_floating(x))


@implements(("scipy.special", "log_expit"))
def _log_sigmoid(x: Any) -> Any:
    return -softplus(-_floating(x))


def _floating(x: Any) -> Any:
    x = x if isinstance(x, Tensor | np.generic) else as_real(x)
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def _cast(x: Any, dtype: np.dtype) -> Any:
    return x.astype(dtype, copy=False) if hasattr(x, "astype") else dtype.type(x)


def _quiet(formula: Callable[..., Any]) -> Callable[..., Any]:
    """For a formula in which a step that overflows or underflows still gives the right limit."""
    return np.errstate(over="ignore", under="ignore")(fused(formula))


sigmoid_op: Op = builtin(
    "sigmoid",
    _quiet(lambda x: 1 / (1 + np.exp(-x))),
    # `1 - out` would lose its digits as `out` nears 1.
    fused(lambda g, out, x: g * (out * sigmoid_op(-x))),
    flow="elementwise",
)
_softplus_share = fused(lambda g, x: g * sigmoid_op(x))
_softplus = builtin(
    "softplus",
    _quiet(lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))),
    lambda g, out, x: _softplus_share(g, x),
    flow="elementwise",
    reads="inputs",
)


@np.errstate(all="ignore")
def _logsumexp_forward(x: Any, axis: tuple[int, ...] | None, keepdims: bool) -> Any:
    # Subtracting the maximum keeps exp() from overflowing, unless that would make inf - inf.
    peak = np.maximum.reduce(x, axis, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    total = np.exp(x - peak).sum(axis, keepdims=keepdims)
    return np.log(total) + peak.reshape(total.shape)


def _logsumexp_share(g: Any, out: Any, x: Any, axis: Any, keepdims: bool) -> Any:
    peak = restore_axes(value_of(out), x.shape, axis)
    shifted = where(np.isinf(peak) & (value_of(x) == peak), 0, x - peak)
    # The weights would add up to 1 already, had a large `out` not been rounded.
    weights = np.exp(shifted)
    return weights * (restore_axes(g, x.shape, axis) / weights.sum(axis, keepdims=True))


_logsumexp = builtin("logsumexp", _logsumexp_forward, _logsumexp_share, reach=along_axis)


def _zero_with_x(formula: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    @np.errstate(all="ignore")
    def forward(x: Any, y: Any) -> Any:
        out = formula(x, y)
        return np.where((x == 0) & (y == y), 0, out)[()] if np.isnan(out).any() else out

    return forward


_xlogy = builtin(
    "xlogy",
    _zero_with_x(lambda x, y: x * np.log(y)),
    lambda g, out, x, y: g * np.log(y),
    lambda g, out, x, y: g * _ratio(x, y),
    flow="elementwise",
    reads="inputs",
)
_ratio: Op = builtin(
    "xlogy_slope",
    _zero_with_x(np.divide),
    lambda g, out, x, y: g / y,
    lambda g, out, x, y: -g * _ratio(out, y),
    flow="elementwise",
)


def _from_scipy(name: str) -> Callable[..., Any]:
    def forward(x: Any, **settings: Any) -> Any:
        from scipy import special

        result = getattr(special, name)(*settings.values(), x)
        return result.astype(x.dtype, copy=False) if x.dtype.kind == "f" else result

    return forward


# A minimax fit of atanh(erf(x)) / x by powers of x², highest first, good to float32's last bits.
_ERF_FIT = (
    *(5.42112373e-09, 2.75874572e-08, -4.79470206e-06, 8.45969563e-05),
    *(-6.14838909e-04, -1.95287651e-04, 1.02769864e-01, 1.12837925),
)


@_quiet
def _erf_by_tanh(x: Any) -> Any:
    square = x * x
    return np.tanh(x * functools.reduce(lambda total, c: total * square + c, _ERF_FIT))


def _erf_forward(x: Any) -> Any:
    # The fit works on many float32 at a time, and SciPy's erf on one.
    return _erf_by_tanh(x) if x.dtype == np.float32 else _from_scipy("erf")(x)


@fused
def _bell(x: Any) -> Any:
    return 2 / math.sqrt(math.pi) * np.exp(-x * x)


def _scipy_op(name: str, slope: Callable[[Any], Any], forward: Any = None) -> Op:
    return builtin(
        name,
        forward or _from_scipy(name),
        lambda g, out, x: g * slope(x),
        flow="elementwise",
        reads="inputs",
    )


_polygamma: Op = builtin(
    "polygamma",
    _from_scipy("polygamma"),
    lambda g, out, x, order: g * _polygamma(x, order=order + 1),
    flow="elementwise",
    reads="inputs",
)
erf_op = _scipy_op("erf", _bell, _erf_forward)
_digamma = _scipy_op("psi", lambda x: _polygamma(x, order=1))
for _op in (
    _digamma,
    _scipy_op("gammaln", _digamma),
    _scipy_op("erfc", lambda x: -_bell(x)),
    _scipy_op("logit", lambda x: 1 / (x * (1 - x))),
):
    implements(("scipy.special", _op.name))(_op)
