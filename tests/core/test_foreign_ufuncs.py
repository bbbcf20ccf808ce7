"""Other libraries' functions meeting a Tensor: SciPy's, and ufuncs that users give a rule."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import linalg, optimize, special, stats

import autograd_nn as ag
from autograd_nn.core import dispatch


@pytest.fixture(autouse=True)
def nothing_stays_registered():
    yield
    dispatch.REGISTERED.clear()


def test_scipys_ufuncs_load_their_rules_and_the_import_loads_no_scipy():
    program = """
import sys, autograd_nn as ag, autograd_nn.scipy
assert "scipy" not in sys.modules
from scipy import special
assert ag.grad(special.j1)(0.0) == 0.5
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (special.logsumexp, "Use autograd_nn.scipy.special.logsumexp,"),
        (lambda x: special.polygamma(1, x), "Use autograd_nn.scipy.special.polygamma,"),
        (stats.norm.logpdf, "Use autograd_nn.scipy.stats.norm.logpdf,"),
        (stats.gamma(2).sf, "Use autograd_nn.scipy.stats.gamma.sf,"),
        (lambda x: stats.t.cdf(1.0, x[0, 0]), "Use autograd_nn.scipy.stats.t.cdf,"),
        (lambda x: stats.norm(x[0, 0]).pdf(1.0), "Use autograd_nn.scipy.stats.norm"),
        (lambda x: stats.multivariate_normal(cov=x), "Use autograd_nn.scipy.stats.multivariate_n"),
        (linalg.expm, "Use autograd_nn.scipy.linalg.expm,"),
        (
            lambda x: optimize.brentq(lambda t: t - x[0, 0], 0, 3),
            "autograd_nn.scipy.optimize.brentq",
        ),
        (stats.rice(2).pdf, "scipy.stats.rice.pdf .* no drop-in"),
        (linalg.signm, "scipy.linalg.signm .* no drop-in"),
        (lambda x: optimize.brent(lambda t: float(x[0, 0])), "^Turning a tensor"),
    ],
)
def test_scipys_other_functions_name_their_drop_in(function, advice):
    with pytest.raises(ag.GraphCutError, match=advice):
        function(ag.Tensor(np.eye(2), requires_grad=True))


def test_a_registered_ufunc_takes_tensors_at_every_order_and_under_vmap():
    with pytest.raises(ag.GraphCutError, match="register_ufunc"):
        ag.grad(special.cosm1)(1.0)
    ag.register_ufunc(special.cosm1, lambda g, out, x: -g * np.sin(x))
    x = np.array([0.5, 2.0])
    np.testing.assert_allclose(ag.vmap(ag.grad(ag.grad(special.cosm1)))(x), -np.cos(x))


def test_a_ufunc_with_two_outputs():
    ag.register_ufunc(special.shichi, lambda g, out, x: (g[0] * np.sinh(x) + g[1] * np.cosh(x)) / x)
    assert ag.gradcheck(special.shichi, (np.array([0.5, 2.0]),), order=2)


def test_numbas_ufunc_does_not_get_the_rule_of_scipys_of_that_name():
    import numba

    @numba.vectorize(["f8(f8)"])
    def erf(x):
        return 3 * x

    with pytest.raises(ag.GraphCutError):
        ag.grad(erf)(1.0)
    ag.register_ufunc(erf, lambda g, out, x: 3 * g)
    assert ag.value_and_grad(erf)(1.0) == (3, 3)


@pytest.mark.parametrize(
    ("function", "error", "text"),
    [
        (np.sum, TypeError, "ag.primitive"),
        (np.exp, ValueError, "library's own"),
        (special.agm, TypeError, "2 input"),
    ],
)
def test_what_cannot_be_registered_is_explained(function, error, text):
    with pytest.raises(error, match=text):
        ag.register_ufunc(function, lambda g, out, x: g)
