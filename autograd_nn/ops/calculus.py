"""Differences, integrals and interpolation of sampled functions."""

from __future__ import annotations

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd_nn.core import Form, ShapeError, as_tensor, builtin, implements
from autograd_nn.ops.arguments import (
    along,
    as_float,
    axes_of,
    cast,
    detached,
    double_type,
    operand,
    require_choice,
    surely,
)
from autograd_nn.ops.joining import concatenate
from autograd_nn.protocols import (
    Array,
    ArrayLike,
    AxisLike,
)


@implements(np.diff)
def diff(
    a: Array,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    if n < 0:
        raise ValueError(f"diff needs an order of 0 or more, but got n={n}.")
    a = as_tensor(a)
    if n == 0:
        return a
    axis = normalize_axis_index(axis, a.ndim)
    if prepend is not None or append is not None:
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [operand(part) for part in (prepend, a, append) if part is not None]
        a = concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        later, earlier = a[along(axis, slice(1, None))], a[along(axis, slice(-1))]
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@implements(np.ediff1d)
def ediff1d(
    ary: Array, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> Array:
    steps = diff(as_tensor(ary).reshape(-1))
    parts = [part for part in (to_begin, steps, to_end) if part is not None]
    return np.concatenate(parts, axis=None, dtype=steps.dtype)


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """The slope along the last axis of the parabola through each point and its neighbours."""
    length = f.shape[-1]
    if length <= edge_order:
        raise ShapeError(f"gradient needs {edge_order + 1} points along an axis, not {length}.")
    if spacing.shape not in ((), (length,)):
        raise ShapeError(f"gradient got spacing of shape {spacing.shape} for {length} points.")
    h = diff(spacing) if spacing.ndim else np.broadcast_to(spacing, length - 1)
    chords = diff(f) / h
    bends = diff(chords) / (h[:-1] + h[1:])
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * h[0], last + bends[..., -1:] * h[-1]
    if spacing.ndim:
        inner = chords[..., :-1] + bends * h[:-1]
    else:  # With even spacing the point itself drops out, even if it is NaN.
        inner = (f[..., 2:] - f[..., :-2]) / (2 * spacing)
    return cast(np.concatenate([first, inner, last], -1), f.dtype)


@implements(np.gradient)
def gradient(
    f: Array, *varargs: ArrayLike, axis: AxisLike = None, edge_order: int = 1
) -> Array | tuple[Array, ...]:
    require_choice("gradient", "edge_order", edge_order, 1, 2)
    f = as_float(f)
    axes = range(f.ndim) if axis is None else axes_of(f, axis) or ()
    spacings = list(map(as_float, varargs or [f.dtype.type(1)]))
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient got {len(spacings)} spacings for {len(axes)} axes.")
    slopes = tuple(
        _slopes(f.swapaxes(i, -1), spacing, edge_order).swapaxes(i, -1)
        for i, spacing in zip(axes, spacings, strict=True)
    )
    return slopes[0] if len(slopes) == 1 else slopes


@implements(np.trapezoid)
def trapezoid(y: Array, x: Array | None = None, dx: ArrayLike = 1.0, axis: int = -1) -> Array:
    y = as_tensor(y)
    place = normalize_axis_index(axis, y.ndim)
    if x is not None and np.ndim(x) == 1:
        dx = diff(x)[(..., *[None] * (y.ndim - 1 - place))]
    elif x is not None:
        dx = diff(x, axis=axis)
    heights = y[along(place, slice(1, None))] + y[along(place, slice(-1))]
    return (heights * dx / 2.0).sum(axis)


@implements(np.interp)
def interp(
    x: Array,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: float | None = None,
) -> Array:
    """At a knot, the gradient is the mean of those on its two sides."""
    x, xp = (cast(as_tensor(array), np.float64) for array in (x, xp))
    fp = cast(fp := as_tensor(fp), double_type(fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ShapeError(
            f"interp needs xp and fp of one axis and one length above 0, but got {xp.shape} and "
            f"{fp.shape}."
        )
    if period is not None:
        if period == 0:
            raise ValueError("interp needs a period other than 0.")
        period, left, right = abs(period), None, None
        x, xp = x % period, xp % period
        order = np.argsort(detached(xp))
        order = np.concatenate([order[-1:], order, order[:1]])
        xp, fp = xp[order] + period * np.r_[-1, np.zeros(len(xp)), 1], fp[order]

    def before_knot(after: Array) -> Array:
        i, j = np.maximum(after - 1, 0), np.minimum(after, len(xp) - 1)
        beyond = (i == j) & ~np.isnan(detached(x))
        start, low = xp[i], fp[i]
        fraction = np.where(beyond, 0, x - start) / np.where(i == j, 1, xp[j] - start)
        return np.where(beyond, low, low + fraction * (fp[j] - low))

    first, last = (np.searchsorted(detached(xp), detached(x), side) for side in ("left", "right"))
    result = before_knot(last)
    # At a repeated knot the function jumps, and NumPy takes the value on the right.
    on_knot = last - first == 1
    if not surely(~on_knot):
        result = np.where(on_knot, (result + before_knot(first)) / 2, result)
    if left is not None:
        result = np.where(x < xp[0], left, result)
    return result if right is None else np.where(x > xp[-1], right, result)


_unwrap = builtin(
    "unwrap",
    np.unwrap,
    lambda g, out, p, **settings: g,
    form=Form.ALONG_AXIS,
    routes=True,
    reads="shapes",
)


@implements(np.unwrap)
def unwrap(
    p: Array, discont: float | None = None, axis: int = -1, *, period: float = 2 * np.pi
) -> Array:
    axis = normalize_axis_index(axis, p.ndim)
    return _unwrap(p, discont=discont, axis=axis, period=period)
