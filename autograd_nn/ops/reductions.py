"""Sums, means, products and extremes over axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn.core import Form, Op, Tensor, as_tensor, builtin, implements, primitives, value_of
from autograd_nn.core.primitives import restore_axes, widened
from autograd_nn.kernels import FUSED, tuned
from autograd_nn.ops.arguments import as_float, axes_of, cast, count_along, operand
from autograd_nn.ops.scans import can_divide_out, products_before
from autograd_nn.ops.selection import is_chosen
from autograd_nn.ops.shapes import merge_axes
from autograd_nn.protocols import Array, ArrayLike, Axes, AxisLike, Operand


def masked(a: Array, where: ArrayLike, fill: ArrayLike) -> Array:
    """`a` with `fill` in place of the elements that a reduction's `where` leaves out."""
    if where is True:
        return a
    return np.where(np.broadcast_to(where, a.shape), a, cast(operand(fill), a.dtype))


def count_kept(a: Array, axes: Axes, keepdims: bool, where: ArrayLike) -> Any:
    """How many elements go into each result of a reduction."""
    if where is True:
        return count_along(a.shape, axes)
    return np.broadcast_to(cast(operand(where), bool), a.shape).sum(axes, keepdims=keepdims)


@implements(np.sum)
def sum_(
    a: Array,
    axis: AxisLike = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: ArrayLike = True,
) -> Array:
    if dtype is not None or where is not True:
        a = masked(cast(a, dtype), where, 0)
    total = primitives.sum_(a, axis=None if axis is None else axes_of(a, axis), keepdims=keepdims)
    if initial is not None:
        total = total + cast(operand(initial), total.dtype)
    return total if dtype is None else cast(total, dtype)


@implements(np.mean)
def mean(
    a: Array,
    axis: AxisLike = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: ArrayLike = True,
) -> Array:
    a = as_float(a) if dtype is None else cast(a, dtype)
    if a.dtype == np.float16:  # The sum, or the count, could overflow.
        return mean(widened(a), axis, keepdims=keepdims, where=where).astype(a.dtype)
    axes = axes_of(a, axis)
    total = sum_(a, axes, dtype, keepdims=keepdims, where=where)
    return cast(total / count_kept(a, axes, keepdims, where), total.dtype)


_divide_out = Op(
    "divide_out",
    lambda x, product, g: product / x * g,
    form=Form.POINTWISE,
    on_complex="direct",
    is_builtin=True,
)


def _factor_share(g: Array, out: Array, x: Array, axis: Axes, keepdims: bool) -> Array:
    """`g` times the product of all the other factors."""
    g = restore_axes(g, x.shape, axis)
    if not isinstance(x, Tensor) and can_divide_out(out):
        return _divide_out(x, restore_axes(out, x.shape, axis), g)
    rows = merge_axes(x, axis)
    others = products_before(rows) * products_before(rows[..., ::-1])[..., ::-1]
    axes = range(x.ndim) if axis is None else axis
    order = [i for i in range(x.ndim) if i not in axes] + list(axes)
    return others.reshape([x.shape[i] for i in order]).transpose(np.argsort(order).tolist()) * g


_prod = builtin(
    "prod",
    lambda x, axis, keepdims: np.multiply.reduce(x, axis, keepdims=keepdims),
    _factor_share,
    form=Form.ALONG_AXIS,
    on_complex="holomorphic",
    kernel=tuned.PRODUCT,
)


@implements(np.prod)
def prod(
    a: Array,
    axis: AxisLike = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: ArrayLike = True,
) -> Array:
    a = masked(cast(a, dtype), where, 1)
    product = _prod(widened(a), axis=axes_of(a, axis), keepdims=keepdims)
    if initial is not None:
        product = product * cast(operand(initial), product.dtype)
    return cast(product, a.dtype if a.dtype.kind == "f" else dtype)


def extreme_share(g: Array, out: Array, x: Array, axis: Axes, keepdims: bool) -> Array:
    chosen = is_chosen(x, restore_axes(value_of(out), x.shape, axis))
    ties = chosen.astype(np.promote_types(g.dtype, np.float32)).sum(axis, keepdims=True)
    return restore_axes(g, x.shape, axis) / ties * chosen


def _extreme(name: str, ufunc: np.ufunc, *functions: Callable[..., object]) -> Callable[..., Array]:
    op: Op = builtin(
        name,
        lambda x, axis, keepdims: ufunc.reduce(x, axis, keepdims=keepdims),
        extreme_share,
        form=Form.ALONG_AXIS,
        kernel=FUSED,
        drops=True,
        on_complex="direct",
    )

    @implements(*functions)
    def extreme(
        a: Array,
        axis: AxisLike = None,
        *,
        keepdims: bool = False,
        initial: Operand | None = None,
        where: ArrayLike = True,
    ) -> Array:
        axes = axes_of(a, axis)
        if initial is None:
            if where is not True:
                raise ValueError(f"{name} with where= needs initial=, for rows with no element.")
            return op(a, axis=axes, keepdims=keepdims)
        initial = cast(as_tensor(initial), a.dtype)
        if not a.size:
            return sum_(a, axes, a.dtype, keepdims=keepdims, initial=initial)
        return ufunc(op(masked(a, where, initial), axis=axes, keepdims=keepdims), initial)

    return extreme


max_ = _extreme("max", np.maximum, np.max, np.amax)
min_ = _extreme("min", np.minimum, np.min, np.amin)
nanmax = _extreme("nanmax", np.fmax, np.nanmax)
nanmin = _extreme("nanmin", np.fmin, np.nanmin)


@implements(np.ptp)
def ptp(a: Array, axis: AxisLike = None, *, keepdims: bool = False) -> Array:
    return max_(a, axis, keepdims=keepdims) - min_(a, axis, keepdims=keepdims)
