"""Cases where autodiff libraries tend to give NaN or a wrong number, with hand-derived answers.

Each is differentiated in reverse mode, in forward mode and to second order, with warnings as errors
unless NumPy itself warns about the value.
"""

import numpy as np
import pytest
from numpy import inf, linalg
from numpy.testing import assert_allclose

import autograd_nn as ag

pytestmark = pytest.mark.filterwarnings("error")


def quietly(function):
    return np.errstate(all="ignore")(function)


def assigned(index):
    def function(v):
        z = np.zeros_like(v)
        z[index] = v
        return z

    return function


def overwritten(x):
    y = np.sqrt(x)
    y[0] = 0
    return y


def cross_entropy(logits):
    return ag.nn.functional.cross_entropy(logits[None], [1])


E = np.e
# name: (function, point, gradient of its sum, Hessian or the diagonal of a diagonal one)
UNUSED = {
    "where hides sqrt": (
        lambda x: np.where(x > 0, np.sqrt(x), 0), [-1, 0, 4], [0, 0, 0.25], [0, 0, -1 / 32]
    ),
    "where hides overflow": (lambda x: np.where(x < 1, np.exp(x), x), [1000], [1], [0]),
    "where hides log": (lambda x: np.where(x > 0, x * np.log(x), 0), [0, 1], [0, 1], [0, 1]),
    "where hides 0 / 0": (lambda x: np.where(x == 0, 1, x / x), [0, 2], [0, 0], [0, 0]),
    "nested where": (
        lambda x: np.where(x > 0, np.where(x < 2, np.log(x), np.sqrt(x - 2)), x),
        [-1, 1, 6], [1, 1, 0.25], [0, -1, -1 / 32],
    ),
    "slice hides division": (lambda x: (x / [0, 2])[1:], [1, 1], [0, 0.5], [0, 0]),
    "slice hides sqrt": (lambda x: np.sqrt(x)[1:], [0, 4], [0, 0.25], [0, -1 / 32]),
    "mask hides log": (lambda x: np.log(x)[x > 0], [0, -1, 2], [0, 0, 0.5], [0, 0, -0.25]),
    "index array hides log": (lambda x: np.log(x)[[1, 1]], [0, 2], [0, 1], [0, -0.5]),
    "through shape ops": (
        lambda x: np.concatenate([np.log(x), x]).reshape(2, 2).T[1], [0, 2], [0, 1.5], [0, -0.25]
    ),
    "through a sum": (
        lambda x: np.sqrt(x[:, None] * [1, 4]).sum(1)[1], [0, 4], [0, 0.75], [0, -3 / 32]
    ),
    "assignment hides sqrt": (overwritten, [0, 4], [0, 0.25], [0, -1 / 32]),
    "max hides log": (lambda x: np.log(x).max(), [0, 2], [0, 0.5], [0, -0.25]),
    "maximum hides log": (lambda x: np.maximum(np.log(x), -5), [0, 2], [0, 0.5], [0, -0.25]),
    "minimum hides overflow": (lambda x: np.minimum(np.exp(x), 5), [1000, 1], [0, E], [0, E]),
    "clip hides log": (lambda x: np.clip(np.log(x), -5, 5), [0, 2], [0, 0.5], [0, -0.25]),
    "a dropped zero distance": (
        lambda x: linalg.norm(x[:, None, None] - x[:, None], axis=-1)[0, 1] ** 2,
        [1, 3], [-4, 4], [[2, -2], [-2, 2]],
    ),
}  # fmt: skip
TRAPS = {name: (quietly(function), *rest) for name, (function, *rest) in UNUSED.items()} | {
    "an exact optimum": (lambda w: (np.exp(w) - 1) ** 2, [0], [0], [2]),
    "a zero factor": (lambda x: x[0] * np.sin(x[1]), [0, 0], [0, 0], [[0, 1], [1, 0]]),
    "prod with a zero": (np.prod, [0, 2, 3], [6, 0, 0], [[0, 3, 2], [3, 0, 0], [2, 0, 0]]),
    "prod with two zeros": (np.prod, [0, 0, 3], [0, 0, 0], [[0, 3, 0], [3, 0, 0], [0, 0, 0]]),
    "cumprod with a zero": (np.cumprod, [2, 0, 3], [1, 8, 0], [[0, 4, 0], [4, 0, 2], [0, 2, 0]]),
    "var of a constant": (np.var, [3, 3], [0, 0], [[0.5, -0.5], [-0.5, 0.5]]),
    "x ** 0": (lambda x: x**0, [0, 2], [0, 0], [0, 0]),
    "x ** 1": (lambda x: x**1, [0], [1], [0]),
    "x ** 2": (lambda x: x**2, [0], [0], [2]),
    "an array of powers": (lambda x: x ** np.arange(3), [0, 0, 0], [0, 1, 0], [0, 0, 2]),
    "0 ** b": (lambda b: 0**b, [2], [0], [0]),
    "sigmoid": (ag.sigmoid, [-1000, 0, 1000], [0, 0.25, 0], [0, 0, 0]),
    "softplus": (ag.softplus, [-1000, 0, 1000], [0, 0.5, 1], [0, 0.25, 0]),
    "tanh": (np.tanh, [-1000, 1000], [0, 0], [0, 0]),
    "logaddexp": (lambda x: np.logaddexp(0, x), [-1000, 0, 1000], [0, 0.5, 1], [0, 0.25, 0]),
    "logsumexp": (ag.logsumexp, [-1000, 1000, -inf], [0, 1, 0], [0, 0, 0]),
    "logsumexp of a huge tie": (
        ag.logsumexp, [1e30, 1e30], [0.5, 0.5], [[0.25, -0.25], [-0.25, 0.25]]
    ),
    "logsumexp of an impossible row": (
        lambda x: ag.logsumexp(ag.logsumexp(x + np.array([[-inf, -inf], [0, 0]]), 1)),
        [0, 0], [0.5, 0.5], [[0.25, -0.25], [-0.25, 0.25]],
    ),
    "cross-entropy": (cross_entropy, [1000, -1000], [1, -1], [0, 0]),
    "xlogy": (lambda y: ag.xlogy([0, 2], y), [0, 4], [0, 0.5], [0, -0.125]),
    "xlogy by both": (lambda v: ag.xlogy(*v), [0, E], [1, 0], [[0, 1 / E], [1 / E, 0]]),
    "max of a tie": (np.max, [3, 3, 1], [0.5, 0.5, 0], [0, 0, 0]),
    "min of a tie": (np.min, [1, 1, 1], [1 / 3] * 3, [0, 0, 0]),
    "maximum(x, x)": (lambda x: np.maximum(x, x), [2], [1], [0]),
    "minimum(x, x) ** 2": (lambda x: np.minimum(x, x) ** 2, [2], [4], [2]),
    "a repeated index": (lambda x: x[[0, 0, 1]], [1, 2, 3], [2, 1, 0], [0, 0, 0]),
    "one element by two names": (lambda x: x[[0, -2]] ** 2, [1, 2], [4, 0], [4, 0]),
    "a repeated assignment": (assigned([0, 0]), [1, 2], [0, 1], [0, 0]),
    "an assignment by two names": (lambda v: assigned([1, -1])(v) ** 2, [1, 2], [0, 4], [0, 2]),
    "padded max-pool": (
        lambda x: ag.nn.functional.max_pool2d(x.reshape(1, 1, 1, 1), 2, padding=1) ** 2,
        [-1], [-2], [2],
    ),
    "a nested grad": (lambda x: x * ag.grad(lambda y: (x + y).sum())(1.0), [1], [1], [0]),
    "a nested grad at the outer point": (
        lambda x: x * ag.grad(lambda y: (x * y).sum())(x), [3], [6], [2]
    ),
}  # fmt: skip
# The gradient is 0 by convention, and a second derivative does not exist or cannot be reached.
CUSPS = {
    "norm": (linalg.norm, [0, 0]),
    "3-norm": (lambda x: linalg.norm(x, 3), [0, 0]),
    "norm ** 2": (lambda x: linalg.norm(x) ** 2, [0, 0]),
    "norms of rows": (lambda x: linalg.norm(x.reshape(2, 2), axis=1), [0, 0, 0, 0]),
    "nuclear norm": (lambda x: linalg.norm(x.reshape(2, 2), "nuc"), [0, 0, 0, 0]),
    "spectral norm": (lambda x: linalg.norm(x.reshape(2, 2), 2), [0, 0, 0, 0]),
    "hypot": (lambda x: np.hypot(*x), [0, 0]),
    "std": (np.std, [3, 3, 3]),
    "std of a constant whose mean is rounded": (np.std, [0.1, 0.1, 0.1]),
}


