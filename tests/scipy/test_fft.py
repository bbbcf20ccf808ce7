"""A transform is linear, so its Jacobian is what SciPy gives for the unit vectors."""

import itertools

import numpy as np
import pytest
import scipy.fft

import autograd_nn as ag
from autograd_nn.scipy import fft

X = np.random.default_rng(0).normal(size=(3, 2))


def check(name, *args, **how):
    units = np.eye(X.size).reshape(-1, *X.shape)
    expected = np.stack([getattr(scipy.fft, name)(unit, *args, **how) for unit in units], -1)
    value, pull = ag.vjp(lambda x: getattr(fft, name)(x, *args, **how), X)
    seed = np.cos(value)
    np.testing.assert_allclose(value, expected @ X.ravel(), atol=1e-12)
    share = np.tensordot(seed, expected.conj(), seed.ndim).real
    np.testing.assert_allclose(pull(seed)[0].ravel(), share, atol=1e-12)


@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
def test_every_type_and_scaling(name):
    norms, flags = (None, "ortho", "forward"), (None, True, False)
    for type, norm, orthogonalize in itertools.product((1, 2, 3, 4), norms, flags):
        check(name, type, axis=0, norm=norm, orthogonalize=orthogonalize)
    check(name, n=4)
    for how in ({}, {"s": 3}, {"s": (-1, 2), "axes": (1, 0)}, {"axes": 0}):
        check(f"{name}n", **how)


@pytest.mark.parametrize(
    "name", [name for name in fft.__all__ if "fft" in name and "freq" not in name]
)
def test_the_fourier_transforms(name):
    check(name)
    if name[-1] == "n":
        check(name, s=(4,), norm="ortho")


def test_a_length_must_be_above_0():
    with pytest.raises(ValueError, match="above 0"):
        fft.dct(ag.Tensor(X), n=0)
