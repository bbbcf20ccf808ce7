import numpy as np
import pytest
from scipy import special

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F
from tests.nn.peer import assert_same_function, normal

every_reduction = pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
WEIGHT = np.array([0.5, 2.0, 1.0])


def assert_same_loss(torch, name, options, *arrays):
    theirs = {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}
    losses = getattr(nn, name)(**options), getattr(torch.nn, name)(**theirs)
    assert_same_function(torch, *losses, *arrays)


@every_reduction
@pytest.mark.parametrize(("rows", "dtype"), [(5, np.float64), (3001, np.float32)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("MSELoss", {}),
        ("L1Loss", {}),
        ("HuberLoss", {}),
        ("HuberLoss", {"delta": 0.4}),
        ("SmoothL1Loss", {"beta": 0.4}),
        ("SmoothL1Loss", {"beta": 0}),
        ("BCELoss", {}),
        ("BCELoss", {"weight": WEIGHT}),
        ("BCEWithLogitsLoss", {}),
        ("BCEWithLogitsLoss", {"weight": WEIGHT, "pos_weight": 1 + WEIGHT}),
        ("CrossEntropyLoss", {}),
        ("CrossEntropyLoss", {"weight": WEIGHT, "label_smoothing": 0.2}),
    ],
)
def test_a_loss_against_float_targets_matches_pytorch(torch, name, options, rows, dtype, reduction):
    x, target = normal(rows, 3, dtype=dtype), special.expit(normal(rows, 3, dtype=dtype, seed=2))
    x = special.expit(x) if name == "BCELoss" else x
    options = {k: v.astype(dtype) if "weight" in k else v for k, v in options.items()}
    assert_same_loss(torch, name, options | {"reduction": reduction}, x, target)


@every_reduction
@pytest.mark.parametrize("shape", [(3,), (6, 3), (4, 3, 2, 2), (3001, 3)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("CrossEntropyLoss", {}),
        ("CrossEntropyLoss", {"ignore_index": 1}),
        ("CrossEntropyLoss", {"label_smoothing": 0.2}),
        ("CrossEntropyLoss", {"weight": WEIGHT, "label_smoothing": 0.2, "ignore_index": 1}),
        ("NLLLoss", {}),
        ("NLLLoss", {"weight": WEIGHT, "ignore_index": 1}),
    ],
)
def test_a_loss_against_labels_matches_pytorch(torch, name, options, shape, reduction):
    places = shape[:1] + shape[2:] if len(shape) > 1 else ()
    labels = np.asarray(np.random.default_rng(0).integers(3, size=places))
    assert_same_loss(torch, name, options | {"reduction": reduction}, normal(*shape), labels)


@pytest.mark.parametrize(
    ("loss", "output"),
    [
        (F.cross_entropy, lambda x: special.softmax(x, 1)),
        (F.half_sum_of_squares, lambda x: x),
        (
            lambda x, t: F.binary_cross_entropy_with_logits(x, t, reduction="batchmean"),
            special.expit,
        ),
    ],
)
def test_the_output_delta_is_y_minus_t_over_n(loss, output):
    x, target = normal(4, 3), np.eye(3)[[0, 2, 1, 1]]
    np.testing.assert_allclose(ag.grad(loss)(x, target), (output(x) - target) / 4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("loss", "x", "target", "value", "gradient"),
    [
        (F.cross_entropy, [[1000, -1000]], [1], 2000, [[1, -1]]),
        (F.cross_entropy, [[0, -np.inf]], [[1.0, 0.0]], 0, [[0, 0]]),
        (F.binary_cross_entropy_with_logits, [1000, -1000], [0, 0], 500, [0.5, 0]),
        (F.binary_cross_entropy, [0, 1], [0, 1], 0, [0.5, -0.5]),
        (F.binary_cross_entropy, [0, 1], [1, 0], 100, [0, 0]),
        (F.huber_loss, [1, -1], [0, 0], 0.5, [0.5, -0.5]),
        (F.huber_loss, [2.0**100], [0], 2.0**100, [1]),
    ],
)
def test_losses_are_right_at_the_extremes(loss, x, target, value, gradient):
    x = ag.Tensor(x, requires_grad=True, dtype=np.float32)
    found = loss(x, target)
    found.backward()
    assert (found.item(), x.grad.tolist()) == (value, gradient)


def test_a_float16_prediction_does_not_overflow_its_loss():
    assert F.mse_loss(np.float16([1000]), [0]).item() == 1e6


def test_one_hot_matches_pytorch(torch):
    labels = np.array([[0, 3], [1, 1]])
    for classes in (-1, 6):
        expected = torch.nn.functional.one_hot(torch.tensor(labels), classes).numpy()
        np.testing.assert_array_equal(F.one_hot(labels, classes).numpy(), expected, strict=True)


def test_one_hot_rows_give_the_loss_of_their_labels():
    x, labels = normal(4, 3), [0, 2, 1, 1]
    assert F.cross_entropy(x, F.one_hot(labels)).item() == pytest.approx(
        F.cross_entropy(x, labels).item()
    )


@pytest.mark.parametrize(
    ("penalty", "value", "gradient"),
    [
        (nn.l1_penalty, 7, [[1, -1, 0]]),
        (nn.l2_penalty, 12.5, [[3, -4, 0]]),
        (nn.linf_penalty, 4, [[0, -1, 0]]),
    ],
)
def test_a_penalty_counts_each_weight_once_and_no_bias(penalty, value, gradient):
    layer = nn.Linear(3, 1)
    layer.weight.data = [[3, -4, 0]]
    found = penalty(nn.Sequential(layer, nn.BatchNorm1d(1), layer))
    found.backward()
    assert (found.item(), layer.weight.grad.tolist(), layer.bias.grad) == (value, gradient, None)
    assert penalty([layer.weight, layer.weight * 1]).item() == 2 * value


@pytest.mark.parametrize("copies", [1, 4096])
def test_binary_losses_keep_their_digits_at_the_ends(copies):
    def value_and_slope(loss, x, target):
        x = ag.Tensor(np.tile(np.float32(x), copies), requires_grad=True)
        losses = loss(x, np.tile(target, copies), reduction="none")
        losses.sum().backward()
        return losses.numpy()[:4], x.grad.numpy()[:4]

    tiny = np.exp(-30)
    found = value_and_slope(F.binary_cross_entropy_with_logits, [30, -30, 0, 30], [1, 0, 1, 0])
    np.testing.assert_allclose(found, [[tiny, tiny, np.log(2), 30], [-tiny, tiny, -0.5, 1]], 1e-5)
    found = value_and_slope(F.binary_cross_entropy, [0, 1, 0, tiny], [0, 0, 1, 0])
    np.testing.assert_allclose(found, [[0, 100, 100, tiny], [1, 0, 0, 1]], 1e-5)


@pytest.mark.parametrize("last", [F.softmax, F.log_softmax])
def test_a_dropped_row_of_nan_leaves_the_gradients_of_the_other_rows(last):
    model, x = nn.Linear(2, 3), np.array([[1, 2], [np.nan, 0], [3, -1]])
    parameters = list(model.parameters())
    expected = ag.gradients(last(model(x[::2]))[:, 0].sum(), parameters)
    found = ag.gradients(last(model(x))[::2, 0].sum(), parameters)
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), 1e-5)
