"""The real MNIST files and the book's trained networks, if a folder with them is given.

Set AUTOGRAD_NN_REFERENCE_DATA to a folder that holds mnist/ and book/.
"""

import os
from pathlib import Path

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import data
from examples._networks import published

FOLDER = Path(os.environ.get("AUTOGRAD_NN_REFERENCE_DATA", ""))
pytestmark = pytest.mark.skipif(
    not os.environ.get("AUTOGRAD_NN_REFERENCE_DATA"), reason="needs AUTOGRAD_NN_REFERENCE_DATA"
)


@pytest.fixture(scope="module")
def mnist():
    return data.mnist(FOLDER / "mnist", download=False)


def test_mnist_has_its_published_shapes_and_statistics(mnist):
    (x, y), (x_test, y_test) = mnist
    assert (x.shape, y.shape) == ((60_000, 1, 28, 28), (60_000,))
    assert (x_test.shape, y_test.shape) == ((10_000, 1, 28, 28), (10_000,))
    assert (x.min(), x.max()) == (0, 1)
    assert (x.mean(), x.std()) == pytest.approx((0.1307, 0.3081), abs=1e-4)


def test_mnist_is_not_taken_for_fashion_mnist():
    with pytest.raises(ValueError, match="holds MNIST, not Fashion-MNIST"):
        data.fashion_mnist(FOLDER / "mnist", download=False)


@pytest.mark.parametrize(
    ("name", "right"), [("mlp", 9352), ("simple_cnn", 9890), ("deep_cnn", 9935)]
)
def test_a_published_network_gives_the_books_logits_and_count(mnist, name, right):
    x, y = mnist[1]
    model = published(name, FOLDER / "book")
    with ag.no_grad():
        logits = np.concatenate([model(batch).numpy() for (batch,) in data.DataLoader((x,), 100)])
    expected = np.load(FOLDER / "book" / f"{name}_logits.npy")
    np.testing.assert_allclose(logits[: len(expected)], expected, rtol=0, atol=1e-4)
    assert np.sum(logits.argmax(axis=1) == y) == right
