"""np.linalg: equations, inverses, determinants and products. Matrices may come in stacks."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import DTypeLike

from autograd_nn.core import (
    Form,
    Op,
    Tensor,
    all_values,
    as_tensor,
    builtin,
    implements,
    is_grad_enabled,
)
from autograd_nn.core.arrays import is_complex
from autograd_nn.core.mode import MODE
from autograd_nn.core.op import Rule
from autograd_nn.core.primitives import conj
from autograd_nn.kernels import Kernel, lapack
from autograd_nn.kernels.sizes import FLOATS
from autograd_nn.ops.arguments import detached
from autograd_nn.ops.shapes import moveaxis
from autograd_nn.protocols import (
    Array,
    ArrayLike,
    Shape,
)

# NumPy does not export its result types.
SlogdetResult = type(np.linalg.slogdet(np.empty((0, 0))))


Gradients = tuple[Array | None, ...]  # one for each output of an op


def matrix_op(
    name: str,
    forward: Callable[..., object],
    *rules: Rule | None,
    can_fail: bool = True,
    rules_can_fail: bool = False,
    **traits: Any,
) -> Op:
    """An op on each matrix of a stack. LAPACK may refuse the values, in `forward` or in a rule."""
    traits |= {"can_fail": can_fail, "rules_can_fail": rules_can_fail}
    return builtin(name, forward, *rules, form=Form.PER_MATRIX, **traits)


def is_recorded(a: object) -> bool:
    return isinstance(a, Tensor) and a.requires_grad and is_grad_enabled()


def per_matrix(x: Array) -> Array:
    """One number for each matrix of a stack, shaped to broadcast against it."""
    return x[..., None, None] if x.ndim else x


def adjoint(a: Array) -> Array:
    """The conjugate transpose of each matrix."""
    return conj(a).mT


def require_matrices(a: Array, name: str, square: bool = False) -> None:
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        expected = "(..., n, n)" if square else "(..., m, n)"
        raise LinAlgError(f"{name} got shape {a.shape}; it needs matrices of shape {expected}.")


def _any_of(used: Array) -> Array:
    return used.any((-2, -1), keepdims=True)


def _solve_shares(g: Array, x: Array, a: Array, b: Array) -> list[Array]:
    b_share = _solve(a.mT, g)
    return [-b_share @ x.mT, b_share]


_solve: Op = matrix_op(
    "solve",
    np.linalg.solve,
    _solve_shares,
    on_complex="holomorphic",
    joint=True,
    rules_can_fail=True,
    reach=lambda used, a, b: [_any_of(used), used.any(-2, keepdims=True)],
)


# With the LU factors of `a` kept, no derivative has to factor it again. They are constants: the ops
# that use them take `a` too, and their rules give all of the gradient to that.

_WORTH_KEEPING = 192  # rows. For smaller matrices, NumPy is as quick although it factors twice.


def _keeps_factors(a: Any) -> bool:
    """A plan calls LAPACK with no Python in between, so there it pays for a matrix of any size."""
    if not (is_recorded(a) and a.dtype in FLOATS and a.ndim > 1 and a.size):
        return False
    is_planned = a.ndim == 2 and MODE.get().backend is not None
    return a.shape[-1] == a.shape[-2] and (is_planned or a.shape[-1] >= _WORTH_KEEPING)


def _diagonal_of(factors: Array) -> Array:
    return factors.mT.reshape(*factors.shape[:-2], -1)[..., :: factors.shape[-1] + 1]


def _refuse_singular(factors: np.ndarray) -> np.ndarray:
    if not _diagonal_of(factors).all():
        raise LinAlgError("Singular matrix")
    return factors


def _lu_solve_shares(g: Array, x: Array, a: Array, b: Array, *lu: Array, transposed: bool) -> list:
    b_share = _lu_solve(a, g, *lu, transposed=not transposed)
    return [-x @ b_share.mT if transposed else -b_share @ x.mT, b_share, None, None]


_lu = matrix_op("lu", lapack.factor, outputs=2, can_fail=False, kernel=lapack.FACTOR)
# A rule in a plan divides by the zero instead. That stops the plan, and so the error still comes.
_nonsingular = matrix_op("nonsingular", _refuse_singular, kernel=Kernel(lambda x: x, sys.maxsize))
_lu_solve: Op = matrix_op(
    "lu_solve",
    lapack.solve,
    _lu_solve_shares,
    joint=True,
    reach=lambda used, a, b, *lu, transposed: [
        _any_of(used),
        used.any(-2, keepdims=True),
        *[_any_of(used)] * 2,
    ],
    can_fail=False,
    kernel=lapack.SOLVE,
    label="solve",
    singular="factors",
)


def solve_by_lu(a: Tensor, b: Array) -> Array:
    factors, pivots = _lu(a.detach())
    return _lu_solve(a, b, _nonsingular(factors), pivots, transposed=False)


@implements(np.linalg.solve)
def solve(a: Any, b: ArrayLike) -> Array:
    b = as_tensor(b)
    columns = b[:, None] if b.ndim == 1 else b
    fits = b.dtype in FLOATS and b.size and columns.shape[-2:-1] == a.shape[-1:]
    # Outside a plan, SciPy's threads would compete with NumPy's, which costs more than it saves.
    x = (solve_by_lu if MODE.get().backend and _keeps_factors(a) and fits else _solve)(a, columns)
    if b.ndim == 1:
        return x[..., 0]
    if not is_recorded(a) or np.isfinite(all_values(x)).all():
        return x
    # The share of `a` adds up the columns. A product knows to leave out those that are unused.
    finite = np.isfinite(x).all(-2, keepdims=True)
    return np.where(finite, _solve(a, np.where(finite, b, 0)), inv(a) @ b)


inv = matrix_op(
    "inv",
    np.linalg.inv,
    lambda g, out, a: -(out.mT @ g @ out.mT),
    reads="out",
    on_complex="holomorphic",
)
implements(np.linalg.inv)(inv)


def _cofactors_forward(a: np.ndarray) -> np.ndarray:
    determinant = np.linalg.det(a)
    if (abs(determinant) >= np.finfo(a.dtype).tiny).all():
        cofactors = per_matrix(determinant) * np.linalg.inv(a).mT
        if np.isfinite(cofactors).all():
            return cofactors
    # In the bases of the SVD, each cofactor is the product of the other singular values.
    finite = per_matrix(np.isfinite(a).all((-2, -1)))
    u, s, vh = np.linalg.svd(np.where(finite, a, 0))
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
    sign = per_matrix(np.sign(np.linalg.det(u @ vh)))
    return np.where(finite, sign * conj((u * others[..., None, :]) @ vh), np.nan)


def _cofactors_share(g: Array, out: Array, a: Array) -> Array:
    """The second derivative of det, by a formula for invertible matrices.

    If `lift` has rank k, the answer at `a + t * lift` is a polynomial of degree k in t. So for a
    singular matrix it can be interpolated, exactly, from invertible neighbours.
    """

    def at(a: Array) -> Array:
        inverse = inv(a).mT
        trace = (inverse * g).sum((-2, -1), keepdims=True)
        return per_matrix(det(a)) * (trace * inverse - inverse @ g.mT @ inverse)

    if a.shape[-1] < 2:
        return 0 * g
    lift, ranks = _lift(detached(a))
    rank = int(all_values(ranks).max(initial=0))
    if not rank:
        return at(a)
    count = rank + 1 + (rank + 1) % 2  # An even number of Chebyshev nodes leaves out t = 0.
    nodes = [math.cos(math.pi * (i + 0.5) / count) for i in range(count)]
    terms = [math.prod(u / (u - t) for u in nodes if u != t) * at(a + t * lift) for t in nodes]
    return sum(terms[1:], terms[0])


def _lift_forward(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A matrix that raises the singular values at which the formula would cancel, and its rank."""
    a = np.nan_to_num(a, posinf=0, neginf=0)
    # Rows and columns of unlike size do the formula no harm, and must not pass for a low rank.
    rows = _sizes(a)
    columns = _sizes((a / rows).mT).mT
    u, s, vh = np.linalg.svd(a / rows / columns)
    eps = np.finfo(a.dtype).eps
    small = (s <= 1e-2 * s[..., -2:-1]) | (s <= a.shape[-1] * eps * s[..., :1])
    height = np.where(small, np.inf, s).min(-1, keepdims=True)
    heights = small * np.where(np.isinf(height), 1, height)
    return (rows * u * heights[..., None, :]) @ (vh * columns), small.sum(-1)


