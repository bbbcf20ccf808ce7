"""float32 or float16 inside a float64 function, and other ways of losing digits."""

import numpy as np
import pytest

import autograd_nn as ag
from tests.checks.helpers import check, normal


def verdict(function, gradient, x):
    return ag.check_gradient(function, gradient, x, raise_exception=False).verdict


def programs(dtype, seed):
    """By name: a function, its gradient and a point."""
    x, w = normal(5, 3, seed=seed), normal(3, 2, seed=seed + 100)
    wide_x, wide_w = normal(6, 100, seed=seed), 0.1 * normal(100, 80, seed=seed + 100)

    def gradient(w, x=x):
        return x.T @ (1 - np.tanh(x @ w) ** 2)

    def buffered(w):
        buffer = np.empty((5, 2), dtype)
        buffer[:] = x @ w
        return np.tanh(buffer.astype(float)).sum()

    return {
        "a cast": (lambda w: np.tanh(x @ w.astype(dtype)).sum(), gradient, w),
        "a buffer": (buffered, gradient, w),
        "one term of two": (lambda w: buffered(w) + np.sum(w**2), lambda w: gradient(w) + 2 * w, w),
        "the gradient": (lambda w: np.tanh(x @ w).sum(), lambda w: gradient(w.astype(dtype)), w),
        "with kinks": (
            lambda w: np.maximum(x @ w.astype(dtype), 0).sum(),
            lambda w: x.T @ (x @ w > 0),
            w,
        ),
        "a number": (lambda v: np.sin(dtype(v)), np.cos, 1 + seed / 4),
        "many outputs": (
            lambda v: np.exp(v.astype(dtype)) * v,
            lambda v: np.diag((1 + v) * np.exp(v)),
            x[0],
        ),
        "a small input in a sum": (
            lambda v: np.sum((v + 1).astype(dtype).astype(float) ** 2),
            lambda v: 2 * (v + 1),
            1e-3 * x[0],
        ),
        "a large input": (
            lambda w: np.tanh(wide_x @ w.astype(dtype)).sum(),
            lambda w: gradient(w, wide_x),
            wide_w,
        ),
    }


each_program = pytest.mark.parametrize("name", programs(np.float32, 0))


@each_program
def test_a_right_gradient_passes_at_the_precision_of_float32_and_says_so(name):
    for seed in range(2):
        report = ag.check_gradient(*programs(np.float32, seed)[name])
        assert "kink" not in str(report)
        if name not in ("the gradient", "a small input in a sum"):  # These can be right to 1e-6.
            assert "float32's precision" in report.reason


@each_program
def test_float16_is_too_coarse_for_a_verdict_on_a_right_gradient(name):
    for seed in range(2):
        report = ag.check_gradient(*programs(np.float16, seed)[name], raise_exception=False)
        assert report.verdict == "inconclusive" and "float16" in report.reason


@each_program
@pytest.mark.parametrize(("dtype", "factor"), [(np.float32, 1.01), (np.float16, -1)])
def test_a_wrong_gradient_still_fails(name, dtype, factor):
    function, gradient, x = programs(dtype, 0)[name]
    assert verdict(function, lambda x: factor * gradient(x), x) == "fail"


def test_leaving_out_the_rounded_term_does_not_pass():
    for dtype in (np.float32, np.float16):
        function, _, w = programs(dtype, 0)["one term of two"]
        assert verdict(function, 2 * w, w) != "pass"


def test_an_array_that_came_from_float32_does_not_fail():
    function, gradient, w = programs(np.float32, 0)["the gradient"]
    assert verdict(function, gradient(w), w) != "fail"
    assert verdict(function, gradient(w).astype(np.float32), w) == "pass"
    assert verdict(function, gradient(w).astype(np.float16), w) != "fail"


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("where", ["forward", "rule"])
def test_an_op_of_ones_own_that_rounds_is_not_blamed(dtype, where):
    def narrow(x, place):
        return x.astype(dtype).astype(float) if place == where else x

    def op(factor):
        return ag.primitive(
            lambda x: np.tanh(narrow(x, "forward")) + x * x,
            lambda g, out, x: factor * g * (1 - np.tanh(narrow(x, "rule")) ** 2 + 2 * x),
        )

    for seed in range(3):
        report = check(op(1), normal(3, seed=seed))
        assert report.verdict != "fail" and not report.kinks
    assert check(op(2), normal(3)).verdict == "fail"


def test_stairs_and_ripples_that_are_meant_are_not_taken_for_rounding():
    x = normal(40)
    assert verdict(lambda x: np.floor(x).sum(), np.zeros(40), x) == "pass"
    assert verdict(lambda x: np.round(x).sum(), np.ones(40), x) == "fail"
    assert verdict(lambda x: x + 1e-5 * np.sin(1e5 * x), 1.0, 0.3) == "fail"


def test_an_array_is_not_refuted_where_the_function_has_lost_its_digits():
    def function(x):
        return np.sin(x[0] ** 2 + 1e6 * x[1] ** 2) + x[0] ** 2

    def gradient(x):
        slope = np.cos(x[0] ** 2 + 1e6 * x[1] ** 2)
        return 2 * x * [slope + 1, 1e6 * slope]

    for size in np.linspace(300, 900, 6):
        x = np.array([3e-4, size])
        assert verdict(function, gradient(x), x) != "fail"
    assert verdict(np.log, 2e7, 1e-7) == "fail"


@pytest.mark.parametrize(("left_over", "expected"), [(1e-16, "pass"), (1e-10, "fail")])
def test_what_cancellation_leaves_of_a_zero_slope_is_not_wrong(left_over, expected):
    jacobian = np.eye(3) - [1 - left_over, 0, 0]
    shifted = ag.primitive(lambda x: x - x[0], lambda g, out, x: g @ jacobian)
    assert check(shifted, normal(3)).verdict == expected
    assert verdict(lambda x: x - x[0], lambda x: jacobian, normal(3)) == expected
    assert verdict(lambda x: x - x[0], jacobian, normal(3)) == expected


def test_a_smooth_function_is_not_searched_for_stairs():
    calls = []
    ag.check_gradient(lambda x: calls.append(x) or np.tanh(x).sum(), np.cosh(0.4) ** -2, 0.4)
    assert len(calls) < 30
