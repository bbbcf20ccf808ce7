"""Large arrays take native loops, which must give what NumPy's path gives."""

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn.kernels import numpy_only
from autograd_nn.kernels.program import Program

ROWS = np.random.default_rng(0).integers(-301, 301, (2, 200))
PROGRAMS = [
    "(a * b + a) / (2.5 + b**2) - 3",
    "np.exp(a.T) * np.log(abs(b.T)) ** 3",
    "a * b[0] + b[:, :1] / -0.5",
    "np.where(a > 0, np.sqrt(a), b) + np.maximum(a, 0)",
    "np.tanh(a)[::-1] * ag.sigmoid(b) + np.sin(a)",
    "a * b.astype(np.float64) + (a > b)",
    "a.sum(0) * b.max(1, keepdims=True) + a.min() * b.mean()",
    "np.cumsum(a, 1) + np.cumprod(1 + b.T / 99, 0).T + np.cumsum(a.ravel())[:257]",
    "a[ROWS] * b.ravel()[ROWS.repeat(30)].sum()",
    "np.take_along_axis(a, ROWS[:1].repeat(301, 0) // 2, 1) + np.triu(b, 3)[:, 57:]",
    "np.concatenate([a[1:] - a[:-1], np.stack([b, np.tril(a)])[1]]) @ b[0]",
    "ag.logsumexp(a, 1) * np.linalg.norm(b, axis=1) + np.clip(a, -1, 0.3).sum(1)",
    "a.reshape(7, 43, 257, 1).repeat(2, 3).transpose(0, 3, 1, 2).reshape(7, -1) * b[0, 0]",
]


@pytest.mark.parametrize("source", PROGRAMS)
def test_values_and_gradients_match_numpys_path(source, monkeypatch):
    arrays = np.random.default_rng(0).standard_normal((2, 301, 257), np.float32)

    def run():
        a, b = (ag.Tensor(x, requires_grad=True) for x in arrays)
        with np.errstate(invalid="ignore"):
            out = eval(source, globals(), {"a": a, "b": b})
        out.backward(np.random.default_rng(1).normal(size=out.shape))
        return out.numpy(), a.grad.numpy(), b.grad.numpy()

    launches, launch = [], Program.run
    monkeypatch.setattr(Program, "run", lambda *args: launches.append(1) or launch(*args))
    found = run()
    assert launches
    launches.clear()
    with numpy_only():
        expected = run()
    assert not launches
    for ours, theirs in zip(found, expected, strict=True):
        margin = 1e-5 * np.median(abs(theirs)) + 1e-5
        np.testing.assert_allclose(ours, theirs, 2e-4, 20 * margin, equal_nan=False, strict=True)
