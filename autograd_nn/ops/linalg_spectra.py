"""np.linalg: eigenvalues and singular values.

An op has one output, so each packs its values and vectors into the rows of one array.

The vectors of a repeated value are an arbitrary basis, and have no derivative. The rules leave
out the terms that would divide by the zero gap, and `without_slope` marks those vectors. So the
gradient is NaN if the result uses them, and right if it uses only other vectors and the values.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.core import Form, builtin, implements, is_grad_enabled, value_of
from autograd_nn.ops.linalg import per_matrix
from autograd_nn.ops.linalg_limits import with_cusps, without_slope

# NumPy does not export its result types.
EigResult = type(np.linalg.eig(np.empty((0, 0))))
EighResult = type(np.linalg.eigh(np.empty((0, 0))))
SVDResult = type(np.linalg.svd(np.empty((0, 0))))


def is_recorded(a: Any) -> bool:
    return getattr(a, "requires_grad", False) and is_grad_enabled()


def onto_lower(share: Any) -> Any:
    """The gradient of a lower triangle, from that of the symmetric matrix that it stands for."""
    n = share.shape[-1]
    return np.where(np.tri(n, k=-1, dtype=bool), share + share.mT, share * np.eye(n, dtype=bool))


def _rounding(values: Any) -> Any:
    """How far rounding can move the values, which lie in a row: shape (..., 1, 1)."""
    values = value_of(values)
    # NumPy computes in float64, so for float32 only the rounding of the matrix counts.
    eps = np.finfo(values.dtype).eps + values.shape[-1] * np.finfo(np.float64).eps
    return values.dtype.type(4 * eps) * abs(values).max(-1, keepdims=True, initial=0)


def _is_repeated(values: Any) -> Any:
    values = value_of(values)
    # Whatever computed the matrix has rounded too. Dividing by a gap of that size gives noise.
    blur = _rounding(values) + 1e-10 * abs(values)
    return (abs(values - values.mT) <= blur).sum(-2, keepdims=True) > 1


def _over(numerator: Any, gaps: Any, values: Any) -> Any:
    """`numerator / gaps`, with zero where a gap is no more than the rounding of `values`."""
    return numerator / np.where(abs(value_of(gaps)) <= _rounding(values), np.inf, gaps)


def _shared_by_ties(g: Any, values: Any) -> Any:
    """Equal values share their gradients equally, as those of `max` do."""
    equal = value_of(values) == value_of(values).mT
    counts = equal.sum(-2, keepdims=True)
    return g @ (equal / counts).astype(g.dtype) if (counts > 1).any() else g


def _is_constant_zero(g: Any) -> bool:
    return not getattr(g, "requires_grad", False) and not value_of(g).any()


def _pack(values: Any, *vectors: Any) -> np.ndarray:
    return np.concatenate([values[..., None, :], *vectors], axis=-2)


def _unpack(packed: Any) -> tuple[Any, Any]:
    values = packed[..., :1, :]
    return values, without_slope(packed[..., 1:, :], _is_repeated(values))


def _eigh_share(g: Any, out: Any, a: Any, UPLO: str) -> Any:
    w, v = _unpack(out)
    left = v * _shared_by_ties(g[..., :1, :], w)
    if not _is_constant_zero(g[..., 1:, :]):
        left = left + v @ _over(v.mT @ g[..., 1:, :], w - w.mT, w)
    share = onto_lower(left @ v.mT)
    return share.mT if UPLO.upper() == "U" else share


_eigh = builtin(
    "eigh",
    lambda a, UPLO: _pack(*np.linalg.eigh(a, UPLO)),
    _eigh_share,
    form=Form.PER_MATRIX,
    can_fail=True,
    singular="basis",
    reads="out",
)


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    w, v = _unpack(_eigh(a, UPLO=UPLO))
    return EighResult(w[..., 0, :], v)


_eigvalsh = builtin("eigvalsh", np.linalg.eigvalsh, form=Form.PER_MATRIX, can_fail=True)


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    if not is_recorded(a):  # Only the gradient needs the vectors.
        return _eigvalsh(a, UPLO=UPLO)
    return _eigh(a, UPLO=UPLO)[..., 0, :]


def _eig_forward(a: Any) -> np.ndarray:
    w, v = np.linalg.eig(a)
    if w.imag.any():
        raise TypeError(
            "This matrix has complex eigenvalues, and complex numbers are not supported. Use "
            "np.linalg.eigh if it is symmetric, or pass tensor.numpy() if no gradient is needed."
        )
    return _pack(w.real, v.real)


def _eig_share(g: Any, out: Any, a: Any) -> Any:
    w, v = _unpack(out)
    # Each vector keeps length 1, so the part of its gradient along itself has no effect.
    v_grad = g[..., 1:, :] - v * (v * g[..., 1:, :]).sum(-2, keepdims=True)
    inner = _shared_by_ties(g[..., :1, :], w) * np.eye(a.shape[-1], dtype=bool)
    if not a.size:
        return inner
    # Without a full set of eigenvectors, even the eigenvalues have no derivative.
    defective = per_matrix(np.linalg.cond(value_of(v)) > 0.01 / np.sqrt(np.finfo(np.float64).eps))
    invertible = np.where(defective, np.eye(a.shape[-1], dtype=g.dtype), v.mT)
    share = np.linalg.solve(invertible, (inner + _over(v.mT @ v_grad, w - w.mT, w)) @ v.mT)
    return share * np.where(defective, np.nan, 1).astype(g.dtype)


_eig = builtin(
    "eig",
    _eig_forward,
    _eig_share,
    form=Form.PER_MATRIX,
    can_fail=True,
    singular="basis",
    reads="out",
)


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    w, v = _unpack(_eig(a))
    return EigResult(w[..., 0, :], v)


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    return eig(a).eigenvalues


def _svd_forward(a: Any) -> np.ndarray:
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return _pack(s, u, vh.mT)


def _split_svd(packed: Any, rows: int) -> tuple[Any, Any, Any]:
    return packed[..., 1 : rows + 1, :], packed[..., :1, :], packed[..., rows + 1 :, :]


def _marked(vectors: Any, s: Any) -> Any:
    """On a matrix's longer side, a vector of the value 0 is one of many in the null space."""
    longer = vectors.shape[-2] > vectors.shape[-1]
    return without_slope(vectors, _is_repeated(s) | (longer & (value_of(s) <= _rounding(s))))


