"""Spreads, weighted means, covariances, and reductions that skip NaN."""

from __future__ import annotations

from functools import wraps

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn.core import (
    Form,
    ShapeError,
    all_values,
    as_tensor,
    builtin,
    constant,
    implements,
    primitives,
    value_of,
)
from autograd_nn.core.arrays import require_room
from autograd_nn.core.primitives import conj, widened
from autograd_nn.ops.arguments import (
    as_float,
    axes_of,
    cast,
    detached,
    double_type,
    operand,
    surely,
)
from autograd_nn.ops.complex_parts import squared_magnitude
from autograd_nn.ops.elementwise import over_length
from autograd_nn.ops.reductions import count_kept, masked, max_, mean, prod, sum_
from autograd_nn.ops.shapes import regroup
from autograd_nn.protocols import (
    Array,
    ArrayLike,
    Axes,
    AxisLike,
    Method,
)

# The square root of a sum of squares. Where all of them are 0, the gradient is 0.
_root = builtin(
    "root_of_squares",
    np.sqrt,
    lambda g, out, x: over_length(0.5, out) * g,
    form=Form.POINTWISE,
    reads="out",
)


def _deviations(a: Array, axes: Axes, where: ArrayLike) -> Array:
    """`a` minus its mean: exactly 0 for equal elements, although their mean may round."""
    if where is True:
        first = [slice(1 if axes is None or i in axes else None) for i in range(a.ndim)]
        sample = constant(a)[tuple(first)]
    else:
        sample = max_(constant(a), axes, keepdims=True, initial=-np.inf, where=where)
    a = masked(a - sample, where, 0)
    return masked(a + -mean(a, axes, keepdims=True, where=where), where, 0)


_power_of_two = builtin(
    "power_of_two", lambda x: np.ldexp(x.dtype.type(0.5), np.frexp(x)[1]), form=Form.POINTWISE
)


def _unit_near(a: Array, axes: Axes, where: ArrayLike, mean: Array | None) -> Array:
    """A power of two, which divides exactly, near the size of the largest element or the mean."""
    sizes = abs(detached(a)) if mean is None else np.maximum(abs(detached(a)), abs(detached(mean)))
    largest = np.max(masked(sizes, where, 0), axes, keepdims=True, initial=0)
    return _power_of_two(cast(largest, np.finfo(a.dtype).dtype))


