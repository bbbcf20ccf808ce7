"""What `fit` and `evaluate` report is true of the whole data set, whatever the batch size."""

from functools import partial

import numpy as np
import pytest
from scipy import special

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F
from autograd_nn.training import accuracy
from tests.training.problems import Given, blobs, network, weights

RNG = np.random.default_rng(0)
SCORES, LABELS = RNG.normal(size=(23, 4)), RNG.integers(4, size=23)
LOSSES = -special.log_softmax(SCORES, 1)[np.arange(23), LABELS]
YES = RNG.integers(2, size=(23, 4)).astype(float)
YES[:8] = np.eye(4)[LABELS[:8]]  # The first batches look one-hot.


def by_hand(p, y):
    return -(y * np.log(p) + (1 - y) * np.log(1 - p)).mean()


def clipped(p, y):
    return by_hand(np.clip(p, 1e-7, 1 - 1e-7), y)


@pytest.mark.parametrize("loss", [nn.BCELoss(), by_hand, clipped, F.mse_loss])
def test_accuracy_of_probabilities(reports, loss):
    x, y = SCORES[:, :1], YES[:, :1]
    reports(loss, (special.expit(x), y), accuracy=np.mean((x > 0) == y))


@pytest.mark.parametrize(
    "loss",
    [
        nn.BCEWithLogitsLoss(pos_weight=[9.0]),
        lambda out, y: F.binary_cross_entropy(F.sigmoid(out), y),
        lambda out, y: np.maximum(0, 1 - (2 * y - 1) * out).mean(),
    ],
)
def test_accuracy_of_logits_that_look_like_probabilities(reports, loss):
    reports(loss, (special.expit(SCORES[:, :1]), YES[:, :1]), accuracy=YES[:, 0].mean())


def test_accuracy_of_signs(reports):
    x, y = SCORES[:, 0], 2 * YES[:, 0] - 1
    reports(F.mse_loss, (x, y), accuracy=np.mean(np.sign(x) == y))


@pytest.mark.parametrize("shape", [(23, 4), (23, 1, 2, 2)])
def test_each_of_several_labels_counts(reports, shape):
    x, y = SCORES.reshape(shape), YES.reshape(shape)
    reports(F.binary_cross_entropy_with_logits, (x, y), accuracy=np.mean((x > 0) == y))
    reports(F.binary_cross_entropy, (0.2 + 0.6 * y, y), accuracy=1)


@pytest.mark.parametrize("loss", [F.cross_entropy, F.mse_loss, nn.BCEWithLogitsLoss()])
def test_one_hot_rows_go_by_the_highest_score(reports, loss):
    reports(loss, (SCORES, np.eye(4)[LABELS]), accuracy=np.mean(SCORES.argmax(1) == LABELS))


@pytest.mark.parametrize("length", [3, 4])
@pytest.mark.parametrize("axis", [1, 2])
def test_classes_lie_along_the_axis_that_the_loss_takes(reports, axis, length):
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(9, length, 4)), rng.integers(4, size=(9, length))
    right = x.argmax(2) == y
    y[:, -1] = -100

    def flattened(out, y):
        return F.cross_entropy(out.reshape(-1, 4), y.reshape(-1))

    loss = flattened if axis == 2 else F.cross_entropy
    reports(loss, (np.moveaxis(x, 2, axis), y), accuracy=right[:, :-1].mean())


def test_open_meaning_is_an_error_that_asks_for_it():
    def measure(x, y, metric="accuracy"):
        result = ag.evaluate(Given(), lambda out, y: out.sum() * 0, (x, y), metrics=metric)
        return result["accuracy"]

    y = np.array([[0, 0, 1], [2, 1, 1]])
    for arrays, setting in (
        ((np.eye(3)[y], y), {"axis": -1}),
        (([0.2, 0.8], [0, 1]), {"threshold": 0.5}),
        ((np.eye(2), [0, -1]), {"ignore_index": -1}),
        (([-2.0, 2.0, 2.0], [0, 1, -1]), {"ignore_index": -1}),
    ):
        for function in (measure, accuracy):
            with pytest.raises(ValueError, match=f"{next(iter(setting))}="):
                function(*arrays)
        assert measure(*arrays, partial(accuracy, **setting)) == accuracy(*arrays, **setting) == 1


