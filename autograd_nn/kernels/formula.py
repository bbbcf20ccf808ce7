"""Reading an elementwise formula, written for NumPy, as a list of vector instructions."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from autograd_nn.kernels.sizes import FIXED_EXPONENTS
from autograd_nn.protocols import Array


class NotElementwise(TypeError):
    """A function does something that a vector loop cannot."""


class Formula(NamedTuple):
    # ("input", position), ("constant", repr), or (instruction, *earlier steps)
    steps: tuple[tuple[Any, ...], ...]
    results: tuple[int, ...]
    flushes_denormals: bool = False


class Term(NDArrayOperatorsMixin):
    """Stands for a vector of elements, and notes what is done with it."""

    def __init__(self, steps: dict[tuple[Any, ...], int], dtype: np.dtype, *step: object) -> None:
        self.steps = steps
        self.dtype = dtype
        self.index = steps.setdefault(step, len(steps))

    def do(self, instruction: str, *operands: object) -> Term:
        indices = [self.lift(operand).index for operand in operands]
        return Term(self.steps, self.dtype, instruction, *indices)

    def lift(self, value: object) -> Term:
        if isinstance(value, Term):
            return value
        if not isinstance(value, int | float | np.generic):
            raise NotElementwise(f"a {type(value).__name__} in a formula")
        return Term(self.steps, self.dtype, "constant", repr(float(self.dtype.type(value))))

    def astype(self, dtype: DTypeLike) -> Term:
        if dtype != self.dtype:
            raise NotElementwise(f"a cast to {dtype}")
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: object) -> Any:
        if method != "__call__" or kwargs:
            raise NotElementwise(f"{ufunc.__name__} with options")
        if ufunc is np.power:
            return _power(*inputs)
        if ufunc.__name__ in _INSTRUCTIONS:
            return self.do(ufunc.__name__, *inputs)
        if ufunc not in _COMPOSED:
            raise NotElementwise(f"no vector form of {ufunc.__name__}")
        return _COMPOSED[ufunc](*map(self.lift, inputs))

    def __array_function__(
        self, function: Callable[..., object], types: object, args: tuple, kwargs: dict
    ) -> Term:
        if function is not np.where:
            raise NotElementwise(f"no vector form of {function.__name__}")
        return self.do("where", *args)

    def __bool__(self) -> bool:
        raise NotElementwise("a branch on a value")

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        raise NotElementwise("a need for the values")

    # In a formula `a += b` only rebinds the name.
    __iadd__, __isub__ = NDArrayOperatorsMixin.__add__, NDArrayOperatorsMixin.__sub__
    __imul__, __itruediv__ = NDArrayOperatorsMixin.__mul__, NDArrayOperatorsMixin.__truediv__


def read_formula(
    function: Callable[..., Any], count: int, dtype: np.dtype, with_origin: bool = False
) -> Formula:
    """What `function` does with `count` inputs. It may return one value or a sequence.

    `with_origin` gives it one more Term first, with which it can `lift` constants.
    """
    steps: dict[tuple[Any, ...], int] = {}
    origin = Term(steps, dtype, "constant", "0.0")
    terms = [Term(steps, dtype, "input", position) for position in range(count)]
    results = function(*[origin] * with_origin, *terms)
    results = results if isinstance(results, tuple | list) else [results]
    indices = tuple(origin.lift(result).index for result in results)
    return Formula(tuple(steps), indices)


cached_formula = lru_cache(maxsize=512)(read_formula)


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where there is one."""
    for term in (a, b, c):
        if isinstance(term, Term):
            return term.do("multiply_add", a, b, c)
    return a * b + c


def _polynomial(x: Term, coefficients: list[float]) -> Term:
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(total, x, coefficient)
    return total


# ln 2 in two parts. The first has so few bits that its product with a whole number is exact.
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.4286068203094173e-06


def _split_exp(x: Term) -> tuple[Any, Any]:
    """k and m with exp(x) = 2**k * (1 + m), where m is small and keeps its relative accuracy."""
    limit = 105 if x.dtype == np.float32 else 750  # Beyond it the result is 0 or inf anyway.
    x = np.where(x > limit, limit, np.where(x < -limit, -limit, x))  # type: ignore[assignment]
    k = np.rint(x * math.log2(math.e))
    r = multiply_add(k, -_LN2_LOW, multiply_add(k, -_LN2_HIGH, x))
    degree = 7 if x.dtype == np.float32 else 13
    series = _polynomial(r, [1 / math.factorial(n) for n in range(2, degree + 1)])
    return k, multiply_add(series, r * r, r)


def _scaled(value: Term, k: Term) -> Term:
    # In two steps, as 2**k alone may overflow or be denormal where the product is not.
    half = np.floor(k * 0.5)
    return value * k.do("power_of_two", half) * k.do("power_of_two", k - half)


def _exp(x: Term) -> Term:
    k, m = _split_exp(x)
    # A product that underflows takes three times as long, and masked scores make many.
    vanishes = x < math.log(np.finfo(x.dtype).smallest_subnormal) - 1
    value: Any = np.where(vanishes, 0, 1 + m)
    return _scaled(value, k)


def _expm1(x: Term) -> Any:
    k, m = _split_exp(x)
    return np.copysign(np.where(k == 0, m, _scaled(1 + m, k) - 1), x)  # The sign is for -0.


