"""What all distributions share: SciPy's way of taking arguments, freezing, and the support's edges.

A subclass gives its formulas for `loc=0` and `scale=1`, and need not mind what they make of values
outside the support. Those elements are replaced afterwards, and so have no part in the gradient.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache, partial, reduce
from operator import and_
from typing import Any, ClassVar, NamedTuple

import numpy as np

from autograd_nn.core import constant
from autograd_nn.core.arrays import simplest
from autograd_nn.core.dispatch import call_on_arrays, refuse_cut
from autograd_nn.core.mode import MODE
from autograd_nn.ops.arguments import cast, operand, surely
from autograd_nn.ops.special import quiet, xlogy
from autograd_nn.protocols import Array, ArrayLike, Operand
from autograd_nn.scipy.originals import scipys_distribution
from autograd_nn.scipy.special.defining import in_common, require_real
from autograd_nn.scipy.special.logarithms import xlog1py

Function = Callable[..., Any]
Parameter = inspect.Parameter


def _can_skip(condition: Array | np.bool_) -> bool:
    """`surely`, but never under `compile`, where the ops must not depend on plain data either."""
    return not MODE.get().backend and surely(condition)


def fill(x: Any, where: Any, value: Operand) -> Array:
    """`x`, with `value` at some places, of which there are mostly none."""
    return x if _can_skip(np.logical_not(where)) else np.where(where, value, x)


def either(condition: Array, if_so: Function, if_not: Function) -> Any:
    """`np.where`, which calls for a branch only if some element takes it."""
    if _can_skip(~condition):
        return if_not()
    return if_so() if _can_skip(condition) else np.where(condition, if_so(), if_not())


def flat_at_zero(log: Array) -> Array:
    """Where a probability is 0 its logarithm has no slope, and is given the gradient 0."""
    return fill(log, log == -np.inf, -np.inf)


def log_complement(log: Array) -> Array:
    """log(1 - exp(log))."""
    return either(log < -0.7, lambda: np.log1p(-np.exp(log)), lambda: np.log(-np.expm1(log)))


def log_probability(p: Array, complement: Function, far: Function) -> Array:
    """log p. Near 1 it comes from the `complement`, and is `far()` where p is about to underflow.

    That is long before p does, as higher derivatives divide by its powers.
    """
    return either(
        p > 0.9, lambda: np.log1p(-complement()), lambda: either(p < 1e-60, far, lambda: np.log(p))
    )


def nan_unless(is_valid: Any, x: Array) -> Array:
    """A product, so that the gradient for invalid parameters is no more a number than the value."""
    if _can_skip(is_valid):
        return x
    return x * np.where(is_valid, x.dtype.type(1), x.dtype.type(np.nan))


class Distribution:
    """Calling it fixes its parameters. The methods that it lacks, such as `rvs`, are SciPy's."""

    def __init__(self) -> None:
        # SciPy's methods may draw numbers. As an attribute, the way to them is one that `compile`
        # watches, so it replays only a function that keeps to our formulas.
        self._scipys = partial(scipys_distribution, self.name)

    @property
    def name(self) -> str:
        return type(self).__name__.removesuffix("_gen")

    def __call__(self, *args: Any, **kwds: Any) -> Frozen:
        return Frozen(self, args, kwds)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._scipys(), name)
        if not callable(found):
            return found
        return lambda *args, **kwds: call_on_arrays(found, args, kwds, self._refusal(name))

    def __repr__(self) -> str:
        return f"<distribution {self.name}>"

    def _refusal(self, method: str) -> str:
        return (
            f"stats.{self.name}.{method} is not differentiable, and got a tensor that requires "
            "grad. Pass tensor.detach() if no gradient is needed."
        )


