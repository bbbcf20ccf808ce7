"""Ops with several outputs and with residuals."""

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn.checks import AnomalyError
from tests.checks.helpers import blamed, check, normal
from tests.ops.rows import op_named, other_rules


def pair(slip=1.0, hide=lambda x: x):
    """(a * b, sum(sin(b))), whose rule for b has `slip` in the share of the second output."""
    return ag.primitive(
        lambda a, b: (a * b, np.sin(b).sum()),
        lambda g, out, a, b: g[0] * b,
        lambda g, out, a, b: g[0] * a + slip * g[1] * np.cos(hide(b)),
        name="pair",
        outputs=2,
    )


def both(op):
    def function(a, b):
        product, total = op(a, b)
        return np.tanh(product) * total

    return function


A, B = normal(3), normal(3, seed=1)


def test_right_rules_pass_at_order_two():
    assert check(pair(), A, B, order=2)
    assert check(both(pair()), A, B, order=2)


def test_the_wrong_rule_is_named_with_its_line_and_output():
    (culprit,) = (report := check(both(pair(1.5)), A, B)).culprits
    assert (culprit.op, culprit.argument, culprit.output) == ("pair", 1, 1)
    assert culprit.source.code == "product, total = op(a, b)"
    assert culprit.worst.output_element == ()
    assert culprit.worst.numerical == pytest.approx(np.cos(B[culprit.worst.element]))
    assert [row.verdict for row in report.rows] == ["pass", "fail"]
    assert "d output 1 / d input[" in str(report)
    assert report.draw().dot != ag.viz.draw(report.output).dot


def test_only_the_outputs_that_are_used_count():
    wrong = pair(1.5)
    assert check(lambda a, b: np.exp(wrong(a, b)[0]), A, B)
    assert blamed(check(lambda a, b: np.exp(wrong(a, b)[1]), A, B)) == ["pair"]


def test_a_rule_that_leaves_the_graph_is_named_at_order_two():
    function = both(pair(hide=ag.core.constant))
    assert check(function, A, B)
    report = check(function, A, B, order=2)
    assert blamed(report) == ["pair"]
    assert report.culprits[0].source.code == "product, total = op(a, b)"


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (2, "fail")])
def test_residuals_and_integer_outputs_are_not_differentiated(factor, verdict):
    op = ag.primitive(
        lambda x: (np.sin(x), x.argmax(), np.cos(x)),
        lambda g, out, x: factor * g[0] * out[2],
        outputs=2,
        residuals=1,
    )
    assert check(lambda x: np.exp(op(x)[0]), [1.0, 1.0, 0.5]).verdict == verdict


def test_a_cut_is_followed_into_and_out_of_such_an_op():
    op = pair()
    cut = check(lambda a: both(op)(a, np.exp(a).detach()), A).cut
    assert (cut.op, cut.argument) == ("pair", 1) and cut.origin.startswith("exp at")
    cut = check(lambda a, b: a * op(a, b)[1].detach(), A, B).cut
    assert (cut.op, cut.argument) == ("multiply", 1) and cut.origin.startswith("pair at")


root_and_log = ag.primitive(
    lambda x: (np.sqrt(x), np.log(x + 1)),
    lambda g, out, x: g[0] / (2 * out[0]) + g[1] / (x + 1),
    name="root_and_log",
    outputs=2,
    elementwise=True,
)


@pytest.mark.parametrize(
    ("function", "x", "op", "phase"),
    [
        (lambda x: root_and_log(x)[0] * 2, [-0.5, 1], "root_and_log", "forward"),
        (lambda x: root_and_log(x)[0], [0, 1], "root_and_log", "backward"),
        (lambda x: root_and_log(np.log(x))[1], [-1, 2], "log", "forward"),
        (lambda x: np.cbrt(root_and_log(x)[0] - 1), [1, 2], "cbrt", "backward"),
    ],
)
def test_an_anomaly_is_followed_through_such_an_op(function, x, op, phase):
    with pytest.raises(AnomalyError) as caught, ag.detect_anomaly():
        function(ag.Tensor(x, requires_grad=True)).sum().backward()
    assert (caught.value.op, caught.value.phase) == (op, phase)
    assert caught.value.source == (__file__, function.__code__.co_firstlineno)


def test_a_nan_that_is_dropped_raises_nothing():
    x = ag.Tensor([-0.5, 4], requires_grad=True)
    with ag.detect_anomaly():
        root_and_log(x)[0][1].backward()
    assert x.grad.tolist() == [0, 0.25]


def test_the_rounding_that_batch_norm_carries_along_is_not_a_cut():
    def function(x):
        return ag.nn.functional.batch_norm(x, None, None, training=True).sum()

    assert check(function, normal(9)[3:].reshape(3, 2))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("slogdet", lambda a: np.linalg.slogdet(a).logabsdet),
        ("batch_norm", lambda a: ag.nn.functional.batch_norm(a, None, None, training=True)),
    ],
)
def test_built_in_ops_with_several_outputs(name, function):
    a = normal(3, 3)
    assert check(function, a, order=2)
    (rule,) = (op := op_named(name)).rules

    def doubled(*args, **settings):
        shares = rule(*args, **settings)
        return [2 * share for share in shares] if op.joint else 2 * shares

    with other_rules(op, [doubled]):
        assert blamed(check(function, a)) == [name]
