"""Products, quotients, roots and fits of polynomials, whose highest coefficient comes first.

NumPy drops leading coefficients that are 0. A Tensor keeps them, as their gradients are not 0.
"""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from autograd_nn.core import ShapeError, Tensor, all_values, implements
from autograd_nn.core.arrays import StandIn
from autograd_nn.ops.arguments import as_float, cast, operand
from autograd_nn.protocols import Array, ArrayLike


def _coefficients(p: ArrayLike, name: str) -> Array:
    p = np.atleast_1d(operand(p))
    if p.ndim != 1 or not p.size:
        raise ShapeError(f"{name} needs one axis with a coefficient or more, but got {p.shape}.")
    return p


@implements(np.polymul)
def polymul(a1: ArrayLike, a2: ArrayLike) -> Array:
    factors = [_coefficients(p, "polymul") for p in (a1, a2)]
    a, b = (p if isinstance(p, Tensor | StandIn) else np.poly1d(p).coeffs for p in factors)
    return np.convolve(a, b)


@implements(np.polydiv)
def polydiv(u: ArrayLike, v: ArrayLike) -> tuple[Array, Array]:
    """The remainder has one coefficient fewer than `v`, or as many as `u` if that is less."""
    rest, v = (as_float(_coefficients(p, "polydiv")) for p in (u, v))
    rest, terms = rest.astype(np.result_type(rest, v)), []
    while len(rest) >= len(v):
        terms.append(rest[0] / v[0])
        rest = np.concatenate([rest[1 : len(v)] - terms[-1] * v[1:], rest[len(v) :]])
    zero = np.zeros_like(rest, shape=1)
    return np.stack(terms) if terms else zero, rest if len(rest) else zero


@implements(np.polyint)
def polyint(p: ArrayLike, m: int = 1, k: ArrayLike | None = None) -> Array:
    p, constants = _coefficients(p, "polyint"), np.atleast_1d(operand(0.0 if k is None else k))
    if m < 0 or 1 != len(constants) < m:
        raise ValueError(
            f"polyint needs an order of 0 or more, and one constant or one for each order, but "
            f"got m={m} and {len(constants)} constants."
        )
    for i in range(m):
        p = np.append(p / np.arange(len(p), 0, -1), constants[i % len(constants)])
    return p


@implements(np.polyfit)
def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: bool | str = False,
) -> Any:
    x, y, count = as_float(x), as_float(y), int(deg) + 1
    w = None if w is None else as_float(w)
    if deg < 0:
        raise ValueError(f"polyfit needs a degree of 0 or more, but got {deg}.")
    shapes = [part.shape for part in (x, y, w) if part is not None]
    if not (x.size and y.ndim < 3 and x.shape == y.shape[:1] == (x if w is None else w).shape):
        raise ShapeError(
            f"polyfit needs x and w of shape (n,), and y of (n,) or (n, k), but got {shapes}."
        )
    rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond

    x = cast(x, np.result_type(x, np.float64))
    columns = [np.ones_like(x) if w is None else cast(w, x.dtype)]
    for _ in range(count - 1):
        columns.append(columns[-1] * x)
    powers = np.stack(columns[::-1])
    y = y if w is None else cast((y.T * w).T, y.dtype)
    # Columns of one length keep the problem well conditioned.
    scale = np.sqrt((powers * powers).sum(1))
    design = (powers / scale[:, None]).T
    fit, residuals, rank, singular_values = np.linalg.lstsq(design, y, rcond)
    fit = (fit.T / scale).T

    if full:
        return fit, residuals, rank, singular_values, rcond
    if np.any(all_values(rank) < count):
        warnings.warn("Polyfit may be poorly conditioned", np.exceptions.RankWarning, 2)
    if not cov:
        return fit
    spread = np.linalg.inv(design.T @ design) / np.outer(scale, scale)
    spread = spread if y.ndim == 1 else spread[..., None]
    if cov == "unscaled":
        return fit, spread
    if len(x) <= count:
        raise ValueError(
            f"polyfit needs more points than its {count} coefficients to scale the covariance, "
            f'but got {len(x)}. Give weights of 1 / σ, and cov="unscaled".'
        )
    return fit, spread * residuals / (len(x) - count)
