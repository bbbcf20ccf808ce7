"""The incomplete gamma and beta functions, Student's distribution function, and their inverses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_nn.core import Op
from autograd_nn.ops.special import logit_op, softplus, xlogy
from autograd_nn.protocols import Array
from autograd_nn.scipy.special.defining import Function, ufunc_op
from autograd_nn.scipy.special.gammas import betaln, digamma, digamma_gap, gammaln, poch
from autograd_nn.scipy.special.logarithms import log1p_square, xlog1py
from autograd_nn.scipy.special.tails import beta_moment, gamma_moment

HALF: Any = np.float64(0.5)


def gamma_log_density(a: Array, x: Array) -> Array:
    return xlogy(a - 1, x) - x - gammaln(a)


def beta_log_density(a: Array, b: Array, x: Array) -> Array:
    return xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b)


def t_log_density(df: Array, t: Array) -> Array:
    at_zero = np.log(poch(df / 2, 0.5) / np.sqrt(np.pi * df))
    return at_zero - (df + 1) / 2 * log1p_square(t / np.sqrt(df))


def gamma_log_weight(a: Array, x: Array) -> Array:
    """The log of the density by log x. With `gamma_moment` it makes a tail."""
    return a * np.log(x) - x - gammaln(a)


def beta_log_weight(a: Array, b: Array, u: Array) -> Array:
    """The log of the density by u = logit x. With `beta_moment` it makes a tail."""
    return -a * softplus(-u) - b * softplus(u) - betaln(a, b)


def _gamma_by_x(a: Array, x: Array) -> Array:
    return np.where(x == np.inf, 0, np.exp(gamma_log_density(a, x)))


def _gamma_by_a(a: Array, x: Array) -> Array:
    # The tail without the peak is the one to integrate. The other is 1 minus that.
    side = np.where(x > a + 1, 1.0, -1.0)
    mass, first = (gamma_moment(a, x, side, order=order) for order in (0, 1))
    slope = -side * np.exp(gamma_log_weight(a, x)) * (mass * (np.log(x) - digamma(a)) + first)
    return np.where((x == 0) | (x == np.inf), 0, slope)


def _beta_by_a(a: Array, b: Array, u: Array) -> Array:
    """The derivative of betainc(a, b, expit(u)) by a."""
    is_above = u > np.log((a + 1) / (b + 1))
    own, other, start = (
        np.where(is_above, b, a),
        np.where(is_above, a, b),
        np.where(is_above, -u, u),
    )
    mass, by_own, by_other = (
        beta_moment(own, other, start, i=i, j=j) for i, j in ((0, 0), (1, 0), (0, 1))
    )
    centred = mass * (digamma_gap(a, b) - softplus(-u))
    slope = np.where(is_above, -(centred + by_other), centred + by_own)
    return np.where(np.isinf(u), 0, np.exp(beta_log_weight(a, b, u)) * slope)


def t_logit(df: Array, t: Array) -> Array:
    """The u for which the tail beyond t is betainc(df / 2, 1 / 2, expit(u)) / 2."""
    return np.log(df) - 2 * np.log(abs(t))


def _t_by_df(df: Array, t: Array) -> Array:
    # u is infinite at t = 0, where the function is as smooth as anywhere, and all but linear.
    is_near = abs(t) < 1e-6 * np.sqrt(np.minimum(df, 1))
    u, half = t_logit(df, np.where(is_near, 1, t)), HALF
    tail = _beta_by_a(df / 2, half, u) / 4 + np.exp(beta_log_weight(df / 2, half, u)) / (2 * df)
    linear = t * np.exp(t_log_density(df, 0 * df)) * (digamma_gap(df / 2, half) - 1 / df) / 2
    return np.where(is_near, linear, np.where(t > 0, -tail, tail))


def _integral(name: str, inverse: str, sign: int, slopes: Sequence[Function]) -> tuple[Op, Op]:
    """The ops of a function of some shapes and x, whose derivatives are `sign * slopes`, and of its
    inverse in x. Differentiating f(shapes, inverse) = y gives the rules of that."""

    def share(slope: Function, g: Array, out: Array, *inputs: Array) -> Array:
        return sign * g * slope(*inputs)

    def by_shape(slope: Function, g: Array, x: Array, *inputs: Array) -> Array:
        moved = slope(*inputs[:-1], x)
        stays = (inputs[-1] == 0) | (inputs[-1] == 1)
        return np.where(stays, 0, -g * moved / slopes[-1](*inputs[:-1], x))

    def by_value(g: Array, x: Array, *inputs: Array) -> Array:
        return sign * g / slopes[-1](*inputs[:-1], x)

    def rules(rule: Function, slopes: Sequence[Function]) -> list[Function]:
        return [lambda *args, slope=slope: rule(slope, *args) for slope in slopes]

    return (
        ufunc_op(name, *rules(share, slopes), reads="inputs"),
        ufunc_op(inverse, *rules(by_shape, slopes[:-1]), by_value),
    )


_GAMMA = (_gamma_by_a, _gamma_by_x)
_BETA = (
    lambda a, b, x: _beta_by_a(a, b, logit_op(x)),
    lambda a, b, x: -_beta_by_a(b, a, -logit_op(x)),
    lambda a, b, x: np.exp(beta_log_density(a, b, x)),
)
gammainc, gammaincinv = _integral("gammainc", "gammaincinv", 1, _GAMMA)
gammaincc, gammainccinv = _integral("gammaincc", "gammainccinv", -1, _GAMMA)
betainc, betaincinv = _integral("betainc", "betaincinv", 1, _BETA)
betaincc, betainccinv = _integral("betaincc", "betainccinv", -1, _BETA)
stdtr, stdtrit = _integral(
    "stdtr", "stdtrit", 1, (_t_by_df, lambda df, t: np.exp(t_log_density(df, t)))
)
