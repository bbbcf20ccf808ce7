"""Libraries that are written for the array API standard take Tensors."""

import os
import subprocess
import sys

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import tree

X = np.array([[3.0, 1.0, 2.5], [0.5, 4.0, 1.5]])
# Calls in the standard's own spelling, which NumPy's namespace takes too.
CALLS = [
    "xp.asarray(x, dtype=xp.float32, device=x.device), xp.asarray([x[0, 0], 2], copy=True)",
    "xp.astype(x, xp.float32, copy=False), x.to_device(x.device), x.mT",
    "xp.zeros((2,), device=x.device), xp.eye(2, k=1), xp.arange(3), xp.full((2,), x[0, 0])",
    "xp.ones_like(x, device=x.device), xp.linspace(x[0, 0], 5, 3), xp.full_like(x, x[0, 1])",
    "xp.std(x, axis=0, correction=1), xp.sum(x, dtype=xp.float32), xp.var(x, keepdims=True)",
    "xp.clip(x, min=1.2), xp.clip(x, max=2.0), xp.where(x > 2, x, 0), xp.acosh(x**2 + 1)",
    "xp.reshape(x, (3, 2), copy=True), xp.permute_dims(x, (1, 0)), xp.concat([x, x], axis=None)",
    "xp.expand_dims(x, axis=0), xp.roll(x, 1, axis=1), xp.repeat(x, 2, axis=0), xp.tril(x, k=1)",
    "xp.take(x, xp.asarray([1]), axis=1), xp.diff(x, axis=0, n=1), xp.unique_counts(x)",
    "xp.sort(x, axis=0, stable=True), xp.argsort(x), xp.searchsorted(x[0, 1:], x, side='right')",
    "xp.linalg.vector_norm(x, axis=1, ord=3), xp.linalg.svdvals(x), xp.linalg.pinv(x, rtol=1e-9)",
    "xp.vecdot(x, x, axis=0), xp.tensordot(x, x, axes=2), xp.linalg.trace(x, offset=1)",
    "xp.fft.irfft(xp.fft.rfft(x, n=4, axis=1, norm='ortho')), xp.fft.fftfreq(3, d=2, device='cpu')",
]


@pytest.mark.parametrize("call", CALLS)
def test_the_standards_calls_give_tensors_with_numpys_values_and_slopes(call):
    def run(x):
        return tree.leaves(eval(call, {"xp": x.__array_namespace__(), "x": x}))

    step = 1e-3 * np.cos(X)
    assert all(isinstance(y, ag.Tensor) for y in run(ag.Tensor(X)))
    for *found, value, up, down in zip(
        *ag.jvp(run, (X,), (step,)), run(X), run(X + step), run(X - step), strict=True
    ):
        np.testing.assert_allclose(found[0], value, 1e-6, 1e-12, strict=True)
        np.testing.assert_allclose(found[1], (up - down) / 2, atol=2e-6)


def test_what_the_standard_has_beyond_numpy():
    x = ag.Tensor([1.0, 2.0, 1.0])
    xp = x.__array_namespace__(api_version="2022.12")
    assert xp.sort(x, descending=True).tolist() == [2, 1, 1]
    assert xp.argsort(x, descending=True).tolist() == [1, 0, 2]
    assert xp.finfo(x).eps == 2**-52
    assert xp.isdtype(xp.result_type(x, xp.float32), "real floating")
    assert xp.asarray(x, copy=False) is x is not xp.asarray(x, copy=True)
    for refused in (
        lambda: xp.asarray(X, copy=False),
        lambda: xp.zeros(2, device="cuda"),
        lambda: x.to_device("cuda"),
        lambda: x.__array_namespace__(api_version="1999.12"),
    ):
        with pytest.raises(ValueError):
            refused()


def test_einops():
    einops = pytest.importorskip("einops.array_api")

    def by_einops(x):
        pairs = einops.repeat(einops.rearrange([x, x * x], "k a b -> b (k a)"), "b c -> b c 2")
        packed, shapes = einops.pack([einops.reduce(pairs, "b c d -> b c", "mean"), x[0]], "b *")
        return einops.unpack(packed, shapes, "b *")[0]

    def by_numpy(x):
        return np.concatenate([x, x * x]).T

    np.testing.assert_allclose(ag.jacobian(by_einops)(X), ag.jacobian(by_numpy)(X))
    np.testing.assert_allclose(ag.vmap(by_einops)(np.stack([X, X]))[1], by_numpy(X))


def test_scipy_in_its_array_api_mode():
    """SciPy reads the switch as it loads, so this takes a process of its own."""
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    subprocess.run([sys.executable, "-m", "tests.scipy_array_api"], env=environment, check=True)
