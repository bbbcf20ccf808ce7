"""A failure says which op, line, argument and element, or where the graph was cut."""

import numpy as np
import pytest

import autograd_nn as ag
from tests.checks.helpers import blamed, check, cube_with, normal, relu
from tests.ops.rows import op_named, other_rules


def test_the_culprit_has_its_line_argument_and_element():
    spoiled = np.ones((2, 3))
    spoiled[1, 2] = 1.5
    times = ag.primitive(
        np.multiply, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a * spoiled, name="times"
    )

    def function(x, w):
        return np.tanh(times(x, w)).sum()

    x, w = normal(2, 3), normal(2, 3, seed=1)
    report = check(function, x, w)
    (culprit,) = report.culprits
    assert (culprit.op, culprit.argument, culprit.argument_name) == ("times", 1, "w")
    assert culprit.source.file == __file__
    assert culprit.source.code == "return np.tanh(times(x, w)).sum()"
    assert culprit.worst.element == culprit.worst.output_element == (1, 2)
    assert culprit.worst.claimed == pytest.approx(1.5 * x[1, 2])
    assert culprit.worst.numerical == pytest.approx(x[1, 2])
    assert culprit.hint is None
    assert culprit.node.op is times and culprit.occurrence == 0
    assert [(row.name, row.verdict) for row in report.rows] == [("x", "pass"), ("w", "fail")]


@pytest.mark.parametrize("side", [3, 60])
@pytest.mark.parametrize(
    ("rule", "hint"),
    [
        (lambda g, out, a, b: -g @ b.T, "sign flipped"),
        (lambda g, out, a, b: 0.5 * g @ b.T, "constant factor: 0.5 "),
        (lambda g, out, a, b: 0 * g, "always zero"),
        (lambda g, out, a, b: g @ b, "transposed"),
        (lambda g, out, a, b: b @ g.T, "transposed"),
        (lambda g, out, a, b: g.T @ b.T, "transposed"),
    ],
)
def test_common_slips_get_a_hint(rule, hint, side):
    product = ag.primitive(np.matmul, rule, lambda g, out, a, b: a.T @ g)
    (culprit,) = check(product, normal(side, side), normal(side, side, seed=1)).culprits
    assert hint in culprit.hint
    assert culprit.argument == 0


@pytest.mark.parametrize("on_arrays_only", [False, True])
def test_one_wrong_element_of_many_is_found(on_arrays_only):
    spoiled = np.ones((100, 200))
    spoiled[37, 123] = 1.01

    def rule(g, out, x):
        return np.asarray(g * out * spoiled) if on_arrays_only else g * out * spoiled

    report = check(ag.primitive(np.exp, rule), normal(100, 200))
    assert report.rows[0].method == "random directions"
    assert blamed(report) == ["exp"]
    assert report.culprits[0].worst.element == (37, 123)


def test_a_large_function_with_many_kinks_passes():
    x = np.round(normal(200, 100))
    report = check(lambda x: relu(x).max(axis=1), x)
    assert report, report
    assert {kink.op for kink in report.kinks} == {"relu", "max"}


def test_a_corrupted_built_in_op_is_named():
    with other_rules(op_named("cos"), [lambda g, out, x: g * np.cos(x)]):
        assert blamed(check(lambda x: np.cos(np.exp(x)), normal(3))) == ["cos"]


def test_a_fault_deep_in_a_long_graph_is_named():
    def chain(x):
        for i in range(1200):
            x = cube_with(2)(x) if i == 700 else x * 1.0001
        return x

    assert blamed(check(chain, 0.9)) == ["cube"]


def unrecorded(x):
    with ag.no_grad():
        return np.exp(x)


@pytest.mark.parametrize(
    ("function", "op"),
    [
        (lambda x: x * np.tanh(x).detach(), "multiply"),
        (lambda x: x + x.sum().item(), "add"),
        (lambda x: x * np.sin(x.data), "sin"),
        (lambda x: x - ag.Tensor(x.numpy() ** 2, requires_grad=True), "subtract"),
        (lambda x: x * unrecorded(x), "exp"),
        (lambda x: ag.Tensor(x.numpy() * 2), None),
    ],
)
def test_a_cut_is_told_from_a_wrong_rule(function, op):
    report = check(function, normal(3))
    assert blamed(report) == []
    assert "the graph was cut" in report.reason
    assert report.cut.op == op


def test_a_cut_is_traced_to_its_value_past_harmless_detaches():
    def function(x):
        shifted = np.exp(x - x.max().detach())
        gate = np.tanh(x)
        return shifted / shifted.sum() * gate.detach()

    cut = check(function, normal(3)).cut
    assert (cut.op, cut.argument) == ("multiply", 1)
    assert "gate.detach()" in cut.source.code
    assert cut.origin.startswith("tanh at")


def test_a_cut_in_a_large_function_is_found():
    report = check(lambda x: relu(x * np.sin(x).detach()).sum(), normal(300, 400))
    assert report.verdict == "fail" and report.cut.op == "multiply"


def test_a_detach_that_cancels_passes_even_where_differences_are_blind():
    def logsumexp(x):
        top = x.max().detach()
        return np.log(np.exp(x - top).sum()) + top

    assert check(logsumexp, [60.0, 1.0, 2.0])


def test_the_report_reads_in_a_terminal_and_escapes_its_html():
    cube = ag.primitive(lambda x: x**3, lambda g, out, x: -3 * x**2 * g, name="<script>")
    report = check(lambda x: cube(x), ag.Tensor([1.0, 2.0], requires_grad=True, name="<img>"))
    for part in ("FAIL", "<script>", "<img>", "sign flipped", "claimed -12", "test_blame.py:"):
        assert part in str(report)
    html = report._repr_html_()
    assert "&lt;script&gt;" in html and "<script>" not in html and "<img>" not in html


def test_the_report_draws_its_graph():
    report = check(lambda x: np.sin(cube_with(2)(x)), normal(3))
    assert "cube" in report.draw().dot
    assert report.draw().dot != ag.viz.draw(report.output).dot
