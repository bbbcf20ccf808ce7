"""np.linalg: norms and condition numbers.

At the zero vector a norm has the gradient 0, as `abs` has.
"""

from __future__ import annotations

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd_nn.core import Form, builtin, implements
from autograd_nn.core.arrays import is_complex
from autograd_nn.core.primitives import restore_axes, widened
from autograd_nn.kernels import FUSED
from autograd_nn.ops.arguments import detached, surely
from autograd_nn.ops.complex_parts import squared_magnitude
from autograd_nn.ops.linalg import inv, per_matrix, require_matrices
from autograd_nn.ops.linalg_limits import with_cusps
from autograd_nn.ops.linalg_spectra import svdvals
from autograd_nn.ops.shapes import moveaxis
from autograd_nn.protocols import (
    Array,
    AxisLike,
)


@implements(np.linalg.norm)
def norm(
    x: Array, ord: float | str | None = None, axis: AxisLike = None, keepdims: bool = False
) -> Array:
    axes = _axes(x, axis)
    if axis is None and ord is None:
        return _of_vectors(x, 2, axes, keepdims)
    if len(axes) == 1:
        return _of_vectors(x, 2 if ord is None else ord, axes, keepdims)
    if len(axes) == 2:
        return _of_matrices(x, "fro" if ord is None else ord, axes, keepdims)
    raise ValueError(f"norm got {len(axes)} axes; it needs one for vectors or two for matrices.")


@implements(np.linalg.vector_norm)
def vector_norm(
    x: Array, /, *, axis: AxisLike = None, keepdims: bool = False, ord: float | str = 2
) -> Array:
    return _of_vectors(x, 2 if ord is None else ord, _axes(x, axis), keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: float | str = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.cond)
def cond(x: Array, p: float | str | None = None) -> Array:
    require_matrices(x, "cond", square=p not in (None, 2, -2))
    if p not in (None, 2, -2):
        # A singular matrix gives inf, and is moved to the identity so that the others can go on.
        singular = np.linalg.slogdet(detached(x)).sign == 0
        x = x + per_matrix(singular) * (np.eye(x.shape[-1], dtype=x.dtype) - detached(x))
        product = matrix_norm(x, ord=p) * matrix_norm(inv(x), ord=p)
        return product * np.where(singular, np.inf, 1).astype(product.dtype)
    s = svdvals(x)
    with np.errstate(divide="ignore"):
        return s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]


def _axes(x: Array, axis: AxisLike) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def _of_vectors(x: Array, order: float | str, axes: tuple[int, ...], keepdims: bool) -> Array:
    if isinstance(order, str):
        raise ValueError(f"The order of a vector norm is a number, not {order!r}.")
    if x.dtype.kind not in "fc":
        x = x.astype(np.float64)
    if x.dtype == np.float16:
        return _of_vectors(widened(x), order, axes, keepdims).astype(x.dtype)
    if order == 2:
        length = _length(x, axis=axes, keepdims=keepdims)
        if _is_ordinary(detached(length)):
            return length
    if order == 0:
        return (
            (x != 0).astype(np.float64).sum(axes, keepdims=keepdims).astype(np.finfo(x.dtype).dtype)
        )
    if order == 1 or (order > 0 and not x.size):
        return abs(x).sum(axes, keepdims=keepdims)
    if abs(order) == np.inf:
        return (np.max if order > 0 else np.min)(abs(x), axes, keepdims=keepdims)
    return _root_of_powers(x, float(order), axes, keepdims)


@np.errstate(over="ignore", under="ignore")
def _length_forward(x: Array, axis: tuple[int, ...], keepdims: bool) -> Array:
    if len(axis) == x.ndim and not keepdims:
        flat = x.ravel("K")
        return np.sqrt(np.vdot(flat, flat).real if is_complex(x) else flat.dot(flat))
    return np.sqrt((squared_magnitude(x) if is_complex(x) else x * x).sum(axis, keepdims=keepdims))


_length = builtin(
    "norm",
    _length_forward,
    lambda g, out, x, axis, keepdims: x * restore_axes(g / out, x.shape, axis),
    form=Form.ALONG_AXIS,
    on_complex="direct",
    kernel=FUSED,
)


def _is_ordinary(length: Array) -> bool:
    """Whether no length is zero or NaN, and none came from squares too large or too small."""
    return surely((length > np.finfo(length.dtype).tiny ** 0.4) & (length < np.inf))


def _root_of_powers(x: Array, order: float, axes: tuple[int, ...], keepdims: bool) -> Array:
    # A norm is proportional to x, so a constant scale keeps the powers in range and cancels.
    extreme, start = (np.max, 0) if order > 0 else (np.min, np.inf)
    scale = extreme(abs(detached(x)), axes, keepdims=True, initial=start)
    scale = np.where((scale > 0) & (scale < np.inf), scale, 1)
    scaled = x / scale
    # The kink of abs would hide the curvature that an even power has at 0.
    powers = abs(scaled) ** order if order % 2 else squared_magnitude(scaled) ** (order / 2)
    total = powers.sum(axes, keepdims=keepdims)
    zero = detached(total) == 0
    root = np.where(zero, with_cusps(total, zero), np.where(zero, 1, total) ** (1 / order))
    return root * scale.reshape(total.shape)


def _of_matrices(x: Array, order: float | str, axes: tuple[int, ...], keepdims: bool) -> Array:
    if order in ("fro", "f"):
        return _of_vectors(x, 2, axes, keepdims)
    matrices = moveaxis(x, axes, (-2, -1))
    if order in ("nuc", 2, -2):
        sizes = svdvals(matrices)
    elif order in (1, -1, np.inf, -np.inf):
        sizes = _of_vectors(matrices, 1, (x.ndim - (2 if order in (1, -1) else 1),), False)
    else:
        raise ValueError(
            f"The order of a matrix norm is 'fro', 'nuc', ±1, ±2 or ±inf, not {order!r}."
        )
    result = _of_vectors(
        sizes, 1 if order == "nuc" else float(order) * np.inf, (x.ndim - 2,), False
    )
    return np.expand_dims(result, axes) if keepdims else result
