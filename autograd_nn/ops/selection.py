"""Functions that choose between their inputs. Inputs that tie share the gradient equally.

The rules here multiply by a mask, which is much faster than `where`. Where that gives 0 * inf,
the engine puts the 0 back, as it does for every op that `drops` elements.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_nn.core import (
    Form,
    Op,
    Tensor,
    all_values,
    as_tensor,
    builtin,
    implements,
    primitives,
    value_of,
)
from autograd_nn.core.arrays import require_room
from autograd_nn.ops.arguments import cast, needs_grad, operand
from autograd_nn.ops.complex_parts import from_parts
from autograd_nn.protocols import Array, ArrayLike, Operand


@implements(np.where)
def where(condition: Array, *branches: ArrayLike) -> Any:
    if not branches:
        return np.nonzero(condition)
    return primitives.where(condition != 0 if needs_grad(condition) else condition, *branches)


def is_chosen(x: Array, out: Array) -> Array:
    """Where a maximum or minimum `out` took its value from `x`, be that value NaN."""
    x, out = value_of(x), value_of(out)
    return (x == out) | ((out != out) & (x != x))


def _extreme(ufunc: np.ufunc, skips_nan: bool) -> Op:
    def share(g: Array, out: Array, own: Array, other: Array) -> Array:
        mine = (own == out) | (out != out if skips_nan else own != own)
        theirs = (other == out) | (out != out if skips_nan else other != other)
        return np.where(mine & theirs, g / 2, g) * mine

    op = builtin(
        ufunc.__name__,
        ufunc,
        share,
        lambda g, out, a, b: share(g, out, b, a),
        form=Form.POINTWISE,
        drops=True,
        on_complex="direct",
    )
    return implements(ufunc)(op)


maximum, minimum = _extreme(np.maximum, False), _extreme(np.minimum, False)
fmax, fmin = _extreme(np.fmax, True), _extreme(np.fmin, True)


def _clip_share(g: Array, out: Array, x: Array, low: float, high: float) -> Array:
    return np.where((x == low) | (x == high), g / 2, g) * ~((x < low) | (x > high))


clip_op = builtin(
    "clip",
    lambda x, low, high: x.clip(low, high),
    _clip_share,
    None,
    None,
    form=Form.POINTWISE,
    drops=True,
    reads="inputs",
    on_complex="direct",
)


@implements(np.clip)
def clip(
    a: Array,
    a_min: Operand | None = None,
    a_max: Operand | None = None,
    *,
    min: Operand | None = None,
    max: Operand | None = None,
) -> Array:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("clip got both a_min or a_max, and min or max. Pass one pair.")
    low, high = (min, max) if a_min is None and a_max is None else (a_min, a_max)
    a = as_tensor(a)
    if isinstance(low, int | float) and isinstance(high, int | float) and low < high:
        return clip_op(a, low, high)
    if low is None and high is None:
        return a.copy()
    raised = a if low is None else maximum(a, low)
    return raised if high is None else minimum(raised, high)


@implements(np.nan_to_num)
def nan_to_num(
    x: Tensor,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: Operand | None = None,
    neginf: Operand | None = None,
) -> Array:
    if x.dtype.kind == "c":
        result = from_parts(*[nan_to_num(p, copy, nan, posinf, neginf) for p in (x.real, x.imag)])
        return result if copy else x
    stand_ins = x
    if x.dtype.kind == "f":
        largest = np.finfo(x.dtype).max
        fills = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
        nan, posinf, neginf = (cast(operand(fill), x.dtype) for fill in fills)
        stand_ins = primitives.where(np.isnan(x), nan, primitives.where(x > 0, posinf, neginf))
    result = primitives.where(np.isfinite(x), x, stand_ins)
    if copy:
        return result
    x[...] = result
    return x


@implements(np.select)
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: ArrayLike = 0) -> Array:
    if len(condlist) != len(choicelist):
        raise ValueError(
            f"select got {len(condlist)} conditions and {len(choicelist)} choices; it needs one "
            "choice for each condition."
        )
    conditions = list(map(as_tensor, condlist))
    if any(condition.dtype != bool for condition in conditions):
        raise TypeError("select needs boolean conditions. Compare first, as in `x != 0`.")
    choices = [*choicelist, default]
    dtype = np.result_type(
        *[c if type(c) in (int, float, complex) else operand(c).dtype for c in choices]
    )
    *choices, result = (cast(operand(choice), dtype) for choice in choices)
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = primitives.where(condition, choice, result)
    return result


@implements(np.choose)
def choose(a: Array, choices: Sequence[ArrayLike], *, mode: Any = "raise") -> Array:
    picks, count = as_tensor(a), len(choices)
    np.choose(all_values(picks), np.arange(count), mode=mode)  # for its errors
    if mode != "raise":
        picks = picks.astype(np.int64)
        picks = picks % count if mode == "wrap" else np.clip(picks, 0, count - 1)
    return select([picks == i for i in range(count)], list(choices), False)


@implements(np.piecewise)
def piecewise(
    x: Array, condlist: ArrayLike, funclist: Sequence[Any], *args: object, **kw: object
) -> Array:
    x = as_tensor(x)
    masks = np.array(condlist, bool, ndmin=x.ndim + 1)
    if len(funclist) == len(masks) + 1:
        masks = np.concatenate([masks, ~masks.any(0, keepdims=True)])
    if len(funclist) != len(masks):
        raise ValueError(
            f"piecewise got {len(masks)} conditions and {len(funclist)} functions; it needs one "
            "function for each condition, and may have one more for the rest."
        )
    result = primitives.where(False, x, x.dtype.type(0))
    for mask, piece in zip(masks, funclist, strict=True):
        if mask.any():
            value = piece(x[mask], *args, **kw) if callable(piece) else piece
            require_room(value, x.dtype)
            result = primitives.setitem(result, value, index=mask)
    return result
