"""np.linalg: triangular factors, the pseudo-inverse and least squares."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from autograd_nn.core import all_values, as_tensor, implements, value_of
from autograd_nn.core.arrays import StandIn
from autograd_nn.ops.arguments import as_float, cast, detached, double_type, operand, surely
from autograd_nn.ops.complex_parts import squared_magnitude
from autograd_nn.ops.linalg import Gradients, adjoint, inv, matrix_op, per_matrix, require_matrices
from autograd_nn.ops.linalg_spectra import complement, onto_lower, real_on_diagonal, svdvals
from autograd_nn.protocols import (
    Array,
    ArrayLike,
    Method,
)

# NumPy does not export its result types.
QRResult: Method = type(np.linalg.qr(np.empty((0, 0))))


def _from_lower(a: Array) -> Array:
    """The Hermitian matrix with `a`'s lower triangle."""
    return real_on_diagonal(np.where(np.tri(a.shape[-1], dtype=bool), a, adjoint(a)))


def _invert_lower(a: Array) -> Array:
    """NumPy's `inv` cannot use the zeros of a triangle. Halving large ones does."""
    half = a.shape[-1] // 2
    if half < 32 or not isinstance(a, np.ndarray):
        return inv(a)
    inverse = np.zeros_like(a)
    top = inverse[..., :half, :half] = _invert_lower(a[..., :half, :half])
    bottom = inverse[..., half:, half:] = _invert_lower(a[..., half:, half:])
    inverse[..., half:, :half] = -bottom @ a[..., half:, :half] @ top
    return inverse


def _cholesky_share(g: Array, out: Array, a: Array) -> Array:
    inverse = _invert_lower(out)
    return onto_lower(adjoint(inverse) @ (_from_lower(adjoint(out) @ g) / 2) @ inverse)


_cholesky = matrix_op(
    "cholesky", np.linalg.cholesky, _cholesky_share, reads="out", on_complex="direct"
)


@implements(np.linalg.cholesky)
def cholesky(a: Array, /, *, upper: bool = False) -> Array:
    return _cholesky(a.mT).mT if upper else _cholesky(a)


def _qr_share(g: Gradients, out: tuple[Array, Array], a: Array) -> Array:
    (q, r), (q_grad, r_grad), n = out, g, a.shape[-1]
    pulled = np.zeros(q.shape, q.dtype) if r_grad is None else q @ _from_lower(r @ adjoint(r_grad))
    if q_grad is not None:
        pulled = pulled + q_grad - q @ _from_lower(adjoint(q_grad) @ q)
    # A column that depends on earlier ones leaves Q undetermined.
    pivots, lengths = abs(np.diagonal(detached(r), 0, -2, -1)), np.linalg.norm(detached(r), axis=-2)
    deficient = per_matrix((pivots <= 4 * n * np.finfo(r.dtype).eps * lengths).any(-1))
    if not surely(~deficient):
        r = np.where(deficient, np.eye(n, dtype=r.dtype), r)
        pulled = pulled * np.where(deficient, np.nan, 1).astype(r.dtype)
    return pulled @ _invert_lower(adjoint(r))


_qr = matrix_op(
    "qr",
    lambda a: tuple(np.linalg.qr(a)),
    _qr_share,
    outputs=2,
    on_complex="direct",
    singular="basis",
    reads="out",
    can_fail=False,
)
_complete_q = matrix_op(
    "complete_q", lambda a: np.linalg.qr(a, "complete").Q, can_fail=False, on_complex="direct"
)


