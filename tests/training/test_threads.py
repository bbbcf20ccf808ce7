"""One thread's eval mode is no other's. Events fix the order, so nothing is left to chance."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn, optim, viz
from autograd_nn.nn import functional as F
from tests.training.problems import blobs, network, weights

X, Y = blobs()


class Gated(nn.Module):
    """A thread that is listed in `gates` waits there before the layers run."""

    def __init__(self):
        self.body, self.gates = network(batch_norm=True, dropout=0.5), {}

    def forward(self, x):
        for arrived, released in self.gates.pop(threading.get_ident(), []):
            arrived.set()
            assert released.wait(30)
        return self.body(x if x.shape[1] == 4 else np.tile(x, 2))


@contextmanager
def held(model, call):
    """Has `call` wait in mid-pass on another thread. Gives a function that lets it finish."""
    arrived, released = threading.Event(), threading.Event()

    def work():
        model.gates[threading.get_ident()] = [(arrived, released)]
        return call()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        try:
            assert arrived.wait(30)
            yield lambda: (released.set(), future.result())[1]
        finally:
            released.set()


@pytest.mark.parametrize("compile", [False, True])
def test_prediction_that_ends_first_leaves_the_other_in_eval_mode(compile):
    model = Gated()
    before, expected = weights(model), Gated().eval()(X).numpy()

    def call():
        return ag.predict(model, X, compile=compile)

    with held(model, call) as finish_first, held(model, call) as finish_second:
        for output in (finish_first(), finish_second()):
            np.testing.assert_allclose(output, expected, atol=1e-6)
    assert weights(model) == before


@pytest.mark.parametrize(
    "look",
    [
        lambda model: ag.predict(model, X),
        lambda model: ag.evaluate(model, F.cross_entropy, (X, Y)),
        lambda model: viz.plot_decision_boundary(model, X[:, :2], Y),
    ],
    ids=["predict", "evaluate", "plot"],
)
def test_training_is_the_same_while_another_thread_looks_at_the_model(look):
    def train(model):
        ag.manual_seed(1)
        ag.fit(model, optim.SGD(model.parameters(), 0.1), F.cross_entropy, (X, Y))

    alone, watched = Gated(), Gated()
    train(alone)
    with held(watched, lambda: look(watched)) as finish:
        assert watched.training
        train(watched)
        finish()
    assert weights(watched) == weights(alone)
