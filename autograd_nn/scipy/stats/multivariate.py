"""Distributions of a vector."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from autograd_nn.core import Op, ShapeError, builtin, constant
from autograd_nn.core.arrays import simplest
from autograd_nn.ops.arguments import cast, surely
from autograd_nn.ops.special import normal_cdf, normal_density, quiet, xlogy
from autograd_nn.protocols import Array, ArrayLike
from autograd_nn.scipy.linalg import solve_triangular
from autograd_nn.scipy.special.defining import in_common, require_real
from autograd_nn.scipy.special.gammas import gammaln
from autograd_nn.scipy.stats.distribution import (
    Distribution,
    Frozen,
    fill,
    flat_at_zero,
    nan_unless,
    require_constant,
)

_LOG_2PI = math.log(2 * math.pi)


def _real(name: str, *values: ArrayLike, wide: bool = True) -> tuple[list[Any], np.dtype]:
    arrays, dtype = in_common(values, wide)
    require_real(f"stats.{name}", dtype)
    return arrays, dtype


def _adds_up(p: Array, axis: int, dtype: np.dtype) -> Array:
    """Whether the sum is 1, but for rounding."""
    return ~(abs(p.sum(axis) - 1) > max(1e-9, 4 * p.shape[axis] ** 0.5 * np.finfo(dtype).eps))


class dirichlet_gen(Distribution):
    """The Dirichlet distribution, whose density goes as the product of `x**(alpha - 1)`.

    As in SciPy, the components of x lie along its first axis, and the last may be left out.
    """

    @quiet
    def logpdf(self, x: ArrayLike, alpha: ArrayLike) -> Any:
        """The log of the density, which is -inf off the simplex, with a gradient of 0."""
        (x, alpha), dtype = _real(self.name, x, alpha)
        if alpha.ndim != 1 or not x.ndim or len(alpha) - len(x) not in (0, 1):
            raise ShapeError(
                f"dirichlet got x of shape {x.shape} and alpha of shape {alpha.shape}. alpha must "
                "be a vector, and the first axis of x as long as that, or shorter by one."
            )
        if surely((alpha <= 0).any()):
            raise ValueError("dirichlet needs every alpha to be positive.")
        if len(x) < len(alpha):
            x = np.concatenate([x, 1 - x.sum(0, keepdims=True)])
        powers = xlogy(alpha.reshape(-1, *[1] * (x.ndim - 1)) - 1, x).sum(0)
        out: Any = flat_at_zero(powers + (gammaln(alpha.sum()) - gammaln(alpha).sum()))
        out = fill(out, (x < 0).any(0) | ~_adds_up(x, 0, dtype), -np.inf)
        return simplest(nan_unless((alpha > 0).all(), cast(out.squeeze(), dtype)))

    def pdf(self, x: ArrayLike, alpha: ArrayLike) -> Any:
        """The density, which is 0 off the simplex."""
        return np.exp(self.logpdf(x, alpha))


class multinomial_gen(Distribution):
    """The counts x of n trials, whose outcomes have the probabilities p, along the last axis."""

    def logpmf(self, x: ArrayLike, n: ArrayLike, p: ArrayLike) -> Any:
        """`log(pmf(x))`, which is -inf outside the support, with a gradient of 0."""
        return self._pmf(True, x, n, p)

    def pmf(self, x: ArrayLike, n: ArrayLike, p: ArrayLike) -> Any:
        """The probability of the counts. It is NaN unless p adds up to 1."""
        return self._pmf(False, x, n, p)

    @quiet
    def _pmf(self, is_log: bool, x: ArrayLike, n: ArrayLike, p: ArrayLike) -> Any:
        require_constant(self.name, "x", x)
        require_constant(self.name, "n", n)
        (p,), precision = _real(self.name, p)
        (x, n), _ = _real(self.name, x, n)
        if not p.ndim or x.shape[-1:] != p.shape[-1:]:
            raise ShapeError(
                f"multinomial got x of shape {x.shape} and p of shape {p.shape}, whose last axes "
                "must be equally long."
            )
        log = gammaln(n + 1) - gammaln(x + 1).sum(-1)
        if is_log:
            out = flat_at_zero(log + xlogy(x, p).sum(-1))
        else:  # Where a p is 0 the product can still have a slope, which no logarithm carries.
            zeros = (np.where(p == 0, p, 1) ** x).prod(-1)
            out = zeros * np.exp(log + xlogy(x, np.where(p == 0, 1, p)).sum(-1))
        is_outside = ((x < 0) | (np.floor(x) < x)).any(-1) | (abs(x.sum(-1) - n) > 0)
        out = fill(out, is_outside, -np.inf if is_log else 0)
        is_valid = (n >= 0) & (p >= 0).all(-1) & _adds_up(p, -1, precision)
        return simplest(cast(nan_unless(is_valid, out), precision))


class multivariate_normal_gen(Distribution):
    """The normal distribution of vectors, which lie along the last axis of x.

    `cov` is a matrix, its diagonal, or one variance for all. A matrix's gradient is symmetric.
    """

    def __call__(
        self,
        mean: ArrayLike | None = None,
        cov: ArrayLike = 1,
        allow_singular: bool = False,
        seed: Any = None,
    ) -> Frozen:
        """Freeze it. The accuracy of `cdf` is set where that is called."""
        return Frozen(self, (mean, cov, allow_singular), {"seed": seed})

    @quiet
    def logpdf(
        self,
        x: ArrayLike,
        mean: ArrayLike | None = None,
        cov: ArrayLike = 1,
        allow_singular: bool = False,
    ) -> Any:
        """The log of the density. With `allow_singular`, it is that within the span of `cov`."""
        (offsets,), cov, dtype = _centred([x], mean, cov)
        rows = offsets.reshape(-1, len(cov))
        log_volume, squares = (_singular if allow_singular else _regular)(cov, rows)
        is_far = np.isinf(rows).any(-1) if not surely(np.isfinite(squares)) else np.False_
        out = flat_at_zero(fill(-0.5 * (squares + log_volume[0]), is_far, -np.inf))
        return simplest(cast(out.reshape(offsets.shape[:-1]).squeeze(), dtype))

    def pdf(
        self,
        x: ArrayLike,
        mean: ArrayLike | None = None,
        cov: ArrayLike = 1,
        allow_singular: bool = False,
    ) -> Any:
        """The density."""
        return np.exp(self.logpdf(x, mean, cov, allow_singular))

    def entropy(
        self, mean: ArrayLike | None = None, cov: ArrayLike = 1, allow_singular: bool = False
    ) -> Any:
        """`log det(2π e cov) / 2`."""
        _, cov, dtype = _centred([], mean, cov)
        nothing = np.zeros((1, len(cov)), cov.dtype)
        (log_volume, rank), _ = (_singular if allow_singular else _regular)(cov, nothing)
        return simplest(cast(0.5 * (log_volume + rank), dtype))

    @quiet
    def cdf(
        self,
        x: ArrayLike,
        mean: ArrayLike | None = None,
        cov: ArrayLike = 1,
        allow_singular: bool = False,
        maxpts: int | None = None,
        abseps: float = 1e-5,
        releps: float = 1e-5,
        *,
        lower_limit: ArrayLike | None = None,
        rng: Any = None,
    ) -> Any:
        """The probability that each component is at most x's, and above `lower_limit`'s.

        From three dimensions on, SciPy estimates it to within `abseps`, and so its derivatives.
        """
        limits, cov, dtype = _centred([x] if lower_limit is None else [x, lower_limit], mean, cov)
        cov = cast(cov if cov.ndim == 2 else np.diag(cov), np.float64)
        if not allow_singular:
            _factor(constant(cov))
        # An infinite limit would make NaN of the rules, and one this far out is as good.
        reach = 100 * np.sqrt(np.diagonal(constant(cov))) + 1e-300
        limits = [np.where(abs(z) > reach, np.sign(constant(z)) * reach, z) for z in limits]
        seed = 0 if rng is None else int(np.random.default_rng(rng).integers(1 << 32))
        accuracy = (maxpts or 1_000_000 * len(cov), abseps, releps, seed)
        low, high = limits[1] if limits[1:] else -reach, limits[0]
        out = _box(*np.broadcast_arrays(low, high), cov, accuracy=accuracy)
        return simplest(cast(out.squeeze(), dtype))

    @quiet
    def logcdf(self, x: ArrayLike, *args: Any, **kwds: Any) -> Any:
        """`log(cdf(x))`, with the arguments of `cdf`."""
        return simplest(flat_at_zero(np.log(self.cdf(x, *args, **kwds))))


def _centred(
    points: list[ArrayLike], mean: ArrayLike | None, cov: Any
) -> tuple[list[Array], Array, np.dtype]:
    """The points less the mean, the covariance as a matrix or a diagonal, and their dtype."""
    cov = 1 if cov is None else getattr(cov, "covariance", cov)  # SciPy has a class for them.
    given = (0 if mean is None else mean, cov, *points)
    (centre, cov, *arrays), dtype = _real("multivariate_normal", *given, wide=False)
    size = (len(cov) if cov.ndim else 1) if mean is None else centre.size
    if centre.ndim > 1 or cov.ndim > 2 or cov.shape not in ((), (size,), (size, size)):
        raise ShapeError(
            f"multivariate_normal got a mean of shape {centre.shape} and a cov of shape "
            f"{cov.shape}. The mean must be a vector, and cov a number, or a vector or square "
            "matrix of that length. Use ag.vmap for several distributions."
        )
    arrays = [x[..., None] if not x.ndim or (size == x.ndim == 1) else x for x in arrays]
    if wrong := [x.shape for x in arrays if x.shape[-1] not in (1, size)]:
        raise ShapeError(
            f"multivariate_normal has {size} dimension(s), but got points of shape {wrong[0]}. "
            "Their components must lie along the last axis."
        )
    cov = (cov + cov.T) / 2 if cov.ndim == 2 else np.broadcast_to(cov, (size,))
    return [x - np.broadcast_to(centre, (size,)) for x in arrays], cov, dtype


def _factor(cov: Array) -> Any:
    """Cholesky's factor, or of a diagonal, its square roots."""
    try:
        return np.linalg.cholesky(cov) if cov.ndim == 2 else np.linalg.cholesky(cov[:, None, None])
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(
            "multivariate_normal needs a positive definite cov. If it is only semidefinite, pass "
            "allow_singular=True, or add a little to its diagonal."
        ) from None