def _spread(function: Method, rooted: bool) -> Method:
    @implements(function)
    def spread(
        a: Array,
        axis: AxisLike = None,
        dtype: DTypeLike | None = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        where: ArrayLike = True,
        mean: Array | None = None,
        correction: float | None = None,
    ) -> Array:
        if correction is not None and ddof:
            raise ValueError("ddof and correction mean the same. Pass one of them.")
        a = as_float(a)
        require_room(a, a.dtype if dtype is None else dtype)
        dtype = np.finfo(a.dtype).dtype if dtype is None else dtype
        least = np.complex64 if a.dtype.kind == "c" else np.float32
        a, axes = cast(a, np.promote_types(dtype, least)), axes_of(a, axis)
        count = np.maximum(count_kept(a, axes, keepdims, where) - (correction or ddof), 0)
        count = count.astype(np.finfo(a.dtype).dtype)

        def variance_of(a: Array, mean: Array | None) -> Array:
            deviations = _deviations(a, axes, where) if mean is None else masked(a - mean, where, 0)
            return sum_(squared_magnitude(deviations), axes, keepdims=keepdims) / count

        if not rooted:
            return cast(variance_of(a, mean), dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            variance = variance_of(a, mean)
        found, limits = detached(variance), np.finfo(variance.dtype)
        if surely((limits.tiny / limits.eps <= found) & (found <= limits.max)):
            return cast(_root(variance), dtype)
        # The squares may have vanished or overflowed, which would pass for a slope of 0.
        mean = None if mean is None else operand(mean)
        unit = _unit_near(a, axes, where, mean)
        variance = variance_of(a / unit, None if mean is None else mean / unit)
        return cast(_root(variance) * unit.reshape(variance.shape), dtype)

    return spread


var, std = _spread(np.var, rooted=False), _spread(np.std, rooted=True)


def _skip_nan(function: Method, reduction: Method) -> None:
    @implements(function)
    @wraps(reduction)
    def without_nan(a: Array, *args: object, where: ArrayLike = True, **kwargs: object) -> Array:
        return reduction(a, *args, where=~np.isnan(a) & where, **kwargs)


_skip_nan(np.nansum, sum_)
_skip_nan(np.nanprod, prod)
_skip_nan(np.nanmean, mean)
_skip_nan(np.nanvar, var)
_skip_nan(np.nanstd, std)


@implements(np.average)
def average(
    a: Array,
    axis: AxisLike = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Array | tuple[Array, Array]:
    a = as_tensor(a)
    axes = axes_of(a, axis)
    if weights is None:
        result = mean(a, axes, keepdims=keepdims)
        total: Array = as_tensor(result.dtype.type(count_kept(a, axes, keepdims, True)))
    else:
        weights = as_tensor(weights)
        # Weights are mostly constants, which `compile` has at hand, unlike their sum.
        are_positive = all_values(weights).min(initial=1) > 0 and weights.size
        if weights.shape != a.shape:
            if axes is None or weights.shape != tuple(a.shape[i] for i in axes):
                raise ShapeError(
                    f"average got weights of shape {weights.shape} for shape {a.shape} and "
                    f"axis={axis}. They need the whole shape, or that of the given axes."
                )
            weights = regroup(
                weights, *([axes.index(i)] if i in axes else [] for i in range(a.ndim))
            )
        dtype = np.result_type(as_float(a).dtype, weights.dtype)
        weights = widened(cast(weights, dtype))
        total = sum_(weights, axes, keepdims=keepdims)
        if not (are_positive or all_values(total).all()):
            raise ZeroDivisionError("The weights of an average must not sum to zero.")
        result = cast(sum_(a * weights, axes, keepdims=keepdims) / total, dtype)
        total = cast(total, dtype) if returned else total
    return (result, np.broadcast_to(total, result.shape).copy()) if returned else result


def _variables(m: ArrayLike, y: ArrayLike | None, rowvar: bool) -> Array:
    """`m`, and `y` if there is one, with one row for each variable."""
    m = as_tensor(m)
    if m.ndim > 2:
        raise ShapeError(f"cov needs one or two axes, but got shape {m.shape}.")
    rows = np.atleast_2d(m if rowvar else m.T)
    if y is None:
        return rows
    return np.concatenate([rows, _variables(y, None, rowvar or np.shape(y)[:1] == (1,))])


@implements(np.cov)
def cov(
    m: Array,
    y: Array | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    x = _variables(m, y, rowvar)
    x = widened(cast(x, double_type(x) if dtype is None else dtype))
    ddof = int(not bias) if ddof is None else ddof
    given = [as_float(w) for w in (fweights, aweights) if w is not None]
    for w in given:
        require_room(w, np.float64)
        if w.shape != x.shape[1:] or (all_values(w) < 0).any():
            raise ValueError(f"cov needs {x.shape[1]} weights of 0 or more, one for each sample.")
    if given:
        weights = given[0] * given[1] if len(given) == 2 else given[0]
        x = x - np.average(x, 1, weights, keepdims=True)
        total = weights.sum()
        lost = ddof if aweights is None else ddof * (weights * given[-1]).sum() / total
        products, count = x @ conj(x * weights).T, total - lost
    else:
        x = _deviations(x, (1,), True)
        products, count = x @ conj(x).T, x.shape[1] - ddof
    return np.squeeze(cast(products / np.maximum(count, 0), dtype))


@implements(np.corrcoef)
def corrcoef(
    x: Array, y: Array | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Array:
    rows = widened(as_float(_variables(x, y, rowvar)))
    # Units cancel in a correlation, and in these no product overflows or vanishes.
    covariance = cov(rows / _unit_near(rows, (1,), True, None), dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    deviation = np.sqrt(np.diagonal(covariance).real)
    ratio = covariance / deviation[:, None] / deviation
    # Only rounding takes a ratio past ±1, so the correction must not drop the derivatives.
    found = detached(ratio.real)
    return ratio + (np.clip(found, -1, 1) - found)


@implements(np.bincount)
def bincount(x: Array, weights: ArrayLike | None = None, minlength: int = 0) -> Array:
    counts = np.bincount(value_of(x), minlength=minlength)
    if weights is None:
        return as_tensor(counts)
    bins, weights = operand(value_of(x)).astype(np.intp), cast(as_tensor(weights), np.float64)
    if weights.shape != bins.shape:
        raise ShapeError(f"bincount got weights of shape {weights.shape} for {bins.shape} items.")
    return primitives.scatter_add(weights, indices=[bins], shape=counts.shape)
