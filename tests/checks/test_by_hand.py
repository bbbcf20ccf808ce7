import numpy as np
import pytest

import autograd_nn as ag
from tests.checks.helpers import normal


def check(function, gradient, inputs):
    return ag.check_gradient(function, gradient, inputs, raise_exception=False)


CASES = [
    (lambda x: np.sum(x**3), lambda x: 3 * x**2, [1e-6, 2e-6]),
    (lambda x: np.sum(x**3), lambda x: 3 * x**2, [1e6, 1, 2]),
    (np.log, lambda x: 1 / x, 1e-7),
    (np.sin, np.cos, 1e8),
    (np.cos, lambda x: -np.sin(x), 1e-8),
    (lambda x: np.log(1 + x) + x, lambda x: 1 / (1 + x) + 1, 1e-10),
    (lambda x: (x + 1e4) ** 2 - 1e8, lambda x: 2 * (x + 1e4), 1e-3),
    (lambda x: np.exp(-((1e6 * x) ** 2)), lambda x: -2e12 * x * np.exp(-((1e6 * x) ** 2)), 1e-6),
    (np.cumsum, lambda x: np.tri(3), normal(3)),
    (lambda x: np.sum(np.sin(x)), np.cos, normal(200, 300)),
]


@pytest.mark.parametrize(("function", "gradient", "x"), CASES)
def test_right_gradients_pass_and_slightly_wrong_ones_fail(function, gradient, x):
    assert check(function, gradient, x).verdict == "pass"
    report = check(function, lambda x: 1.0005 * gradient(x), x)
    assert report.verdict == "fail"
    assert "constant factor: 1.000" in report.rows[0].hint


def test_a_dict_of_weights_and_a_gradient_given_as_arrays():
    x, weights = normal(4, 3), {"W": normal(3, 3, seed=1), "b": normal(3, seed=2)}

    def loss(p):
        return 0.5 * np.sum((x @ p["W"] + p["b"]) ** 2)

    delta = x @ weights["W"] + weights["b"]
    assert check(loss, {"b": delta.sum(0), "W": x.T @ delta}, weights)
    report = check(loss, {"W": delta.T @ x, "b": delta.sum(0)}, weights)
    assert [row.verdict for row in report.rows] == ["fail", "pass"]
    assert "transposed" in str(report)


def test_a_stationary_point_and_a_kink_pass():
    assert check(lambda x, y: 5 + (x - 1) ** 2 + y**2, (0.0, 0.0), (1.0, 0.0))
    assert "kink" in str(ag.check_gradient(np.abs, np.sign, 0.0))


@pytest.mark.parametrize(
    ("function", "gradient", "x"),
    [
        (lambda x: 1e20 + np.sin(x), np.cos, 1.0),
        (lambda x: 1e20 + np.sin(x), 0.0, 1.0),
        (np.cos, lambda x: np.sin(x), 1e-17),
        (np.sin, np.cos, 1e17),
        (lambda x: np.sum(x**3), [3e12, 3, 12.001], [1e6, 1, 2]),
        (lambda x: x @ x, lambda x: 2 * x * (x > 1), np.r_[1e-6, np.full(50_000, 1e4)]),
    ],
)
def test_what_rounding_hides_is_inconclusive(function, gradient, x):
    assert check(function, gradient, x).verdict == "inconclusive"


@pytest.mark.parametrize("x", [18.0, 20.0, 22.0, 24.0])
def test_wide_stairs_of_rounding_do_not_refute_a_right_gradient(x):
    def function(x):
        return x * (np.logaddexp(0, x) - x)

    def gradient(x):
        return np.log1p(np.exp(-x)) - x / (1 + np.exp(x))

    assert check(function, gradient, x).verdict != "fail"
    assert check(function, lambda x: -gradient(x), x).verdict == "fail"


def test_the_inputs_survive_a_function_that_writes_to_them():
    def function(x):
        x *= 2
        return x.sum()

    x = np.ones(3)
    assert check(function, np.full(3, 2.0), x)
    assert x.tolist() == [1, 1, 1]


def test_a_gradient_of_the_wrong_form_is_explained():
    with pytest.raises(ag.ShapeError, match=r"must have \(3,\)"):
        check(np.sum, np.ones(2), np.ones(3))
    with pytest.raises(ValueError, match="a part for each of a and b"):
        check(lambda a, b: a * b, 1.0, (1.0, 2.0))


def test_a_right_formula_does_not_fail_where_the_function_absorbs_the_step():
    def function(x):
        return np.cos(x[0] - x[0] / x[1] ** 2 * 1e-7)

    def gradient(x):
        slope = -np.sin(x[0] - x[0] / x[1] ** 2 * 1e-7)
        return slope * np.array([1 - 1e-7 / x[1] ** 2, 2e-7 * x[0] / x[1] ** 3])

    for x in 10 ** np.random.default_rng(0).uniform(3, 8, (40, 2)):
        assert check(function, gradient, x).verdict != "fail"
        assert check(function, gradient(x), x).verdict != "fail"
