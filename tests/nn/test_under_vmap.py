"""Layers and losses under `vmap` give what a Python loop gives, and run no loop themselves."""

import importlib

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F
from tests.nn.peer import normal

ITEMS = 3
WEIGHT = np.array([0.5, 0.0, 2.0])


@pytest.fixture(autouse=True)
def no_loops(monkeypatch, request):
    name, loops = request.node.name, {"vmap": "_one_by_one", "batch_rules": "_looped"}
    if "Conv" in name:  # A convolution with filters for each item may take them one by one.
        del loops["batch_rules"]
    for file, loop in {} if "falls_back" in name else loops.items():
        module = importlib.import_module(f"autograd_nn.transforms.{file}")
        monkeypatch.setattr(module, loop, lambda what, *_: pytest.fail(f"vmap looped over {what}"))


def labels(*shape, ignored=False):
    values = np.random.default_rng(1).integers(3, size=(ITEMS, *shape))
    if ignored:
        values[0].flat[0] = -100
    return values


def floats(*shape, seed=0):
    return normal(ITEMS, *shape, seed=seed)


def probabilities(*shape, seed=1):
    return 1 / (1 + np.exp(floats(*shape, seed=seed)))


def score(out):
    parts = ag.tree.leaves(out)
    return sum((y * normal(*y.shape, seed=7 + i)).sum() for i, y in enumerate(parts))


def assert_like_a_loop(function, args, in_axes):
    def item(i):
        pairs = zip(args, in_axes, strict=True)
        return [x if axis is None else ag.tree.map_leaves(lambda y: y[i], x) for x, axis in pairs]

    found = ag.tree.leaves(ag.vmap(function, in_axes)(*args))
    expected = zip(*[ag.tree.leaves(function(*item(i))) for i in range(ITEMS)], strict=True)
    for ours, each in zip(found, expected, strict=True):
        theirs = np.stack([ag.Tensor(y).numpy() for y in map(ag.core.constant, each)])
        np.testing.assert_allclose(ag.core.constant(ours), theirs, 1e-9, 1e-12, equal_nan=False)


def assert_maps(function, first, second):
    """Values and gradients by `first`, with either argument or both mapped."""
    gradient = ag.grad(lambda a, b: score(function(a, b)))
    for axes in [(0, 0), (0, None), (None, 0)]:
        args = [
            ag.tree.map_leaves(lambda y: y[0], x) if axis is None else x
            for x, axis in zip((first, second), axes, strict=True)
        ]
        assert_like_a_loop(function, args, axes)
        assert_like_a_loop(gradient, args, axes)
    outside = ag.grad(lambda a: ag.vmap(lambda *item: score(function(*item)))(a, second).sum())
    inside = ag.vmap(gradient)(first, second)
    for a, b in zip(ag.tree.leaves(outside(first)), ag.tree.leaves(inside), strict=True):
        np.testing.assert_allclose(ag.core.constant(a), ag.core.constant(b), 1e-9, 1e-12)


