"""The stable functions at the ends of their ranges, against SciPy in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import autograd_nn as ag

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("pieces", [1, 20], ids=["large", "small"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("ours", "reference"),
    [
        (ag.sigmoid, special.expit),
        (ag.softplus, lambda x: -special.log_expit(-x)),
        (ag.erf, special.erf),
    ],
)
def test_values_are_right_to_the_last_digits_over_the_whole_range(ours, reference, dtype, pieces):
    half = np.r_[np.linspace(0, 80, 40_000), np.geomspace(1e-30, 1e38, 1000), 1000, np.inf, np.nan]
    x = np.stack([half, -half]).astype(dtype).T
    expected = reference(x.astype(np.float64)).astype(dtype)
    limits = np.finfo(dtype)
    found = np.concatenate([ours(ag.Tensor(part)).numpy() for part in np.array_split(x, pieces)])
    assert_allclose(found, expected, rtol=4 * limits.eps, atol=limits.tiny, strict=True)


@pytest.mark.parametrize("count", [101, 20_001])
def test_sigmoids_slope_keeps_its_digits_in_both_tails(count):
    x = np.linspace(-100, 100, count)
    assert_allclose(ag.grad(lambda x: ag.sigmoid(x).sum())(x), 0.25 / np.cosh(x / 2) ** 2)


def test_float32_erf_stays_within_one():
    assert ag.erf(np.linspace(3, 10, 10_000, dtype=np.float32)).max() == 1


@pytest.mark.parametrize("axis", [None, 0, 1, (0, 1)])
def test_logsumexp_with_infinities(axis):
    a = np.array([[-np.inf, -np.inf], [1000, -np.inf], [np.inf, 1000], [-1000, -1000]])
    assert_allclose(ag.logsumexp(a, axis), np.logaddexp.reduce(a, axis))


def test_logsumexp_of_nothing_and_of_one_number():
    assert (ag.logsumexp([]), ag.logsumexp(3)) == (-np.inf, 3)
    assert ag.grad(ag.logsumexp)(3.0) == 1


def test_xlogy_at_zero_infinity_and_nan():
    x, y = np.array([[0.0], [2.0]]), np.array([0, 1, -1, np.inf, np.nan])
    assert_allclose(ag.xlogy(x, y), special.xlogy(x, y))


def test_python_numbers_keep_float32():
    x = ag.Tensor([1, 2], dtype=np.float32)
    assert ag.xlogy(x, 2.0).dtype == ag.xlogy(2, x).dtype == np.float32