class Frozen:
    """A distribution with fixed parameters. A Tensor among them is read anew at each call."""

    def __init__(self, dist: Distribution, args: tuple, kwds: dict[str, Any]) -> None:
        self.dist, self.args, self.kwds = dist, args, dict(kwds)
        seed = self.kwds.pop("seed", None)
        # One stream serves all the draws, though each is made by a distribution of its own.
        self.random_state = (
            np.random.RandomState(seed) if isinstance(seed, int | np.integer) else seed
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if inspect.isfunction(getattr(type(self.dist), name, None)):
            return partial(self._call, getattr(self.dist, name))
        theirs = call_on_arrays(self.dist._scipys(), self.args, self.kwds, self.dist._refusal(name))
        if self.random_state is not None:
            theirs.random_state = self.random_state
        return getattr(theirs, name)

    def _call(self, method: Function, *points: ArrayLike, **more: Any) -> Any:
        named = [more.pop(name) for name in ("x", "k", "q") if name in more]
        return method(*points, *named, *self.args, **self.kwds, **more)


class Univariate(Distribution):
    shapes: ClassVar[str | None] = None
    _placing: ClassVar[dict[str, int]] = {"loc": 0, "scale": 1}

    def _is_valid(self, *shapes: Array) -> Any:
        return reduce(and_, [shape > 0 for shape in shapes], np.True_)

    def _support(self, *shapes: Array) -> tuple[Operand, Operand]:
        return -np.inf, np.inf

    def _prepared(self, *shapes: Array) -> tuple[Array, ...]:
        """The shapes as the formulas take them."""
        return shapes

    @classmethod
    @cache
    def _signature(cls) -> inspect.Signature:
        names = dict.fromkeys(cls.shapes.split(", ") if cls.shapes else (), Parameter.empty)
        defaults = (names | cls._placing).items()
        kind = Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([Parameter(name, kind, default=x) for name, x in defaults])

    def _arguments(self, args: tuple, kwds: dict[str, Any]) -> dict[str, Any]:
        try:
            bound = self._signature().bind(*args, **kwds)
        except TypeError as error:
            raise TypeError(f"stats.{self.name} takes {self._signature()}: {error}.") from None
        bound.apply_defaults()
        return bound.arguments

    @quiet
    def _evaluate(self, formula: Function, x: ArrayLike, args: tuple, kwds: dict) -> Any:
        """`formula(x, loc, scale, *shapes)`, where a `loc` of 0 and a `scale` of 1 are None."""
        given = {"scale": 1} | self._arguments(args, kwds)
        loc, scale = given.pop("loc"), given.pop("scale")
        # The terms of a formula with shapes can be far larger than their sum.
        values, dtype = in_common([x, loc, scale, *given.values()], wide=bool(given))
        require_real(f"stats.{self.name}", dtype)
        shapes = self._prepared(*values[3:])
        out = formula(
            values[0],
            None if type(loc) is int and loc == 0 else values[1],
            None if type(scale) is int and scale == 1 else values[2],
            *shapes,
        )
        if out.shape != (shape := np.broadcast_shapes(*[value.shape for value in values])):
            out = out + np.zeros(shape, out.dtype)
        out = nan_unless(self._is_valid(*shapes) & (values[2] > 0), out)
        return simplest(cast(out, dtype))

    def _standard(self, x: Array, loc: Array | None, scale: Array | None) -> Array:
        x = x if loc is None else x - loc
        return x if scale is None else x / scale

    def _is_before(self, z: Array, low: Operand) -> Array:
        return z <= low


class Tails(Univariate):
    """A subclass has `_tail`, the probability below z or above it, or `_log_tail`, or both."""

    def cdf(self, x: ArrayLike, *args: Any, **kwds: Any) -> Any:
        """The probability of a value up to x."""
        return self._evaluate(partial(self._cumulative, False, False), x, args, kwds)

    def logcdf(self, x: ArrayLike, *args: Any, **kwds: Any) -> Any:
        """`log(cdf(x))`, with its digits in both tails."""
        return self._evaluate(partial(self._cumulative, False, True), x, args, kwds)

    def sf(self, x: ArrayLike, *args: Any, **kwds: Any) -> Any:
        """`1 - cdf(x)`, with its digits in the upper tail."""
        return self._evaluate(partial(self._cumulative, True, False), x, args, kwds)

    def logsf(self, x: ArrayLike, *args: Any, **kwds: Any) -> Any:
        """`log(sf(x))`, with its digits in both tails."""
        return self._evaluate(partial(self._cumulative, True, True), x, args, kwds)

    def _cumulative(
        self, is_upper: bool, is_log: bool, x: Array, loc: Any, scale: Any, *shapes: Array
    ) -> Array:
        z, (low, high) = self._standard(x, loc, scale), self._support(*shapes)
        out = (self._log_tail if is_log else self._tail)(is_upper, z, *shapes)
        none, whole = (-np.inf, 0) if is_log else (0, 1)
        out = fill(out, z >= high, none if is_upper else whole)
        out = fill(out, self._is_before(z, low), whole if is_upper else none)
        return flat_at_zero(out) if is_log else out

    def _tail(self, is_upper: bool, z: Array, *shapes: Any) -> Array:
        return np.exp(flat_at_zero(self._log_tail(is_upper, z, *shapes)))

    def _log_tail(self, is_upper: bool, z: Array, *shapes: Any) -> Array:
        p = self._tail(is_upper, z, *shapes)
        complement = partial(self._tail, not is_upper, z, *shapes)
        return either(p > 0.9, lambda: np.log1p(-complement()), lambda: np.log(p))


class Continuous(Univariate):
    _log_density: Function

    def pdf(self, x: ArrayLike, *args: Any, **kwds: Any) -> Any:
        """The density, which is 0 outside the support."""
        return self._evaluate(lambda *values: np.exp(self._logpdf(*values)), x, args, kwds)

    def logpdf(self, x: ArrayLike, *args: Any, **kwds: Any) -> Any:
        """`log(pdf(x))`, which is -inf outside the support, with a gradient of 0."""
        return self._evaluate(self._logpdf, x, args, kwds)

    def _logpdf(self, x: Array, loc: Array | None, scale: Array | None, *shapes: Array) -> Array:
        z, (low, high) = self._standard(x, loc, scale), self._support(*shapes)
        out = self._log_density(z, *shapes)
        out = out if scale is None else out - np.log(scale)
        is_outside = out == -np.inf
        for edge, beyond in ((low, np.less), (high, np.greater)):
            is_open = type(edge) is float and np.isinf(edge)
            is_outside = is_outside | (z == edge if is_open else beyond(z, edge))
        return fill(out, is_outside, -np.inf)


class Invertible(Continuous, Tails):
    """A subclass also has `_quantile(is_upper, q, *shapes)`, the inverse of `_tail`."""

    _quantile: Function

    def ppf(self, q: ArrayLike, *args: Any, **kwds: Any) -> Any:
        """The inverse of `cdf`. Of uniform draws, it makes draws that have a gradient."""
        return self._evaluate(partial(self._inverse, False), q, args, kwds)

    def isf(self, q: ArrayLike, *args: Any, **kwds: Any) -> Any:
        """The inverse of `sf`."""
        return self._evaluate(partial(self._inverse, True), q, args, kwds)

    def _inverse(self, is_upper: bool, q: Array, loc: Any, scale: Any, *shapes: Array) -> Array:
        z = self._quantile(is_upper, q, *shapes)
        for end, edge in zip((is_upper, not is_upper), self._support(*shapes), strict=True):
            z = fill(z, (q == int(end)) & ~(z == edge), edge)
        z = nan_unless((q >= 0) & (q <= 1), z)
        z = z if scale is None else z * scale
        return z if loc is None else z + loc


class Discrete(Univariate):
    """For a distribution whose `_mass(k, *shapes)` is a logarithm c and some pairs (p, n).

    The probability is exp(c) times each p**n. A p may be a `Complement`.
    """

    _placing: ClassVar[dict[str, int]] = {"loc": 0}
    _whole: ClassVar[tuple[str, ...]] = ()  # the shapes that must be whole numbers
    _mass: Function

    def pmf(self, k: ArrayLike, *args: Any, **kwds: Any) -> Any:
        """The probability of k, which is 0 outside the support."""
        return self._at_points(False, k, args, kwds)

    def logpmf(self, k: ArrayLike, *args: Any, **kwds: Any) -> Any:
        """`log(pmf(k))`, which is -inf outside the support, with a gradient of 0."""
        return self._at_points(True, k, args, kwds)

    def _arguments(self, args: tuple, kwds: dict[str, Any]) -> dict[str, Any]:
        given = super()._arguments(args, kwds)
        for name in self._whole:
            require_constant(self.name, name, given[name])
        return given

    def _at_points(self, is_log: bool, k: ArrayLike, args: tuple, kwds: dict) -> Any:
        require_constant(self.name, "k", k)
        require_constant(self.name, "loc", self._arguments(args, kwds)["loc"])
        return self._evaluate(partial(self._pmf, is_log), k, args, kwds)

    def _pmf(self, is_log: bool, x: Array, loc: Array | None, scale: None, *shapes: Array) -> Array:
        k, (low, high) = x if loc is None else x - loc, self._support(*shapes)
        is_outside = (k < low) | (k > high) | (k == np.inf) | (np.floor(k) < k)
        out = product(is_log, *self._mass(k, *shapes))
        return fill(out, is_outside, -np.inf if is_log else 0)

    def _standard(self, x: Array, loc: Array | None, scale: Array | None) -> Array:
        return np.floor(super()._standard(x, loc, scale))

    def _is_before(self, z: Array, low: Operand) -> Array:
        return z < low


class DiscreteTails(Discrete, Tails):
    """SciPy calls the argument k here. The functions are steps, so their gradient by it is 0."""

    def cdf(self, k: ArrayLike, *args: Any, **kwds: Any) -> Any:  # type: ignore[override]
        """The probability of a value up to k."""
        return super().cdf(k, *args, **kwds)

    def logcdf(self, k: ArrayLike, *args: Any, **kwds: Any) -> Any:  # type: ignore[override]
        """`log(cdf(k))`, with its digits in both tails."""
        return super().logcdf(k, *args, **kwds)

    def sf(self, k: ArrayLike, *args: Any, **kwds: Any) -> Any:  # type: ignore[override]
        """`1 - cdf(k)`, with its digits in the upper tail."""
        return super().sf(k, *args, **kwds)

    def logsf(self, k: ArrayLike, *args: Any, **kwds: Any) -> Any:  # type: ignore[override]
        """`log(sf(k))`, with its digits in both tails."""
        return super().logsf(k, *args, **kwds)


class Complement(NamedTuple):
    """1 - p, in a form that keeps the digits of a small p."""

    p: Array


def _log_power(base: Any, n: Array) -> Array:
    """Mostly one base serves many exponents, and is not 0. Its logarithm is then taken once."""
    if type(base) is Complement:
        return n * np.log1p(-base.p) if _can_skip(base.p < 1) else xlog1py(n, -base.p)
    return n * np.log(base) if _can_skip(base > 0) else xlogy(n, base)


def product(is_log: bool, log: Any, *powers: tuple[Any, Array]) -> Array:
    """exp(log) times each base**exponent, or the logarithm of that."""
    terms = [_log_power(base, exponent) for base, exponent in powers]
    if is_log:
        return flat_at_zero(sum(terms, log))
    # Where a base is 0 the product can still have a slope, which no logarithm carries.
    factor: Any = 1
    for term, (base, exponent) in zip(terms, powers, strict=True):
        base = 1 - base.p if type(base) is Complement else base
        if not _can_skip(base != 0):
            term = np.where(base == 0, 0, term)
            factor = factor * np.where(base == 0, base, 1) ** constant(exponent)
        log = log + term
    return factor * np.exp(log)


def require_constant(name: str, parameter: str, value: ArrayLike) -> None:
    refuse_cut(
        operand(value),
        f"stats.{name} is defined at whole numbers {parameter}, so it has no derivative by "
        f"{parameter}, which requires grad. Pass {parameter}.detach().",
    )
