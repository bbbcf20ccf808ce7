"""A state that has lost a part is refused, as it would resume to another result."""

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn, optim


def step(optimizer):
    optimizer.zero_grad()
    (weight,) = optimizer.parameters()
    (weight**3).sum().backward()
    optimizer.step()


def stepped(kind, **settings):
    optimizer = kind([nn.Parameter(np.array([1.0, 2.0]))], lr=0.01, **settings)
    step(optimizer)
    step(optimizer)
    return optimizer


@pytest.mark.parametrize(
    ("kind", "settings", "name"),
    [
        (optim.Adam, {}, "exp_avg"),
        (optim.Adam, {}, "step"),
        (optim.AdamW, {"amsgrad": True}, "exp_avg_sq"),
        (optim.RMSprop, {"centered": True}, "square_avg"),
        (optim.Adagrad, {}, "sum"),
        (optim.Adagrad, {"lr_decay": 0.1}, "step"),
    ],
)
def test_a_missing_entry_is_named_and_nothing_changes(kind, settings, name):
    optimizer = stepped(kind, **settings)
    state = optimizer.state_dict()
    step(optimizer)
    before = optimizer.state_dict()
    del state["state"][0][name]
    with pytest.raises(ag.StateError, match=f"parameter 0 lacks .'{name}'"):
        optimizer.load_state_dict(state)
    np.testing.assert_equal(optimizer.state_dict(), before)


def test_numbers_that_json_made_strings_are_refused():
    optimizer = stepped(optim.Adam)
    state = optimizer.state_dict()
    state["state"] = {"0": state["state"][0]}
    with pytest.raises(ag.StateError, match=r"entries for \['0'\]"):
        optimizer.load_state_dict(state)


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        (optim.SGD, {"momentum": 0.9}),
        (optim.Adam, {"amsgrad": True}),
        (optim.RMSprop, {"centered": True}),
    ],
)
def test_a_setting_that_was_just_switched_on_resumes(kind, setting):
    unbroken, resumed = stepped(kind), stepped(kind)
    unbroken.param_groups[0].update(setting)
    resumed.load_state_dict(unbroken.state_dict())
    for optimizer in (unbroken, resumed) * 2:
        step(optimizer)
    assert resumed.parameters()[0].tolist() == unbroken.parameters()[0].tolist()
