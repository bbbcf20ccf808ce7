"""Elementwise functions, reductions, products and sorting."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from autograd_nn.core import Tensor, primitives
from autograd_nn.core.dispatch import NUMPY
from autograd_nn.export.forms.table import EXPANSIONS, FORMS, expand, form, inline, op_of
from autograd_nn.export.nodes import Builder, Value
from autograd_nn.ops import binary, elementwise, linalg_limits, linalg_norms, special, statistics
from autograd_nn.ops.selection import clip_op
from autograd_nn.protocols import Array, Axes

BOOL = np.dtype(bool)


def as_numbers(g: Builder, write: Callable[..., str], *inputs: Value) -> str:
    """`write` on inputs of the result's dtype. ONNX does no arithmetic on booleans."""
    if g.dtype != BOOL:
        return write(*map(g.cast, inputs))
    return g("Cast", write(*[g.cast(g.cast(x), np.int32) for x in inputs]), to=BOOL)


def _node(kind: str, g: Builder, *inputs: Value, **attributes: object) -> str:
    return as_numbers(g, partial(g, kind, **attributes), *inputs)


def _each(write: Callable[..., str], kinds: dict[Any, str]) -> None:
    for function, kind in kinds.items():
        form(function)(partial(write, kind))


_each(_node, {np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.divide: "Div"})
_each(_node, {np.power: "Pow", np.sqrt: "Sqrt", statistics._root: "Sqrt", np.matmul: "MatMul"})
_each(_node, {np.negative: "Neg", np.absolute: "Abs", np.fabs: "Abs", np.sign: "Sign"})
_each(_node, {np.exp: "Exp", np.log: "Log", np.sin: "Sin", np.cos: "Cos", np.tan: "Tan"})
_each(_node, {np.arcsin: "Asin", np.arccos: "Acos", np.arctan: "Atan"})
_each(_node, {np.sinh: "Sinh", np.cosh: "Cosh", np.tanh: "Tanh"})
_each(_node, {np.arcsinh: "Asinh", np.arccosh: "Acosh", np.arctanh: "Atanh"})
_each(_node, {np.maximum: "Max", np.minimum: "Min", clip_op: "Clip"})
_each(_node, {special.sigmoid_op: "Sigmoid", special.softplus: "Softplus", special.erf_op: "Erf"})
form(np.reciprocal)(lambda g, x: g("Div", g.number(1), x))
form(np.fmod)(partial(_node, "Mod", fmod=1))
form(primitives.astype)(lambda g, x, dtype: g("Cast", x, to=g.dtype))
form(primitives.where)(
    lambda g, mask, *sides: as_numbers(g, partial(g, "Where", g.cast(mask, BOOL)), *sides)
)


def _rounding(kind: str, g: Builder, x: Value) -> str:
    return g(kind if g.dtype.kind == "f" else "Identity", g.cast(x))


def _comparison(kind: str, g: Builder, a: Value, b: Value) -> str:
    # A Python number takes the dtype of the array beside it.
    common = np.result_type(
        *[x.array if type(x.array) in (int, float) else x.dtype for x in (a, b)]
    )
    if common.kind in "iub" and common.itemsize < 8:
        common = np.dtype(np.int64)  # It holds a Python integer too.
    return g(kind, g.cast(a, common), g.cast(b, common))


def _logic(kind: str, g: Builder, *inputs: Value) -> str:
    return g(kind if g.dtype == BOOL else f"Bitwise{kind}", *map(g.cast, inputs))


_each(_rounding, {np.floor: "Floor", np.ceil: "Ceil", np.rint: "Round"})
_each(_comparison, {np.equal: "Equal", np.less: "Less", np.less_equal: "LessOrEqual"})
_each(_comparison, {np.greater: "Greater", np.greater_equal: "GreaterOrEqual"})
_each(_logic, {np.logical_and: "And", np.logical_or: "Or", np.logical_xor: "Xor"})
_each(_logic, {np.bitwise_and: "And", np.bitwise_or: "Or", np.bitwise_xor: "Xor"})
_each(_logic, {np.logical_not: "Not", np.invert: "Not"})


