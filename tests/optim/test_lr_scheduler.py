import json

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.optim import lr_scheduler

SCHEDULES = {
    "step": lambda s, o: [s.StepLR(o, np.int64(3), 0.5)],
    "milestones": lambda s, o: [s.MultiStepLR(o, [0, 2, 2, 9])],
    "exponential": lambda s, o: [s.ExponentialLR(o, 0.9)],
    "cosine": lambda s, o: [s.CosineAnnealingLR(o, 5, 0.01)],
    "linear": lambda s, o: [s.LinearLR(o)],
    "linear to zero": lambda s, o: [s.LinearLR(o, 1, 0, 7)],
    "lambda": lambda s, o: [s.LambdaLR(o, [lambda t: 1 / (t + 2), lambda t: t])],
    "warm-up": lambda s, o: [
        s.SequentialLR(o, [s.LinearLR(o, 0.1, total_iters=3), s.CosineAnnealingLR(o, 12)], [3])
    ],
    "three in turn": lambda s, o: [
        s.SequentialLR(o, [s.ExponentialLR(o, 0.5), s.LinearLR(o), s.StepLR(o, 2)], [2, 9])
    ],
    "two at once": lambda s, o: [s.LinearLR(o), s.CosineAnnealingLR(o, 20)],
}


def sgd(optim=optim, parameter=lambda: nn.Parameter([0.0])):
    return optim.SGD([{"params": [parameter()]}, {"params": [parameter()], "lr": 0.3}], lr=1.0)


def rates(optimizer, schedules, steps):
    found = []
    for _ in range(steps):
        found.append([group["lr"] for group in optimizer.param_groups])
        optimizer.step()
        for schedule in schedules:
            schedule.step()
    return found


@pytest.mark.parametrize("name", SCHEDULES)
def test_rates_match_pytorch(torch, name):
    ours, theirs = sgd(), sgd(torch.optim, lambda: torch.zeros(1))
    found = rates(ours, SCHEDULES[name](lr_scheduler, ours), 18)
    expected = rates(theirs, SCHEDULES[name](torch.optim.lr_scheduler, theirs), 18)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("stop", [1, 5])
@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_continues_exactly_from_json(name, stop):
    first, second = sgd(), sgd()
    running, resumed = (SCHEDULES[name](lr_scheduler, o) for o in (first, second))
    rates(first, running, stop)
    for source, target in zip(running, resumed, strict=True):
        target.load_state_dict(json.loads(json.dumps(source.state_dict())))
    assert rates(second, resumed, 10) == rates(first, running, 10)


def test_another_schedules_state_is_refused_and_changes_nothing():
    schedule = lr_scheduler.StepLR(sgd(), 2)
    before = schedule.state_dict()
    with pytest.raises(ag.StateError, match="step_size"):
        schedule.load_state_dict(lr_scheduler.ExponentialLR(sgd(), 0.5).state_dict())
    assert schedule.state_dict() == before


@pytest.mark.parametrize(
    ("words", "mistake"),
    [
        ("step_size must be a number of steps", lambda s, o: s.StepLR(o, 0.5)),
        ("gamma must be 0 or more", lambda s, o: s.ExponentialLR(o, -1)),
        ("start_factor must be above 0", lambda s, o: s.LinearLR(o, 0)),
        ("1 functions for 2 groups", lambda s, o: s.LambdaLR(o, [abs])),
        ("need 0 milestones", lambda s, o: s.SequentialLR(o, [s.LinearLR(o)], [2])),
        ("its own optimizer", lambda s, o: s.SequentialLR(o, [s.LinearLR(sgd())], [])),
    ],
)
def test_a_mistake_is_explained(words, mistake):
    with pytest.raises(ValueError, match=words):
        mistake(lr_scheduler, sgd())