def _sizes(a: np.ndarray) -> np.ndarray:
    """Each row's largest magnitude. A row of zeros gets the smallest of the others', or 1."""
    sizes = abs(a).max(-1, keepdims=True)
    return np.where(sizes > 0, sizes, sizes.min(-2, keepdims=True, where=sizes > 0, initial=1))


_lift = matrix_op("lift", _lift_forward, outputs=2, on_complex="direct")
_cofactors = matrix_op(
    "cofactors",
    _cofactors_forward,
    _cofactors_share,
    on_complex="holomorphic",
    reads="inputs",
    can_fail=False,
    rules_can_fail=True,
)
det: Op = matrix_op(
    "det",
    np.linalg.det,
    lambda g, out, a: per_matrix(g) * _cofactors(a),
    on_complex="holomorphic",
    reads="inputs",
    can_fail=False,
)
implements(np.linalg.det)(det)


def _slogdet_share(g: Gradients, out: tuple[Array, Array], a: Array) -> Array:
    """The results are exp(i · imaginary part) and the real part of log det a."""
    of_log: Any = 0 if g[1] is None else g[1]
    if g[0] is not None:
        of_log = (conj(out[0]) * g[0]).imag * 1j + of_log
    return per_matrix(of_log) * adjoint(inv(a))


