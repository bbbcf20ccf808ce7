"""Running sums, products and extremes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn.core import Form, Op, ShapeError, Tensor, all_values, builtin, implements, value_of
from autograd_nn.core.primitives import widened
from autograd_nn.kernels import tuned
from autograd_nn.ops.arguments import cast, flat_or_axis, sum_dtype
from autograd_nn.ops.reach import up_to_here
from autograd_nn.ops.selection import is_chosen
from autograd_nn.protocols import Array


def _sums_from_here(g: Array, axis: int) -> Array:
    return np.flip(_cumsum(np.flip(g, axis), axis=axis), axis)


def _linked_sums_from_here(g: Array, links: Array) -> Array:
    """s[i] = g[i] + links[i] * s[i + 1] along the last axis, by doubling the reach of each term."""
    reach = 1
    while reach < g.shape[-1]:
        g = np.concatenate([g[..., :-reach] + links * g[..., reach:], g[..., -reach:]], -1)
        links = links[..., :-reach] * links[..., reach:]
        reach *= 2
    return g


def can_divide_out(products: Array) -> bool:
    """Whether a product over one factor gives the product of the others, to full precision.

    That is the quick way to a first derivative. Higher ones would cancel, so Tensors never take it.
    """
    sizes, limits = np.abs(all_values(products)), np.finfo(products.dtype)
    return limits.tiny <= sizes.min(initial=1) and sizes.max(initial=1) <= limits.max


def products_before(x: Array) -> Array:
    """For each element, the product of those before it along the last axis."""
    shifted = np.concatenate([np.ones((*x.shape[:-1], 1), x.dtype), x], -1)[..., :-1]
    return _cumprod(shifted, axis=x.ndim - 1)


def _cumprod_share(g: Array, out: Array, x: Array, axis: int) -> Array:
    if not isinstance(x, Tensor) and can_divide_out(out):
        return _sums_from_here(g * out, axis) / x
    g, x = np.swapaxes(g, axis, -1), np.swapaxes(x, axis, -1)
    return np.swapaxes(products_before(x) * _linked_sums_from_here(g, x[..., 1:]), axis, -1)


def _record_share(g: Array, out: Array, x: Array, axis: int) -> Array:
    """Each running extreme's gradient goes in equal parts to the elements that have reached it."""
    g, out, x = (np.swapaxes(array, axis, -1) for array in (g, value_of(out), value_of(x)))
    chosen, stands = is_chosen(x, out), is_chosen(out[..., :-1], out[..., 1:])
    counts, last = np.cumsum(chosen, -1), x.ndim - 1
    beaten = RUNNING_EXTREMES[np.maximum](np.where(stands, 0, counts[..., :-1]), axis=last)
    ties = np.concatenate([counts[..., :1], counts[..., 1:] - beaten], -1)
    return np.swapaxes(_linked_sums_from_here(g / ties, stands) * chosen, axis, -1)


def _scan(name: str, ufunc: np.ufunc, rule: Callable[..., Any], **traits: object) -> Op:
    def accumulate(x: np.ndarray, axis: int) -> np.ndarray:
        dtype = sum_dtype(x.dtype, x.shape[axis]) if ufunc is np.add else x.dtype
        if dtype == x.dtype:
            return ufunc.accumulate(x, axis)
        return ufunc.accumulate(x, axis, dtype).astype(x.dtype)

    on_complex = "holomorphic" if ufunc is np.multiply else "direct"
    return builtin(name, accumulate, rule, form=Form.ALONG_AXIS, on_complex=on_complex, **traits)


_cumsum = _scan(
    "cumsum",
    np.add,
    lambda g, out, x, axis: _sums_from_here(g, axis),
    kernel=tuned.RUNNING_SUM,
    routes=True,
    reads="shapes",
)
_cumprod = _scan(
    "cumprod", np.multiply, _cumprod_share, kernel=tuned.RUNNING_PRODUCT, reach=up_to_here
)
RUNNING_EXTREMES = {
    ufunc: _scan(f"running_{ufunc.__name__}", ufunc, _record_share, drops=True)
    for ufunc in (np.maximum, np.minimum, np.fmax, np.fmin)
}


def _cumulative(
    op: Op,
    identity: int,
    classic: Callable[..., object],
    skipping_nan: Callable[..., object],
    standard: str,
) -> None:
    """Register NumPy's three spellings of one running total."""

    @implements(classic)
    def total(a: Array, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
        a, axis = flat_or_axis(a, axis)
        a = cast(a, dtype)
        return cast(op(widened(a), axis=axis), a.dtype if a.dtype.kind == "f" else dtype)

    @implements(skipping_nan)
    def total_without_nan(
        a: Array, axis: int | None = None, dtype: DTypeLike | None = None
    ) -> Array:
        return total(np.where(np.isnan(a), a.dtype.type(identity), a), axis, dtype)

    def total_from_identity(
        x: Array,
        *,
        axis: int | None = None,
        dtype: DTypeLike | None = None,
        include_initial: bool = False,
    ) -> Array:
        if axis is None and x.ndim > 1:
            raise ShapeError(f"{standard} needs axis= for a tensor of shape {x.shape}.")
        x, axis = flat_or_axis(x, axis)
        if include_initial:
            widths = [(int(i == axis), 0) for i in range(x.ndim)]
            x = np.pad(x, widths, constant_values=identity)
        return total(x, axis, dtype)

    if hasattr(np, standard):  # NumPy 2.1
        implements(getattr(np, standard))(total_from_identity)


_cumulative(_cumsum, 0, np.cumsum, np.nancumsum, "cumulative_sum")
_cumulative(_cumprod, 1, np.cumprod, np.nancumprod, "cumulative_prod")