def summed(function):
    return lambda x: np.sum(function(x))


def by_backward(function, x):
    leaf = ag.Tensor(x, requires_grad=True)
    function(leaf).sum().backward()
    return leaf.grad.numpy()


def by_grad(function, x):
    return ag.grad(summed(function))(x)


def by_forward_mode(function, x):
    return np.array([ag.jvp(function, (x,), (unit,))[1].sum() for unit in np.eye(len(x))])


def reverse_over_reverse(function, x):
    return ag.hessian(summed(function))(x)


def forward_over_reverse(function, x):
    return np.array([ag.jvp(ag.grad(summed(function)), x, unit)[1] for unit in np.eye(len(x))])


def reverse_over_forward(function, x):
    return np.array([by_grad(lambda x, v=v: ag.jvp(function, x, v)[1], x) for v in np.eye(len(x))])


first_order = pytest.mark.parametrize("method", [by_backward, by_grad, by_forward_mode])
second_order = pytest.mark.parametrize(
    "method", [reverse_over_reverse, forward_over_reverse, reverse_over_forward]
)


def assert_right_or_nan(found, expected):
    assert_allclose(np.where(np.isnan(found), expected, found), expected, atol=1e-12)


@first_order
@pytest.mark.parametrize("name", TRAPS)
def test_gradient(name, method):
    function, point, expected, _ = TRAPS[name]
    assert_allclose(method(function, np.array(point, float)), expected, atol=1e-12)