def _svd_share(g: Any, out: Any, a: Any) -> Any:
    m, n = a.shape[-2:]
    u, s, v = _split_svd(out, m)
    u, v = _marked(u, s), _marked(v, s)
    u_grad, s_grad, v_grad = _split_svd(g, m)
    left = u * _shared_by_ties(s_grad, s)
    if _is_constant_zero(g[..., 1:, :]):
        return left @ v.mT

    along_u, along_v = u.mT @ u_grad, v.mT @ v_grad
    turn_u, turn_v = (along_u - along_u.mT) / 2, (along_v - along_v.mT) / 2
    left = left + u @ (_over(turn_u + turn_v, s - s.mT, s) + _over(turn_u - turn_v, s + s.mT, s))
    # The vectors of the longer side can also move out of their span.
    if m > n:
        left = left + _over(u_grad - u @ along_u, s, s)
    share = left @ v.mT
    return share + u @ _over(v_grad - v @ along_v, s, s).mT if n > m else share


_svd = builtin(
    "svd",
    _svd_forward,
    _svd_share,
    form=Form.PER_MATRIX,
    can_fail=True,
    singular="basis",
    reads="out",
)
_svdvals = builtin("svdvals", np.linalg.svdvals, form=Form.PER_MATRIX, can_fail=True)


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    if not is_recorded(x):  # Only the gradient needs the vectors.
        return _svdvals(x)
    s = _svd(x)[..., 0, :]
    return with_cusps(s, value_of(s) == 0)


@implements(np.linalg.svd)
def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    if hermitian:
        raise TypeError("svd on a Tensor does not support hermitian=True. Use np.linalg.eigh.")
    if not compute_uv:
        return svdvals(a)
    packed = _svd(a)
    m, n = a.shape[-2:]
    thin_u, s, thin_v = _split_svd(packed, m)
    u, v = _marked(thin_u, s), _marked(thin_v, s)
    if full_matrices and m != n:
        full = np.linalg.svd(value_of(a))
        deficient = (value_of(s) <= _rounding(s)).any(-1, keepdims=True)
        if m > n:
            u = np.concatenate([u, complement(thin_u, full.U, deficient)], axis=-1)
        else:
            v = np.concatenate([v, complement(thin_v, full.Vh.mT, deficient)], axis=-1)
    return SVDResult(u, s[..., 0, :], v.mT)


def complement(thin: Any, full: np.ndarray, deficient: Any) -> Any:
    """The columns that the constant orthogonal matrix `full` has beyond those of `thin`.

    A single one follows `thin`, by staying normal to it. Several are an arbitrary basis.
    """
    extra = full[..., thin.shape[-1] :]
    normal = extra - thin @ (thin.mT @ extra)
    normal = normal / np.sqrt((normal * normal).sum(-2, keepdims=True))
    return without_slope(normal, deficient | (extra.shape[-1] > 1))
