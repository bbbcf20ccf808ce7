"""An optimizer's state and rates mean after a load or a change what they meant before."""

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.optim import lr_scheduler as schedules


def test_a_set_of_parameters_is_refused():
    chosen = set(nn.Linear(2, 2).parameters())
    for params in (chosen, frozenset(chosen), [{"params": chosen}]):
        with pytest.raises(TypeError, match="Give a list"):
            optim.Adam(params)


@pytest.mark.parametrize("compile", [lambda f: f, ag.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize(
    ("theirs", "options", "steps", "ours"),
    [
        ("Adam", {"weight_decay": 0.5, "decoupled_weight_decay": True}, 2, "Adam"),
        ("AdamW", {"weight_decay": 0.5}, 2, "Adam"),
        ("Adam", {"weight_decay": 0.5}, 2, "AdamW"),
        ("Adagrad", {"initial_accumulator_value": 3.0}, 0, "Adagrad"),
    ],
)
def test_training_goes_on_as_pytorch_would(theirs, options, steps, ours, compile):
    torch = pytest.importorskip("torch")

    def step(w, optimizer):
        optimizer.zero_grad()
        (w * w * w).sum().backward()
        optimizer.step()

    v = torch.tensor([1.0, 2.0], dtype=torch.float64, requires_grad=True)
    peer = getattr(torch.optim, theirs)([v], lr=0.1, **options)
    for _ in range(steps):
        step(v, peer)
    w = ag.Tensor(v.tolist(), requires_grad=True)
    optimizer, own_step = getattr(optim, ours)([w]), compile(step)
    optimizer.load_state_dict(peer.state_dict())
    for _ in range(3):
        step(v, peer)
        own_step(w, optimizer)
    np.testing.assert_allclose(w.numpy(), v.tolist(), rtol=1e-12)


@pytest.mark.parametrize("kind", ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad"])
def test_maximize_is_refused(kind):
    torch = pytest.importorskip("torch")
    peer = getattr(torch.optim, kind)([torch.ones(1, requires_grad=True)], 0.5, maximize=True)
    w = ag.Tensor([1.0], requires_grad=True)
    optimizer = getattr(optim, kind)([w], 0.25)
    with pytest.raises(ag.StateError, match="maximize"):
        optimizer.load_state_dict(peer.state_dict())
    assert optimizer.param_groups[0]["lr"] == 0.25
    with pytest.raises(ValueError, match="maximize"):
        getattr(optim, kind)([{"params": [w], "maximize": True}])


def test_bfloat16_moments_load():
    torch = pytest.importorskip("torch")
    v = torch.ones(1, dtype=torch.bfloat16, requires_grad=True)
    peer = torch.optim.SGD([v], 0.5, momentum=0.5)
    (v * 3).backward()
    peer.step()
    optimizer = optim.SGD([ag.Tensor([1.0], requires_grad=True)])
    optimizer.load_state_dict(peer.state_dict())
    assert optimizer.state_dict()["state"][0]["momentum_buffer"].tolist() == [3]


def lambda_warm_up(optimizer):
    return schedules.LambdaLR(optimizer, lambda t: min(1, (t + 1) / 4))


def sequential_warm_up(optimizer):
    phases = [schedules.LinearLR(optimizer, 0.25, total_iters=3), schedules.StepLR(optimizer, 9)]
    return schedules.SequentialLR(optimizer, phases, [3])


@pytest.mark.parametrize("warm_up", [lambda_warm_up, sequential_warm_up])
@pytest.mark.parametrize("then", ["nothing", "step", "reload", "not by hand"])
def test_a_new_schedule_starts_from_the_last_rate_set_by_hand(warm_up, then):
    optimizer = optim.SGD(nn.Linear(1, 1).parameters(), lr=1.0)
    old = schedules.ExponentialLR(optimizer, 0.5)
    old.step()
    top = 1.0
    if then != "not by hand":
        top = optimizer.param_groups[0]["lr"] = 0.01
    if then == "step":
        old.step()
    if then == "reload":
        state, optimizer = optimizer.state_dict(), optim.SGD(nn.Linear(1, 1).parameters())
        optimizer.load_state_dict(state)
    schedule = warm_up(optimizer)
    for factor in (0.25, 0.5, 0.75, 1, 1):
        assert schedule.get_last_lr() == [pytest.approx(top * factor)]
        schedule.step()
