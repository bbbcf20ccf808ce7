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
