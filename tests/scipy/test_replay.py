"""A compiled step with special functions and densities is replayed, and stays up to date."""

from unittest import mock

import numpy as np
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import autograd_nn as ag
from autograd_nn.core.dispatch import REGISTERED
from autograd_nn.scipy import special, stats
from tests.compiler.inside import has_replayed


def test_a_step_of_densities_is_replayed_and_sees_every_change():
    waits, centre = np.array([0.8, 2.1, 1.3]), np.array([0.5])
    counts = np.array([0, 2, 1])
    scale = ag.Tensor(2.0, requires_grad=True)
    prior = stats.norm(centre, scale)

    @ag.compile
    def total(shape):
        terms = stats.gamma.logpdf(waits, shape, scale=scale) + prior.logpdf(shape)
        terms += stats.poisson.logpmf(counts, shape)
        return (terms.sum() + special.gammaln(shape) + special.logsumexp(terms)).detach()

    def call(shape):
        terms = scipy.stats.gamma.logpdf(waits, shape, scale=scale.item())
        terms += scipy.stats.norm.logpdf(shape, centre, scale.item())
        terms += scipy.stats.poisson.logpmf(counts, shape)
        expected = terms.sum() + scipy.special.gammaln(shape) + scipy.special.logsumexp(terms)
        assert_allclose(total(ag.Tensor(shape)).item(), expected)

    for i in range(8):
        call(2.0 + i)
    assert has_replayed(total), total.explain()
    for changing in (waits, centre, scale):
        with ag.no_grad():
            changing[...] *= 1.5
        call(3.0)
    counts[0] = 4
    call(3.0)
    waits[0] = -1  # Outside the support.
    call(3.0)


def test_draws_from_scipy_are_made_afresh_and_once_for_each_call(monkeypatch):
    monkeypatch.setattr(scipy.stats.norm, "_random_state", np.random.RandomState(0))
    noisy = ag.compile(lambda x: x + stats.norm.rvs())
    found = [noisy(ag.Tensor(0.0)).item() for _ in range(8)]
    assert_allclose(found, np.random.RandomState(0).standard_normal(8))


def test_a_replay_follows_a_rule_that_is_registered_later():
    slope = ag.compile(ag.grad(lambda x: scipy.special.j0(x)))
    for _ in range(8):
        slope(np.array(1.0))
    assert has_replayed(slope), slope.explain()
    with mock.patch.dict(REGISTERED):
        ag.register_ufunc(scipy.special.j0, lambda g, out, x: 7 * g)
        assert slope(np.array(1.0)) == 7
