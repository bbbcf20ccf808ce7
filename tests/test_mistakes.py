"""Slips in a training loop get one warning each, and right programs get none."""

import warnings

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F
from tests.compiler.inside import has_replayed

X = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
Y = np.array([0, 1, 2, 2, 1, 0])


def softmax_by_hand(z):
    e = np.exp(z - z.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def looping(loss_of, order="zero backward step"):
    model = nn.Linear(4, 3)
    optimizer = optim.SGD(model.parameters(), lr=0.01)

    def step(x, y):
        loss = loss_of(model(x), y)
        for action in order.split():
            if action == "backward":
                loss.backward(retain_graph=True)
            elif action == "step":
                optimizer.step()
            elif action == "zero":
                optimizer.zero_grad()
            elif action == "clip":
                nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            elif action == "zeros":
                optimizer.zero_grad(set_to_none=False)
            for parameter in model.parameters():
                if action == "fill":
                    parameter.grad[...] = 0
                elif action == "assign":
                    parameter.grad = np.ones(parameter.shape)
        return loss.detach()

    return step


def warnings_of(function, *arguments, calls=12):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(calls):
            function(*arguments)
    return caught


@pytest.mark.parametrize("how", [lambda f: f, ag.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize(
    ("loss_of", "order", "words"),
    [
        (lambda z, y: F.cross_entropy(F.softmax(z, 1), y), "zero backward step", "takes logits"),
        (lambda z, y: F.cross_entropy(softmax_by_hand(z), y), "zero backward step", "takes logits"),
        (lambda z, y: F.cross_entropy(F.softmax(z.T, 0).T, y), "zero backward step", "logits"),
        (lambda z, y: F.nll_loss(F.softmax(z), y), "zero backward step", "log_softmax"),
        (F.cross_entropy, "zero step", "none of the optimizer's parameters"),
        (F.cross_entropy, "backward zero step", "none of the optimizer's parameters"),
        (F.cross_entropy, "backward step", "zero_grad"),
        (F.cross_entropy, "backward clip step", "zero_grad"),
    ],
)
def test_a_slip_gets_one_warning_at_the_users_line(how, loss_of, order, words):
    (warning,) = warnings_of(how(looping(loss_of, order)), X, Y)
    assert warning.category is ag.MistakeWarning
    assert words in str(warning.message)
    assert warning.filename == __file__


@pytest.mark.parametrize("how", [lambda f: f, ag.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize(
    ("loss_of", "order"),
    [
        (F.cross_entropy, "backward step zero"),
        (F.cross_entropy, "zeros backward clip step"),
        (F.cross_entropy, "backward step fill"),
        (F.cross_entropy, "zero backward backward step"),
        (F.cross_entropy, "zero backward step backward"),  # as a GAN's generator does
        (F.cross_entropy, "assign step backward"),
        (lambda z, y: F.nll_loss(F.log_softmax(z), y), "zero backward step"),
        (lambda z, y: F.nll_loss(np.log(softmax_by_hand(z)), y), "zero backward step"),
        (lambda z, y: F.cross_entropy(F.sigmoid(z), y), "zero backward step"),
        (lambda z, y: F.cross_entropy(z * 0 + 1 / 3, y), "zero backward step"),
        (lambda z, y: F.cross_entropy(z, F.softmax(z * 2)), "zero backward step"),
    ],
)
def test_a_right_loop_gets_none(how, loss_of, order):
    assert warnings_of(how(looping(loss_of, order)), X, Y) == []


def test_a_step_that_was_warned_of_is_still_replayed():
    step = ag.compile(looping(lambda z, y: F.cross_entropy(F.softmax(z), y), "backward step"))
    assert len(warnings_of(step, X, Y, calls=20)) == 2
    assert has_replayed(step)


def test_fit_warns_once_of_a_softmax_at_the_end_of_the_model():
    model = nn.Sequential(nn.Linear(4, 3), nn.Softmax(1))
    sgd = optim.SGD(model.parameters(), lr=0.1)
    caught = warnings_of(
        lambda: ag.fit(model, sgd, nn.CrossEntropyLoss(), (X, Y), epochs=3, progress=False), calls=1
    )
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("trains", [False, True])
def test_a_schedule_may_be_previewed_without_gradients(trains):
    model = nn.Linear(4, 3)
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    schedule = optim.lr_scheduler.StepLR(optimizer, 2)

    def step():
        if trains:
            F.cross_entropy(model(X), Y)
        optimizer.step()
        schedule.step()

    assert len(warnings_of(step)) == trains


def test_an_optimizer_of_frozen_parameters_may_step():
    model = nn.Linear(4, 3)
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    model.requires_grad_(False)
    assert warnings_of(optimizer.step) == []


def test_the_gradient_of_a_computed_tensor_is_explained():
    w = ag.Tensor(2.0, requires_grad=True)
    (w * w).backward()
    w = w - 0.1 * w.grad
    (w * w).backward()
    (warning,) = warnings_of(lambda: w.grad)
    assert "no_grad" in str(warning.message)


def test_a_retained_gradient_is_read_in_silence():
    y = ag.Tensor(2.0, requires_grad=True) * 3
    y.retain_grad()
    assert warnings_of(lambda: y.grad) == []
    (y * y).backward()
    assert y.grad == 12
