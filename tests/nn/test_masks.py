"""What is masked, impossible or of weight 0 plays no part, and a mistaken target is refused."""

import numpy as np
import pytest
from numpy import inf, nan
from scipy import special

import autograd_nn as ag
from autograd_nn.nn import functional as F
from tests.nn.peer import normal

both_ways = pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
both_sizes = pytest.mark.parametrize("copies", [1, 30_000])


def value_and_gradients(function, *arrays, compiled=False):
    def run(*leaves):
        out = function(*leaves)
        out.sum().backward()
        return [out, *[leaf.grad for leaf in leaves]]

    run = ag.compile(run, at_once=True) if compiled else run
    return [result.numpy() for result in run(*[ag.Tensor(x, requires_grad=True) for x in arrays])]


@both_ways
@both_sizes
@pytest.mark.parametrize(
    "total",
    [
        lambda f, x: f(f(x[0], x[1]), x[2]),
        lambda f, x: f.reduce(x),
        lambda f, x: f.accumulate(x)[-1],
        lambda f, x: ag.logsumexp(np.stack([ag.logsumexp(x[:2], 0), x[2]]), 0),
    ],
)
@pytest.mark.parametrize("ufunc", [np.logaddexp, np.logaddexp2])
def test_impossible_paths_get_no_gradient(ufunc, total, copies, compiled):
    x = np.tile([[-inf], [-inf], [2]], copies)
    value, slopes = value_and_gradients(lambda x: total(ufunc, x), x, compiled=compiled)
    assert (value == 2).all()
    np.testing.assert_array_equal(slopes, np.tile([[0], [0], [1]], copies))


@pytest.mark.parametrize("ufunc", [np.logaddexp, np.logaddexp2])
@pytest.mark.parametrize("end", [-inf, inf])
def test_equal_infinities_share_the_gradient(ufunc, end):
    assert ag.grad(ufunc, (0, 1))(end, end) == (0.5, 0.5)


@both_ways
@both_sizes
def test_a_probability_that_rounds_to_zero_adds_nothing_to_an_entropy(copies, compiled):
    def negative_entropy(x):
        p = F.softmax(x)
        return ag.xlogy(p, p)

    x = np.tile(np.float32([0, 1, -110]), (copies, 1))
    slope = special.expit(1) * special.expit(-1)
    _, found = value_and_gradients(negative_entropy, x, compiled=compiled)
    np.testing.assert_allclose(found, np.tile([-slope, slope, 0], (copies, 1)), 1e-5)


@both_ways
@pytest.mark.parametrize("length", [5, 300])
@pytest.mark.parametrize("junk", [nan, inf])
@pytest.mark.parametrize("mask", ["padding", "floats", "causal"])
def test_a_hidden_key_and_value_play_no_part(mask, junk, length, compiled):
    def attend(q, k, v):
        seen = np.arange(length) < length - 1
        given = {"padding": seen, "floats": np.where(seen, 0, -inf), "causal": None}[mask]
        return F.scaled_dot_product_attention(q, k, v, given, is_causal=mask == "causal")[:, :-1]

    q, k, v = (normal(2, length, 4, seed=seed) for seed in range(3))
    expected = value_and_gradients(attend, q, k, v)
    k[:, -1] = v[:, -1] = junk
    with np.errstate(invalid="ignore"):
        found = value_and_gradients(attend, q, k, v, compiled=compiled)
    for ours, clean in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, clean, 1e-9, 1e-12, equal_nan=False)


def test_a_nan_value_shows_wherever_it_is_seen():
    q, k, v = (normal(4, 2, seed=seed) for seed in range(3))
    v[2, 0] = nan
    out = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    assert np.argwhere(np.isnan(out.numpy())).tolist() == [[2, 0], [3, 0]]


