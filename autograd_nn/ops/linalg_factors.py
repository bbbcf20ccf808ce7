"""np.linalg: triangular factors, the pseudo-inverse and least squares."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from autograd_nn.core import Form, as_tensor, builtin, implements, value_of
from autograd_nn.ops.linalg import inv, per_matrix, require_matrices
from autograd_nn.ops.linalg_spectra import complement, onto_lower, svdvals

# NumPy does not export its result types.
QRResult = type(np.linalg.qr(np.empty((0, 0))))


def _from_lower(a: Any) -> Any:
    """The symmetric matrix with `a`'s lower triangle."""
    return np.where(np.tri(a.shape[-1], dtype=bool), a, a.mT)


def _invert_lower(a: Any) -> Any:
    """NumPy's `inv` cannot use the zeros of a triangle. Halving large ones does."""
    half = a.shape[-1] // 2
    if half < 32 or not isinstance(a, np.ndarray):
        return inv(a)
    inverse = np.zeros_like(a)
    top = inverse[..., :half, :half] = _invert_lower(a[..., :half, :half])
    bottom = inverse[..., half:, half:] = _invert_lower(a[..., half:, half:])
    inverse[..., half:, :half] = -bottom @ a[..., half:, :half] @ top
    return inverse


def _cholesky_share(g: Any, out: Any, a: Any) -> Any:
    inverse = _invert_lower(out)
    return onto_lower(inverse.mT @ (_from_lower(out.mT @ g) / 2) @ inverse)


_cholesky = builtin(
    "cholesky",
    np.linalg.cholesky,
    _cholesky_share,
    form=Form.PER_MATRIX,
    can_fail=True,
    reads="out",
)


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    return _cholesky(a.mT).mT if upper else _cholesky(a)


def _qr_share(g: Any, out: Any, a: Any) -> Any:
    m, n = a.shape[-2:]
    q, r, q_grad, r_grad = out[..., :m, :], out[..., m:, :], g[..., :m, :], g[..., m:, :]
    pulled = q_grad + q @ _from_lower(r @ r_grad.mT - q_grad.mT @ q)
    # A column that depends on earlier ones leaves Q undetermined.
    pivots, lengths = abs(value_of(r).diagonal(0, -2, -1)), np.linalg.norm(value_of(r), axis=-2)
    deficient = per_matrix((pivots <= 4 * n * np.finfo(r.dtype).eps * lengths).any(-1))
    if deficient.any():
        r = np.where(deficient, np.eye(n, dtype=r.dtype), r)
        pulled = pulled * np.where(deficient, np.nan, 1).astype(g.dtype)
    return pulled @ _invert_lower(r.mT)


_qr = builtin(
    "qr",
    lambda a: np.concatenate(np.linalg.qr(a), axis=-2),
    _qr_share,
    form=Form.PER_MATRIX,
    can_fail=True,
    singular="basis",
    reads="out",
)


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr on a Tensor has the modes 'reduced', 'complete', 'r', not {mode!r}.")
    require_matrices(a, "qr")
    m, n = a.shape[-2:]
    packed = _qr(a[..., :m] if n > m else a)
    q, r = packed[..., :m, :], packed[..., m:, :]
    if n > m:
        r = np.concatenate([r, q.mT @ a[..., m:]], axis=-1)
    elif m > n and mode == "complete":
        full = np.linalg.qr(value_of(a), "complete")
        q = np.concatenate([q, complement(q, full.Q, np.False_)], axis=-1)
        r = np.concatenate([r, full.R[..., n:, :]], axis=-2)
    return r if mode == "r" else QRResult(q, r)