@second_order
@pytest.mark.parametrize("name", TRAPS)
def test_hessian(name, method):
    function, point, _, expected = TRAPS[name]
    expected = np.diag(expected) if np.ndim(expected) == 1 else expected
    assert_allclose(method(function, np.array(point, float)), expected, atol=1e-12)


@first_order
@pytest.mark.parametrize("name", CUSPS)
def test_gradient_at_a_cusp_is_zero(name, method):
    function, point = CUSPS[name]
    assert_allclose(method(function, np.array(point, float)), 0)


@second_order
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: linalg.norm(x) ** 2, 2 * np.eye(2)),
        (lambda x: linalg.norm(x[None]) ** 2, 2 * np.eye(2)),
        (lambda x: linalg.svdvals(x[None]) ** 2, 2 * np.eye(2)),
        (lambda x: np.hypot(*x) ** 2, 2 * np.eye(2)),
        (lambda x: np.std(x) ** 2, [[0.5, -0.5], [-0.5, 0.5]]),
    ],
)
def test_a_squared_cusp_is_never_given_zero_curvature(function, expected, method):
    assert_right_or_nan(method(function, np.zeros(2)), expected)


@first_order
@pytest.mark.parametrize(
    ("function", "point", "expected"),
    [
        (lambda x: np.log(1 + np.exp(x)), 1000, 1),
        (lambda x: np.cos(np.sqrt(x)), 0, -0.5),
        (lambda x: np.cbrt(x) ** 3, 0, 1),
        (lambda x: np.sqrt(x) ** 2, 0, 1),
        (lambda x: np.sqrt(np.sum(x * x)), 0, 0),
        (lambda x: np.exp(np.log(x)), 0, 1),
    ],
)
def test_a_computed_zero_times_infinity_is_right_or_nan(function, point, expected, method):
    assert_right_or_nan(method(quietly(function), np.array([point], float)), expected)


def test_zeros_in_a_constant_seed_or_tangent_hide_infinite_slopes():
    x, unit = np.array([0.0, 4.0]), np.array([0.0, 1.0])
    assert_allclose(ag.vjp(np.sqrt, x)[1](unit)[0], [0, 0.25])
    assert_allclose(ag.jvp(np.sqrt, x, unit)[1], [0, 0.25])
    assert_allclose(ag.jacobian(np.sqrt)(x), [[inf, 0], [0, 0.25]])


@pytest.mark.parametrize("exponent", [2, 2.0, np.float64(2), np.array(2), ag.Tensor(2.0)])
def test_higher_derivatives_of_a_square_at_zero(exponent):
    function, found = (lambda x: x**exponent), []
    for _ in range(4):
        function = ag.grad(function)
        found.append(function(0.0))
    assert found == [0, 2, 0, 0]


def test_padding_never_wins_a_max_pool():
    pooled = ag.nn.functional.max_pool2d(ag.Tensor(-np.ones((1, 1, 3, 3))), 2, padding=1)
    assert_allclose(pooled.numpy(), -1)


def test_float32_has_float32_derivatives_whatever_it_meets():
    x = np.ones(2, np.float32)

    def function(x):
        return np.sum(x * x * np.ones(2))

    assert by_backward(function, x).dtype == np.float32
    assert ag.grad(function)(x).dtype == ag.hessian(function)(x).dtype == np.float32
    assert [part.dtype for part in ag.jvp(lambda x: x * 0.5, x, np.ones(2))] == [np.float32] * 2


def test_integers_that_require_grad_become_floats():
    x = ag.Tensor(100, requires_grad=True)
    (x * 0.5).backward()
    assert (x.grad.item(), x.grad.dtype) == (0.5, np.float64)
    assert ag.jvp(lambda x: x * 0.5, (100,), (1,)) == (50, 0.5)
    assert ag.hessian(lambda x: x**-1)(2) == 0.25
