"""`inplace=True` changes the input Tensor, and every gradient stays right."""

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F
from tests.nn.peer import assert_same_function, normal

ACTIVATIONS = ["ReLU", "ReLU6", "LeakyReLU", "ELU", "SELU", "SiLU", "Mish"]
VIEWS = {
    "itself": lambda y: y,
    "a slice": lambda y: y[1:, ::2],
    "turned and reshaped": lambda y: y.reshape(2, 6).T[None],
    "turned": lambda y: y.reshape(3, 2, 2).swapaxes(0, 2),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_edits_its_input_as_pytorchs_does(torch, name, view):
    def edit(nn, x):
        part = VIEWS[view](base := x * 4)
        assert getattr(nn, name)(inplace=True)(part) is part
        return base, part

    assert_same_function(torch, lambda x: edit(nn, x), lambda x: edit(torch.nn, x), normal(3, 4))


@pytest.mark.parametrize("drop", [F.dropout, F.dropout2d])
def test_dropout_edits_its_input(drop):
    x = ag.Tensor(np.ones((4, 8, 2, 2)), True)
    y = x * 1
    assert drop(y, inplace=True) is y
    y.sum().backward()
    assert np.unique(y.numpy()).tolist() == [0, 2] and (x.grad == y).all()


def test_an_earlier_use_of_the_input_keeps_its_gradient():
    x = ag.Tensor([-1.0, 2.0], True)
    y = x * 1
    before = y**2
    F.relu(y, inplace=True)
    (before + y).sum().backward()
    assert x.grad.tolist() == [-2, 5]


def test_a_leaf_that_requires_grad_is_refused():
    with pytest.raises(ag.GraphError, match="Editing a leaf"):
        F.relu(ag.Tensor([-1.0], True), inplace=True)


def test_an_array_is_left_alone():
    x = np.float32([-1, 2])
    assert F.relu(x, inplace=True).tolist() == [0, 2] and x.tolist() == [-1, 2]


@pytest.mark.parametrize("as_given", [np.array, ag.Tensor])
@pytest.mark.parametrize("batch_size", [2, 8])
def test_training_leaves_the_data_alone(as_given, batch_size):
    model = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(3, 1))
    values, y = normal(4, 3, dtype=np.float32), normal(4, 1)
    x, optimizer = as_given(values), ag.optim.SGD(model.parameters(), 0.1)
    ag.fit(model, optimizer, F.mse_loss, (x, y), 1, batch_size, shuffle=False, progress=False)
    ag.predict(model, x, batch_size=batch_size)
    assert x.tolist() == values.tolist()


@pytest.mark.parametrize(
    "layer",
    [nn.Upsample(scale_factor=1), nn.ZeroPad2d(0), nn.ReflectionPad2d(0), nn.PixelShuffle(1)],
)
def test_a_layer_that_changes_nothing_still_shields_its_input(layer):
    x = ag.Tensor(-np.ones((1, 1, 2, 2)))
    F.relu(layer(x), inplace=True)
    assert (x == -1).all()


@pytest.mark.parametrize("view", ["itself", "turned"])
def test_a_tensor_that_is_overwritten_by_a_constant_passes_no_gradient_on(view):
    x = ag.Tensor(np.ones((3, 4)), True)
    part = VIEWS[view](y := x * 2)
    part[...] = ag.Tensor(np.zeros(part.shape))
    (y + x).sum().backward()
    assert (x.grad == 1).all()
