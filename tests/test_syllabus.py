"""The exact references in docs/syllabus.md, from Saitoh's Deep Learning from Scratch."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F


def variables(*values):
    return [ag.Tensor(value, requires_grad=True) for value in values]


def test_two_layers_of_perceptrons_give_xor():
    x = ag.Tensor([[0, 0], [0, 1], [1, 0], [1, 1]])
    nand_and_or = np.heaviside(x @ [[-0.5, 0.5], [-0.5, 0.5]] + [0.7, -0.2], 0)
    assert np.heaviside(nand_and_or @ [0.5, 0.5] - 0.7, 0).tolist() == [0, 1, 1, 0]


def test_the_bill_for_apples():
    price, count, tax = inputs = variables(100, 2, 1.1)
    total = price * count * tax
    total.backward()
    assert total.item() == pytest.approx(220)
    assert [x.grad.item() for x in inputs] == pytest.approx([2.2, 110, 200])


def test_the_bill_for_apples_and_oranges():
    apple, apples, orange, oranges, tax = inputs = variables(100, 2, 150, 3, 1.1)
    total = (apple * apples + orange * oranges) * tax
    total.backward()
    assert total.item() == pytest.approx(715)
    assert [x.grad.item() for x in inputs] == pytest.approx([2.2, 110, 3.3, 165, 650])


@pytest.mark.parametrize(
    ("loss", "output"),
    [
        (lambda a, t: F.cross_entropy(a, t.argmax(axis=1)), lambda a: softmax(a, axis=1)),
        (F.cross_entropy, lambda a: softmax(a, axis=1)),
        (lambda a, t: F.binary_cross_entropy_with_logits(a, t, reduction="sum") / len(t), expit),
        (F.half_sum_of_squares, lambda a: a),
    ],
    ids=["softmax, labels", "softmax, one-hot", "sigmoid", "identity"],
)
def test_an_output_with_its_own_loss_has_the_gradient_y_minus_t_over_n(loss, output):
    scores = np.random.default_rng(0).normal(0, 3, (5, 4))
    t = np.eye(4)[[0, 3, 3, 1, 2]]
    np.testing.assert_allclose(ag.grad(loss)(scores, t), (output(scores) - t) / 5, atol=1e-15)


def test_the_engine_gives_the_hand_derived_deltas_of_a_sigmoid_network():
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(8, 4)), np.eye(2)[rng.integers(2, size=8)]
    model = nn.MLP([4, 6, 5, 2], "sigmoid", init=None, output_bias=False, dtype=np.float64)
    layers = list(model[::2])
    (F.binary_cross_entropy_with_logits(model(x), t, reduction="sum") / 8).backward()

    outputs = [x]
    for layer in layers:
        bias = 0 if layer.bias is None else layer.bias.numpy()
        outputs.append(expit(outputs[-1] @ layer.weight.numpy().T + bias))
    delta = (outputs.pop() - t) / 8
    for layer, h in zip(layers[::-1], outputs[::-1], strict=True):
        np.testing.assert_allclose(layer.weight.grad, delta.T @ h, atol=1e-15)
        if layer.bias is not None:
            np.testing.assert_allclose(layer.bias.grad, delta.sum(axis=0), atol=1e-15)
        delta = delta @ layer.weight.numpy() * h * (1 - h)


def valley(p):
    return p[0] ** 2 / 20 + p[1] ** 2


@pytest.mark.parametrize(
    ("name", "settings", "end", "decimals"),
    [
        ("SGD", {"lr": 0.95}, (-0.350393, 0.084782), 6),
        ("SGD", {"lr": 0.1, "momentum": 0.9}, (0.896414, 0.088086), 6),
        ("Adagrad", {"lr": 1.5}, (-0.12016, 0), 5),
        ("Adam", {"lr": 0.3}, (0.1360, 0.3182), 4),
    ],
)
def test_thirty_steps_in_the_valley_end_where_the_books_do(name, settings, end, decimals):
    (p,) = variables([-7.0, 2.0])
    optimizer = getattr(optim, name)([p], **settings)
    for _ in range(30):
        optimizer.zero_grad()
        valley(p).backward()
        optimizer.step()
    assert p.tolist() == pytest.approx(end, abs=0.5 * 10**-decimals)


def test_newtons_method_reaches_the_bottom_of_the_valley_in_one_step():
    p = np.array([-7.0, 2.0])
    assert np.linalg.solve(ag.hessian(valley)(p), ag.grad(valley)(p)) == pytest.approx(p)


def test_descent_with_central_differences_follows_the_closed_form():
    p = np.array([-3.0, 4.0])
    for _ in range(100):
        p = p - 0.1 * ag.numerical_gradient(lambda p: (p**2).sum(), p, method="central")
    np.testing.assert_allclose(p, np.array([-3, 4]) * 0.8**100, rtol=1e-6)