def _regular(cov: Array, rows: Array) -> tuple[tuple[Array, Any], Array]:
    """log det(2π cov) and the rank, and each row's squared Mahalanobis length."""
    factor = _factor(cov)
    if cov.ndim == 1:
        whitened = rows / factor.ravel()
    elif len(rows) > len(cov):  # For many rows, a product is several times as fast as solving.
        whitened = rows @ np.linalg.inv(factor).T
    else:
        whitened = solve_triangular(factor, rows.T, lower=True, check_finite=False).T
    roots = factor.ravel() if cov.ndim == 1 else np.diagonal(factor)
    squares = np.square(whitened).sum(-1)
    return (2 * np.log(roots).sum() + len(cov) * _LOG_2PI, len(cov)), squares


def _singular(cov: Array, rows: Array) -> tuple[tuple[Array, Any], Array]:
    """As `_regular`, within the span of `cov`. A row that leaves it is infinitely long."""
    cov = cov if cov.ndim == 2 else np.diag(cov)
    values = np.linalg.eigvalsh(constant(cov))
    cutoff = (1e6 if cov.dtype == np.float64 else 1e3) * float(np.finfo(cov.dtype).eps)  # SciPy's
    largest = abs(values).max()
    if surely(values.min() < -cutoff * largest):
        raise ValueError("multivariate_normal needs a positive semidefinite cov.")
    rank = (values > cutoff * largest).sum().astype(cov.dtype)
    inverse = np.linalg.pinv(cov, cutoff, hermitian=True)
    # Filling the null space with a known eigenvalue leaves a determinant with derivatives of every
    # order, which repeated eigenvalues do not have one by one.
    null = np.eye(len(cov), dtype=cov.dtype) - cov @ inverse
    log_det = np.linalg.slogdet(cov + largest * null)[1] - (len(cov) - rank) * np.log(largest)
    stray = np.linalg.norm(constant(rows @ null), axis=-1)
    slack = 1e3 * cutoff * (np.sqrt(largest) + np.linalg.norm(constant(rows), axis=-1))
    squares = fill(((rows @ inverse) * rows).sum(-1), stray > slack, np.inf)
    return (log_det + rank * _LOG_2PI, rank), squares


