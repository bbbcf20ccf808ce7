"""Functions that jump: rounding, signs and remainders. Between the jumps they have a slope."""

from __future__ import annotations

import numpy as np

from autograd_nn.core import Form, Op, builtin, constant, implements, primitives
from autograd_nn.core.arrays import is_complex
from autograd_nn.ops import complex_parts
from autograd_nn.ops.elementwise import ufunc_op
from autograd_nn.protocols import (
    Array,
    ArrayLike,
    Method,
)


def no_share(g: Array, *values: ArrayLike, **settings: object) -> Array:
    """The rule of an input that the output does not follow. It is 0 even for an infinite `g`."""
    return primitives.where(False, g, 0)


def _staircase(function: Method, inputs: int = 1, **traits: object) -> Op:
    # Such an op drops its inputs, so their own derivatives do not count.
    rules = [no_share] * inputs
    return builtin(
        function.__name__,
        function,
        *rules,
        form=Form.POINTWISE,
        drops=True,
        reads="shapes",
        **traits,
    )


for _function in (np.floor, np.ceil, np.trunc):
    implements(_function)(_staircase(_function))
floor_divide = implements(np.floor_divide)(_staircase(np.floor_divide, 2))
implements(np.rint)(_staircase(np.rint, on_complex="direct"))
_round = _staircase(np.round, on_complex="direct")
# For real numbers. The same functions of complex ones are smooth.
_sign, _imag, _angle = _staircase(np.sign), _staircase(np.imag), _staircase(np.angle)


@implements(np.sign)
def sign(x: Array) -> Array:
    return complex_parts.direction(x) if is_complex(x) else _sign(x)


@implements(np.round, np.around)
def round_(a: Array, decimals: int = 0) -> Array:
    return _round(a, decimals=decimals)


@implements(np.fix)
def fix(x: Array) -> Array:
    return np.trunc(x)


@implements(np.imag)
def imag(val: Array) -> Array:
    if is_complex(val):
        return complex_parts.imag(val)
    return primitives.broadcast_to(_imag(val), shape=val.shape)  # so that an edit is refused


@implements(np.angle)
def angle(z: Array, deg: bool = False) -> Array:
    if not is_complex(z):
        return _angle(z, deg=deg)
    return np.rad2deg(complex_parts.phase(z)) if deg else complex_parts.phase(z)


def _divisor_share(g: Array, out: Array, a: Array, b: Array) -> Array:
    # The quotient that goes with this very remainder; floor(a / b) can be one more.
    return -g * np.rint((constant(a) - constant(out)) / constant(b))


remainder = ufunc_op(np.remainder, lambda g, out, a, b: g, _divisor_share, reads="both")
fmod = ufunc_op(np.fmod, *remainder.rules, reads="both")
nextafter = ufunc_op(np.nextafter, lambda g, out, a, b: g, no_share, reads="shapes")


@implements(np.divmod)
def divmod_(x1: Array, x2: Array) -> tuple[Array, Array]:
    return floor_divide(x1, x2), remainder(x1, x2)


@implements(np.modf)
def modf(x: Array) -> tuple[Array, Array]:
    x = x.astype(np.result_type(x.dtype, np.float16), copy=False)
    return fmod(np.where(np.isinf(x), 0, x), 1), np.trunc(x)


copysign = builtin(
    "copysign",
    np.copysign,
    lambda g, out, a, b: np.sign(constant(a)) * np.sign(constant(out)) * g,
    no_share,
    form=Form.POINTWISE,
    drops=True,
)
heaviside = builtin(
    "heaviside",
    np.heaviside,
    no_share,
    lambda g, out, x, at_zero: g * (constant(x) == 0),
    form=Form.POINTWISE,
    drops=True,
    reads="inputs",
)
implements(np.copysign)(copysign)
implements(np.heaviside)(heaviside)
