"""Small problems that the tests of training share."""

import threading

import numpy as np

import autograd_nn as ag
from autograd_nn import nn


def blobs(rows=50, seed=0):
    """Three classes that four features mostly tell apart."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=rows)
    return (rng.normal(size=(rows, 4)) + 2 * np.eye(3, 4)[y]).astype(np.float32), y


def network(seed=0, **options):
    ag.manual_seed(seed)
    return nn.MLP([4, 8, 3], **options)


class Given(nn.Module):
    """Its output is its input."""

    def __init__(self):
        self.scale = nn.Parameter(np.float64(1))

    def forward(self, x):
        return x * self.scale


def bits(state):
    """A state dict in a form that is equal only if every bit is."""
    return {key: (value.dtype, np.asarray(value).tobytes()) for key, value in state.items()}


def weights(model):
    return bits(model.state_dict())


class Items:
    """A data set whose item `i` is `item(i)`."""

    def __init__(self, item, length=10):
        self.item, self.length = item, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        assert type(index) is int
        return self.item(index)


def readers():
    return [thread for thread in threading.enumerate() if "autograd_nn.data" in thread.name]
