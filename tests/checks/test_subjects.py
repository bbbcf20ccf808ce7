"""What can be checked, and that it is left as it was found."""

import random

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F
from autograd_nn.random import generator
from tests.checks.helpers import blamed, check, cube_with, normal


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(np.float32([0.5, 2, 3]))

    def forward(self, x):
        return x * cube_with(2)(self.gain)


def noisy_model():
    return nn.Sequential(
        nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Dropout(0.3), nn.Linear(4, 2)
    )


def everything_about(model):
    tensors = [*model.parameters(), *model.buffers()]
    grads = [None if t.grad is None else t.grad.tolist() for t in tensors]
    streams = generator().bit_generator.state, np.random.get_state()[1:3], random.getstate()
    return [(t.dtype, t.tolist(), t._node) for t in tensors], grads, repr(streams)


def test_a_wrong_parameter_gradient_is_named():
    report = check(nn.Sequential(Scale(), nn.Linear(3, 2)), normal(4, 3))
    assert blamed(report) == ["cube"]
    assert [row.verdict for row in report.rows] == ["pass", "fail", "pass", "pass"]
    assert [row.name for row in report.rows[1:]] == ["0.gain", "1.weight", "1.bias"]
    assert "0.gain" in report.reason


@pytest.mark.parametrize("how", ["module", "closure", "parameters"])
def test_dropout_and_batch_norm_pass_and_are_left_untouched(how):
    model, x = noisy_model(), normal(5, 3).astype(np.float32)
    model(x).sum().backward()
    before = everything_about(model)
    if how == "module":
        report = check(model, x)
    else:
        loss = lambda x: F.cross_entropy(model(x), [0, 1, 1, 0, 1])  # noqa: E731
        report = check(loss, x, parameters=model if how == "parameters" else None)
    assert report, report
    assert len(report.rows) == (1 if how == "closure" else 7)
    assert everything_about(model) == before


def test_an_exception_leaves_the_model_untouched():
    model = noisy_model()
    before = everything_about(model)
    with pytest.raises(ZeroDivisionError):
        check(lambda x: model(x) * (1 / 0), normal(5, 3), parameters=model)
    assert everything_about(model) == before


def test_global_random_draws_are_replayed():
    np.random.seed(1)
    random.seed(1)
    expected = np.random.rand(), random.random()
    np.random.seed(1)
    random.seed(1)
    assert check(lambda x: np.sin(x * np.random.randn(3)) * random.random(), normal(3))
    assert (np.random.rand(), random.random()) == expected


def test_a_convolutional_network_on_kinks_and_ties_passes():
    model = nn.Sequential(
        nn.Conv2d(1, 8, 3, bias=False),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(1352, 10),
    )
    images = np.zeros((2, 1, 28, 28))
    images[..., 8:20, 8:20] = normal(2, 1, 12, 12)
    report = check(model, images)
    assert report, report


def test_a_wrong_parameter_of_a_large_model_is_told_from_the_others():
    model = nn.Sequential(nn.Linear(400, 300), nn.ReLU(), nn.Linear(300, 3), Scale())
    model[0].bias.data[...] = 0
    report = check(model, normal(4, 400) * [[0], [1], [1], [1]])
    assert [row.name for row in report.rows if row.verdict != "pass"] == ["3.gain"]


def test_float32_inside_the_function_is_widened():
    w = ag.Tensor(np.float32([0.1, 0.7]), requires_grad=True)
    assert check(lambda x: np.exp(x.astype(np.float32) * w), normal(2))
    assert w.dtype == np.float32 and w.grad is None


def test_a_leaf_that_the_function_also_closes_over_is_moved_too():
    w = ag.Tensor([1.0, 2.0], requires_grad=True)
    assert blamed(check(lambda _: cube_with(2)(w), w)) == ["cube"]
    assert w.tolist() == [1, 2] and w.grad is None


def test_labels_settings_and_constants_are_passed_on():
    def function(x, labels, mode, power):
        assert mode == "rows"
        return x[labels] ** power

    report = check(function, normal(3), np.array([0, 0, 2]), "rows", 2)
    assert report and [row.name for row in report.rows] == ["x"]
    frozen, free = ag.Tensor([1.0]), ag.Tensor([2.0], requires_grad=True)
    assert [row.name for row in check(lambda a, b: a * b, frozen, free).rows] == ["b"]
    assert [row.name for row in check(lambda a, b: a * b, 1.0, 2.0, argnums=0).rows] == ["a"]


def test_nested_inputs_and_several_outputs():
    def function(p):
        return {"sum": p["w"].sum(), "rest": [cube_with(2)(p["b"][0]), p["w"] * 2]}

    report = check(function, {"w": normal(2), "b": [normal(3)]})
    assert [(r.name, r.verdict) for r in report.rows] == [("p['w']", "pass"), ("p['b'][0]", "fail")]


def test_functions_that_differentiate_or_edit_in_place():
    def edits(x):
        y = x * 2
        y[0] = y[1] * x[2]
        y += 1
        return y

    assert check(edits, normal(3))
    assert check(ag.grad(lambda x: np.sin(x * x).sum()), normal(3))
    assert check(lambda x: ag.gradients(np.sin(x).sum(), [x], create_graph=True), normal(3))
    with ag.no_grad():
        assert blamed(check(cube_with(2), 1.0)) == ["cube"]


def test_an_unused_input_is_noted():
    assert "does not depend on b" in str(check(lambda a, b: a * a, 1.0, 2.0))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ag.gradcheck(3, (1.0,)), TypeError, "function or a Module"),
        (lambda: ag.gradcheck(np.sin, ()), ValueError, "nothing to check"),
        (lambda: ag.gradcheck(np.sin, (1.0,), order=0), ValueError, "order"),
        (lambda: ag.gradcheck(np.sin, (1.0,), argnums=1), ValueError, "argnums"),
        (lambda: ag.gradcheck(lambda x: None, (1.0,)), TypeError, "must return a Tensor"),
        (lambda: ag.gradcheck(np.sin, (1.0,), parameters=[np.ones(2)]), TypeError, "leaves"),
    ],
)
def test_bad_calls_are_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()