@implements(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Array | tuple[Array, Array]:
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr on a Tensor has the modes 'reduced', 'complete', 'r', not {mode!r}.")
    require_matrices(a, "qr")
    m, n = a.shape[-2:]
    q, r = _qr(a[..., :m] if n > m else a)
    if n > m:
        r = np.concatenate([r, adjoint(q) @ a[..., m:]], axis=-1)
    elif m > n and mode == "complete":
        q = np.concatenate([q, complement(q, _complete_q(detached(a)), np.False_)], axis=-1)
        r = np.concatenate([r, np.zeros((*r.shape[:-2], m - n, n), r.dtype)], axis=-2)
    return r if mode == "r" else QRResult(q, r)


def _pinv_share(g: Array, p: Array, a: Array, rcond: Array) -> Array:
    """For a matrix that is not wide. The number of singular values that are kept is held fixed."""
    gh, ph = adjoint(g), adjoint(p)
    outside = gh @ (p @ ph)
    outside = outside - a @ (p @ outside)
    share = outside - ph @ (g @ ph)
    ranks = (detached(p).mT * detached(a)).sum((-2, -1))
    if surely(abs(ranks - a.shape[-1]) < 0.01):
        return share

    projector = p @ a
    null = ph @ (p @ gh @ (np.eye(a.shape[-1], dtype=p.dtype) - projector))
    share, term = share + null, outside + null
    # What the cutoff removed adds a geometric series. If that was only rounding, the series is
    # zero, though its first terms still have derivatives.
    count, is_rounding = _series_length(detached(a), detached(rcond))
    removed = a - a @ projector
    removed = removed - detached(removed) * is_rounding
    for _ in range(count):
        term = removed @ (adjoint(term) @ ph) + ph @ (adjoint(term) @ removed)
        share = share + term
    return share


def _series_length(a: Array, rcond: Array) -> tuple[int, Array]:
    s, eps = np.linalg.svdvals(a), np.finfo(a.dtype).eps
    kept = s > rcond[..., 0] * s[..., :1]
    largest_removed = np.where(kept, 0, s).max(-1)
    is_rounding = largest_removed <= a.shape[-2] * eps * s[..., 0]
    ratio = all_values(largest_removed * ~is_rounding / np.where(kept, s, np.inf).min(-1)).max()
    if ratio > _MAX_RATIO:
        raise LinAlgError(
            f"The cutoff of pinv or lstsq falls between two singular values in the ratio "
            f"{ratio:.4f}; a gradient needs at most {_MAX_RATIO}. Choose another rcond."
        )
    count = math.ceil(math.log(eps) / math.log(ratio)) if ratio else 0
    return count + 3, per_matrix(is_rounding)


_MAX_RATIO = 0.99
_pinv = matrix_op(
    "pinv",
    lambda a, rcond: np.linalg.pinv(a, rcond[..., 0, 0]),
    _pinv_share,
    None,
    on_complex="direct",
    rules_can_fail=True,
)
_UNSET: Any = object()


@implements(np.linalg.pinv)
def pinv(
    a: Array,
    rcond: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = _UNSET,
) -> Array:
    a = as_tensor(a)
    require_matrices(a, "pinv", square=hermitian)
    if rtol is not _UNSET and rcond is not None:
        raise ValueError("pinv got both rcond and rtol; give one of them.")
    if rtol is None:
        rcond = max(a.shape[-2:]) * np.finfo(np.result_type(a.dtype, 1.0)).eps
    elif rcond is None:
        rcond = 1e-15 if rtol is _UNSET else rtol
    cutoffs = operand(rcond)[..., None, None]
    if a.shape[-2] < a.shape[-1]:
        return _pinv(a.mT, cutoffs).mT
    return _pinv(_from_lower(a) if hermitian else a, cutoffs)


@implements(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple[Array, ...]:
    a, b = as_tensor(a), as_tensor(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(
            f"lstsq got shapes {a.shape} and {b.shape}; it needs (m, n), and (m,) or (m, k). "
            "For a stack of problems use np.linalg.pinv(a) @ b."
        )
    # Like NumPy's, this works in double precision whatever it is given.
    dtype = np.result_type(as_float(a).dtype, as_float(b).dtype, np.float32)
    a, b = cast(a, double_type(a)), cast(b, double_type(b))
    (m, n), eps = a.shape, float(np.finfo(np.float64).eps)
    rcond = max(m, n) * eps if rcond is None else rcond if 0 < rcond < 1 else eps / 2

    x, s = pinv(a, rcond) @ b, svdvals(a)
    rank = (value_of(s) > rcond * value_of(s)[:1]).sum(dtype=np.int32)
    # Only a full rank has residuals. Items under vmap that differ in that must go one by one.
    is_full = all_values(rank == n)
    has_residuals = m > n and (is_full.all() or (is_full.any() and rank == n))
    residuals = squared_magnitude(b - a @ x).sum(0).reshape(-1) if has_residuals else s[:0]
    residuals, s = (cast(part, np.finfo(dtype).dtype) for part in (residuals, s))
    return cast(x, dtype), residuals, _as_rank(rank), s


def _as_rank(rank: Array) -> Array:
    """NumPy's own integers, unless each item under vmap has its own."""
    return as_tensor(rank) if isinstance(rank, StandIn) else rank


_matrix_rank = matrix_op("matrix_rank", np.linalg.matrix_rank, on_complex="direct")


@implements(np.linalg.matrix_rank)
def matrix_rank(
    A: ArrayLike,
    tol: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> Array:
    tol, rtol = (np.asarray(value_of(x)) if x is not None else x for x in (tol, rtol))
    return _as_rank(_matrix_rank(value_of(operand(A)), tol=tol, hermitian=hermitian, rtol=rtol))
