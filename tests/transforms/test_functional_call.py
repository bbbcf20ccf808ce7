"""A module as a function of its weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F

rng = np.random.default_rng(0)


def test_gradients_go_to_the_given_tensors_and_the_module_is_left_alone():
    model, x = nn.Linear(3, 2), rng.normal(size=(4, 3))
    own, before = model.weight, model.weight.numpy()
    w = ag.Tensor(np.ones((2, 3)), requires_grad=True)
    nn.functional_call(model, {"weight": w}, (x,)).sum().backward()
    assert_allclose(w.grad, [x.sum(0)] * 2)
    assert (model.weight is own, own.grad, own.dtype, own.is_leaf) == (True, None, np.float32, True)
    assert_allclose(own.numpy(), before)
    assert model.bias.grad.tolist() == [4, 4]


def test_given_buffers_get_the_updates():
    norm, x = nn.BatchNorm1d(2), np.array([[0.0, 2.0], [2.0, 4.0]])
    buffers = {name: value.copy() for name, value in norm.named_buffers()}
    nn.functional_call(norm, (dict(norm.named_parameters()), buffers), x, strict=True)
    assert_allclose(buffers["running_mean"], [0.1, 0.3], 1e-6)
    assert (buffers["num_batches_tracked"].item(), norm.num_batches_tracked.item()) == (1, 0)
    assert norm.running_mean.tolist() == [0, 0]


class Tied(nn.Module):
    def __init__(self):
        self.a = self.b = nn.Parameter([1.0, 2.0])
        self.c = nn.Parameter([0.0, 0.0])

    def forward(self, fail=False):
        if fail:
            raise KeyError
        return self.a * self.b, self.a, self.c[:1]


def test_ties_swaps_and_results_that_are_weights():
    model = Tied()
    product, a, head = nn.functional_call(model, {"b": model.c + 3, "c": model.a})
    assert (product.tolist(), a.tolist(), head.tolist()) == ([9, 9], [3, 3], [1])
    with pytest.raises(KeyError):
        nn.functional_call(model, {"a": [5.0, 5.0]}, kwargs={"fail": True})
    assert (model.a.tolist(), model.a.requires_grad) == ([1, 2], True)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"d": [0, 0]}, "no parameter or buffer 'd'"),
        ({"a": [0.0]}, r"\(2,\).*\(1,\)"),
        ({"a": [0, 0], "b": [1, 1]}, "one tensor"),
        ({"a": [0, 0]}, r"also needs \['c'\]"),
    ],
)
def test_mistakes_are_named(values, words):
    with pytest.raises(ValueError, match=words):
        nn.functional_call(Tied(), values, strict=True)


def test_per_sample_gradients_match_pytorchs(torch, no_loop):
    def layers(nn):
        stages = nn.Conv2d(1, 3, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(27, 4)
        return nn.Sequential(*stages)

    model, peer = layers(nn), layers(torch.nn)
    x, y = rng.normal(size=(5, 1, 8, 8)).astype("f"), rng.integers(4, size=5)
    weights = {name: p.numpy() for name, p in model.named_parameters()}

    def loss(weights, x, y):
        return F.cross_entropy(nn.functional_call(model, weights, x[None]), y[None])

    def peers_loss(weights, x, y):
        logits = torch.func.functional_call(peer, weights, x[None])
        return torch.nn.functional.cross_entropy(logits, y[None])

    found = ag.vmap(ag.grad(loss), (None, 0, 0))(weights, x, y)
    given = {name: torch.tensor(value) for name, value in weights.items()}
    each = torch.func.vmap(torch.func.grad(peers_loss), (None, 0, 0))
    for name, expected in each(given, torch.tensor(x), torch.tensor(y)).items():
        assert_allclose(found[name], expected, atol=1e-6, strict=True)


def test_an_ensemble_of_stacked_weights(no_loop):
    models, x = [nn.MLP([3, 5, 2]) for _ in range(4)], rng.normal(size=(6, 3))
    states = [model.state_dict() for model in models]
    stacked = {key: np.stack([state[key] for state in states]) for key in states[0]}
    found = ag.vmap(lambda weights: nn.functional_call(models[0], weights, x))(stacked)
    assert_allclose(found, [model(x).numpy() for model in models], atol=1e-6)


def test_a_parameter_that_is_passed_as_an_argument_keeps_its_own_value():
    class Distance(nn.Module):
        def __init__(self):
            self.w = nn.Parameter(np.ones(2))

        def forward(self, anchor):
            return ((self.w - anchor) ** 2).sum()

    model = Distance()
    distance = nn.functional_call(model, {"w": np.full(2, 3.0)}, (model.w[:],))
    distance.backward()
    assert (distance.item(), model.w.grad.tolist()) == (8, [-4, -4])


@pytest.mark.parametrize("kind", [ag.Tensor, np.array])
def test_a_buffer_that_is_assigned_anew_goes_to_the_given_one(kind):
    class Total(nn.Module):
        def __init__(self):
            self.register_buffer("total", np.zeros(2))

        def forward(self, x):
            self.total = self.total + x
            return self.total

    model, given = Total(), kind([10.0, 10.0])
    assert nn.functional_call(model, {"total": given}, np.ones(2)).tolist() == [11, 11]
    assert (model.total.tolist(), given.tolist()) == ([0, 0], [11, 11])
