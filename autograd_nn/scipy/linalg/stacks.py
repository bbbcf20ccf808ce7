"""What the functions share: checking their matrices, and going through a stack of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_nn.core import ShapeError, all_values
from autograd_nn.ops.linalg import adjoint, require_matrices
from autograd_nn.ops.linalg_spectra import real_on_diagonal
from autograd_nn.protocols import Array, ArrayLike
from autograd_nn.scipy.drop_in import inexact

SMALL = 32  # rows. For a stack of such matrices, a loop in Python costs more than the work.


def checked(name: str, check_finite: bool, *values: ArrayLike, square: bool = True) -> list[Any]:
    """The arguments in one dtype. The first must be a matrix, or a stack of them."""
    arrays = inexact(*values)
    require_matrices(arrays[0], name, square)
    if check_finite and not all(np.isfinite(all_values(x)).all() for x in arrays):
        raise ValueError(f"{name} got infs or NaNs. To let them pass, say check_finite=False.")
    return arrays


def on_columns(solve: Callable[[Any], Any], a: Array, b: Array) -> Any:
    """`solve(b)`, where a vector stands for one column."""
    if not b.ndim or b.shape[-min(b.ndim, 2)] != a.shape[-1]:
        raise ShapeError(
            f"The matrix has {a.shape[-1]} columns, but the right-hand side has shape {b.shape}. "
            f"It must be ({a.shape[-1]},) or (..., {a.shape[-1]}, k)."
        )
    return solve(b[:, None])[..., 0] if b.ndim == 1 else solve(b)


def triangle(a: Any, lower: bool, is_strict: bool = False) -> Any:
    return np.tril(a, -is_strict) if lower else np.triu(a, int(is_strict))


def mirrored(a: Any, lower: bool, conjugate: bool = True) -> Any:
    """The Hermitian, or else the symmetric, matrix that one triangle stands for."""
    is_read = np.tri(a.shape[-1], dtype=bool)
    own, other = (real_on_diagonal(a), adjoint(a)) if conjugate else (a, a.mT)
    return np.where(is_read if lower else is_read.T, own, other)


def each(function: Callable[..., Any], *matrices: np.ndarray) -> Any:
    """`function` of each matrix. The stacks broadcast, and the results are stacked."""
    stack = np.broadcast_shapes(*[x.shape[:-2] for x in matrices])
    if not stack:
        return function(*matrices)
    spread = [np.broadcast_to(x, stack + x.shape[-2:]) for x in matrices]
    results = [function(*[x[i] for x in spread]) for i in np.ndindex(stack)]
    # Only a result can tell the shape that an empty stack of them has.
    first = results[0] if results else function(*map(_any_matrix, spread))

    def stacked(parts: list[np.ndarray], like: np.ndarray) -> np.ndarray:
        return (np.stack(parts) if parts else like.ravel()[:0]).reshape(stack + like.shape)

    if isinstance(first, tuple):
        return tuple(stacked([parts[i] for parts in results], x) for i, x in enumerate(first))
    return stacked(results, first)


def _any_matrix(stack: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).random(stack.shape[-2:]).astype(stack.dtype)
