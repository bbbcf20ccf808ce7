import numpy as np
import pytest

import autograd_nn as ag


def gradient(op, *values):
    leaves = [ag.Tensor(value, requires_grad=True) for value in values]
    op(*leaves).sum().backward()
    return [leaf.grad.tolist() for leaf in leaves]


def test_one_rule_serves_every_order_and_broadcasting():
    op = ag.primitive(
        lambda a, b, n: a**n * b,
        lambda g, out, a, b, n: g * n * a ** (n - 1) * b,
        lambda g, out, a, b, n: g * a**n,
    )
    assert gradient(lambda a, b: op(a, b, n=3), [1.0, 2.0], 2.0) == [[6, 24], 9]
    assert ag.grad(ag.grad(lambda a: ag.apply(op, a, 1.0, n=3)))(2.0) == 12
    assert op(np.array([2.0]), 1, n=2).tolist() == [4]


def test_a_buffer_that_the_op_reuses_stays_out_of_the_graph():
    buffer = np.empty(1)
    op = ag.primitive(lambda x: np.exp(x, out=buffer), lambda g, out, x: g * out)
    assert gradient(lambda x: op(x) + op(x * 0 + 5), [0.0]) == [[1]]


def scale_in_place(g, out, x):
    g *= 2
    return g


@pytest.mark.parametrize(
    ("rule", "error", "message"),
    [
        (scale_in_place, ValueError, "read-only"),
        (lambda g, out, x: None, ag.GraphError, "mine returned None"),
        (lambda g, out, x: g[:1], ag.ShapeError, r"mine returned shape \(1,\)"),
        (lambda g, out, x: np.ones((3, 2)), ag.ShapeError, r"mine returned shape \(3, 2\)"),
        (None, ag.GraphError, "mine has no derivative rule"),
    ],
)
def test_a_slip_in_a_rule_is_an_error(rule, error, message):
    with pytest.raises(error, match=message):
        gradient(ag.primitive(np.sin, rule, name="mine"), [1.0, 2.0])


def test_each_input_needs_a_rule():
    with pytest.raises(TypeError, match="1 rule"):
        gradient(ag.primitive(np.add, lambda g, out, a, b: g), 1.0, 2.0)


def test_an_elementwise_op_gives_zero_for_unused_elements():
    root = ag.primitive(lambda x: x**0.5, lambda g, out, x: g / (2 * out), elementwise=True)
    assert gradient(lambda x: root(x)[1:], [0.0, 4.0]) == [[0, 0.25]]
