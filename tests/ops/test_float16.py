"""Totals of float16 are taken in float32, so only the result is rounded."""

import numpy as np
import pytest
from scipy import special

import autograd_nn as ag
from autograd_nn.nn import functional as F

both_ways = pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])


def added_at(x):
    total = np.zeros_like(x[:1])
    np.add.at(total, np.zeros(len(x), int), x / 8)
    return total


TOTALS = {
    "sum": lambda x: (x / 8).sum(0),
    "nansum": lambda x: np.nansum(x / 8, 0),
    "mean": lambda x: x.mean(0),
    "mean with a dtype": lambda x: x.mean(0, x.dtype),
    "average": lambda x: np.average(x, 0, x),
    "cumsum": lambda x: np.cumsum(x / 8, 0),
    "prod": lambda x: np.prod(x[:40] * 0 + np.float16([[0.25], [4]]).repeat(20, 0), 0),
    "cumprod": lambda x: np.cumprod(x[:5000] * 0 + (1 + 2**-10), 0),
    "add.at": added_at,
    "var": lambda x: (x * 256).var(0),
    "std": lambda x: (x * 1024).std(0),
    "norm": lambda x: np.linalg.norm(x * 0 + 1, axis=0),
    "3-norm": lambda x: np.linalg.norm(x * 0 + 1, 3, axis=0),
    "hypot.reduce": lambda x: np.hypot.reduce(x, 0),
    "logaddexp.accumulate": lambda x: np.logaddexp.accumulate(x, 0),
    "einsum": lambda x: np.einsum("ij->j", x / 8),
}
REFERENCES = {
    "logsumexp": (lambda x: ag.logsumexp(x * 0, 0), lambda x: special.logsumexp(x * 0, 0)),
    "softmax": (lambda x: F.softmax(x * 0, 0).sum(0), lambda x: np.ones(2)),
    "log_softmax": (lambda x: F.log_softmax(x, 0), lambda x: special.log_softmax(x, 0)),
    "adaptive pooling": (
        lambda x: F.adaptive_avg_pool2d(x.reshape(1, 1, 350, 400) * 0 + 100, 2),
        lambda x: np.full((1, 1, 2, 2), 100),
    ),
} | {name: (function, function) for name, function in TOTALS.items()}


@both_ways
@pytest.mark.parametrize("name", REFERENCES)
def test_a_long_total_is_the_rounded_float64_one(name, compiled):
    ours, reference = REFERENCES[name]
    x = np.random.default_rng(0).uniform(1, 2, (70_000, 2)).astype(np.float16)
    found = (ag.compile(ours, at_once=True) if compiled else ours)(ag.Tensor(x))
    assert found.dtype == np.float16
    np.testing.assert_allclose(found.numpy(), reference(x.astype(float)), 2e-3)


ROWS = np.ones((5000, 2), np.float16)
USES = {
    "broadcast": lambda b: ROWS + b,
    "a layer's bias": lambda b: F.linear(ROWS, ROWS[:2], b),
    "embedding": lambda b: F.embedding(np.zeros(5000, int), b[None]),
    "repeat": lambda b: np.repeat(b, 5000),
    "take_along_axis": lambda b: np.take_along_axis(b[:, None], np.zeros((2, 5000), int), 1),
    "cumsum": lambda b: np.cumsum(np.concatenate([b[None], 0 * ROWS[1:]]), 0),
}


@both_ways
@pytest.mark.parametrize("name", USES)
def test_the_gradient_of_5000_uses_is_5000(name, compiled):
    def gradient(b):
        USES[name](b).sum().backward()
        return b.grad

    b = ag.Tensor(np.zeros(2, np.float16), requires_grad=True)
    found = (ag.compile(gradient, at_once=True) if compiled else gradient)(b)
    np.testing.assert_array_equal(found.numpy(), np.float16([5000, 5000]), strict=True)


def test_an_element_that_is_indexed_5000_times_gets_5000():
    b = ag.Tensor(np.zeros(2, np.float16), requires_grad=True)
    np.stack([b[0] for _ in range(5000)]).sum().backward()
    np.testing.assert_array_equal(b.grad.numpy(), np.float16([5000, 0]), strict=True)


@both_ways
def test_the_shares_of_many_separate_uses_add_up(compiled):
    def gradient(b):
        # The last use comes back first, and in float16 2048 + 1 is 2048.
        np.stack([*[b * 1 for _ in range(20)], b * 2048]).sum().backward()
        return b.grad

    b = ag.Tensor(np.zeros(2, np.float16), requires_grad=True)
    found = (ag.compile(gradient, at_once=True) if compiled else gradient)(b)
    np.testing.assert_array_equal(found.numpy(), np.float16([2068, 2068]), strict=True)
