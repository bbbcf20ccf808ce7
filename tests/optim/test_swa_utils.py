import pickle

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.optim import swa_utils
from tests.training.problems import blobs, network, weights

X, Y = blobs()


def halve(averages, latest, count):
    for average, value in zip(averages, latest, strict=True):
        average[...] = (average + value) / 2


KINDS = {
    "mean": lambda utils: {},
    "ema": lambda utils: {"multi_avg_fn": utils.get_ema_multi_avg_fn(0.8)},
    "ema of buffers": lambda utils: {"avg_fn": utils.get_ema_avg_fn(0.8), "use_buffers": True},
    "own": lambda utils: {"avg_fn": lambda a, b, n: (n * a + 2 * b) / (n + 2)},
    "own in place": lambda utils: {"multi_avg_fn": halve},
}


def build(nn, width=8):
    return nn.Sequential(nn.Linear(4, width), nn.BatchNorm1d(width), nn.Linear(width, 3))


def assert_same(ours, theirs, but=None):
    found, expected = ours.state_dict(), theirs.state_dict()
    assert found.keys() == expected.keys()
    for key in found.keys() - {but}:
        np.testing.assert_allclose(found[key].numpy(), expected[key], 1e-4, 1e-6, err_msg=key)


@pytest.mark.parametrize(("kind", "width"), [*[(kind, 8) for kind in KINDS], ("ema", 2000)])
def test_averages_match_pytorch_and_their_state_moves_both_ways(torch, kind, width):
    peer_utils, model, peer = torch.optim.swa_utils, build(nn, width), build(torch.nn, width)
    ours = swa_utils.AveragedModel(model, **KINDS[kind](swa_utils))
    theirs = peer_utils.AveragedModel(peer, **KINDS[kind](peer_utils))
    optimizer = torch.optim.Adam(peer.parameters(), 0.1)
    for step in range(6):
        peer(torch.tensor(X)).square().mean().backward()
        optimizer.step()
        model.load_state_dict(peer.state_dict())
        ours.update_parameters(model)
        theirs.update_parameters(peer)
        if step == 2:
            state = {key: torch.tensor(x.numpy()) for key, x in ours.state_dict().items()}
            ours = swa_utils.AveragedModel(model, **KINDS[kind](swa_utils))
            ours.load_state_dict(theirs.state_dict())
            theirs.load_state_dict(state)
    assert_same(model, peer)
    assert_same(ours, theirs, "module.1.num_batches_tracked" if "buffers" in kind else None)
    assert ours.module[1].num_batches_tracked.item() == 6


def test_update_bn_matches_pytorch(torch):
    model, peer = build(nn).eval(), build(torch.nn)
    peer(torch.tensor(X + 5))
    model.load_state_dict(peer.state_dict())
    swa_utils.update_bn(ag.data.DataLoader((X, Y), 16), model)
    torch.optim.swa_utils.update_bn(torch.tensor(X).split(16), peer)
    assert_same(model, peer)
    assert (model[1].training, model[1].momentum) == (False, 0.1)


@pytest.mark.parametrize("kind", ["mean", "ema"])
@pytest.mark.parametrize(("order", "plans"), [(1, "1 plan"), (-1, "2 plans")])
def test_a_step_with_an_average_and_a_cycle_is_replayed(kind, order, plans):
    def train(compile):
        model = network(batch_norm=True, dtype=float)
        optimizer = optim.Adadelta(model.parameters())
        schedule = optim.lr_scheduler.OneCycleLR(optimizer, 2.0, 12, cycle_momentum=False)
        average = swa_utils.AveragedModel(model, **KINDS[kind](swa_utils))

        @compile
        def step():
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(X), Y).backward()
            for update in [lambda: average.update_parameters(model), optimizer.step][::order]:
                update()

        for _ in range(12):
            step()
            schedule.step()
        return average, step

    (found, step), (expected, _) = train(ag.compile), train(lambda f: f)
    assert_same(found, expected)
    assert f"none of its Python.\n\n{plans} took" in step.explain()


def test_an_average_of_float16_weights_does_not_stall():
    model = nn.Linear(1, 1, dtype=np.float16)
    average = swa_utils.AveragedModel(model, multi_avg_fn=swa_utils.get_ema_multi_avg_fn())
    for value in (1.0, *[1.25] * 20):
        model.bias.data = [value]
        average.update_parameters(model)
    assert average.module.bias.item() == pytest.approx(1.25 - 0.25 * 0.999**20, rel=1e-5)


def test_a_tied_weight_moves_once():
    model = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1))
    model[1].bias = model[0].bias
    average = swa_utils.AveragedModel(model, avg_fn=lambda a, b, n: (a + b) / 2)
    for value in (0.0, 4.0):
        model[0].bias.data = [value]
        average.update_parameters(model)
    assert average.module[1].bias.item() == 2


def test_it_pickles_and_refuses_another_model():
    average = swa_utils.AveragedModel(network(), **KINDS["ema"](swa_utils))
    assert weights(pickle.loads(pickle.dumps(average))) == weights(average)
    with pytest.raises(ag.StateError, match="model that it was made from"):
        average.update_parameters(nn.Linear(4, 8))
