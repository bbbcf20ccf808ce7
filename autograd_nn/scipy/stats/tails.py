"""The tails of the gamma and beta distributions, from which most others' are made."""

from __future__ import annotations

import numpy as np

from autograd_nn.ops.special import logit_op
from autograd_nn.protocols import Array
from autograd_nn.scipy.special import incomplete
from autograd_nn.scipy.special.tails import beta_moment, gamma_moment
from autograd_nn.scipy.stats.distribution import log_probability


def gamma_tail(is_upper: bool, x: Array, a: Array) -> Array:
    return (incomplete.gammaincc if is_upper else incomplete.gammainc)(a, x)


def log_gamma_tail(is_upper: bool, x: Array, a: Array) -> Array:
    def far() -> Array:
        mass = gamma_moment(a, x, np.float64(1 if is_upper else -1), order=0)
        return np.where(x == 0, -np.inf, incomplete.gamma_log_weight(a, x) + np.log(mass))

    return log_probability(gamma_tail(is_upper, x, a), lambda: gamma_tail(not is_upper, x, a), far)


def beta_tail(is_upper: bool, x: Array, a: Array, b: Array) -> Array:
    return (incomplete.betaincc if is_upper else incomplete.betainc)(a, b, x)


def far_beta_tail(a: Array, b: Array, u: Array) -> Array:
    """log(betainc(a, b, expit(u))), well below the peak."""
    log = incomplete.beta_log_weight(a, b, u) + np.log(beta_moment(a, b, u, i=0, j=0))
    return np.where(u == -np.inf, -np.inf, log)


def log_beta_tail(is_upper: bool, x: Array, a: Array, b: Array) -> Array:
    return log_probability(
        beta_tail(is_upper, x, a, b),
        lambda: beta_tail(not is_upper, x, a, b),
        lambda: far_beta_tail(b, a, -logit_op(x)) if is_upper else far_beta_tail(a, b, logit_op(x)),
    )
