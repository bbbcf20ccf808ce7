"""Gradients at zeros, ties and extremes, where a textbook rule gives NaN or a wrong number."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nn as ag

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
inf, nan = np.inf, np.nan


def in_every_mode(function, x):
    """The gradient of the sum, by a plain pass, by a recorded pass, and in forward mode."""
    x = np.asarray(x, float)
    for create_graph in (False, True):
        leaf = ag.Tensor(x, requires_grad=True)
        function(leaf).sum().backward(create_graph=create_graph)
        yield leaf.grad.numpy()
    units = np.eye(x.size).reshape(-1, *x.shape)
    yield np.reshape([ag.jvp(lambda x: function(x).sum(), (x,), (u,))[1] for u in units], x.shape)


def check(function, x, expected):
    for found in in_every_mode(function, x):
        assert_allclose(found, expected, rtol=1e-12, equal_nan=False)


def scatter_maxima(x):
    maxima = np.zeros_like(x, shape=2)
    np.maximum.at(maxima, [0, 0, 0, 1], x)
    return maxima


TIES = {
    "max": (np.max, [3, 3, 1], [0.5, 0.5, 0]),
    "max of rows": (lambda x: x.max(1), [[1, 1], [1, 2]], [[0.5, 0.5], [0, 1]]),
    "max with a NaN": (np.max, [3, nan, 1], [0, 1, 0]),
    "nanmax": (np.nanmax, [3, nan, 3], [0.5, 0, 0.5]),
    "maximum of itself": (lambda x: np.maximum(x, x), [1, 2], [1, 1]),
    "maximum": (lambda x: np.maximum(x, 0), [-1, 0, 1], [0, 0.5, 1]),
    "scatter of maxima": (scatter_maxima, [2, 2, 1, -1], [0.5, 0.5, 0, 0]),
    "maximum of NaN": (lambda x: np.maximum(x, [0, nan, nan]), [nan, 0, nan], [1, 0, 0.5]),
    "fmin": (lambda x: np.fmin(x, [nan, 1, 0]), [1, 1, nan], [1, 0.5, 0]),
    "clip": (lambda x: np.clip(x, 0, 1), [-1, 0, 0.5, 1, 2], [0, 0.5, 1, 0.5, 0]),
    "clip by arrays": (lambda x: np.clip(x, [0] * 3, [1] * 3), [0, 0.5, 2], [0.5, 1, 0]),
    "sort": (lambda x: np.sort(x) * [1, 2, 4], [3, 3, 1], [3, 3, 1]),
    "partition": (lambda x: np.partition(x, 2)[2], [3, 3, 1], [0.5, 0.5, 0]),
    "median": (np.median, [2, 2, 2, 5, 0], [1 / 3, 1 / 3, 1 / 3, 0, 0]),
    "median of an even count": (np.median, [1, 2, 2, 0], [0.5, 0.25, 0.25, 0]),
    "running maximum": (np.maximum.accumulate, [1, 1, 0, 2], [2, 1, 0, 1]),
    "interp at a knot": (lambda x: np.interp(x, [0, 1, 2], [0, 1, 4]), [1, 2], [2, 1.5]),
}
ZEROS = {
    "prod": (np.prod, [0, 2, 3], [6, 0, 0]),
    "prod of two zeros": (np.prod, [0, 0, 3], [0, 0, 0]),
    "prod of columns": (lambda x: x.prod(0), [[0, 2], [3, 4]], [[3, 4], [0, 2]]),
    "prod that underflows": (np.prod, [1e-200, 1e-200], [1e-200, 1e-200]),
    "cumprod": (np.cumprod, [2, 0, 3, 0], [1, 8, 0, 0]),
    "x ** 0": (lambda x: x**0, [0, 2], [0, 0]),
    "x ** [0, 1, 2]": (lambda x: x ** np.arange(3), [0, 0, 0], [0, 1, 0]),
    "0 ** b": (lambda b: 0**b, [2, 0.5], [0, 0]),
    "hypot": (lambda x: np.hypot(x[0], x[1]), [0, 0], [0, 0]),
    "sinc": (np.sinc, [0, 1e-9], [0, -(np.pi**2) / 3 * 1e-9]),
    "std of a constant": (np.std, [2, 2, 2], [0, 0, 0]),
    "std of a constant whose mean rounds": (np.std, [0.1] * 3, [0, 0, 0]),
    "nanstd of a constant": (np.nanstd, [0.1, nan, 0.1, 0.1], [0, 0, 0, 0]),
    "std of one constant row": (lambda x: x.std(1), [[0.1, 0.1], [0, 1]], [[0, 0], [-0.5, 0.5]]),
}
EXTREMES = {
    "std of tiny numbers": (np.std, [0, 1e-200], [-0.5, 0.5]),
    "std of huge numbers": (np.std, [0, 1e200], [-0.5, 0.5]),
    "tiny hypot": (lambda x: np.hypot(x[0], x[1]), [3e-200, 4e-200], [0.6, 0.8]),
    "huge hypot": (lambda x: np.hypot(x[0], x[1]), [1.2e308, 1.6e308], [0.6, 0.8]),
    "tiny arctan2": (lambda x: np.arctan2(x[0], x[1]), [1e-200] * 2, [5e199, -5e199]),
    "huge arctan2": (lambda x: np.arctan2(x[0], x[1]), [1e200] * 2, [5e-201, -5e-201]),
    "logaddexp": (lambda x: np.logaddexp(x, 0), [-1000, 1000, -inf], [0, 1, 0]),
    "huge logaddexp": (lambda x: np.logaddexp(x[0], x[1]), [1e20, 1e20], [0.5, 0.5]),
    "tanh": (np.tanh, [-30, 15, 1000], [math.cosh(30) ** -2, math.cosh(15) ** -2, 0]),
    "expm1": (np.expm1, [-50], [math.exp(-50)]),
    "arcsinh": (np.arcsinh, [1e200], [1e-200]),
    "arccosh": (np.arccosh, [1e200], [1e-200]),
    "remainder": (lambda b: 1.0 % b, [0.1], [-9]),
}
# Each drops the element at which sqrt has no finite derivative.
DROPPED = {
    name: (lambda x, pick=pick: pick(np.sqrt(x)), [0, 4], [0, 0.25])
    for name, pick in {
        "max": np.max,
        "maximum": lambda y: np.maximum(y, 1),
        "clip": lambda y: np.clip(y, 1, 3),
        "sort": lambda y: np.sort(y)[1],
        "quantile": lambda y: np.quantile(y, 1),
        "flip": lambda y: np.flip(y)[0],
        "roll": lambda y: np.roll(y, 1)[0],
        "pad": lambda y: np.pad(y, 1)[2:],
        "repeat": lambda y: np.repeat(y, 2)[3],
        "tile": lambda y: np.tile(y, 2)[3],
        "stack": lambda y: np.stack([y, y])[0, 1],
        "split": lambda y: np.split(y, 2)[1],
        "take": lambda y: np.take(y, [1]),
        "triu": lambda y: np.triu(y[None], 1),
        "diagonal": lambda y: np.diagonal(y[None], 1),
        "cumsum": lambda y: np.cumsum(y[::-1])[0],
        "select": lambda y: np.select([y > 1], [y]),
        "masked sum": lambda y: np.sum(y, where=[False, True]),
        "floor": lambda y: np.floor(y + 0.5) + y[1] / 2,
        "std of rows": lambda y: np.std(y[:, None] * [1, -1], 1)[1],
    }.items()
}
DROPPED["nansum"] = (lambda x: np.nansum(np.sqrt(x)), [-1, 4], [0, 0.25])
DROPPED["nan_to_num"] = (lambda x: np.nan_to_num(np.sqrt(x)), [-1, 4], [0, 0.25])


@pytest.mark.parametrize("name", TIES)
def test_ties_share_the_gradient_equally(name):
    check(*TIES[name])


@pytest.mark.parametrize("name", ZEROS)
def test_zeros_give_the_limit_of_the_gradient(name):
    check(*ZEROS[name])


@pytest.mark.parametrize("name", EXTREMES)
def test_extreme_inputs_keep_their_relative_accuracy(name):
    check(*EXTREMES[name])


@pytest.mark.parametrize("name", DROPPED)
def test_a_dropped_element_contributes_zero_at_both_orders(name):
    function, x, _ = DROPPED[name]
    check(*DROPPED[name])
    hessian = ag.hessian(lambda x: function(x).sum())(np.array(x, float))
    assert_allclose(hessian, [[0, 0], [0, -1 / 32]], atol=1e-15)


@pytest.mark.parametrize("x", [[0, 2, 3, 5], [0, 0, 3, 5], [0, 0, 0, 5], [1e-30, 2, 3, 5]])
@pytest.mark.parametrize("function", [np.prod, lambda x: np.cumprod(x)[-1]])
def test_products_with_zeros_are_right_at_every_order(function, x):
    for order in (1, 2, 3):
        function = ag.jacobian(function)
        found = function(np.array(x, float))
        for at in itertools.product(range(4), repeat=order):
            others = math.prod(x[i] for i in range(4) if i not in at)
            assert found[at] == pytest.approx(others * (len(set(at)) == order), abs=1e-300)


@pytest.mark.parametrize("exponent", [2, 2.0, np.float64(2), np.array(2)])
def test_every_derivative_of_a_square_at_zero(exponent):
    def function(x):
        return x**exponent

    for expected in (0, 2, 0, 0):
        function = ag.grad(function)
        assert function(0.0) == expected


def test_mixed_derivative_of_a_power_at_zero_is_its_limit():
    hessian = ag.hessian(lambda v: v[0] ** v[1])
    assert_array_equal(hessian(np.array([0.0, 2.0])), [[2, 0], [0, 0]])
    assert not np.isfinite(hessian(np.array([0.0, 1.0]))[[0, 1], [1, 0]]).any()


def test_curvature_at_the_tip_of_a_cone_is_right_or_nan():
    found = ag.hessian(lambda x: np.std(x) ** 2)(np.ones(2))
    assert (np.isnan(found) | (found == [[0.5, -0.5], [-0.5, 0.5]])).all()
    assert_allclose(ag.hessian(np.var)(np.ones(2)), [[0.5, -0.5], [-0.5, 0.5]])


def test_a_perfect_correlation_keeps_its_curvature():
    x = np.array([0.1, 0.7, 0.3, 1.9])
    centred = x - x.mean()

    def by_hand(y):
        y = y - y.mean()
        return centred @ y / np.sqrt((y @ y) * (centred @ centred))

    found = ag.hessian(lambda y: np.corrcoef(x, y)[0, 1])(3 * x)
    assert_allclose(found, ag.hessian(by_hand)(3 * x), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (np.logaddexp, lambda a, b: 1 / (1 + np.exp(b - a))),
        (np.arctan2, lambda a, b: b / (a * a + b * b)),
        (lambda a, b: np.abs(a), lambda a, b: np.sign(a)),
        (lambda a, b: np.tanh(a), lambda a, b: np.cosh(a) ** -2),
        (lambda a, b: np.maximum(a, 0), lambda a, b: (np.sign(a) + 1) / 2),
        (np.fmin, lambda a, b: (np.sign(b - a) + 1) / 2),
        (lambda a, b: np.clip(a, 0, 2), lambda a, b: (np.sign(a) - np.sign(a - 2)) / 2),
    ],
)
def test_large_arrays_agree_with_the_formulas(function, slope, dtype):
    a, b = 5 * np.random.default_rng(0).standard_normal((2, 20_000)).astype(dtype)
    a[:3], b[:3] = [-inf, inf, 0], [-inf, 1, 1]
    leaf = ag.Tensor(a, requires_grad=True)
    result = function(leaf, b)
    result.sum().backward()
    close = 100 * np.finfo(dtype).eps
    assert_allclose(result.numpy(), function(a, b), close, close, strict=True)
    assert_allclose(leaf.grad.numpy()[2:], slope(a, b)[2:], close, strict=True)


@pytest.mark.parametrize(
    "by_row",
    [
        lambda x, w: ag.logsumexp(x * w[0], 1),
        lambda x, w: np.prod(x * w[0], 1),
        lambda x, w: np.cumprod(x * w[0], 1).sum(1),
        lambda x, w: np.tanh(x @ w).sum(1),
        lambda x, w: np.tanh(w @ x.T).sum(0),
        lambda x, w: np.tanh(x @ w[0]),
        lambda x, w: np.tanh(w[0] @ x.T),
        lambda x, w: np.tanh(x[:, None] @ w).sum((1, 2)),
        lambda x, w: np.linalg.det(x[:, None] * w),
        lambda x, w: np.linalg.inv(x[:, None] + w).sum((1, 2)),
    ],
)
@pytest.mark.parametrize("derivative", [ag.grad, ag.hessian])
def test_a_dropped_row_of_nan_counts_as_if_it_were_not_there(by_row, derivative):
    x, w = np.array([[1.0, 2], [np.nan, 1], [0.5, 3]]), np.array([[0.3, -0.2], [0.1, 0.4]])
    ok = np.array([True, False, True])
    with np.errstate(invalid="ignore"):
        found = derivative(lambda x: np.where(ok, by_row(x, w), 0).sum())(x)
        expected = derivative(lambda x: by_row(x[ok], w).sum())(x)
        np.testing.assert_allclose(found, expected, atol=1e-12, equal_nan=False)
        if derivative is ag.grad:
            found = ag.grad(lambda w: np.where(ok, by_row(x, w), 0).sum())(w)
            expected = ag.grad(lambda w: by_row(x[ok], w).sum())(w)
            np.testing.assert_allclose(found, expected, atol=1e-12, equal_nan=False)


def test_a_running_product_ignores_a_nan_after_the_last_element_used():
    assert ag.grad(lambda x: np.cumprod(x)[1])(np.array([2, 3, np.nan])).tolist() == [3, 2, 0]
