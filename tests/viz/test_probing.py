"""Plots that run a model see their own call alone, and undo only what it did."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.viz.probing import layer_outputs


class Interrupted(nn.Module):
    """In the middle of its first call, another thread runs `job` to its end."""

    def __init__(self, job):
        self.first, self.last, self.jobs = nn.ReLU(), nn.Tanh(), [job]
        self.register_buffer("steps", 0)

    def forward(self, x):
        x = self.first(x)
        if self.jobs:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(self.jobs.pop(), self).result()
        return self.last(x)


def test_another_threads_calls_are_not_seen_and_its_edits_stay():
    def train(model):
        assert "forward" not in vars(model.first)
        model(np.full(2, 9.0))
        model.steps[...] = 7

    model = Interrupted(train)
    outputs = layer_outputs(model, np.array([-1.0, 2.0]), nn.ReLU, evaluating=False)
    assert {name: x.tolist() for name, x in outputs.items()} == {"first ReLU": [0, 2]}
    assert model.steps.item() == 7


def test_a_weight_that_the_call_edits_is_put_back():
    class Clipped(nn.Linear):
        def forward(self, x):
            self.weight.data[...] = 0
            return super().forward(x)

    model = Clipped(2, 1)
    before = model.weight.tolist()
    layer_outputs(model, np.ones(2), Clipped, evaluating=True)
    assert model.weight.tolist() == before


def test_a_layer_that_is_checkpointed_in_passing_is_seen_in_each_call():
    class Twice(nn.Module):
        def __init__(self):
            self.layer = nn.ReLU()

        def forward(self, x):
            return ag.checkpoint(self.layer)(self.layer(x) - 1)

    outputs = layer_outputs(Twice(), np.array([3.0]), "layer", evaluating=False)
    assert {k: x.item() for k, x in outputs.items()} == {"layer ReLU": 3, "layer ReLU, call 2": 2}
