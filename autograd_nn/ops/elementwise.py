"""Smooth functions of each element."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from autograd_nn.core import Op, builtin, implements, primitives, value_of
from autograd_nn.core.op import Rule


def ufunc_op(ufunc: np.ufunc, *rules: Rule, reads: str = "inputs") -> Op:
    """Define the op behind an elementwise ufunc."""
    op = builtin(ufunc.__name__, ufunc, *rules, flow="elementwise", reads=reads)
    return implements(ufunc)(op)


implements(np.add)(primitives.add)
implements(np.subtract)(primitives.subtract)
implements(np.multiply)(primitives.multiply)
implements(np.divide)(primitives.divide)
implements(np.negative)(primitives.negative)

exp = ufunc_op(np.exp, lambda g, out, x: g * out, reads="out")
log = ufunc_op(np.log, lambda g, out, x: g / x)
sqrt = ufunc_op(np.sqrt, lambda g, out, x: g / (2 * out), reads="out")
sin = ufunc_op(np.sin, lambda g, out, x: g * np.cos(x))
cos = ufunc_op(np.cos, lambda g, out, x: -g * np.sin(x))
tanh = ufunc_op(np.tanh, lambda g, out, x: g * (1 - out * out), reads="out")
absolute = ufunc_op(np.absolute, lambda g, out, x: g * np.sign(value_of(x)))


def _base_share(g: Any, out: Any, base: Any, exponent: Any) -> Any:
    # x ** 0 is constant, but the general formula gives 0 * 0 ** -1 at 0.
    if type(exponent) in (int, float):
        if exponent == 0:
            return g * 0
        return g * (exponent * (base if exponent == 2 else base ** (exponent - 1)))
    flat = (value_of(base) == 0) & (value_of(exponent) == 0)
    return g * exponent * base ** np.where(flat, 1, exponent - 1.0)


def _exponent_share(g: Any, out: Any, base: Any, exponent: Any) -> Any:
    # 0 ** b is constant for b > 0, but the general formula gives 0 * log(0).
    flat = (value_of(base) == 0) & (value_of(exponent) > 0)
    return g * out * np.log(np.where(flat, 1, base))


power = builtin("power", operator.pow, _base_share, _exponent_share, flow="elementwise")
implements(np.power)(power)
