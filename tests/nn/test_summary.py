"""A summary watches the model without touching it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.random import generator

X = np.array([[1, 2], [3, 6]], np.float32)


def test_another_thread_goes_on_training_during_a_summary():
    norm, draws = nn.BatchNorm1d(2, momentum=1), []

    def train():
        norm(X)
        draws.append(generator().random())

    def meanwhile(x):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(train).result()
        return x

    summary = nn.Sequential(norm, nn.models.Lambda(meanwhile)).summary(X * 10)
    assert [layer.name for layer in summary.layers] == ["0", "1"]
    assert (norm.running_mean.tolist(), norm.num_batches_tracked.item()) == ([2, 4], 1)
    assert generator().random() != draws[0]


@pytest.mark.parametrize("wrap", [ag.compile, ag.checkpoint])
def test_wrapped_modules_have_their_rows(wrap):
    model = wrap(nn.Sequential(wrap(nn.Linear(2, 3)), nn.ReLU()))
    assert model.summary(X).layers == [("0", "Linear", (2, 3), 9), ("1", "ReLU", (2, 3), 0)]


def test_an_output_that_is_none_has_no_shape():
    x = np.ones((3, 4))
    summary = nn.MultiheadAttention(4, 2).summary(x, x, x, need_weights=False)
    assert summary.layers[0].output_shape == [(3, 4), None]
