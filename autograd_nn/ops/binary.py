"""Functions of each pair of elements of two arrays."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from autograd_nn.core import Op, builtin, implements, primitives, value_of
from autograd_nn.ops.arguments import cast, operand
from autograd_nn.ops.elementwise import ufunc_op
from autograd_nn.ops.steps import no_share

implements(np.add)(primitives.add)
implements(np.subtract)(primitives.subtract)
implements(np.multiply)(primitives.multiply)
implements(np.divide)(primitives.divide)
implements(np.negative)(primitives.negative)


def _base_share(g: Any, out: Any, base: Any, exponent: Any) -> Any:
    # x ** 0 is constant, but the general formula gives 0 * 0 ** -1 at 0.
    if type(exponent) in (int, float):
        if exponent == 0:
            return no_share(g)
        return (base if exponent == 2 else base ** (exponent - 1)) * g * exponent
    exponent = cast(operand(exponent), out.dtype)
    flat = (value_of(base) == 0) & (value_of(exponent) == 0)
    return base ** (exponent - 1 + flat) * exponent * g


def _power_times_log(base: Any, exponent: Any, logs: int) -> Any:
    """base ** exponent * log(base) ** logs, with its limit of 0 where the power vanishes."""
    base = np.asarray(base, np.result_type(base, exponent, 1.0))
    return base**exponent * np.log(base + ((base == 0) & (exponent > 0))) ** logs


def _power_log_base_share(g: Any, out: Any, base: Any, exponent: Any, logs: int) -> Any:
    kept, lowered = (_power_log(base, exponent - 1, logs=n) for n in (logs, logs - 1))
    return g * (exponent * kept + logs * lowered)


# Every derivative of a power with respect to its exponent has this form.
_power_log: Op = builtin(
    "power_log",
    _power_times_log,
    _power_log_base_share,
    lambda g, out, base, exponent, logs: _power_log(base, exponent, logs=logs + 1) * g,
    flow="elementwise",
    reads="inputs",
)
power = builtin(
    "power",
    operator.pow,
    _base_share,
    lambda g, out, base, exponent: _power_log(base, exponent, logs=1) * g,
    flow="elementwise",
)
implements(np.power)(power)


@implements(np.float_power)
def float_power(x1: Any, x2: Any) -> Any:
    return power(cast(operand(x1), np.float64), cast(operand(x2), np.float64))


# a / length, or 0 for a length of 0. The tip of a cone gets the slope 0 this way, while the rules
# still divide by 0, so that its curvature is not taken for a finite number.
over_length: Op = builtin(
    "over_length",
    lambda a, length: a / np.where(length == 0, np.inf, length),
    lambda g, out, a, length: g / length,
    lambda g, out, a, length: -g * out / length,
    flow="elementwise",
)


def _leg_share(g: Any, out: Any, own: Any, other: Any) -> Any:
    if np.count_nonzero(np.isinf(value_of(out))):  # The ratio outlives an overflow of the length.
        own, out = own / 2, np.hypot(own / 2, other / 2)
    return over_length(own, out) * g


def _angle_share(g: Any, across: Any, own: Any) -> Any:
    length = np.hypot(across, own)  # The squares themselves could overflow or vanish.
    return across / length / length * g


hypot = ufunc_op(np.hypot, _leg_share, lambda g, out, a, b: _leg_share(g, out, b, a), reads="both")
arctan2 = ufunc_op(
    np.arctan2,
    lambda g, out, y, x: _angle_share(g, x, y),
    lambda g, out, y, x: _angle_share(g, -y, x),
)


def _log_of_sum(ufunc: np.ufunc, exponential: np.ufunc) -> Op:
    # exp(a - out) would be 1, not 1/2, for equal inputs so large that `out` rounds to them.
    return ufunc_op(
        ufunc,
        lambda g, out, a, b: exponential(-ufunc(0, b - a)) * g,
        lambda g, out, a, b: exponential(-ufunc(0, a - b)) * g,
    )


logaddexp = _log_of_sum(np.logaddexp, np.exp)
logaddexp2 = _log_of_sum(np.logaddexp2, np.exp2)
ldexp = ufunc_op(np.ldexp, lambda g, out, x, exponent: np.ldexp(g, exponent), None)


@implements(np.frexp)
def frexp(x: Any) -> tuple[Any, Any]:
    exponent = _binary_exponent(x)
    return ldexp(x, -exponent), exponent


_binary_exponent = builtin("binary_exponent", lambda x: np.frexp(x)[1], flow="elementwise")
