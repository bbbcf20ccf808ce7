"""Functions of each pair of elements of two arrays."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from autograd_nn.core import Form, Op, builtin, constant, implements, primitives, value_of
from autograd_nn.core.arrays import is_complex
from autograd_nn.kernels import Kernel
from autograd_nn.kernels.fusing.symbols import Symbol, Untraceable
from autograd_nn.kernels.sizes import FLOATS, LARGE_ARRAY
from autograd_nn.ops.arguments import cast, double_type, operand
from autograd_nn.ops.elementwise import LN2, over_length, ufunc_op
from autograd_nn.ops.special import difference, sigmoid_op
from autograd_nn.ops.steps import no_share
from autograd_nn.protocols import Array, ArrayLike, Operand

implements(np.add)(primitives.add)
implements(np.subtract)(primitives.subtract)
implements(np.multiply)(primitives.multiply)
implements(np.divide)(primitives.divide)
implements(np.negative)(primitives.negative)


def _base_share(g: Array, out: Array, base: Array, exponent: Any) -> Array:
    # x ** 0 is constant, but the general formula gives 0 * 0 ** -1 at 0.
    if type(exponent) in (int, float):
        if exponent == 0:
            return no_share(g)
        return (base if exponent == 2 else base ** (exponent - 1)) * g * exponent
    exponent = cast(operand(exponent), out.dtype)
    flat = (base == 0) & (exponent == 0)
    return base ** (exponent - 1 + flat) * exponent * g


def _power_times_log(base: Any, exponent: Any, logs: int) -> np.ndarray:
    """base ** exponent * log(base) ** logs, with its limit of 0 where the power vanishes."""
    base = np.asarray(base, np.result_type(base, exponent, 1.0))
    grows = (exponent.real if is_complex(exponent) else exponent) > 0
    return base**exponent * np.log(np.where((base == 0) & grows, 1, base)) ** logs


def _power_log_base_share(g: Array, out: Array, base: Array, exponent: Array, logs: int) -> Array:
    kept, lowered = (_power_log(base, exponent - 1, logs=n) for n in (logs, logs - 1))
    return g * (exponent * kept + logs * lowered)


# Every derivative of a power with respect to its exponent has this form.
_power_log: Op = primitives.holomorphic(
    "power_log",
    _power_times_log,
    _power_log_base_share,
    lambda g, out, base, exponent, logs: _power_log(base, exponent, logs=logs + 1) * g,
    reads="inputs",
    formula="base^exponent · log(base)^logs.",
)
power = primitives.holomorphic(
    "power",
    operator.pow,
    _base_share,
    lambda g, out, base, exponent: _power_log(base, exponent, logs=1) * g,
    symbol="^",
    input_names=("", "exponent"),
)
implements(np.power)(power)


@implements(np.float_power)
def float_power(x1: ArrayLike, x2: ArrayLike) -> Array:
    dtype = double_type(base := operand(x1), exponent := operand(x2))
    return power(cast(base, dtype), cast(exponent, dtype))


def _leg_share(g: Array, out: Array, own: Operand, other: Operand) -> Array:
    overflows = np.isinf(value_of(out))
    if not isinstance(overflows, np.ndarray | np.bool_) or np.count_nonzero(overflows):
        # The ratio outlives an overflow of the length.
        shrink = 1 + overflows.astype(out.dtype)
        own, out = own / shrink, np.hypot(own / shrink, other / shrink)
    return over_length(own, out) * g


def _angle_share(g: Array, across: Array, own: Array) -> Array:
    # Unscaled, the squares could overflow or vanish.
    scale = constant(np.maximum(abs(across), abs(own)))
    across, own = across / scale, own / scale
    return across / (across * across + own * own) / scale * g


hypot = ufunc_op(np.hypot, _leg_share, lambda g, out, a, b: _leg_share(g, out, b, a), reads="both")
arctan2 = ufunc_op(
    np.arctan2,
    lambda g, out, y, x: _angle_share(g, x, y),
    lambda g, out, y, x: -_angle_share(g, y, x),
)


def _log_of_sum(a: Symbol, b: Symbol) -> Array:
    """`logaddexp` for a loop, in steps that have vector forms."""
    if a.weak or a.dtype not in FLOATS:
        raise Untraceable("there is no vector form of logaddexp for its dtypes")
    return np.maximum(a, b) + np.log1p(np.exp(np.where(a == b, 0, -abs(a - b))))


def _term_share(g: Array, own: Array, other: Array, log_base: float) -> Array:
    # exp(own - out) would be 1, not 1/2, for equal inputs so large that `out` rounds to them.
    gap = difference(own, other)
    return sigmoid_op(gap if log_base == 1 else gap * log_base) * g


logaddexp = builtin(
    "logaddexp",
    np.logaddexp,
    lambda g, out, a, b: _term_share(g, a, b, log_base=1),
    lambda g, out, a, b: _term_share(g, b, a, log_base=1),
    form=Form.POINTWISE,
    reads="inputs",
    kernel=Kernel(_log_of_sum, LARGE_ARRAY),
)
implements(np.logaddexp)(logaddexp)
logaddexp2 = ufunc_op(
    np.logaddexp2,
    lambda g, out, a, b: _term_share(g, a, b, log_base=LN2),
    lambda g, out, a, b: _term_share(g, b, a, log_base=LN2),
)
ldexp = ufunc_op(np.ldexp, lambda g, out, x, exponent: np.ldexp(g, exponent), None)


@implements(np.frexp)
def frexp(x: Array) -> tuple[Any, Any]:
    exponent = _binary_exponent(x)
    return ldexp(x, -exponent), exponent


_binary_exponent = builtin("binary_exponent", lambda x: np.frexp(x)[1], form=Form.POINTWISE)