@both_ways
@pytest.mark.parametrize("loss", [F.binary_cross_entropy, F.binary_cross_entropy_with_logits])
@pytest.mark.parametrize("missing", [nan, -100])
def test_a_missing_label_of_weight_zero_plays_no_part(loss, missing, compiled):
    x = np.array([0.25, 0.5])
    found = value_and_gradients(
        lambda x: loss(x, [1, missing], [1, 0], reduction="sum"), x, compiled=compiled
    )
    value, slope = value_and_gradients(lambda x: loss(x, [1]), x[:1])
    np.testing.assert_allclose([found[0], *found[1]], [value, *slope, 0], equal_nan=False)


@both_ways
@pytest.mark.parametrize("options", [{}, {"weight": [1, 2, 3]}, {"label_smoothing": 0.1}])
def test_float16_cross_entropy_over_many_pixels(options, compiled):
    logits, labels = np.zeros((2, 3, 200, 200), np.float16), np.ones((2, 200, 200), int)
    value, slopes = value_and_gradients(
        lambda x: F.cross_entropy(x, labels, **options) * 1024, logits, compiled=compiled
    )
    wanted = np.array([0, 1, 0]) * (1 - (smoothing := options.get("label_smoothing", 0)))
    np.testing.assert_allclose(value / 1024, np.log(3), 1e-5)
    expected = (1 / 3 - wanted - smoothing / 3) * 1024 / labels.size
    np.testing.assert_allclose(slopes[0, :, 0, 0], expected, 1e-3)


@both_ways
@pytest.mark.parametrize(
    ("loss", "shape", "target", "message"),
    [
        (F.cross_entropy, (2, 1), [[0], [1]], "one class.*binary_cross_entropy_with_logits"),
        (F.cross_entropy, (2, 1), [[0.0], [1.0]], "one class"),
        (F.cross_entropy, (2, 1, 2), [[[0, 1]], [[1, 1]]], "one class"),
        (F.cross_entropy, (2, 3), [[0, 2, -100], [1, 0, 0]], r"-100 to 2.*need shape \(2,\)"),
        (F.cross_entropy, (2, 3), [[0.0, 2, 1], [1, 0, 0]], "between 0 and 1"),
        (F.cross_entropy, (2, 3), [[0, 1, 1], [1, 0, 0]], "not one-hot"),
        (F.cross_entropy, (4,), [0, 1, 1, 0], "not one-hot"),
        (F.binary_cross_entropy_with_logits, (2,), [-1, 1], "-1 to 1.*as 0 and 1"),
        (F.binary_cross_entropy_with_logits, (2,), [nan, 2], "between 0 and 1"),
        (F.binary_cross_entropy, (2,), [1, 2], "between 0 and 1"),
    ],
)
def test_labels_in_the_place_of_probabilities_are_refused(loss, shape, target, message, compiled):
    with pytest.raises(ValueError, match=message):
        (ag.compile(loss, at_once=True) if compiled else loss)(np.zeros(shape), target)


@pytest.mark.parametrize("dtype", [bool, np.uint8, int, float])
def test_one_hot_rows_of_any_dtype_are_taken(dtype):
    x = normal(2, 3)
    expected = -special.log_softmax(x, 1)[[0, 1], [2, 0]].mean()
    assert F.cross_entropy(x, np.eye(3, dtype=dtype)[[2, 0]]).item() == pytest.approx(expected)


def test_a_saturated_lstm_gate_keeps_its_slope():
    cell = ag.nn.LSTM(1, 1)
    for parameter in cell.parameters():
        parameter.data = np.zeros(parameter.shape)
    cell.bias_ih_l0.data = [20, 0, 12, 20]
    cell(np.zeros((1, 1, 1)))[0].sum().backward()
    of_gate, of_c = special.expit(-20), np.cosh(1) ** -2
    expected = [of_c * of_gate, 0, of_c / np.cosh(12) ** 2, np.tanh(1) * of_gate]
    np.testing.assert_allclose(cell.bias_ih_l0.grad.numpy(), expected, 1e-5)