def _tanh(x: Term) -> Any:
    m = _expm1(-2 * abs(x))
    return np.copysign(m / (m + 2), x)


def _log(x: Any) -> Array:
    denormal = x < np.finfo(x.dtype).tiny
    normal: Any = np.where(denormal, x * 2.0**60, x)
    mantissa = x.do("mantissa", normal)
    high = mantissa > math.sqrt(2)
    k = x.do("exponent", normal) + high - np.where(denormal, 60, 0)
    mantissa = np.where(high, mantissa * 0.5, mantissa)
    # log(m) = 2 atanh(s), with |s| < 0.18.
    s = (mantissa - 1) / (mantissa + 1)
    terms = 5 if x.dtype == np.float32 else 11
    series = s * _polynomial(s * s, [2 / (2 * n + 1) for n in range(terms)])
    value = multiply_add(k, _LN2_HIGH, multiply_add(k, _LN2_LOW, series))
    special = np.where(x == 0, -math.inf, np.where(x > 0, math.inf, math.nan))
    return np.where((x > 0) & (x < math.inf), value, special)


def _log1p(x: Term) -> Array:
    # The ratio puts back what rounding took from 1 + x.
    rounded = 1 + x
    kept = rounded - 1
    return np.where((kept == 0) | (x == math.inf), x, _log(rounded) * (x / kept))


_HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755291048747229615")


def _half_pi_in_parts(bits: int) -> list[float]:
    """Numbers that add up to π/2. All but the last have only so many bits."""
    parts, rest = [], _HALF_PI
    for _ in range(4):
        mantissa, exponent = math.frexp(rest)
        parts.append(math.ldexp(round(mantissa * 2**bits), exponent - bits))
        rest -= Fraction(parts[-1])
    return [*parts, float(rest)]


def _wave(x: Term, name: str) -> Term:
    """The sine or cosine, from |x| = k π/2 + r with |r| <= π/4."""
    # k has so few bits that its products with the parts are exact. A larger x is left to libm.
    k_bits, part_bits, terms = (14, 10, 5) if x.dtype == np.float32 else (26, 27, 8)
    k, r = np.rint(abs(x) * (2 / math.pi)), abs(x)
    for part in _half_pi_in_parts(part_bits):
        r = multiply_add(k, -part, r)
    taylor = [(-1) ** (n // 2) / math.factorial(n) for n in range(2 * terms + 2)]
    sine = multiply_add(r * r * r, _polynomial(r * r, taylor[3::2]), r)
    cosine = _polynomial(r * r, taylor[::2])
    quarters = k + 1 if name == "cos" else k
    halves = np.floor(quarters * 0.5)
    value = np.where(quarters == 2 * halves, sine, cosine)
    value = np.where(halves == 2 * np.floor(halves * 0.5), value, -value)
    value = value * np.copysign(1, x) if name == "sin" else value
    return x.do(name, x, k > 2**k_bits, value)


def _hypot(a: Term, b: Term) -> Array:
    # Scaled, as the squares could overflow or vanish.
    large, small = np.maximum(abs(a), abs(b)), np.minimum(abs(a), abs(b))
    ratio = np.where(large == 0, 0, small / large)
    return np.where(np.isinf(a) | np.isinf(b), math.inf, large * np.sqrt(1 + ratio * ratio))


def _power(x: Any, exponent: Any) -> Any:
    if isinstance(exponent, Term) or exponent not in FIXED_EXPONENTS:
        raise NotElementwise("no vector form of a general power")
    if exponent == -0.5:  # Unlike a root, a power has no sign at -0, and a value at -inf.
        return 1 / np.sqrt(np.where((x == 0) | np.isinf(x), abs(x), x))
    if exponent < 0:  # The reciprocal comes first, as x * x may overflow where x ** -2 is not 0.
        return _power(1 / x, -exponent)
    if exponent == 0.5:
        return np.sqrt(x)
    return math.prod([x] * (int(exponent) - 1), start=x) if exponent else x.lift(1)


_INSTRUCTIONS = frozenset(
    {"add", "subtract", "multiply", "divide", "negative", "maximum", "minimum", "sqrt", "absolute"}
    | {"floor", "ceil", "rint", "trunc", "copysign", "less", "less_equal", "equal"}
    | {"logical_and", "logical_or", "logical_xor", "logical_not"}
)
_COMPOSED: dict[np.ufunc, Callable[..., Any]] = {
    np.greater: lambda a, b: b < a,
    np.greater_equal: lambda a, b: b <= a,
    np.not_equal: lambda a, b: np.logical_not(a == b),
    # Formulas hold no integers, so these are only ever applied to booleans.
    np.bitwise_and: np.logical_and,
    np.bitwise_or: np.logical_or,
    np.bitwise_xor: np.logical_xor,
    np.invert: np.logical_not,
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: abs(x) == math.inf,
    np.isfinite: lambda x: abs(x) < math.inf,
    np.positive: lambda x: x,
    np.fabs: abs,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.sign: lambda x: np.where(x > 0, 1, np.where(x < 0, -1, abs(x))),
    np.exp: _exp,
    np.expm1: _expm1,
    np.tanh: _tanh,
    np.log: _log,
    np.log1p: _log1p,
    np.hypot: _hypot,
    np.sin: lambda x: _wave(x, "sin"),
    np.cos: lambda x: _wave(x, "cos"),
}
