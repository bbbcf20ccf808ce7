"""What is given to a module as a weight is trained and saved, or refused."""

import copy
import dataclasses
import functools
import pickle

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn.module import evaluating

X = np.array([[1.0, 2.0], [3.0, 5.0]], np.float32)


def leaf():
    return ag.Tensor([1.0, 2.0], requires_grad=True)


@pytest.mark.parametrize("value", [np.ones(2), ag.Tensor([1.0, 1.0]), leaf(), [1.0, 1.0], 0.0])
def test_only_a_parameter_can_take_a_parameters_place(value):
    registered = nn.Module()
    registered.register_parameter("bias", None)
    for layer in (nn.Linear(2, 2), nn.Linear(2, 2, bias=False), nn.LayerNorm(2), registered):
        before = layer.bias
        with pytest.raises(TypeError, match=r"\.data.*Parameter"):
            layer.bias = value
        assert layer.bias is before
        layer.bias = nn.Parameter([3, 4])
        with ag.no_grad():
            layer.bias *= 2
        assert layer.state_dict()["bias"].tolist() == [6, 8]
        layer.bias = None


def test_an_array_that_is_assigned_to_a_buffer_is_updated_and_saved():
    layer = nn.BatchNorm1d(2, momentum=0.5)
    layer.running_mean = np.array([10, 20], np.float32)
    layer.num_batches_tracked = 4
    layer(X)
    assert layer.state_dict()["running_mean"].tolist() == [6, 11.75]
    assert layer.state_dict()["num_batches_tracked"].item() == 5


class Built(nn.Module):
    def __init__(self, build):
        self.items = []
        self.build(build)

    def build(self, build):
        build(self)


@pytest.mark.parametrize(
    "build",
    [
        lambda m: setattr(m, "w", leaf()),
        lambda m: setattr(m, "w", nn.Parameter([1.0]) * 0.01),
        lambda m: setattr(m, "w", {"a": [(leaf(),)]}),
        lambda m: m.items.append(leaf()),
        lambda m: m.register_buffer("w", leaf()),
    ],
)
def test_a_weight_that_is_no_parameter_is_refused(build):
    with pytest.raises(TypeError, match=r"Built\.(w|w\.a\.0\.0|items\.0) is .*nn\.Parameter"):
        Built(build)


def test_so_is_one_from_outside_or_in_a_dataclass():
    @dataclasses.dataclass(eq=False)
    class Scale(nn.Module):
        w: ag.Tensor

    with pytest.raises(TypeError, match="Parameter"):
        Scale(leaf())
    with pytest.raises(TypeError, match="Parameter"):
        nn.Sequential().temperature = leaf()


def test_passing_values_may_be_kept():
    class Keeps(nn.Module):
        def __init__(self, w):
            self.w = w

        def forward(self, x):
            self.x, self.outputs = x, [x * self.w]
            return self.outputs[0].sum()

    layer = Keeps(ag.Tensor(2.0))
    assert layer(leaf()).item() == layer.forward(leaf()).item() == 6
    assert not list(layer.parameters())
    assert ag.grad(lambda w: Keeps(w)(X))(1.0) == 11


def network():
    return nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))


def test_a_compiled_module_is_trained_saved_and_switched():
    plain = nn.Sequential(network(), nn.Linear(2, 1)).astype(np.float64)
    model = copy.deepcopy(plain)
    body = model[0]
    model[0] = ag.compile(body, at_once=True)
    for each in (plain, model):
        optimizer = optim.SGD(each.parameters(), 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            (each(X) ** 2).sum().backward()
            optimizer.step()
    assert list(model.state_dict()) == list(plain.state_dict())
    for key, value in plain.state_dict().items():
        np.testing.assert_allclose(model.state_dict()[key], value, atol=1e-12)
    assert "kernel" in model[0].explain()
    assert (repr(model), model[0][1]) == (repr(plain), body[1])
    with evaluating(body):
        assert not model[0].training
    model.eval()
    assert [module.training for module in body.modules()] == [False] * 3


def test_a_reference_back_to_the_plain_module_adds_no_keys():
    model = nn.Linear(1, 1)
    model.part = nn.Identity()
    model.part.owner = model
    for twin in (ag.compile(model), pickle.loads(pickle.dumps(ag.compile(model)))):
        assert list(twin.state_dict()) == ["weight", "bias"]


def with_compiled_forward(model, wrap=lambda forward: forward):
    model.forward = ag.compile(wrap(model.forward))
    return model


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize(
    "compile",
    [
        ag.compile,
        lambda model: nn.Sequential(ag.compile(model)),
        with_compiled_forward,
        lambda model: with_compiled_forward(model, functools.partial),
    ],
)
def test_a_copy_of_a_compiled_module_uses_its_own_weights(compile, duplicate):
    model = compile(nn.Linear(2, 1, bias=False))
    next(model.parameters()).data = [[1, 1]]
    model(X)
    twin = duplicate(model)
    next(twin.parameters()).data = [[2, 0]]
    for _ in range(3):
        assert (model(X).tolist(), twin(X).tolist()) == ([[3], [8]], [[2], [6]])


class Remembers(nn.Module):
    def __init__(self):
        self.weight = nn.Parameter([1.0, 2.0])

    def forward(self, x):
        self.latest = x * self.weight
        return self.latest.sum()


def remember_outside_forward(layer, x):
    layer.latest = x * layer.weight
    return layer.latest.sum()


@pytest.mark.parametrize(
    "call",
    [
        lambda layer: ag.checkpoint(layer)(X),
        lambda layer: ag.checkpoint(remember_outside_forward)(layer, X),
        lambda layer: ag.vmap(layer)(X).sum(),
        lambda layer: ag.vmap(remember_outside_forward, (None, 0))(layer, X).sum(),
        lambda layer: nn.functional_call(layer, {"weight": leaf()}, X),
    ],
)
def test_passing_values_may_be_kept_under_a_transform(call):
    assert call(Remembers()).item() == 18
    with pytest.raises(TypeError, match="Parameter"):
        remember_outside_forward(Remembers(), X)
