"""Every activation and loss, and its slope, from 0 to ±inf, against the definition in mpmath."""

import inspect
from functools import cache
from typing import NamedTuple

import mpmath as mp
import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F

# What is neither an activation nor a loss. Anything else in `F` needs a row.
LAYERS = {"linear", "conv1d", "conv2d", "conv_transpose2d", "embedding", "one_hot", "dropout"}
LAYERS |= {"adaptive_avg_pool2d", "avg_pool2d", "max_pool2d", "batch_norm", "layer_norm"}
LAYERS |= {"fold", "unfold", "im2col", "col2im", "scaled_dot_product_attention"}
LAYERS |= {"multi_head_attention_forward", "group_norm", "instance_norm", "rms_norm", "dropout2d"}
LAYERS |= {"rnn_tanh_cell", "rnn_relu_cell", "gru_cell", "lstm_cell", "conv_transpose1d"}
LAYERS |= {"avg_pool1d", "max_pool1d", "adaptive_avg_pool1d", "adaptive_max_pool1d"}
LAYERS |= {"interpolate", "pad", "pixel_shuffle", "normalize", "cosine_similarity"}


class Row(NamedTuple):
    ours: object  # of a vector, elementwise
    definition: object
    span: tuple = (-np.inf, np.inf)


# The cut-offs spare mpmath terms that are thousands of digits below any float.
def sigmoid(x):
    return 1 / (1 + mp.exp(-x)) if abs(x) < 10_000 else int(x > 0)


def softplus(x):
    return max(x, 0) + (mp.log1p(mp.exp(-abs(x))) if abs(x) < 10_000 else 0)


def elu(x, alpha):
    return x if x > 0 else alpha * mp.expm1(x)


def huber(d, delta):
    return d * d / 2 if abs(d) <= delta else delta * (abs(d) - delta / 2)


def normal_cdf(x):
    return mp.ncdf(x) if abs(x) < 100 else int(x > 0)


def tanh_gelu(x):
    # (1 + tanh(u)) / 2 is sigmoid(2u).
    return x * sigmoid(2 * mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3))


def cut_log(p):
    return max(mp.log(p), -100) if p > 0 else -100


def against(loss, target, **options):
    return lambda x: loss(x, np.full(x.shape, target, x.dtype), reduction="none", **options)


def beside_zero(x):
    """Rows of two logits: x and 0."""
    return np.stack([x, np.zeros(x.shape, x.dtype)], 1)


def labelled(loss, target, **options):
    def losses(x):
        targets = np.repeat([target], len(x), 0)
        return loss(beside_zero(x), targets, reduction="none", **options)

    return losses


BCE, LOGITS = F.binary_cross_entropy, F.binary_cross_entropy_with_logits
SELU = mp.mpf("1.6732632423543772848170429916717"), mp.mpf("1.0507009873554804934193349852946")
# A name is that of the function, and after a colon that of the case.
ROWS = {
    "step": Row(F.step, lambda x: int(x > 0)),
    "relu": Row(F.relu, lambda x: max(x, 0)),
    "relu6": Row(F.relu6, lambda x: min(max(x, 0), 6)),
    "leaky_relu": Row(F.leaky_relu, lambda x: max(x, x / 100)),
    "leaky_relu: flat": Row(lambda x: F.leaky_relu(x, 0), lambda x: max(x, 0)),
    "prelu": Row(lambda x: F.prelu(x, np.array([0.25], x.dtype)), lambda x: max(x, x / 4)),
    "elu": Row(F.elu, lambda x: elu(x, 1)),
    "selu": Row(F.selu, lambda x: elu(x, SELU[0]) * SELU[1]),
    "gelu": Row(F.gelu, lambda x: x * normal_cdf(x)),
    "gelu: tanh": Row(lambda x: F.gelu(x, "tanh"), tanh_gelu),
    "silu": Row(F.silu, lambda x: x * sigmoid(x)),
    "mish": Row(F.mish, lambda x: x * mp.tanh(softplus(x))),
    "softplus": Row(F.softplus, lambda x: x if x > 20 else softplus(x)),
    "softplus: beta": Row(lambda x: F.softplus(x, 2, 50), lambda x: softplus(2 * x) / 2),
    "logsigmoid": Row(F.logsigmoid, lambda x: -softplus(-x)),
    "sigmoid": Row(F.sigmoid, sigmoid),
    "tanh": Row(F.tanh, mp.tanh),
    "softmax": Row(lambda x: F.softmax(beside_zero(x))[:, 0], sigmoid),
    "softmax: other": Row(lambda x: F.softmax(beside_zero(x))[:, 1], lambda x: sigmoid(-x)),
    "log_softmax": Row(lambda x: F.log_softmax(beside_zero(x))[:, 0], lambda x: -softplus(-x)),
    "log_softmax: other": Row(
        lambda x: F.log_softmax(beside_zero(x))[:, 1], lambda x: -softplus(x)
    ),
    "logsumexp": Row(lambda x: ag.logsumexp(beside_zero(x), 1), softplus),
    "logaddexp": Row(lambda x: np.logaddexp(x, 0), softplus),
    "logaddexp2": Row(lambda x: np.logaddexp2(0, x), lambda x: softplus(x * mp.ln2) / mp.ln2),
    "mse_loss": Row(against(F.mse_loss, 0), lambda x: x * x),
    "half_sum_of_squares": Row(against(F.half_sum_of_squares, 0), lambda x: x * x / 2),
    "l1_loss": Row(against(F.l1_loss, 0), abs),
    "huber_loss": Row(against(F.huber_loss, 0, delta=0.75), lambda x: huber(x, mp.mpf(0.75))),
    "smooth_l1_loss": Row(against(F.smooth_l1_loss, 0, beta=4), lambda x: huber(x, 4) / 4),
    "binary_cross_entropy: 1": Row(against(BCE, 1), lambda p: -cut_log(p), (0, 1)),
    "binary_cross_entropy: 0": Row(against(BCE, 0), lambda p: -cut_log(1 - p), (0, 1)),
    "binary_cross_entropy_with_logits: 1": Row(against(LOGITS, 1), lambda x: softplus(-x)),
    "binary_cross_entropy_with_logits: 0": Row(against(LOGITS, 0), softplus),
    "binary_cross_entropy_with_logits: soft": Row(
        against(LOGITS, 0.25), lambda x: softplus(x) - x / 4
    ),
    "binary_cross_entropy_with_logits: pos_weight, 1": Row(
        against(LOGITS, 1, pos_weight=3), lambda x: 3 * softplus(-x)
    ),
    "binary_cross_entropy_with_logits: pos_weight, 0": Row(
        against(LOGITS, 0, pos_weight=3), softplus
    ),
    "binary_cross_entropy_with_logits: weight 0": Row(against(LOGITS, 1, weight=0), lambda x: 0),
    "cross_entropy": Row(labelled(F.cross_entropy, 0), lambda x: softplus(-x)),
    "cross_entropy: other": Row(labelled(F.cross_entropy, 1), softplus),
    "cross_entropy: one-hot": Row(labelled(F.cross_entropy, [1, 0]), lambda x: softplus(-x)),
    "cross_entropy: weight": Row(
        labelled(F.cross_entropy, 0, weight=[0.5, 2]), lambda x: softplus(-x) / 2
    ),
    "cross_entropy: weight 0": Row(labelled(F.cross_entropy, 0, weight=[0, 2]), lambda x: 0),
    "cross_entropy: smoothing, weight 0": Row(
        labelled(F.cross_entropy, 1, weight=[0, 1], label_smoothing=0.5),
        lambda x: softplus(x) * 0.75,
    ),
    "kl_div": Row(against(F.kl_div, 1), lambda x: -x),
    "kl_div: 0": Row(against(F.kl_div, 0), lambda x: 0),
    "kl_div: log 1": Row(against(F.kl_div, 0, log_target=True), lambda x: -x),
    "kl_div: log 0": Row(against(F.kl_div, -np.inf, log_target=True), lambda x: 0),
    "nll_loss": Row(labelled(F.nll_loss, 0), lambda x: -x),
    "nll_loss: weight 0": Row(labelled(F.nll_loss, 0, weight=[0, 1]), lambda x: 0),
}


