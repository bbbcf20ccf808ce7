"""Every route to a native loop stands aside for `numpy_only` and for `np.errstate`."""

import threading

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn.kernels import numpy_only
from autograd_nn.kernels.program import Program
from autograd_nn.kernels.warp import warp
from autograd_nn.nn import functional as F
from autograd_nn.ops.indexing import _place

HUGE = np.float32(3e38)
ZEROS = np.zeros((300, 300), int)


def images(x):
    return x.reshape(4, 9, 50, 50)


def last_only(x):
    """So that only the last of BLAS's threads meets the overflow."""
    return x * (np.arange(300) == 299)[:, None]


# Each overflows on a 300 × 300 matrix of HUGE.
ROUTES = {
    "elementwise": lambda x: x * x,
    "formula": lambda x: F.mse_loss(x, -x),
    "sum": lambda x: x.sum(0),
    "product": lambda x: x @ x,
    "one element of a product": lambda x: last_only(x) @ last_only(x).T,
    "stacked product": lambda x: images(x) @ images(x),
    "linear": lambda x: F.linear(x, x, x[0]),
    "convolution": lambda x: F.conv2d(images(x), images(x)[:, :, :3, :3]),
    "its transpose": lambda x: F.conv_transpose2d(images(x), x[:9, :9].reshape(9, 1, 3, 3)),
    "pooling": lambda x: F.avg_pool2d(images(x), 2),
    "scan": lambda x: np.cumsum(x, 1),
    "product of elements": lambda x: np.prod(x, 1),
    "scatter": lambda x: _place(x, ZEROS, width=300),
}


@pytest.fixture
def launches(monkeypatch):
    launches, run = [], Program.run
    monkeypatch.setattr(Program, "run", lambda *args: launches.append(1) or run(*args))
    return launches


@pytest.fixture(params=ROUTES)
def overflow(request):
    x = ag.Tensor(np.full((300, 300), HUGE))
    return lambda: ROUTES[request.param](x)


def plain(block, function):
    with block:
        return np.asarray(function())


def around_compile(block, function):
    return plain(block, ag.compile(function, at_once=True))


def inside_compile(block, function):
    return ag.compile(plain, at_once=True)(block, function)


each_way = pytest.mark.parametrize("within", [plain, around_compile, inside_compile])


@each_way
def test_a_route_is_native_unless_that_is_switched_off(overflow, within, launches):
    with np.errstate(all="ignore"):
        expected = within(numpy_only(), overflow)
        assert not launches
        np.testing.assert_array_equal(np.asarray(overflow()), expected, strict=True)
    assert launches


@each_way
def test_floating_point_errors_reach_whoever_asks_for_them(overflow, within):
    with pytest.raises(FloatingPointError, match="overflow"):
        within(np.errstate(over="raise"), overflow)
    seen = []
    within(np.errstate(over="call", call=lambda kind, flag: seen.append(kind)), overflow)
    assert "overflow" in seen


@each_way
def test_a_training_step_without_native_code(within, launches):
    w = ag.Tensor(np.ones((300, 300)), requires_grad=True)
    optimizer = ag.optim.SGD([w], lr=0.5)
    within(numpy_only(), lambda: [(w @ w).sum().backward(), optimizer.step()])
    assert not launches
    assert (w.numpy() == 1 - 300).all()


def test_the_switch_leaves_other_threads_alone(launches):
    x = ag.Tensor(np.ones((300, 300)))
    with numpy_only():
        thread = threading.Thread(target=lambda: x @ x)
        thread.start()
        thread.join()
    assert launches


@pytest.mark.parametrize("bilinear", [False, True])
def test_images_are_resampled_alike_without_native_code(bilinear, monkeypatch):
    rng = np.random.default_rng(0)
    arguments = rng.random((5, 2, 9, 8)), rng.normal(size=(5, 2, 3)), (7, 6), bilinear, -2
    expected = warp(*arguments)
    monkeypatch.delattr("autograd_nn.kernels.native.warp.warp_loop")
    with numpy_only():
        np.testing.assert_allclose(warp(*arguments), expected, atol=1e-12)
