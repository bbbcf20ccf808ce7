"""A report gives a rule's own numbers, and only the hints that the numbers bear out."""

import numpy as np
import pytest

import autograd_nn as ag
from tests.checks.helpers import check, cube_with, normal


def hint_for(function, gradient, x):
    report = ag.check_gradient(function, gradient, x, raise_exception=False)
    assert report.verdict == "fail"
    return report.rows[0].hint


def test_a_rule_that_forgets_g_is_quoted_as_it_is():
    report = check(ag.primitive(np.sin, lambda g, out, x: np.cos(x)), 0.5)
    for entry in (report.culprits[0].worst, report.rows[0].worst):
        assert entry.claimed == np.cos(0.5)
    assert "ignores g" in str(report) and "factor" not in str(report)


@pytest.mark.parametrize("shape", [(), (3,), (100, 200)])
@pytest.mark.parametrize(
    ("rule", "hint"),
    [
        (lambda g, out, x: np.cos(x), "ignores g"),
        (lambda g, out, x: -np.sin(x), "ignores g"),
        (lambda g, out, x: g + np.cos(x), "not linear in g"),
        (lambda g, out, x: g * g * np.cos(x), "not linear in g"),
        (lambda g, out, x: x * np.cos(g), "not linear in g"),
    ],
)
def test_a_rule_that_misuses_g_is_told_so(rule, hint, shape):
    op = ag.primitive(np.sin, rule)
    (culprit,) = check(lambda x: (3 * op(x)).sum(), normal(*shape)).culprits
    assert hint in culprit.hint


@pytest.mark.parametrize("x", [0.5, 0.0, [0.5, 0.5], [0.5, 0.5001], np.full((100, 200), 0.5)])
def test_one_number_shows_no_constant_factor(x):
    def total(x):
        return np.sin(x).sum()

    assert hint_for(total, np.sin, x) is None
    assert hint_for(total, np.sin(x), x) is None
    assert check(ag.primitive(np.sin, lambda g, out, x: g * out), x).culprits[0].hint is None


def test_a_factor_is_named_if_it_holds_at_other_inputs_too():
    assert "factor: 2 times" in hint_for(np.sin, lambda x: 2 * np.cos(x), 0.5)
    assert "factor: 2 times" in check(cube_with(6), 0.5).culprits[0].hint
    assert "factor: 4 times" in hint_for(np.mean, np.ones(4), normal(4))
    assert hint_for(np.sin, lambda x: 0 * x, 0.5) == "always zero"


def test_a_slip_in_a_small_element_is_not_taken_for_a_transposition():
    spoiled = np.array([[1, 1], [1, 2]])
    op = ag.primitive(np.square, lambda g, out, x: 2 * g * x * spoiled)
    assert check(op, np.array([[1, 2], [3, 1e-7]])).culprits[0].hint is None


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def take_rule(g, out, x):
    dx = np.zeros(x.shape)
    dx[[0, 0, 2]] = g
    return dx


SQUARE = normal(3, 3, seed=5)


@pytest.mark.parametrize(
    ("forward", "rule", "name"),
    [
        (softmax, lambda g, out, x: g * out * (1 - out), "diagonal"),
        (softmax, lambda g, out, x: g * (out - out**2), "diagonal"),
        (softmax, lambda g, out, x: out * (g - (g * out).sum()), "samples mixed"),
        (
            lambda x: np.tanh(x @ SQUARE),
            lambda g, out, x: g * (1 - out**2) @ SQUARE,
            "transposition",
        ),
        (lambda x: (x**2).sum(1).mean(), lambda g, out, x: 2 * g * x, "times the batch size"),
        (lambda x: x.sum(0), lambda g, out, x: g / len(x) + 0 * x, "divided by the batch size"),
        (lambda x: x**3, lambda g, out, x: 0.75 * g * x**2, "factor"),
        (lambda x: x[[0, 0, 2]], take_rule, "overwriting"),
        (
            lambda x: x * np.random.rand(4, 3),
            lambda g, out, x: g * np.random.rand(4, 3),
            "wrong call",
        ),
        (lambda x: np.log(x**2 + 1e-6), lambda g, out, x: 2 * g / x, "hair"),
    ],
)
def test_a_rule_gets_the_names_that_a_layer_does(forward, rule, name):
    (culprit,) = check(ag.primitive(forward, rule), 1 + abs(normal(4, 3))).culprits
    assert culprit.mistake == name


def test_a_rule_that_reads_the_latest_calls_cache_is_blamed():
    kept = {}
    op = ag.primitive(
        lambda x: kept.update(x=x) or np.sin(x), lambda g, out, x: g * np.cos(kept["x"])
    )
    assert check(op, normal(3))
    (culprit,) = check(lambda x: op(op(x)), normal(3)).culprits
    assert culprit.mistake == "wrong call"


def test_the_report_points_at_the_rule():
    op = ag.primitive(lambda x: x[[0, 0, 2]], take_rule)
    direct, within = (
        ag.gradcheck(op, normal(3), raise_exception=False),
        check(lambda x: op(x) * 2, normal(3)),
    )
    assert direct.culprits[0].source.code == "dx[[0, 0, 2]] = g" and "called at" not in str(direct)
    assert within.culprits[0].definition == direct.culprits[0].source
    assert "called at" in str(within)


def test_an_error_in_a_rule_names_the_op_and_the_shapes():
    op = ag.primitive(np.matmul, lambda g, out, a, b: g @ b, None, name="product")
    with pytest.raises(ValueError, match="matmul") as caught:
        op(ag.Tensor(normal(2, 3), requires_grad=True), normal(3, 4)).sum().backward()
    assert "input 0 of product, with g of shape (2, 4)" in str(caught.value)
    assert "(2, 3), (3, 4)" in str(caught.value)


class Lazy:
    def forward(self, x):
        return x * x

    def backward(self, dout):
        return 0 * dout


def test_a_backward_pass_that_gradcheck_would_not_call_leads_to_check_layer():
    layer = Lazy()
    for report in (check(layer.forward, normal(3)), check(layer, normal(3))):
        assert report.verdict == "inconclusive" and "check_layer" in report.reason
    assert "check_layer" in str(check(lambda x: layer.forward(x).sum(), normal(3)))
    with pytest.raises(ag.ShapeError, match="check_layer"):
        ag.check_gradient(layer.forward, layer.backward, normal(2, 3))


def test_a_function_may_read_its_argument_where_it_lies():
    weights = normal(2, 3)
    before = weights.copy()

    def loss():
        return np.sin(weights).sum()

    np.testing.assert_allclose(ag.numerical_gradient(lambda W: loss(), weights), np.cos(before))
    ag.check_gradient(lambda W: loss(), np.cos(before), weights)
    np.testing.assert_array_equal(weights, before)
    assert "ignores its arguments" in check(lambda W: loss(), weights).reason
    with pytest.raises(ValueError, match="ignores its argument W"):
        ag.numerical_gradient(lambda W: loss(), weights.astype("f"))


def test_a_function_that_uses_its_argument_sees_the_original_unmoved():
    start = normal(3)
    np.testing.assert_allclose(ag.numerical_gradient(lambda w: (w - start).sum(), start), 1)
