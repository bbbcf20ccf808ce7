"""A checkpoint changes memory, and nothing else."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F

rng = np.random.default_rng(0)
X = rng.normal(size=(40, 30))


def unchanged(function):
    return function


def block():
    return nn.Sequential(nn.Linear(30, 30), nn.BatchNorm1d(30), nn.GELU(), nn.Dropout(0.3))


@pytest.mark.parametrize("compile", [unchanged, ag.compile], ids=["eager", "compiled"])
def test_training_with_dropout_and_batch_norm_is_the_same(compile):
    def train(wrap):
        ag.manual_seed(0)
        inner = nn.Sequential(wrap(block()), block())
        model = nn.Sequential(wrap(block()), wrap(inner), nn.Linear(30, 3)).astype(float)
        optimizer = optim.SGD(model.parameters(), lr=0.1)

        @compile
        def step():
            optimizer.zero_grad()
            F.cross_entropy(model(X), np.arange(40) % 3).backward()
            optimizer.step()

        for _ in range(4):
            step()
        return {**model.state_dict(), "next draw": F.dropout(np.ones(50))}

    ours, plain = train(ag.checkpoint), train(unchanged)
    assert ours.keys() == plain.keys()
    assert ours["0.1.num_batches_tracked"].item() == 4
    for key in plain:
        assert_allclose(ours[key], plain[key], atol=1e-12)


def test_closed_over_weights_count_as_they_were_in_the_forward_pass():
    w, table, state = ag.Tensor(X.T, requires_grad=True), np.ones(40), {"calls": 0}

    def f(x):
        state["calls"] += 1
        return np.sin(x @ w * table * state["calls"])

    y = ag.checkpoint(f)(X).sum()
    w.data, table[:] = X.T * 0, 5
    y.backward()
    assert state["calls"] == 1
    assert_allclose(w.grad, X.T @ np.cos(X @ X.T))


def test_draws_from_any_stream_are_the_same_again():
    noisy = ag.primitive(lambda x: x * rng.random(x.shape), lambda g, out, x: g * out / x)
    x = ag.Tensor(X, requires_grad=True)
    y = ag.checkpoint(lambda x: (noisy(x) * np.random.rand(30)) ** 2)(x)
    y.sum().backward()
    assert_allclose(x.grad, 2 * y.numpy() / X)


@pytest.mark.parametrize(
    "derivative",
    [
        ag.hessian,
        lambda f: lambda x: ag.hvp(f, (x,), (x,)),
        lambda f: lambda x: ag.jvp(f, (x,), (x,))[1],
        lambda f: ag.grad(lambda x: ag.grad(lambda x: ag.grad(f)(x)[0] ** 2)(x)[1]),
    ],
)
def test_higher_orders(derivative):
    def inner(x):
        sign, size = np.linalg.slogdet(X[:3, :3] * x[:3] + 1)
        return np.exp(np.sin(X @ x) * x[0]) * size * sign, ag.grad(lambda x: (x**3).sum())(x)

    def f(wrap):
        return lambda x: sum((y**2).sum() for y in wrap(inner)(x))

    assert_allclose(derivative(f(ag.checkpoint))(X[0]), derivative(f(unchanged))(X[0]), 1e-12)


@pytest.mark.parametrize("inside", ["sqrt", "where"])
def test_unused_elements_are_followed_across_its_border(inside):
    root = ag.checkpoint(np.sqrt) if inside == "sqrt" else np.sqrt
    choose = ag.checkpoint(np.where) if inside == "where" else np.where
    with np.errstate(invalid="ignore"):
        found = ag.grad(lambda x: choose(x > 0, root(x), 0).sum())(X)
        assert_allclose(found, np.where(X > 0, 0.5 / np.sqrt(X), 0), equal_nan=False)


def test_edits_inside_and_a_retained_graph():
    def f(x):
        y = np.exp(x)
        y[0] *= x[1]
        y.T[2] = 0
        return np.tanh(y) * y.detach()

    x = ag.Tensor(X, requires_grad=True)
    y = ag.checkpoint(f)(x).sum()
    y.backward(retain_graph=True)
    y.backward()
    assert_array_equal(x.grad, 2 * ag.grad(lambda x: f(x).sum())(X))
    with pytest.raises(ag.GraphError, match="retain_graph"):
        y.backward()


def test_twenty_blocks_of_twenty_ops_take_a_quarter_of_the_memory(peak_bytes):
    def twenty_ops(x):
        for _ in range(20):
            x = np.sin(x)
        return x

    def run(wrap):
        x = ag.Tensor(np.ones(20_000), requires_grad=True)
        for _ in range(20):
            x = wrap(twenty_ops)(x)
        x.sum().backward()

    assert 4 * peak_bytes(lambda: run(ag.checkpoint)) < peak_bytes(lambda: run(unchanged))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_checkpointed_module_is_that_module(clone):
    plain = block()
    wrapped = ag.checkpoint(plain)
    assert list(wrapped.parameters()) == list(plain.parameters())
    wrapped.eval()
    twin = clone(wrapped)
    assert not (plain.training or twin.training)
    assert twin[0].weight is not plain[0].weight
    assert_array_equal(twin(X).numpy(), plain(X).numpy())
    assert twin(X).node.recompute
