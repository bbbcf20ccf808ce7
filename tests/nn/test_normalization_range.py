"""The normalisations on data that are constant, far from 0, huge, tiny or float16."""

import mpmath as mp
import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F

EPS = 1e-5
NOISE = np.random.default_rng(0).standard_normal(1000)
# Each takes a sample in each column, and gives it normalised.
NORMALISATIONS = {
    "batch": lambda x: F.batch_norm(x, None, None, training=True),
    "batch of images": lambda x: F.batch_norm(
        x.reshape(10, 10, 10, -1).transpose(0, 3, 1, 2), None, None, training=True
    ).transpose(0, 2, 3, 1).reshape(x.shape),
    "layer": lambda x: F.layer_norm(x.T, len(x)).T,
    "group": lambda x: F.group_norm(x.T.reshape(-1, 10, 100), 1).reshape(x.T.shape).T,
}  # fmt: skip


def samples(dtype):
    limits = np.finfo(dtype)
    huge, eps = float(limits.max), float(limits.eps)
    pair = np.resize([1.0, 3.0], 1000)
    columns = [np.full(1000, 2019.3), np.full(1000, huge), NOISE, 300 * NOISE, NOISE * limits.tiny]
    columns += [pair * huge**0.55, (pair - 2) * huge, 2019.3 * (1 + 4 * eps * NOISE)]
    columns += [np.r_[huge / 2, NOISE[1:]], np.r_[np.full(999, 2019.3), 2019.3 * (1 + eps)]]
    return np.stack(columns, 1).astype(dtype)


@mp.workdps(60)
def definition(column, upstream):
    """The normalised column, its gradient, and the size of that gradient's terms."""
    x = np.array([mp.mpf(float(value)) for value in column])
    x = x - x[0]
    x = x - x.mean()
    spread = mp.sqrt((x * x).mean() + EPS)
    unit = (x / spread).astype(float)
    gradient = upstream - upstream.mean() - unit * (upstream * unit).mean()
    return unit, gradient * float(1 / spread), np.full(len(x), float(1 / spread))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("how", ["small", "large", "compiled"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("name", NORMALISATIONS)
def test_a_normalisation_and_its_gradient_follow_the_definition(name, dtype, how):
    def value_and_gradient(x):
        out = NORMALISATIONS[name](x)
        out.backward(np.broadcast_to(upstream[:, None], x.shape))
        return out, x.grad

    run = ag.compile(value_and_gradient, at_once=True) if how == "compiled" else value_and_gradient
    limits, upstream = np.finfo(dtype), NOISE[::-1].astype(dtype)
    for x in np.split(samples(dtype), 2, 1):
        expected = [definition(column, upstream.astype(float)) for column in x.T]
        unit, gradient, size = np.transpose(expected, (1, 2, 0))
        leaf = ag.Tensor(np.tile(x, 14 if how == "large" else 1), requires_grad=True)
        out, grad = (result.numpy()[:, :5] for result in run(leaf))
        # float16 is rounded once. Otherwise 1,000 squares may be added one by one, each off by
        # eps / 2, and the root halves that.
        tolerance = float(limits.eps) * (1 if dtype == np.float16 else 256)
        assert out.dtype == grad.dtype == dtype
        np.testing.assert_allclose(out, unit, tolerance, tolerance)
        allowed = tolerance * (abs(gradient) + 4 * size) + 8 * float(limits.smallest_subnormal)
        assert (abs(grad - gradient) <= allowed).all()


@pytest.mark.parametrize("layer", [nn.BatchNorm1d(1000), nn.LayerNorm(1000)], ids=repr)
def test_equal_values_give_exactly_the_bias(layer):
    assert not layer(np.full((1000, 1000), 2019.3)).numpy().any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [1, 5000])
@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_lengths_are_right_where_squares_leave_the_range(unit, rows):
    x = np.tile(np.float32([3 * unit, -4 * unit]), (rows, 1))
    np.testing.assert_allclose(F.normalize(x, eps=1e-30).numpy()[0], [0.6, -0.8], 1e-6)
    np.testing.assert_allclose(F.rms_norm(x, 2, eps=0).numpy()[0] / 2**0.5, [0.6, -0.8], 1e-6)
    np.testing.assert_allclose(F.cosine_similarity(x, abs(x), eps=1e-30).numpy(), -0.28, 1e-5)


@pytest.mark.parametrize("converted", [False, True])
def test_a_float16_batch_norm_remembers_a_variance_beyond_float16(converted):
    layer, x = nn.BatchNorm1d(1, momentum=1, dtype=np.float16), np.float16(300 * NOISE[:, None])
    (layer.astype(np.float16) if converted else layer)(x)
    out, wide = layer.eval()(x), x.astype(float)
    assert out.dtype == np.float16
    np.testing.assert_allclose(out.numpy(), (wide - wide.mean()) / wide.std(ddof=1), 1e-3, 1e-6)


def test_a_running_variance_that_overflowed_does_not_give_zeros():
    layer, x = nn.BatchNorm1d(1), np.float32([[1e20], [3e20]])
    np.testing.assert_allclose(layer(x).numpy(), [[-1], [1]], 1e-6)
    np.testing.assert_allclose(layer.running_mean.numpy(), [2e19], 1e-6)
    with pytest.warns(RuntimeWarning):
        assert np.isnan(layer.eval()(x).numpy()).all()


@pytest.mark.parametrize("rows", [1000, 70_000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_var_and_std_of_constant_and_of_huge_data(dtype, rows):
    x = ag.Tensor(np.full((rows, 2), 2019.3, dtype))
    assert x.var(0).tolist() == x.std(0).tolist() == [0, 0]
    huge = np.finfo(dtype).max
    for low, high in [(huge**0.55, 3 * huge**0.55), (-0.9 * huge, 0.9 * huge)]:
        x = ag.Tensor(np.resize(np.array([low, high], dtype), rows), requires_grad=True)
        x.std().backward()
        np.testing.assert_allclose(x.std().item(), high / 2 - low / 2, 1e-5)
        np.testing.assert_allclose(x.grad.numpy()[:2], [-1 / rows, 1 / rows], 1e-5)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_correlation_does_not_depend_on_the_unit(unit):
    x, y = NOISE[:10], NOISE[10:20]
    found = np.corrcoef(ag.Tensor(x * unit), y).numpy()
    np.testing.assert_allclose(found, np.corrcoef(x, y), 1e-12)
