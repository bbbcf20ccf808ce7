"""Wrong gradients fail and right ones pass, at any scale."""

import itertools

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn.checks import GradcheckError
from benchmarks.gradcheck_programs import generate
from benchmarks.gradcheck_verdicts import check_with_ours, tally
from tests.checks.helpers import blamed, check, cube_with, normal, relu


def test_a_wrong_cube_buried_in_ten_ops_is_named():
    def buried(x):
        y = np.tanh(np.sin(x * 0.5) + 0.3) * 2
        return np.log(np.exp(cube_with(2)(y) / 4) + 1).sum()

    assert blamed(check(buried, normal(4))) == ["cube"]


@pytest.mark.parametrize(
    ("function", "scale"),
    [
        (cube_with(2), 1e-6),
        (cube_with(-3), 1e-4),
        (lambda x: np.log(cube_with(2)(x)), 1e6),
        (cube_with(3 * 1.0005), 1),
        (cube_with(3 * (1 + 2e-6)), 1),
        (cube_with(2), 1e-60),
        (cube_with(2), 1e60),
        (lambda x: cube_with(2)(x) + 1e30, 1),
    ],
)
def test_wrong_rules_fail_at_any_scale(function, scale):
    assert blamed(check(function, scale * np.array([1.0, 1.3, 2.1]))) == ["cube"]


@pytest.mark.parametrize("reduce", [lambda y: y, np.sum])
def test_a_softmax_whose_rule_returns_zeros_fails(reduce):
    softmax = ag.primitive(
        lambda x: np.exp(x) / np.exp(x).sum(), lambda g, out, x: np.zeros_like(x), name="softmax"
    )
    report = check(lambda x: reduce(softmax(x)), normal(4))
    assert blamed(report) == ["softmax"]
    assert report.culprits[0].hint == "always zero"


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (np.log, 1e-7),
        (cube_with(3), 1e6),
        (lambda x: np.sum(x**3), [1e6, 1, 2]),
        (lambda x: x * x, [1e6, 1, 2]),
        (np.tanh, np.float32([0.3, -1.2])),
        (np.exp, ag.Tensor(np.float16([0.3, 2]), requires_grad=True)),
        (np.cos, 1e-8),
        (np.sin, 1e8),
        (np.sin, 1e13),
        (lambda x: np.cos(x) + 1, [2.260673555195039e229, 6.918574258871249e180]),
        (np.cos, [0, 1e-14]),
        (np.tanh, [0.5, 20, -400]),
        (np.exp, [-740, 700]),
        (np.log, [1e-300, 1, 1e300]),
        (np.arcsin, 1 - 1e-10),
        (lambda x: 1 - np.cos(x), 1e-7),
        (lambda x: np.log(1 + x) + x, 1e-20),
        (lambda x: np.sin(1 / x), 1e-4),
        (lambda x: x / x, [0.3, 7]),
        (lambda x: (x + 1e12) - 1e12, 0.25),
        (lambda x: np.where(x > 0, np.sqrt(x), 0), [-1.0, 4.0]),
        (lambda x: np.where(x < 1, np.exp(x), x), 1000.0),
        (relu, [-1e-12, 1e-12, 1.0]),
        (lambda x: x * 2, np.zeros((0, 3))),
        (lambda x: x, [1.0, 2.0]),
    ],
)
def test_right_rules_pass(function, x):
    report = check(function, x)
    assert report.verdict == "pass", report
    assert not report.kinks


@pytest.mark.parametrize("x", [1e-14, 0.0])
def test_a_rule_that_rounding_hides_is_checked_at_moderate_inputs(x):
    cos = ag.primitive(np.cos, lambda g, out, x: -1.01 * g * np.sin(x))
    report = check(cos, x)
    assert blamed(report) == ["cos"]
    assert report.culprits[0].nearby


@pytest.mark.parametrize("rule", [lambda g, out, x: out, lambda g, out, x: np.abs(g) * out])
def test_a_rule_that_is_right_only_for_a_seed_of_one_fails(rule):
    assert blamed(check(ag.primitive(np.exp, rule), normal(5))) == ["exp"]


def test_errors_that_cancel_in_the_whole_still_fail():
    twice = ag.primitive(lambda x: 2 * x, lambda g, out, x: -2 * g, name="twice")
    assert blamed(check(lambda x: twice(twice(x)), normal(3))) == ["twice"]


