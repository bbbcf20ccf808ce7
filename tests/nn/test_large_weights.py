"""Building and loading a large model takes little more memory than its weights."""

import tracemalloc

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.random import generator


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("layer", [nn.Embedding, nn.Linear])
def test_a_layer_is_drawn_in_parts(layer):
    assert peak_bytes(lambda: layer(2048, 2048)) < 1.3 * 4 * 2048**2


def test_a_plain_load_writes_into_the_weights():
    model = nn.Linear(512, 512)
    state = {name: x.numpy() for name, x in model.state_dict().items()}
    assert peak_bytes(lambda: model.load_state_dict(state)) < model.weight.nbytes / 8


def test_the_parts_are_what_one_draw_gives():
    rng = np.random.Generator(np.random.PCG64(0))
    embedding, linear = nn.Embedding(600, 500), nn.Linear(400, 700)
    assert type(linear.weight) is nn.Parameter and linear.weight.requires_grad
    assert np.array_equal(embedding.weight.numpy(), rng.normal(size=(600, 500)).astype("f"))
    assert np.array_equal(linear.weight.numpy(), rng.uniform(-0.05, 0.05, (700, 400)).astype("f"))


def test_skip_init_draws_nothing_and_only_while_it_builds():
    before = generator().bit_generator.state
    model = nn.utils.skip_init(lambda: nn.Sequential(nn.Embedding(3, 4), nn.Conv2d(2, 2, 3)))
    assert generator().bit_generator.state == before
    assert not any(x.any() for x in model.parameters())
    assert nn.Linear(2, 2).weight.all()


def test_assign_takes_over_arrays_which_then_stay_as_they_are():
    model = nn.utils.skip_init(nn.Linear, 512, 256)
    stored, weight = np.ones((512, 256), np.float32), model.weight
    state = {"weight": stored.T, "bias": np.arange(256.0)}
    assert peak_bytes(lambda: model.load_state_dict(state, assign=True)) < stored.nbytes / 8
    assert model.weight is weight and np.shares_memory(weight, stored)
    with pytest.raises(ValueError, match="read-only"):
        stored[0] = 2

    model(np.ones(512)).sum().backward()
    optim.SGD(model.parameters(), lr=0.5).step()
    assert (model.weight == 0.5).all() and (stored == 1).all()
    assert model.bias.dtype == np.float32 and model.bias[3] == 2.5


def test_assign_keeps_the_layout_that_the_kernels_like_and_a_plain_load_copies():
    for assign, values in [(True, np.ones((3, 2), "f")), (False, np.ones((3, 2), "f", "F"))]:
        model = nn.Linear(2, 3, bias=False)
        model.load_state_dict({"weight": values}, assign=assign)
        values[...] = 7
        with ag.no_grad():
            assert model.weight.sum() == 6
