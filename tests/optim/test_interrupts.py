"""After Ctrl-C at any moment, a step or a load has happened wholly or not at all."""

import contextlib
import inspect
import itertools
import sys

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.kernels.sizes import LARGE_ARRAY


@contextlib.contextmanager
def interrupted_at(moment):
    """Raise where Python would: as one of the library's functions starts, or a call in it ends."""
    moments = itertools.count()

    def profile(frame, event, _):
        # An exception in a generator that is being dropped would be ignored.
        if event not in ("call", "c_return") or frame.f_code.co_flags & inspect.CO_GENERATOR:
            return
        if (
            frame.f_globals.get("__name__", "").startswith("autograd_nn")
            and next(moments) == moment
        ):
            raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(None)


def assert_all_or_nothing(reset, act, look):
    for _ in range(3):
        reset()
        before = look()
        act()
    after, seen = look(), []
    assert before != after
    for moment in itertools.count():
        reset()
        try:
            with interrupted_at(moment):
                act()
            break
        except KeyboardInterrupt:
            seen.append(look())
            assert seen[-1] in (before, after), moment
    assert len(seen) > 5


def held_by(optimizer):
    state = optimizer.state_dict()
    moments = {n: [np.ravel(x)[0] for x in own.values()] for n, own in state["state"].items()}
    weights = [p.item(0) for group in optimizer.param_groups for p in group["params"]]
    return weights, moments, state["param_groups"]


def two_groups(shape):
    a, b = (ag.Tensor(np.ones(own), requires_grad=True) for own in (2, shape))
    return a, b, optim.Adam([{"params": [a]}, {"params": [b], "lr": 0.5}])


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("shape", [(), 3, LARGE_ARRAY])
def test_a_step(shape, compiled):
    a, b, optimizer = two_groups(shape)

    def step():
        (a.sum() + b.sum()).backward()
        optimizer.step()

    def reset():
        optimizer.zero_grad()
        optimizer.state.clear()
        a.data, b.data = np.ones(2), np.ones(shape)

    act = ag.compile(step, at_once=True) if compiled else step
    assert_all_or_nothing(reset, act, lambda: held_by(optimizer))


def test_loading_an_optimizer():
    a, b, optimizer = two_groups(3)
    schedule = optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    fresh = optimizer.state_dict()
    (a.sum() + b.sum()).backward()
    optimizer.step()
    schedule.step()
    used = optimizer.state_dict()
    load = optimizer.load_state_dict
    assert_all_or_nothing(lambda: load(fresh), lambda: load(used), lambda: held_by(optimizer))


def test_stepping_and_loading_a_schedule():
    schedule = optim.lr_scheduler.ExponentialLR(two_groups(3)[2], 0.5)
    first, load = schedule.state_dict(), schedule.load_state_dict
    schedule.step()
    second = schedule.state_dict()
    for act in (schedule.step, lambda: load(second)):
        assert_all_or_nothing(lambda: load(first), act, schedule.state_dict)


def test_loading_a_model():
    model, old, new = nn.Linear(2, 2), nn.Linear(2, 2).state_dict(), nn.Linear(2, 2).state_dict()
    assert_all_or_nothing(
        lambda: model.load_state_dict(old),
        lambda: model.load_state_dict(new),
        lambda: [p.tolist() for p in model.parameters()],
    )