_slogdet = matrix_op(
    "slogdet",
    lambda a: tuple(np.linalg.slogdet(a)),
    _slogdet_share,
    outputs=2,
    on_complex="direct",
    can_fail=False,
    rules_can_fail=True,
)


def _log_determinant(a: Array, factors: Array, pivots: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(abs(_diagonal_of(factors))).sum(-1).astype(a.dtype)


def _log_determinant_shares(g: Array, out: Array, a: Array, factors: Array, pivots: Array) -> list:
    identity = np.eye(a.shape[-1], dtype=a.dtype)
    inverse = _lu_solve(a, identity, _nonsingular(factors), pivots, transposed=True)
    return [per_matrix(g) * inverse, None, None]


def _sign_forward(factors: np.ndarray, pivots: np.ndarray) -> np.ndarray:
    diagonal = _diagonal_of(factors)
    swaps = (pivots[..., 0, :] != np.arange(1, pivots.shape[-1] + 1)).sum(-1)
    return np.where(diagonal.all(-1), (-1.0) ** (swaps + (diagonal < 0).sum(-1)), 0)


_lu_sign = matrix_op("lu_sign", _sign_forward, can_fail=False)
_lu_logdet = matrix_op(
    "lu_logdet",
    _log_determinant,
    _log_determinant_shares,
    joint=True,
    reads="inputs",
    can_fail=False,
    rules_can_fail=True,
    label="slogdet",
    singular="factors",
)


def slogdet_by_lu(a: Tensor) -> tuple[Tensor, Tensor]:
    factors = _lu(a.detach())
    return _lu_sign(*factors).astype(a.dtype), _lu_logdet(a, *factors)


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> tuple[Array, Array]:
    require_matrices(a, "slogdet", square=True)
    sign, logarithm = slogdet_by_lu(a) if _keeps_factors(a) else _slogdet(a)
    return SlogdetResult(sign if is_complex(a) else sign.detach(), logarithm)


@implements(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    require_matrices(a, "matrix_power", square=True)
    n = operator.index(n)
    if n == 0:
        return np.where(False, a, np.eye(a.shape[-1], dtype=a.dtype))
    if n < 0:
        a, n = inv(a), -n
    power = a
    for bit in f"{n:b}"[1:]:
        power = power @ power @ a if bit == "1" else power @ power
    return power


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[ArrayLike]) -> Array:
    """The product of a chain of matrices, bracketed so as to take the fewest multiplications."""
    arrays = [as_tensor(a) for a in arrays]
    if len(arrays) < 2:
        raise ValueError(f"multi_dot got {len(arrays)} array(s); it needs at least two.")
    if len(arrays) == 2:
        return np.dot(arrays[0], arrays[1])
    first, *middle, last = arrays
    if any(a.ndim != 2 for a in middle) or not {first.ndim, last.ndim} <= {1, 2}:
        shapes = [a.shape for a in arrays]
        raise LinAlgError(f"multi_dot got shapes {shapes}; only the two ends may be vectors.")
    sides = [math.prod(first.shape[:-1]), *map(len, arrays[1:]), math.prod(last.shape[1:])]

    @functools.cache
    def best(start: int, stop: int) -> tuple[int, int]:
        """The least cost of a part of the chain, and where to split it."""
        costs = [
            (best(start, k)[0] + best(k, stop)[0] + sides[start] * sides[k] * sides[stop], k)
            for k in range(start + 1, stop)
        ]
        return min(costs, default=(0, start))

    def product(start: int, stop: int) -> Array:
        split = best(start, stop)[1]
        return arrays[start] if split == start else product(start, split) @ product(split, stop)

    if first.ndim == 1:
        arrays[0] = first[None]
    if last.ndim == 1:
        arrays[-1] = last[:, None]
    return product(0, len(arrays)).reshape(first.shape[:-1] + last.shape[1:])


@implements(np.linalg.tensorinv)
def tensorinv(a: Array, ind: int = 2) -> Array:
    if ind <= 0:
        raise ValueError(f"tensorinv got ind={ind}; it must be positive.")
    return inv(a.reshape(math.prod(a.shape[ind:]), -1)).reshape(a.shape[ind:] + a.shape[:ind])


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Array, b: Array, axes: Sequence[int] | None = None) -> Array:
    a, b = as_tensor(a), as_tensor(b)
    if axes is not None:
        a = moveaxis(a, axes, range(-len(axes), 0))
    shape = a.shape[b.ndim :]
    return solve(a.reshape(-1, math.prod(shape)), b.ravel()).reshape(shape)


