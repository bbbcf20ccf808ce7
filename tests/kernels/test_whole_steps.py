"""Typical steps run as one native plan, and give what NumPy gives op by op."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.kernels import numpy_only
from autograd_nn.nn import functional as F
from tests.compiler.comparing import assert_close
from tests.compiler.inside import watching

TOKENS = np.random.default_rng(0).integers(0, 6, (4, 5))
IMAGE_WIDTHS = ((0, 0), (0, 0), (1, 0), (2, 3))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def natively(function, *inputs):
    """The results of a compiled call, which must be one plan with no part that NumPy runs."""
    compiled = ag.compile(function, at_once=True)
    with watching() as calls:
        results = compiled(*inputs)
    assert calls[0].is_whole and calls[0].plans == 1, calls
    assert "NumPy" not in compiled.explain()
    return results


def check_step(function, *inputs):
    def step(*arrays):
        leaves = [ag.Tensor(x, requires_grad=True) for x in arrays]
        out = function(*[x * 1 for x in leaves])
        (out * normal(*out.shape, seed=1)).sum().backward()
        return [out, *(x.grad for x in leaves)]

    with numpy_only():
        expected = step(*inputs)
    assert_close(natively(step, *inputs), expected, 1e-5)


def filled(x):
    out = np.zeros_like(x)
    for i in range(1, len(x)):
        out[i] = out[i - 1] * 0.5 + x[i]
    out[1][::2] = x[0, 0]
    out[:, 1:] += x[:, :1]
    return out


def edited_after_use(x):
    before = x.copy()
    x[1:] = x[:-1]
    x[0] = 3
    return x + 2 * before


def two_layers(x):
    weight, bias = normal(300, 260) / 16, normal(300)
    return F.relu(F.linear(x, weight, bias)) + F.relu(F.linear(x[:1], weight, bias))


STEPS = {
    "embedding": (lambda w: F.embedding(TOKENS, w), (6, 20)),
    "embedding of int32": (lambda w: F.embedding(TOKENS.astype(np.int32), w, 2), (6, 20)),
    "embedding of uint8": (lambda w: F.embedding(TOKENS.astype(np.uint8) * 40, w), (201, 3)),
    "tied embedding": (lambda w: (F.embedding(TOKENS, w) + w[TOKENS[0]] + w[:5]) @ w.T, (6, 20)),
    "labels picked by index": (lambda x: x[np.arange(5), TOKENS[0]], (5, 6)),
    "loss for each pixel": (lambda x: F.cross_entropy(x, TOKENS[None]), (1, 6, 4, 5)),
    "weighted loss": (
        lambda x: F.cross_entropy(x, TOKENS[0], np.arange(1.0, 7), ignore_index=TOKENS[0, 0]),
        (5, 6),
    ),
    "loss of a sigmoid": (lambda x: F.binary_cross_entropy(F.sigmoid(x), TOKENS > 2), (4, 5)),
    "loss of a clip": (lambda x: F.binary_cross_entropy(x.clip(0.1, 0.9), TOKENS > 2), (4, 5)),
    "constant padding": (lambda x: np.pad(x, IMAGE_WIDTHS, constant_values=7), (2, 3, 4, 5)),
    **{
        f"{mode} padding": (lambda x, mode=mode: np.pad(x, IMAGE_WIDTHS, mode), (2, 3, 4, 3))
        for mode in ("reflect", "edge", "wrap")
    },
    "upsampling": (lambda x: x.transpose(0, 3, 1, 2).repeat(2, 2).repeat(3, 3), (2, 3, 4, 5)),
    "rotation": (lambda x: np.sin(x) * np.cos(3 * x), (4, 5)),
    "pairs of neighbours": (lambda x: x[:, ::2] * x[:, 1::2] ** 2, (3, 38)),
    "sums of pairs": (lambda x: x.sum(-1), (3, 19, 2)),
    "overlapping slices": (lambda x: x[:, 2:-1] * x[:, 1:-2] + x[..., -2, :, None].mT, (3, 7, 4)),
    "rolling": (lambda x: np.roll(x, (1, -7, 4), (0, 1, 0)), (4, 5)),
    "running sum": (lambda x: np.cumsum(x, 1), (4, 5)),
    "few rows by large weights": (two_layers, (3, 260)),
    "filling a buffer": (filled, (4, 5)),
    "editing what was used": (edited_after_use, (4, 5)),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_is_one_native_plan(name):
    function, shape = STEPS[name]
    check_step(function, normal(*shape))


@st.composite
def indices(draw, shape):
    """With an array for at least one axis."""
    picks = draw(st.sampled_from([(3,), (2, 3)]))
    parts = []
    for n in shape:
        places = st.integers(-n, n - 1)
        array = hnp.arrays(np.int64, st.sampled_from([picks, picks[-1:]]), elements=places)
        spans = st.sampled_from([slice(None), slice(1, None), slice(None, None, -1)])
        parts.append(draw(st.one_of(array, spans, places) if parts else array))
    parts = draw(st.permutations(parts))
    parts.insert(draw(st.integers(0, len(parts))), draw(st.sampled_from([None, ...])))
    return tuple(parts)


@settings(max_examples=settings.default.max_examples // 2)
@given(indices((3, 3, 3)))
def test_any_index_of_arrays(index):
    check_step(lambda x: x[index], normal(3, 3, 3))


def test_a_large_mask_picks_in_c_order_and_sends_the_gradient_back():
    values = normal(100, 90)
    mask = np.asfortranarray(values > 0)
    x = ag.Tensor(values, requires_grad=True)
    (picked := x[mask]).backward(values[mask] * 2)
    assert np.array_equal(picked.numpy(), values[mask])
    assert np.array_equal(x.grad.numpy(), 2 * values * mask)


def test_a_cache_takes_new_keys_without_a_split():
    cache, keys = ag.Tensor(normal(2, 6, 4)), ag.Tensor(normal(2, 4, seed=1))
    earlier, expected = cache.detach(), cache.numpy().copy()

    @ag.no_grad()
    def step():
        cache[:, 3] = keys * 2
        return cache[:, :4].sum(1)

    total = natively(step)
    assert np.array_equal(earlier, expected)
    expected[:, 3] = keys.numpy() * 2
    assert_close([cache, total], [expected, expected[:, :4].sum(1)], 1e-6)


@settings(max_examples=settings.default.max_examples // 2)
@given(indices((3, 3, 3)))
def test_assigning_at_any_index_of_arrays(index):
    expected = normal(3, 3, 3)
    x, values = ag.Tensor(expected), normal(*expected[index].shape, seed=1)
    expected[index] = values * 2
    natively(ag.no_grad()(lambda new: x.__setitem__(index, new * 2)), ag.Tensor(values))
    assert np.array_equal(x.numpy(), expected)


def test_an_update_by_hand_joins_the_plan_and_reaches_views():
    start = normal(3, 4)
    weight = ag.Tensor(start, requires_grad=True)
    row = weight.data[1]

    def step():
        (weight * weight).sum().backward()
        weight.data -= 0.25 * weight.grad

    natively(step)
    assert_close([weight, row], [start / 2, start[1] / 2], 1e-6)


def test_a_clip_beyond_the_unit_interval_is_still_checked():
    def step(x):
        return F.binary_cross_entropy((x * 1).clip(0, 2), [1.0, 0.0])

    with pytest.raises(ValueError, match="between 0 and 1"):
        ag.compile(step)(ag.Tensor([0.5, 1.5], requires_grad=True))


@pytest.mark.parametrize("order", [1, 2, np.inf])
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("f4", 1e-35), ("f4", 1e35), ("f8", 0), ("f8", 1e-300), ("f8", 1e300)],
)
def test_clipping_measures_exploding_and_tiny_gradients(dtype, scale, order):
    slopes = normal(2, 40).astype(dtype)
    leaves = [ag.Tensor(np.ones(40, dtype), requires_grad=True) for _ in slopes]

    def step():
        sum((x * (slope * scale)).sum() for x, slope in zip(leaves, slopes, strict=True)).backward()
        return nn.utils.clip_grad_norm_(leaves, 1.0, order)

    exact = np.linalg.norm(slopes.astype(float).ravel(), order) * scale
    assert natively(step).item() == pytest.approx(exact, rel=1e-6, abs=0)
    clipped = slopes.astype(float) * scale / max(exact, 1)
    np.testing.assert_allclose([x.grad.numpy() for x in leaves], clipped, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", [np.sin, np.cos])
def test_waves_keep_their_digits_near_zeros_and_far_out(function, dtype):
    rng = np.random.default_rng(0)
    quarters = np.concatenate([np.arange(20_000), rng.integers(2**27, size=20_000)])
    sizes = 10 ** rng.uniform(-30, 38, 20_000)
    x = np.concatenate([quarters * (np.pi / 2), -sizes, rng.normal(0, 9, 20_000)]).astype(dtype)
    found = natively(function, ag.Tensor(x)).numpy()
    exact = function(x.astype(np.longdouble))
    assert (abs(found - exact) <= 2 * np.finfo(dtype).eps * abs(exact)).all()


def test_a_cast_to_integers_drops_the_fraction_inside_a_loop():
    x = np.array([-2.7, -0.5, 0.0, 1.5, 2.0**40 + 0.5])
    found = natively(lambda x: (x * 1).astype(np.int64) * 0.5, ag.Tensor(x)).numpy()
    assert found.tobytes() == (x.astype(np.int64) * 0.5).tobytes()


@pytest.mark.parametrize("p", [0.001, 0.1, 0.5, 0.999, 1.0])
def test_a_large_mask_drops_with_the_probability_and_resumes_with_its_stream(p):
    ones, stream = np.ones((1001, 999), np.float32), ag.random.generator().bit_generator
    ag.manual_seed(0)
    F.dropout(ones, p)
    saved = stream.state
    dropped = F.dropout(ones, p).numpy() == 0
    assert abs(dropped.mean() - p) <= 4 * np.sqrt(p * (1 - p) / ones.size)
    stream.state = saved
    assert np.array_equal(F.dropout(ones, p).numpy() == 0, dropped)


@pytest.mark.parametrize("width", [30, 65])
def test_a_wide_pool_after_a_relu_gives_the_first_maximum_its_gradient(width):
    ties = normal(2, 3, 90).round() - np.float32([[0], [1], [9]])
    check_step(lambda x: F.max_pool1d(F.relu(x), width, 7, 4) + F.avg_pool1d(x, width, 7, 4), ties)


def test_loops_that_compute_a_shifted_array_again_agree_with_numpy():
    def shifted_twice(x, y):
        source = np.tanh(x + y)
        shifted = (source - 0.3) * y[:1]
        total = (shifted * source).sum(0)
        scaled = shifted * total
        source[0] = 5  # must not reach the loop that reads `shifted` last
        return (scaled - scaled.mean(0)) * source + shifted * source.sum(0)

    check_step(shifted_twice, normal(64, 1024), normal(64, 1024, seed=2))