ACTIVATIONS = [*nn.models.ACTIVATIONS.values(), nn.ReLU6, nn.LogSigmoid, nn.Softmax, nn.LogSoftmax]
LAYERS = {
    "activations": (
        lambda: nn.Sequential(nn.Linear(3, 3), nn.Ensemble([kind() for kind in ACTIVATIONS])),
        floats(2, 3),
    ),
    "PReLU": (lambda: nn.Sequential(nn.GELU("tanh"), nn.PReLU(3)), floats(2, 3)),
    "LayerNorm": (lambda: nn.LayerNorm(3), floats(2, 3)),
    "LayerNorm of one sample": (lambda: nn.LayerNorm((2, 3), bias=False), floats(2, 3)),
    "BatchNorm1d in eval mode": (lambda: nn.BatchNorm1d(3).eval(), floats(2, 3)),
    "BatchNorm2d in eval mode": (lambda: nn.BatchNorm2d(3).eval(), floats(2, 3, 2, 2)),
    "BatchNorm1d": (lambda: nn.BatchNorm1d(3, track_running_stats=False), floats(4, 3)),
    "BatchNorm2d": (lambda: nn.BatchNorm2d(3, track_running_stats=False), floats(2, 3, 2, 2)),
    "Embedding": (lambda: nn.Embedding(3, 2), labels(2, 4)),
    "Embedding of one index": (lambda: nn.Embedding(3, 2), labels()),
    "Embedding with padding": (lambda: nn.Embedding(3, 2, 1), labels(4)),
    "LSTM": (lambda: nn.LSTM(3, 2, bidirectional=True), floats(2, 2, 3)),
    "LSTM of one sequence": (lambda: nn.LSTM(3, 2), floats(2, 3)),
    "GRU": (lambda: nn.GRU(3, 2, batch_first=True), floats(2, 2, 3)),
    "RNN": (lambda: nn.RNN(3, 2, 2), floats(2, 3)),
    "Conv1d": (lambda: nn.Conv1d(2, 2, 3, padding=1), floats(1, 2, 4)),
    "Conv1d, reflected": (lambda: nn.Conv1d(2, 2, 3, 1, 1, padding_mode="reflect"), floats(2, 4)),
    "ConvTranspose2d": (lambda: nn.ConvTranspose2d(2, 2, 2, 2), floats(1, 2, 2, 2)),
    "GroupNorm": (lambda: nn.GroupNorm(2, 4), floats(2, 4, 3)),
    "InstanceNorm2d": (lambda: nn.InstanceNorm2d(2, affine=True), floats(2, 2, 3)),
    "RMSNorm": (lambda: nn.RMSNorm(3), floats(2, 3)),
    "LSTMCell": (lambda: nn.LSTMCell(3, 2), floats(2, 3)),
    "GRUCell": (lambda: nn.GRUCell(3, 2), floats(3)),
    "TransformerEncoderLayer": (lambda: nn.TransformerEncoderLayer(4, 2, 3, 0.0), floats(3, 2, 4)),
    "ConvTranspose1d and pooling": (
        lambda: nn.Sequential(
            nn.ConvTranspose1d(2, 2, 3, 2),
            nn.ELU(inplace=True),
            nn.MaxPool1d(2, 1),
            nn.AvgPool1d(2, 1),
            nn.AdaptiveMaxPool1d(4),
            nn.AdaptiveAvgPool1d(3),
        ),
        floats(2, 2, 4),
    ),
    "resizing": (
        lambda: nn.Sequential(
            nn.PReLU(4),
            nn.PixelShuffle(2),
            nn.ReflectionPad2d(1),
            nn.Upsample((3, 7), mode="bilinear"),
            nn.ZeroPad2d((1, -1, 0, 0)),
        ),
        floats(2, 4, 2, 2),
    ),
    "Conv2d and pooling": (
        lambda: nn.Sequential(
            nn.Conv2d(1, 2, 2),
            nn.MaxPool2d(2, 1),
            nn.AvgPool2d(2, 1),
            nn.AdaptiveAvgPool2d(2),
            nn.Flatten(),
        ),
        floats(2, 1, 6, 6),
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_maps_over_its_inputs_and_its_weights(name):
    build, x = LAYERS[name]
    layer = build().astype(np.float64)
    weights = {key: floats(*p.shape, seed=3) for key, p in layer.named_parameters()}
    assert_maps(lambda weights, x: nn.functional_call(layer, weights, x), weights, x)


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("shape", [(3,), (4, 3), (2, 3, 2)])
@pytest.mark.parametrize(
    ("loss", "options", "ignored"),
    [
        (F.cross_entropy, {}, False),
        (F.cross_entropy, {}, True),
        (F.cross_entropy, {"weight": WEIGHT + 1, "label_smoothing": 0.1}, True),
        (F.nll_loss, {}, False),
        (F.nll_loss, {"weight": WEIGHT + 1}, True),
    ],
)
def test_a_loss_maps_over_scores_and_labels(loss, options, ignored, shape, reduction):
    places = shape[:1] + shape[2:] if len(shape) > 1 else ()
    target = labels(*places, ignored=ignored and bool(places))
    assert_maps(lambda x, y: loss(x, y, reduction=reduction, **options), floats(*shape), target)


@pytest.mark.parametrize(
    "loss",
    [
        F.mse_loss,
        F.l1_loss,
        F.huber_loss,
        F.smooth_l1_loss,
        F.half_sum_of_squares,
        F.kl_div,
        F.cosine_similarity,
        F.cross_entropy,
        F.binary_cross_entropy,
        F.binary_cross_entropy_with_logits,
        lambda p, t: F.binary_cross_entropy(p, np.where(t > 0.5, -100, t), t <= 0.5),
        lambda x, t: F.binary_cross_entropy_with_logits(x, t, WEIGHT, pos_weight=WEIGHT),
        lambda x, t: F.cross_entropy(x, F.one_hot((t[:, 0] > 0.5).astype(int), 3)),
    ],
)
def test_a_loss_maps_over_predictions_and_targets(loss):
    assert_maps(loss, probabilities(2, 3, seed=0), probabilities(2, 3))


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("mask", [floats(4, 4) > 0, floats(4) > 0, floats(4, 4)])
def test_attention_maps_over_its_inputs_and_its_mask(mask, is_causal):
    def attend(qkv, mask):
        return F.scaled_dot_product_attention(*qkv, mask, is_causal=is_causal)

    assert_maps(attend, [floats(2, 4, 3, seed=i) for i in range(3)], mask)


@pytest.mark.parametrize("need_weights", [False, True])
def test_multihead_attention_maps_over_its_input_and_its_padding(need_weights):
    layer = nn.MultiheadAttention(4, 2, add_bias_kv=True, dtype=np.float64)
    assert_maps(lambda x, mask: layer(x, x, x, mask, need_weights), floats(3, 4), floats(3) > 0)


def test_dropout_draws_for_each_item_and_its_gradient_follows():
    def total(x):
        out = F.dropout(x)
        return out.sum(), out

    slopes, out = ag.vmap(ag.grad(total, has_aux=True))(np.ones((ITEMS, 1, 4, 4, 4)))
    np.testing.assert_array_equal(slopes, out)
    assert np.unique(out).tolist() == [0, 2]
    assert (out[0] != out[1]).any()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y: F.cross_entropy(np.zeros((2, 3)), y), "Row 1 has the label 7"),
        (lambda y: F.nll_loss(np.zeros((2, 3)), y), "Row 1 has the label 7"),
        (lambda y: F.one_hot(y, 3), r"got 7 at position \[1\]"),
        (nn.Embedding(3, 2), r"got 7 at position \[1\]"),
        (lambda y: F.binary_cross_entropy([0.5, 0.5], y, [1, 1]), "targets .* 0 to 7"),
        (lambda y: F.binary_cross_entropy(y, [0, 1]), "predictions .* 0 to 7"),
        (lambda y: F.cross_entropy([0.0, 0.0], y.clip(0, 1)), "not one-hot"),
    ],
)
def test_one_items_bad_label_is_refused(function, message):
    with pytest.raises(ValueError, match=message):
        ag.vmap(function)(np.array([[0, 1], [1, 0], [1, 7]]))


def test_batch_norm_falls_back_to_a_loop_to_update_its_statistics():
    layer, x = nn.BatchNorm1d(2, momentum=None, dtype=np.float64), floats(4, 2)
    expected = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(ag.vmap(layer)(x).numpy(), expected)
    np.testing.assert_allclose(layer.running_mean.numpy(), x.mean((0, 1)))
    assert layer.num_batches_tracked.item() == ITEMS


def test_fit_takes_a_loss_that_is_mapped_over_the_rows():
    x, y, model = normal(4, 3), np.array([0, 2, 1, 1]), nn.Linear(3, 3, dtype=np.float64)
    expected = ag.gradients(F.cross_entropy(model(x), y), [model.bias])[0].numpy()
    before, optimizer = model.bias.numpy(), ag.optim.SGD(model.parameters(), 1)

    def loss(scores, labels):
        return ag.vmap(F.cross_entropy)(scores, labels).mean()

    ag.fit(model, optimizer, loss, (x, y), epochs=1, batch_size=4)
    np.testing.assert_allclose(before - model.bias.numpy(), expected)