# The array API's spellings of functions from the main namespace.


@implements(np.linalg.matmul)
def _matmul(x1: Array, x2: Array, /) -> Array:
    return np.matmul(x1, x2)


@implements(np.linalg.matrix_transpose)
def _matrix_transpose(x: Array, /) -> Array:
    return x.mT


@implements(np.linalg.outer)
def _outer(x1: Array, x2: Array, /) -> Array:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError(f"outer got shapes {np.shape(x1)} and {np.shape(x2)}; it needs vectors.")
    return np.outer(x1, x2)


@implements(np.linalg.cross)
def _cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    if np.shape(x1)[axis] != 3 or np.shape(x2)[axis] != 3:
        raise ValueError(
            f"cross got shapes {np.shape(x1)} and {np.shape(x2)}; axis {axis} must have length 3."
        )
    return np.cross(x1, x2, axis=axis)


@implements(np.linalg.diagonal)
def _diagonal(x: Array, /, *, offset: int = 0) -> Array:
    return np.diagonal(x, offset, -2, -1)


@implements(np.linalg.trace)
def _trace(x: Array, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    return _diagonal(x, offset=offset).sum(-1, dtype)


@implements(np.linalg.tensordot)
def _tensordot(x1: Array, x2: Array, /, *, axes: int | tuple[Shape, Shape] = 2) -> Array:
    return np.tensordot(x1, x2, axes)


@implements(np.linalg.vecdot)
def _vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    return np.vecdot(moveaxis(x1, axis, -1), moveaxis(x2, axis, -1))