@form(np.remainder)
def _remainder(g: Builder, a: Value, b: Value) -> str:
    """It has the divisor's sign, which ONNX offers only for integers."""
    a, b, zero = g.cast(a), g.cast(b), g.number(0)
    if g.dtype.kind != "f":
        return g("Mod", a, b)
    rest = g("Mod", a, b, fmod=1)
    is_opposite = g("Less", g("Mul", g("Sign", rest), g("Sign", b)), zero)
    return g("Where", is_opposite, g("Add", rest, b), rest)


@form(np.floor_divide)
def _floor_divide(g: Builder, a: Value, b: Value) -> str:
    quotient = g("Div", g("Sub", g.cast(a), _remainder(g, a, b)), g.cast(b))
    return g("Round", quotient) if g.dtype.kind == "f" else quotient


def _log1p(x: Array) -> Array:
    # The second term gives back what rounding 1 + x has lost.
    total = 1 + x
    return np.log(total) + np.where(abs(x) < 0.5, (x - (total - 1)) / total, 0)


def _log_of_sum(a: Array, b: Array) -> Array:
    return np.maximum(a, b) + np.log1p(np.exp(-abs(special.difference(a, b))))


def _arctan2(y: Array, x: Array) -> Array:
    angle = np.where(y == 0, 0, np.arctan(y / abs(x)))
    return np.where(x < 0, np.where(y < 0, -math.pi - angle, math.pi - angle), angle)


def _round(x: Array, decimals: int) -> Array:
    if x.dtype.kind != "f" and decimals >= 0:
        return x.copy()
    unit = 10.0 ** abs(decimals)
    return (np.rint(x * unit) / unit if decimals >= 0 else np.rint(x / unit) * unit).astype(x.dtype)


def _logsumexp(x: Array, axis: Axes, keepdims: bool) -> Array:
    peak = x.max(axis, keepdims=True)
    out = peak + np.log(np.exp(special.difference(x, peak)).sum(axis, keepdims=True))
    return out if keepdims else out.squeeze(axis)


def _isclose(a: Array, b: Array, rtol: Array, atol: Array, equal_nan: bool) -> Array:
    close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


def _power_of_two(x: Array) -> Array:
    """Its caller divides by it and multiplies again, so any number near x will do."""
    return np.where((x > 0) & (x < np.inf), x, 1)


expand(
    {
        np.square: lambda x: x * x,
        np.exp2: lambda x: 2.0**x,
        np.expm1: lambda x: np.tanh(x / 2) * (np.exp(x) + 1),  # exp(x) - 1 would cancel near 0.
        np.log1p: _log1p,
        np.log2: lambda x: np.log(x) / elementwise.LN2,
        np.log10: lambda x: np.log(x) / elementwise.LN10,
        np.cbrt: lambda x: np.sign(x) * abs(x) ** (1 / 3),
        np.logaddexp: _log_of_sum,
        np.hypot: lambda a, b: np.linalg.norm(np.stack(np.broadcast_arrays(a, b)), axis=0),
        np.arctan2: _arctan2,
        **dict.fromkeys([np.deg2rad, np.radians], lambda x: x * (math.pi / 180)),
        **dict.fromkeys([np.rad2deg, np.degrees], lambda x: x * (180 / math.pi)),
        np.trunc: lambda x: np.where(x < 0, np.ceil(x), np.floor(x)),
        np.round: _round,
        np.heaviside: lambda x, at_zero: np.where(x == 0, at_zero, np.maximum(np.sign(x), 0)),
        np.fmax: lambda a, b: np.where((a >= b) | (b != b), a, b),
        np.fmin: lambda a, b: np.where((a <= b) | (b != b), a, b),
        np.not_equal: lambda a, b: ~np.equal(a, b),
        np.isnan: lambda x: x != x,
        np.isinf: lambda x: abs(x) == np.inf,
        np.isfinite: lambda x: abs(x) < np.inf,
        lambda x: np.isclose(x, x): _isclose,
        lambda x: np.isin(x, x): lambda x, members, invert, kind: (
            (x[..., None] == members.ravel()).any(-1) ^ bool(invert)
        ),
        lambda x: np.searchsorted(x[0], x): lambda x, table, side: (
            table < x[..., None] if side == "left" else table <= x[..., None]
        ).sum(-1),
        np.all: lambda x, axis, keepdims: (x == 0).sum(axis, keepdims=keepdims) == 0,
        np.any: lambda x, axis, keepdims: (x != 0).sum(axis, keepdims=keepdims) > 0,
        special.logsumexp: _logsumexp,
        special.normal_cdf: lambda x: (1 + special.erf(x * 0.5**0.5)) * 0.5,
        NUMPY["scipy.special", "erfc"]: lambda x: 1 - special.erf(x),
        NUMPY["scipy.special", "logit"]: lambda p: np.log(p / (1 - p)),
        special._xlogy: lambda x, y: x * np.log(np.where((x == 0) & (y == y), 1, y)),
        statistics._power_of_two: _power_of_two,
        linalg_norms._length: lambda x, **how: np.sqrt((x * x).sum(**how)),
        **dict.fromkeys([linalg_limits._cusp, linalg_limits._no_slope], lambda x, at: x.copy()),
    }
)
inline(elementwise.tanh_slope, binary.over_length)


