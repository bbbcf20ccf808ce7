"""Ignored labels and class weights, wherever in the loss they are set."""

from functools import partial

import numpy as np
import pytest
from scipy import special

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F
from tests.training.problems import blobs
from tests.training.test_reports import LABELS, LOSSES, SCORES, state_after

CLASS_WEIGHTS = np.array([0.2, 5.0, 1.0, 0.0])
KEPT = (np.arange(23) % 3 > 0) & (np.arange(23) > 7)
SOME = np.where(KEPT, LABELS, -100)
RIGHT = SCORES.argmax(1) == LABELS


@pytest.mark.parametrize(
    "make",
    [
        nn.CrossEntropyLoss,
        lambda **settings: partial(F.cross_entropy, **settings),
        lambda **settings: lambda out, y: F.nll_loss(F.log_softmax(out, 1), y, **settings),
    ],
    ids=["module", "partial", "function"],
)
@pytest.mark.parametrize("ignored", [-100, -1, 0])
@pytest.mark.parametrize("weight", [None, CLASS_WEIGHTS], ids=["plain", "weighted"])
def test_only_the_labels_that_count_are_averaged(reports, make, ignored, weight):
    y = np.where(KEPT, LABELS, ignored)
    counts = (y != ignored) * (1 if weight is None else weight[LABELS])
    expected = {"loss": np.average(LOSSES, weights=counts)}
    expected["accuracy"] = RIGHT[y != ignored].mean()
    reports(make(weight=weight, ignore_index=ignored), (SCORES, y), **expected)


def test_each_term_of_a_loss_has_its_own_divisor(reports):
    def loss(out, y, other):
        second = F.cross_entropy(out, other, CLASS_WEIGHTS)
        return 0.5 * F.cross_entropy(out, y) + 3 * second + (out**2).mean()

    second = np.average(LOSSES, weights=CLASS_WEIGHTS[LABELS])
    expected = 0.5 * LOSSES[KEPT].mean() + 3 * second + np.mean(SCORES**2)
    reports(loss, (SCORES, SOME, LABELS), loss=expected)


def test_loss_may_do_its_own_dividing(reports):
    def by_labels(out, y):
        return F.cross_entropy(out, y, reduction="sum") / np.maximum((y != -100).sum(), 1)

    def by_rows(out, y):
        return F.cross_entropy(out, y, reduction="none").mean()

    def not_at_all(out, y):
        return F.cross_entropy(out, y, reduction="sum")

    reports(not_at_all, (SCORES, SOME), loss=LOSSES[KEPT].sum())
    reports(by_labels, (SCORES, SOME), loss=LOSSES[KEPT].mean())
    reports(by_rows, (SCORES, SOME), loss=LOSSES[KEPT].sum() / 23)


def test_shifted_and_padded_sequences(reports):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(9, 5, 4)), rng.integers(4, size=(9, 5))

    def loss(out, y):
        return F.cross_entropy(out[:, :-1].reshape(-1, 4), y[:, 1:].ravel(), ignore_index=0)

    picked = np.take_along_axis(special.log_softmax(x, 2)[:, :-1], y[:, 1:, None], 2)
    reports(loss, (x, y), loss=-picked[y[:, 1:] != 0].mean())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("compile", [False, True])
def test_batch_whose_labels_are_all_ignored_counts_for_nothing(compile):
    full, empty = blobs(8), (blobs(8, seed=1)[0], np.full(8, -100))
    found = state_after(F.cross_entropy, [empty, full, empty, full], compile)
    assert found == state_after(F.cross_entropy, [full, full], compile)
    with pytest.raises(ValueError, match="Nothing in the data counts"):
        ag.evaluate(nn.Linear(4, 3), F.cross_entropy, empty, compile=compile)


def test_other_terms_still_learn_from_a_batch_without_labels():
    def size(out, y):
        return (out**2).mean()

    empty = [(blobs(8)[0], np.full(8, -100))]
    found = state_after(lambda out, y: F.cross_entropy(out, y) + size(out, y), empty, False)
    expected = state_after(size, empty, False)
    assert (found[0]["loss"], found[1]) == (expected[0]["loss"], expected[1])
