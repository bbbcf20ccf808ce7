"""A sample that the loss never uses spoils no gradient of a convolution or pooling, be it NaN."""

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn.kernels import numpy_only
from autograd_nn.nn import functional as F

# Each has a function of (x, weight, bias), and the shape of its weight. There are 4 channels.
LAYERS = {
    "conv1d": (lambda x, w, b: F.conv1d(x.reshape(len(x), 4, -1), w, b, padding=1), (4, 4, 9)),
    "conv2d": (lambda x, w, b: F.conv2d(x, w, b, padding=1), (4, 4, 3, 3)),
    "grouped": (lambda x, w, b: F.conv2d(x, w, b, padding=2, groups=2), (4, 2, 5, 5)),
    "transposed": (lambda x, w, b: F.conv_transpose2d(x, w, b, stride=2), (4, 4, 3, 3)),
    "max pooling": (lambda x, w, b: F.max_pool2d(F.conv2d(x, w, b), 2), (4, 4, 3, 3)),
    "mean pooling": (lambda x, w, b: F.avg_pool2d(F.conv2d(x, w, b), 2), (4, 4, 3, 3)),
}


def gradients(layer, order, *arrays):
    """Of a loss of the first two samples, or at second order of the squares of its gradients."""
    x, w, b = leaves = [ag.Tensor(array, requires_grad=True) for array in arrays]

    def loss(x, w, b):
        return (layer(x, w, b)[:2] ** 2).mean()

    def penalty(x, w, b):
        return sum((g * g).sum() for g in ag.grad(loss, (0, 1, 2))(x, w, b))

    (loss if order == 1 else penalty)(x, w, b).backward()
    return [leaf.grad for leaf in leaves]


@pytest.mark.parametrize("how", ["small", "large", "compiled"])
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", LAYERS)
def test_the_gradients_are_those_without_the_sample(name, order, how):
    (layer, shape), side = LAYERS[name], 40 if how == "large" else 4
    rng = np.random.default_rng(0)
    x, w, b = (rng.normal(size=size) for size in [(3, 4, side, side), shape, 4])
    x[2, 0], x[2, 1, 1] = np.nan, np.inf
    with np.errstate(all="ignore"):
        run = ag.compile(gradients, at_once=True) if how == "compiled" else gradients
        of_x, *of_parameters = run(layer, order, x, w, b)
    assert not of_x[2].numpy().any()
    with numpy_only():
        expected = gradients(layer, order, x[:2], w, b)
    for ours, theirs in zip([of_x[:2], *of_parameters], expected, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), 1e-9, 1e-12, equal_nan=False)