@pytest.mark.parametrize("dtype", [float, int, bool])
@pytest.mark.parametrize("divided", [False, True])
def test_sample_weights_apply_to_the_loss_and_the_metrics(reports, divided, dtype):
    w = (np.arange(23) % 3 * (np.arange(23) > 7)).astype(dtype)

    def loss(out, y, w):
        total = (w * F.cross_entropy(out, y, reduction="none")).sum()
        return total / (w.sum() if divided else len(w)) + 2

    reports(
        loss,
        (SCORES, LABELS, w),
        loss=w @ LOSSES / (w.sum() if divided else 23) + 2,
        accuracy=np.average(SCORES.argmax(1) == LABELS, weights=w),
    )


def test_mask_applies_to_each_element(reports):
    def loss(out, y, mask):
        return (mask * (out - y) ** 2).sum() / mask.sum()

    kept = SCORES[YES == 1]
    reports(loss, (SCORES, 0 * SCORES, YES), loss=np.mean(kept**2), mae=abs(kept).mean())


@pytest.mark.parametrize(
    "loss",
    [
        lambda out, y, s: (((out - y) / s) ** 2).mean(),
        lambda out, y, s: ((out - y - s) ** 2).mean(),
    ],
)
def test_other_arrays_are_not_taken_for_weights(reports, loss):
    reports(loss, (SCORES, YES, 1 + 9 * YES), mae=abs(SCORES - YES).mean())


@pytest.mark.parametrize(
    "loss", [nn.CrossEntropyLoss(reduction="sum"), partial(F.cross_entropy, reduction="sum")]
)
def test_sum_is_that_of_all_batches(reports, loss):
    reports(loss, (SCORES, LABELS), loss=LOSSES.sum())


def state_after(loss, batches, compile):
    model = network(batch_norm=True)
    optimizer = optim.AdamW(model.parameters(), 0.1)
    schedule = {"scheduler": optim.lr_scheduler.ExponentialLR(optimizer, 0.9)}
    options = {"scheduler_interval": "step", "metrics": "accuracy", "compile": compile}
    history = ag.fit(model, optimizer, loss, batches, 2, **schedule, **options)
    return history, weights(model)


@pytest.mark.parametrize("compile", [False, True])
def test_batch_whose_weights_are_all_zero_counts_for_nothing(compile):
    def loss(out, y, w):
        return (w * F.cross_entropy(out, y, reduction="none")).sum() / w.sum()

    full, empty = (*blobs(8), np.ones(8)), (*blobs(8, seed=1), np.zeros(8))
    found = state_after(loss, [empty, full, empty, full], compile)
    assert found == state_after(loss, [full, full], compile)
    with pytest.raises(ValueError, match="Nothing in the training data counts"):
        state_after(loss, [empty], compile)


def test_plain_loss_is_called_once_for_each_batch():
    rows = []

    def loss(out, y):
        rows.append(len(y))
        return F.cross_entropy(out, y)

    ag.evaluate(Given(), loss, (SCORES, LABELS), 10, metrics="accuracy")
    assert rows == [10, 10, 3]


@pytest.mark.parametrize("metric", ["accuracy", "mae"])
def test_metric_without_a_target_is_refused(metric):
    with pytest.raises(ValueError, match="need a target"):
        ag.evaluate(Given(), np.mean, (SCORES,), metrics=metric)


def test_accuracy_over_many_small_batches_is_that_of_all_counted_rows():
    rng = np.random.default_rng(0)
    scores, labels = rng.normal(size=(301, 3)), rng.choice([0, 1, 2, -100], 301)
    found = ag.evaluate(nn.Identity(), F.cross_entropy, (scores, labels), 2, metrics="accuracy")
    assert found["accuracy"] == (scores.argmax(1) == labels)[labels >= 0].mean()
