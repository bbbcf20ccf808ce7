"""Functions under compile and vmap, in the forms and at the edges that the op table leaves out."""

import numpy as np
import pytest
from numpy import linalg
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nn as ag
from tests.compiler.comparing import check_value_and_gradients

X = np.random.default_rng(0).uniform(1, 2, (3, 4))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (np.diff(x, 2), *np.gradient(x), np.subtract.reduce(x), np.divide.reduce(x)),
        lambda x: (*np.split(x, 2, 1), *np.array_split(x, 2), np.tile(x, 2)),
        lambda x: (np.linspace(x[0], x[1], 3), np.average(x, 1, [1, 2, 3, 4]), np.cov(x)),
    ],
)
def test_the_usual_forms_run_as_one_plan(function):
    """Their rows in the table also have an empty array, or weights that are still pending."""
    assert check_value_and_gradients(lambda x: function(x * 1), [X], 1e-9).is_whole


@pytest.mark.parametrize("function", [np.std, linalg.norm])
def test_squares_that_overflow_or_vanish(function):
    scales = np.array([1, 1e-200, 1e200])
    rows = ag.Tensor(X * scales[:, None])
    for found in (ag.vmap(function)(rows), ag.compile(lambda x: function(x * 1, axis=1))(rows)):
        assert_allclose(found.numpy(), function(X, axis=1) * scales)


@pytest.mark.parametrize(
    "derivative",
    [
        ag.hessian(linalg.det),
        ag.grad(lambda a: np.sum(linalg.eigh(a)[1] ** 4)),
        ag.grad(lambda a: linalg.eigvalsh(a)[0]),
        ag.grad(lambda a: linalg.norm(a, "nuc") + linalg.norm(a)),
        ag.grad(lambda a: linalg.qr(a).R.sum()),
        ag.grad(lambda a: linalg.pinv(a, 1e-8).sum()),
        ag.grad(lambda a: np.sort(a)[:, 0].sum() + np.median(a) + np.std(a)),
    ],
)
def test_degenerate_items_beside_an_ordinary_one(derivative):
    items = np.stack([X[:, :3], np.eye(3), np.diag([2.0, 1, 0]), np.zeros((3, 3))])
    assert_allclose(ag.vmap(derivative)(items), [derivative(a) for a in items], atol=1e-10)


def test_least_squares_of_items_that_differ_in_rank():
    items = np.stack([X.T, np.ones((4, 3))])
    x, rank = ag.vmap(lambda a: linalg.lstsq(a, X[0])[::2])(items)
    assert_allclose(x, [linalg.lstsq(a, X[0])[0] for a in items], atol=1e-12)
    assert_array_equal(rank, [3, 1])


def test_each_item_rolls_by_its_own_shift():
    calls, shifts = [], np.array([1, -2, 7])
    found = ag.vmap(lambda x, n: calls.append(n) or np.roll(x, n))(X, shifts)
    assert_array_equal(found, list(map(np.roll, X, shifts)))
    assert len(calls) == 1


def test_deferred_views_share_memory_as_arrays_do():
    def overlaps(x):
        x = x * 1
        pairs = [(x, x.T), (x[0], x[1]), (x[:, 0], x[:, 1]), (x[0], x.T[2]), (x, x + 1)]
        return [f(*pair) for pair in pairs for f in (np.shares_memory, np.may_share_memory)]

    assert ag.compile(overlaps)(ag.Tensor(X)) == overlaps(X)


def test_large_comparisons_and_searches():
    x = np.linspace(0, 1, 100_000)
    for function in (
        lambda x: np.isclose(x, 0.5, atol=0.1),
        lambda x: np.isin(x, [0, 1]),
    ):
        assert_allclose(function(ag.Tensor(x)).numpy(), function(x))


def test_lexsort_with_a_key_of_strings():
    assert np.lexsort((["b", "a", "c"], ag.Tensor([1, 1, 0]))).tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    "edit",
    [
        np.add.at,
        np.subtract.at,
        np.maximum.at,
        np.put,
        lambda x, places, values: np.put_along_axis(x, places, values, 0),
    ],
)
def test_each_item_edits_its_own_places(edit):
    calls, places = [], np.array([[0, 0, 3], [-1, 2, 1], [1, 1, 1]])

    def edited(x, places):
        calls.append(x)
        y = x.copy()
        edit(y, places, x[:3] * 1.1)
        return y

    gradient = ag.grad(lambda x, places: np.sum(edited(x, places) ** 2))
    values, gradients = ag.vmap(edited)(X, places), ag.vmap(gradient)(X, places)
    assert len(calls) == 2
    assert_allclose(values, list(map(edited, X, places)))
    assert_allclose(gradients, list(map(gradient, X, places)))