def _box_forward(low: Array, high: Array, cov: Array, accuracy: tuple) -> Any:
    from scipy import stats

    *limits, seed = accuracy
    if not high.size:
        return np.zeros(high.shape[:-1])
    normal = type(stats.multivariate_normal)(
        seed
    )  # The shared one would use NumPy's global stream.
    rows = [np.reshape(z, (-1, len(cov))) for z in (low, high)]
    found = normal.cdf(rows[1], None, (cov + cov.T) / 2, True, *limits, lower_limit=rows[0])
    return np.reshape(found, high.shape[:-1])


def _probability(low: Array, high: Array, cov: Array, *, accuracy: tuple) -> Any:
    """`_box`, which in one dimension or none needs no estimate."""
    if len(cov) > 1:
        return _box(low, high, cov, accuracy=accuracy)
    if not len(cov):
        return 1.0
    a, b = low[..., 0] / np.sqrt(cov[0, 0]), high[..., 0] / np.sqrt(cov[0, 0])
    return np.where(a > 0, normal_cdf(-a) - normal_cdf(-b), normal_cdf(b) - normal_cdf(a))


def _given(i: int, at: Array, low: Array, high: Array, cov: Array) -> tuple[Array, ...]:
    """Component i's density `at` a value, and the box and the covariance of the others given it."""
    others = np.delete(np.arange(len(cov)), i)
    deviation, column = np.sqrt(cov[i, i]), cov[others, i]
    shift = at[..., None] * (column / cov[i, i])
    rest = cov[others][:, others] - column[:, None] * column / cov[i, i]
    density = normal_density(at / deviation) / deviation
    return density, low[..., others] - shift, high[..., others] - shift, rest


