"""Small problems that the tests of training share."""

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
