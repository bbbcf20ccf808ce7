import numpy as np
import pytest

from autograd_nn.kernels import convolution, winograd
from autograd_nn.kernels.windows import Window


def all_three(x, weight, g, window):
    how = {"window": window, "groups": 1}
    return [
        convolution.convolve(x, weight, weight[:, 0, 0, 0], **how),
        convolution.input_gradient(g, weight, image=x.shape[2:], **how),
        convolution.weight_gradient(x, g, **how),
    ]


def case(count, channels, filters, image, padding):
    rng = np.random.default_rng(0)
    window = Window((3, 3), padding=padding)
    shapes = (
        (count, channels, *image),
        (filters, channels, 3, 3),
        (count, filters, *window.grid(image)),
    )
    assert winograd.wins(window, 1, np.float32, (count, *window.grid(image), filters), channels)
    return *(rng.standard_normal(shape, np.float32) for shape in shapes), window


@pytest.mark.parametrize(
    "sizes",
    [
        (23, 16, 16, (28, 28), ((1, 1), (1, 1))),
        (37, 33, 70, (7, 11), ((2, 2), (0, 1))),
        (1, 20, 24, (45, 38), ((0, 0), (3, 3))),
        (5, 128, 100, (8, 8), ((1, 1), (1, 1))),
    ],
)
def test_its_error_is_that_of_float32_rounding(sizes):
    *arrays, window = case(*sizes)
    exact = all_three(*(array.astype(np.float64) for array in arrays), window)
    for found, expected in zip(all_three(*arrays, window), exact, strict=True):
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, rtol=0, atol=5e-6 * np.abs(expected).max())


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_inf_or_nan_reaches_only_its_own_windows(value):
    x, weight, g, window = case(8, 16, 16, (16, 16), ((1, 1), (1, 1)))
    x[1, 2, 5, 6] = g[3, 4, 9, 2] = value
    exact = all_three(*(array.astype(np.float64) for array in (x, weight, g)), window)
    for found, expected in zip(all_three(x, weight, g, window), exact, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3)