def _pinv_share(g: Any, p: Any, a: Any, rcond: Any) -> Any:
    """For a matrix that is not wide. The number of singular values that are kept is held fixed."""
    outside = g.mT @ (p @ p.mT)
    outside = outside - a @ (p @ outside)
    share = outside - p.mT @ (g @ p.mT)
    ranks = (value_of(p).mT * value_of(a)).sum((-2, -1))
    if (abs(ranks - a.shape[-1]) < 0.01).all():
        return share

    projector = p @ a
    null = p.mT @ (p @ g.mT @ (np.eye(a.shape[-1], dtype=p.dtype) - projector))
    share, term = share + null, outside + null
    # What the cutoff removed adds a geometric series. If that was only rounding, the series is
    # zero, though its first terms still have derivatives.
    count, is_rounding = _series_length(value_of(a), rcond)
    removed = a - a @ projector
    removed = removed - value_of(removed) * is_rounding
    for _ in range(count):
        term = removed @ (term.mT @ p.mT) + p.mT @ (term.mT @ removed)
        share = share + term
    return share


def _series_length(a: np.ndarray, rcond: Any) -> tuple[int, Any]:
    s, eps = np.linalg.svdvals(a), np.finfo(a.dtype).eps
    kept = s > np.asarray(rcond)[..., None] * s[..., :1]
    largest_removed = np.where(kept, 0, s).max(-1)
    is_rounding = largest_removed <= a.shape[-2] * eps * s[..., 0]
    ratio = np.max(largest_removed * ~is_rounding / np.where(kept, s, np.inf).min(-1))
    if ratio > _MAX_RATIO:
        raise LinAlgError(
            f"The cutoff of pinv or lstsq falls between two singular values in the ratio "
            f"{ratio:.4f}; a gradient needs at most {_MAX_RATIO}. Choose another rcond."
        )
    count = math.ceil(math.log(eps) / math.log(ratio)) if ratio else 0
    return count + 3, per_matrix(is_rounding)


_MAX_RATIO = 0.99
_pinv = builtin("pinv", np.linalg.pinv, _pinv_share, can_fail=True)
_UNSET: Any = object()


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _UNSET) -> Any:
    a = as_tensor(a)
    require_matrices(a, "pinv", square=hermitian)
    if rtol is not _UNSET and rcond is not None:
        raise ValueError("pinv got both rcond and rtol; give one of them.")
    if rtol is None:
        rcond = max(a.shape[-2:]) * np.finfo(np.result_type(a.dtype, 1.0)).eps
    elif rcond is None:
        rcond = 1e-15 if rtol is _UNSET else rtol
    if a.shape[-2] < a.shape[-1]:
        return _pinv(a.mT, rcond=rcond).mT
    return _pinv(_from_lower(a) if hermitian else a, rcond=rcond)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Any, Any, Any, Any]:
    a, b = as_tensor(a), as_tensor(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(
            f"lstsq got shapes {a.shape} and {b.shape}; it needs (m, n), and (m,) or (m, k). "
            "For a stack of problems use np.linalg.pinv(a) @ b."
        )
    # Like NumPy's, this works in float64 whatever it is given.
    dtype = np.float32 if a.dtype == b.dtype == np.float32 else np.float64
    a, b = a.astype(np.float64, copy=False), b.astype(np.float64, copy=False)
    (m, n), eps = a.shape, float(np.finfo(np.float64).eps)
    rcond = max(m, n) * eps if rcond is None else rcond if 0 < rcond < 1 else eps / 2

    x, s = pinv(a, rcond) @ b, svdvals(a)
    rank = np.int32(np.sum(value_of(s) > rcond * value_of(s)[:1]))
    residuals = np.square(b - a @ x).sum(0).reshape(-1) if m > n == rank else s[:0]
    x, residuals, s = (part.astype(dtype, copy=False) for part in (x, residuals, s))
    return x, residuals, rank, s


@implements(np.linalg.matrix_rank)
def matrix_rank(*args: Any, **kwargs: Any) -> Any:
    return np.linalg.matrix_rank(
        *map(value_of, args), **{k: value_of(v) for k, v in kwargs.items()}
    )