def test_relu_at_zero_passes_and_the_kink_is_noted():
    report = check(relu, [-1.0, 0.0, 2.0])
    assert report and not report.culprits
    assert [(kink.op, kink.worst.element) for kink in report.kinks] == [("relu", (1,))]
    assert "kink" in str(report)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (np.abs, 0.0),
        (np.max, [3.0, 3.0, 1.0]),
        (np.linalg.norm, [0.0, 0.0]),
        (np.median, [1.0, 1.0, 1.0]),
        (lambda x: x**1.5, 0.0),
    ],
)
def test_other_kinks_and_edges_pass(function, x):
    report = check(function, x)
    assert report and report.kinks, report


def test_a_slope_outside_the_two_at_a_kink_fails():
    ramp = ag.primitive(
        lambda x: np.maximum(x, 0), lambda g, out, x: g * ((x > 0) + 2 * (x == 0)), name="ramp"
    )
    assert blamed(check(ramp, 0.0)) == ["ramp"]


def test_kinks_that_add_up_to_a_wrong_slope_are_blamed():
    report = check(lambda x: relu(x) - relu(-x), 0.0)
    assert blamed(report) == ["relu", "relu"]
    assert [(c.kind, c.occurrence) for c in report.culprits] == [("kink", 0), ("kink", 1)]
    assert report.cut is None
    assert report.rows[0].worst.claimed == 0
    assert report.rows[0].worst.numerical == pytest.approx(1)


def test_a_straight_through_estimator_is_not_the_derivative():
    rounded = ag.primitive(np.round, lambda g, out, x: g, name="rounded")
    assert blamed(check(rounded, [0.3, 1.8])) == ["rounded"]


def test_a_function_that_changes_between_calls_is_inconclusive():
    counter, rng = itertools.count(1), np.random.default_rng(0)
    for function in (lambda x: x * next(counter), lambda x: x + 1e-9 * rng.normal()):
        report = check(function, 2.0)
        assert report.verdict == "inconclusive" and not report
        assert "changes from call to call" in report.reason


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (np.log, -1.0),
        (np.sqrt, 0.0),
        (np.sign, 0.0),
        (ag.primitive(lambda x: np.sin(np.float32(x)), lambda g, out, x: g * np.cos(x)), 30.3),
        (lambda x: 1e30 + x * x.detach(), 2.0),
    ],
)
def test_where_differences_see_nothing_there_is_no_pass(function, x):
    assert check(function, x).verdict == "inconclusive"


def test_a_right_rule_that_loses_its_digits_is_not_called_wrong():
    def rest(factor):
        return ag.primitive(
            lambda x: x - np.tanh(x), lambda g, out, x: factor * g * (1 - (1 - np.tanh(x) ** 2))
        )

    assert check(rest(1), 9e-9).verdict != "fail"
    assert check(rest(1.01), 9e-9).verdict == "fail"


def test_a_nan_gradient_where_the_slope_is_finite_fails_at_its_origin():
    assert blamed(check(lambda x: np.cbrt(x) ** 3, 0.0)) == ["cbrt"]


def test_anything_but_a_pass_raises_by_default():
    for function, verdict in ((cube_with(2), "fail"), (np.log, "inconclusive")):
        with pytest.raises(GradcheckError, match=verdict.upper()) as caught:
            ag.gradcheck(function, (-1.0,))
        assert caught.value.report.verdict == verdict


def test_higher_orders_have_rows_of_their_own():
    report = check(lambda x, y: np.sin(x * y).sum(), normal(2), normal(2, seed=1), order=3)
    assert report
    assert [row.order for row in report.rows if row.name == "x"] == [1, 2, 3]
    assert check(lambda x: 2 * x, normal(2), order=3)


def test_a_rule_that_leaves_the_graph_fails_only_at_second_order():
    def rule(g, out, x):
        return 3 * g * (x.detach() if isinstance(x, ag.Tensor) else x) ** 2

    cube = ag.primitive(lambda x: x**3, rule, name="cube")
    assert check(lambda x: np.sin(cube(x)), normal(3))
    assert blamed(check(lambda x: np.sin(cube(x)), normal(3), order=2)) == ["cube"]


def test_generated_programs_and_their_twins():
    rng = np.random.default_rng(0)
    counts = tally(check_with_ours, [generate(rng) for _ in range(40)])
    assert counts["twin", "pass"] == 40
    assert counts["matters", "pass"] == 0
    assert counts["named"] == counts["failures"] >= 30