def _reduction(kind: str, g: Builder, x: Value, axis: Axes, keepdims: bool) -> str:
    if axis == () or not x.ndim:
        return g("Identity", g.cast(x))
    axes = tuple(range(x.ndim)) if axis is None else axis
    return _accumulated(g, lambda x: g(kind, x, axes, keepdims=int(keepdims)), x)


def _accumulated(g: Builder, write: Callable[[Value], str], x: Value) -> str:
    """NumPy adds up bytes as uint64, which ONNX Runtime cannot."""
    if g.dtype == np.uint64 != x.dtype:
        return g("Cast", write(g.cast(x, np.int64)), to=g.dtype)
    return as_numbers(g, write, x)


def _position(kind: str, g: Builder, x: Value, axis: int, keepdims: bool = False) -> str:
    return g(kind, _ordered(g, x), axis=axis, keepdims=int(keepdims))


def _ordered(g: Builder, x: Value) -> Value:
    return g.cast(x, np.int32) if x.dtype == BOOL else x


def _sorted(g: Builder, x: Value, axis: int) -> tuple[str, ...]:
    """The values in order, and where they were. A full sort is a partition too."""
    return g.several(2, "TopK", _ordered(g, x), [x.shape[axis]], axis=axis, largest=0)


_each(_reduction, {np.sum: "ReduceSum", np.prod: "ReduceProd"})
_each(_reduction, {np.max: "ReduceMax", np.min: "ReduceMin"})
_each(_position, {np.argmax: "ArgMax", np.argmin: "ArgMin"})
form(np.cumsum)(lambda g, x, axis: _accumulated(g, lambda x: g("CumSum", x, axis), x))
form(np.sort)(lambda g, x, axis, **method: g("Cast", _sorted(g, x, axis)[0], to=g.dtype))
form(np.argsort)(lambda g, x, axis, **method: _sorted(g, x, axis)[1])
FORMS[op_of(lambda x: np.partition(x, 0))] = FORMS[op_of(np.sort)]
FORMS[op_of(lambda x: np.argpartition(x, 0))] = FORMS[op_of(np.argsort)]


def _cumprod(x: Tensor, axis: int) -> Array:
    """Each pass doubles the number of factors that an element has."""
    rows, reach = np.swapaxes(x, axis, -1) * 1, 1
    while reach < rows.shape[-1]:
        rows = np.concatenate([rows[..., :reach], rows[..., reach:] * rows[..., :-reach]], -1)
        reach *= 2
    return np.swapaxes(rows, axis, -1)


EXPANSIONS[op_of(np.cumprod)] = _cumprod
