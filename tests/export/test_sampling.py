"""The file draws afresh in each run, from the right distributions."""

import numpy as np
from scipy import stats

import autograd_nn as ag
from autograd_nn import nn
from tests.export.running import Exported, onnxruntime

COUNT = 20_000
WEIGHTS = np.array([1, 0, 3, 4], np.float32)


def drawn(model, row=WEIGHTS):
    onnxruntime.set_seed(0)
    exported = Exported(model, row[None])
    batch = np.tile(row, (COUNT, 1))
    first, second = exported(batch), exported(batch)
    assert not np.array_equal(first[0], second[0])
    for found, own in zip(first, model(ag.Tensor(batch)), strict=True):
        assert (found.shape, found.dtype) == (own.shape, own.dtype)
    return first


def has_frequencies(samples, expected):
    found = np.bincount(samples.astype(int).ravel(), minlength=len(expected)) / samples.size
    return np.allclose(found, expected, atol=0.015) and not found[np.equal(expected, 0)].any()


def test_floats_follow_their_distributions_and_not_each_other():
    def model(x):
        return ag.randn_like(x), ag.randn(len(x), 4), ag.rand_like(x), ag.normal(x, x + 1)

    a, b, uniform, shifted = drawn(model)
    for samples, name in [(a, "norm"), (uniform, "uniform"), ((shifted[:, 2] - 3) / 4, "norm")]:
        assert stats.kstest(samples.ravel(), name).statistic < 0.015
    assert abs(np.corrcoef([x.ravel() for x in (a, b, uniform)]) - np.eye(3)).max() < 0.02


def test_integers_follow_their_distributions():
    def model(x):
        categories = ag.multinomial(x, 2, replacement=True), ag.multinomial(x, 2)
        return ag.randint(1, 3, (len(x),)), ag.bernoulli(x / 8), ag.randperm(len(x)), *categories

    integers, coins, order, replaced, distinct = drawn(model)
    assert has_frequencies(integers, [0, 0.5, 0.5])
    np.testing.assert_allclose(coins.mean(0), WEIGHTS / 8, atol=0.015)
    assert sorted(order) == list(range(COUNT))
    assert has_frequencies(replaced, WEIGHTS / 8) and has_frequencies(distinct[:, 0], WEIGHTS / 8)
    assert (distinct[:, 0] != distinct[:, 1]).all()


def test_dropout_that_stays_on_in_eval_mode_drops():
    (kept,) = drawn(lambda x: [nn.functional.dropout(x, 0.75)], np.ones(4, np.float32))
    assert has_frequencies(kept, [0.75, 0, 0, 0, 0.25])