def points(dtype, span):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny / 2, limits.tiny, 1e-20, 1e-5, 0.5]
    sizes += [1 - limits.eps, 1, 3, 5.5, 9, 12, 18, 30, 80, 110, 700, 1000, 1e10, 1e25]
    sizes += [limits.max, np.inf]
    x = np.array([*sizes, *[-size for size in sizes]], dtype)
    return x[(span[0] <= x) & (x <= span[1])]


@cache
@mp.workdps(750)
def exact(name, x):
    """The value, and the slopes on both sides. An infinity is a point beyond every float."""
    f, step = ROWS[name].definition, mp.mpf(10) ** -350
    if abs(x) > 1e20:
        x = mp.mpf(x) if np.isfinite(x) else int(np.sign(x)) * mp.mpf(10) ** 400
        step = abs(x) / 10**30
    x = mp.mpf(x)
    value = f(x)
    return float(value), float((value - f(x - step)) / step), float((f(x + step) - value) / step)


@pytest.mark.parametrize("how", ["small", "large", "compiled"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ROWS)
@np.errstate(over="ignore")
def test_value_and_slope_are_right_over_the_whole_range(name, dtype, how):
    def value_and_slope(x):
        out = ROWS[name].ours(x)
        out.backward(np.ones(out.shape, dtype))
        return out, x.grad

    def check(x):
        leaf = ag.Tensor(np.resize(x, 70_000) if how == "large" else x, requires_grad=True)
        found = [result.numpy()[: len(x)] for result in run(leaf)]
        value, *sides = np.array([exact(name, float(point)) for point in x]).T.astype(dtype)
        # At a kink any slope between those of its sides will do. A step has none but 0.
        slope = np.clip(found[1], np.minimum(*sides), np.maximum(*sides))
        # The rounding of an exponent grows in exp() by its size, which is the result's logarithm.
        for ours, right in zip(found, (value, slope), strict=True):
            growth = -np.log(np.clip(abs(right), limits.tiny, 1))
            close = np.isclose(ours, right, (8 + 2 * growth) * limits.eps, limits.tiny / 2**8)
            assert ours.dtype == dtype
            assert close.all(), f"at {x[~close]}: {ours[~close]}, not {right[~close]}"

    run = ag.compile(value_and_slope, at_once=True) if how == "compiled" else value_and_slope
    limits, x = np.finfo(dtype), points(dtype, ROWS[name].span)
    check(x)
    if how == "compiled":
        # A plan hands over to NumPy if any slope is not finite, which would hide its own results.
        check(x[(abs(x) < 1e30) & ((abs(x) > 1e-30) | (x == 0))])
        assert "kernel" in run.explain() or "loop" in run.explain()


def test_every_activation_and_loss_has_a_row():
    covered = {name.partition(":")[0] for name in ROWS}
    assert set(F.__all__) - LAYERS - covered == set()
    for module in (nn.activations, nn.losses):
        for name, layer in inspect.getmembers(module, inspect.isclass):
            if layer.__module__ == module.__name__ and "forward" in vars(layer):
                called = set(layer.forward.__code__.co_names)
                assert (covered | LAYERS) & called, f"{name} has no row"
