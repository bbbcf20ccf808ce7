"""Rows for `ops.special`, with SciPy as the reference."""

import numpy as np
from hypothesis import strategies as st
from scipy import special

import autograd_nn as ag
from tests.ops.rows import Case, arrays, axes, broadcastable, row


def one_input(name, *ops, ours=None, low=-3.0, high=3.0, **traits):
    ufunc = getattr(special, name)

    @row(name, ("scipy.special", name), *ops, **traits)
    def _(draw):
        function = draw(st.sampled_from([ufunc, ours or ufunc]))
        return Case(function, draw(arrays(low=low, high=high)), reference=ufunc)


one_input("expit", "sigmoid", ours=ag.sigmoid)
one_input("erf", "erf", ours=ag.erf, takes_complex=True)
one_input("erfc", takes_complex=True)
one_input("ndtr", takes_complex=True)
one_input("log_expit")
one_input("logit", low=0.1, high=0.9)


@row("softplus", "softplus")
def _(draw):
    return Case(ag.softplus, draw(arrays(low=-5, high=5)), reference=lambda x: np.logaddexp(0, x))


@row("logsumexp", "logsumexp")
def _(draw):
    x = draw(arrays(min_dims=1))
    axis, keepdims = draw(axes(x)), draw(st.booleans())
    return Case(
        lambda x: ag.logsumexp(x, axis, keepdims),
        x,
        reference=lambda x: np.log(np.exp(x).sum(axis, keepdims=keepdims)),
    )


@row("xlogy", ("scipy.special", "xlogy"), "xlogy", "xlogy_slope")
def _(draw):
    x, y = draw(broadcastable(low=0.3, high=3))
    function = draw(st.sampled_from([ag.xlogy, special.xlogy]))
    return Case(function, x, y, reference=special.xlogy)