def _faces(side: Array, low: Array, high: Array, cov: Array, accuracy: tuple) -> Array:
    """The density on each of the box's faces at `side`, which is `low` or `high`."""
    faces = [_given(i, side[..., i], low, high, cov) for i in range(len(cov))]
    return np.stack(
        [density * _probability(*rest, accuracy=accuracy) for density, *rest in faces], -1
    )


def _box_by_cov(
    g: Array, out: Array, low: Array, high: Array, cov: Array, accuracy: tuple
) -> Array:
    """The density obeys the heat equation, so this is half the Hessian by a shift of the box."""
    size = len(cov)
    edges: dict[tuple[int, int], Any] = {(i, i): 0 * g.sum() for i in range(size)}
    for j, i in itertools.combinations(range(size), 2):
        total = 0
        for sign, side in ((-1, low), (1, high)):
            first, *box = _given(i, side[..., i], low, high, cov)
            for other_sign, other_side in ((-1, box[0]), (1, box[1])):
                second, *rest = _given(j, other_side[..., j], *box)
                total = total + sign * other_sign * first * second * _probability(
                    *rest, accuracy=accuracy
                )
        edges[i, j] = edges[j, i] = (g * total).sum()
    mixed = np.stack([edges[key] for key in sorted(edges)]).reshape(size, size)
    moments = [side * _faces(side, low, high, cov, accuracy) for side in (low, high)]
    pull = (g[..., None] * (moments[0] - moments[1])).reshape(-1, size).sum(0)
    return (mixed + np.diag((pull - (cov * mixed).sum(1)) / np.diagonal(cov))) / 2


# The probability of the box from `low` to `high`, for a mean of 0.
_box: Op = builtin(
    "normal_box",
    _box_forward,
    lambda g, out, low, high, cov, accuracy: -g[..., None] * _faces(low, low, high, cov, accuracy),
    lambda g, out, low, high, cov, accuracy: g[..., None] * _faces(high, low, high, cov, accuracy),
    _box_by_cov,
    reads="inputs",
    can_fail=True,
)
