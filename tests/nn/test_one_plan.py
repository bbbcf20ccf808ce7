"""Layers and losses check what they are given without making a compiled step run early."""

import copy

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F
from tests.compiler.inside import watching
from tests.nn.peer import normal

PIXELS = np.arange(8).reshape(2, 4) % 3
LOSSES = {
    "pixels": lambda x: F.cross_entropy(x, PIXELS),
    "all options": lambda x: F.cross_entropy(
        x, PIXELS, [1, 2, 3], ignore_index=1, label_smoothing=0.1
    ),
    "one-hot rows": lambda x: F.cross_entropy(x[..., 0], F.one_hot([0, 2])),
    "a view of a sigmoid": lambda x: F.binary_cross_entropy(F.sigmoid(x)[:, 0], PIXELS > 0),
    "a computed weight": lambda x: F.binary_cross_entropy_with_logits(x[:, 0], PIXELS > 0, x[:, 1]),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_step_runs_as_one_plan(name):
    gradient, x = ag.grad(lambda x: LOSSES[name](x * 2)), ag.Tensor(normal(2, 3, 4))
    compiled = ag.compile(gradient, at_once=True)
    np.testing.assert_allclose(compiled(x).numpy(), gradient(x).numpy(), 1e-10)
    assert compiled.explain().count("Ran when") == 1


@pytest.mark.parametrize("compiled", [False, True])
def test_a_sigmoid_that_was_edited_is_checked_again(compiled):
    def loss(x):
        p = F.sigmoid(x)
        p.data = p.detach() + 1
        return F.binary_cross_entropy(p[:1], [1])

    with pytest.raises(ValueError, match="predictions between 0 and 1"):
        (ag.compile(loss, at_once=True) if compiled else loss)(ag.Tensor([0.0, 0.0], True))


class Translator(nn.Module):
    def __init__(self):
        self.transformer = nn.Transformer(4, 2, 1, 1, 4, batch_first=True)
        self.attention = nn.MultiheadAttention(4, 2, 0.1, add_bias_kv=True, batch_first=True)

    def forward(self, x):
        padding = x[..., 0] > 0.5
        x = self.transformer(x, x, src_key_padding_mask=padding, tgt_is_causal=True)
        out, weights = self.attention(x, x, x, padding, is_causal=True)
        return out * weights[..., 1:]


class Cells(nn.Module):
    def __init__(self):
        self.cells = nn.RNNCell(4, 4), nn.GRUCell(4, 4), nn.LSTMCell(4, 4)
        self.norm = nn.RMSNorm(4)

    def forward(self, x):
        h = self.cells[1](x[:, 1], self.cells[0](x[:, 0]))
        h, c = self.cells[2](self.norm(h), (h, h))
        divergence = F.kl_div(F.log_softmax(h), F.softmax(c).detach(), reduction="batchmean")
        return F.cosine_similarity(h, c) + F.normalize(c, 1)[:, 0] + divergence


MODELS = {
    "attention": Translator,
    "cells and lengths": Cells,
    "sequences": lambda: nn.Sequential(
        nn.ConvTranspose1d(4, 4, 3, 2),
        nn.ReLU(inplace=True),
        nn.InstanceNorm1d(4, track_running_stats=True),
        nn.Upsample(scale_factor=1.5, mode="linear"),
        nn.MaxPool1d(2, 1),
        nn.AvgPool1d(2, 1),
        nn.AdaptiveMaxPool1d(4),
        nn.AdaptiveAvgPool1d(3),
    ),
    "images": lambda: nn.Sequential(
        nn.Lambda(lambda x: x.reshape(-1, 4, 2, 2)),
        nn.GroupNorm(2, 4),
        nn.Dropout2d(inplace=True),
        nn.PixelShuffle(2),
        nn.LeakyReLU(inplace=True),
        nn.ReflectionPad2d(1),
        nn.Upsample(scale_factor=2),
        nn.ZeroPad2d((1, -1, 0, 0)),
        nn.InstanceNorm2d(1, affine=True),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_training_step_replays_as_one_plan(name):
    def trained(model, wrap):
        optimizer = optim.SGD(model.parameters(), 0.1)

        @wrap
        def step(x):
            optimizer.zero_grad()
            np.tanh(model(x) + 0.5).mean().backward()
            optimizer.step()

        ag.manual_seed(1)
        for seed in range(6):
            step(normal(3, 4, 4, seed=seed))
        return model.state_dict()

    model = MODELS[name]().astype(np.float64)
    expected = trained(copy.deepcopy(model), lambda step: step)
    with watching() as calls:
        found = trained(model, ag.compile)
    assert calls[-1].is_replayed and calls[-1].is_whole and calls[-1].plans == 1, calls[-1]
    for key, value in expected.items():
        np.testing.assert_allclose(found[key].numpy(), value.numpy(), 1e-9, 1e-12, err_msg=key)
