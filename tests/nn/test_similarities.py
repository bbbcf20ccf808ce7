"""kl_div, normalize and cosine_similarity: against PyTorch, and at zero."""

import numpy as np
import pytest
from scipy import special

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F
from tests.nn.peer import assert_same_function, normal

LOG_Q, LOG_P = (special.log_softmax(normal(3, 4, seed=seed), 1) for seed in (0, 1))


@pytest.mark.filterwarnings("ignore:reduction")
@pytest.mark.parametrize("log_target", [False, True])
@pytest.mark.parametrize("reduction", ["mean", "sum", "batchmean", "none"])
def test_kl_div_matches_pytorch(torch, reduction, log_target):
    pair = (m.KLDivLoss(reduction=reduction, log_target=log_target) for m in (nn, torch.nn))
    assert_same_function(torch, *pair, LOG_Q, LOG_P if log_target else np.exp(LOG_P))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("log_target", [False, True])
def test_a_class_that_both_sides_rule_out_changes_nothing(log_target):
    def loss(student, teacher):
        target = F.log_softmax(teacher) if log_target else F.softmax(teacher)
        return F.kl_div(F.log_softmax(student), target, reduction="sum", log_target=log_target)

    both = ag.value_and_grad(loss, argnums=(0, 1))
    value, slopes = both(*[np.c_[x, np.full(3, -np.inf)] for x in (LOG_Q, LOG_P)])
    assert value == pytest.approx(special.rel_entr(np.exp(LOG_P), np.exp(LOG_Q)).sum())
    for found, expected in zip(slopes, both(LOG_Q, LOG_P)[1], strict=True):
        np.testing.assert_allclose(found, np.c_[expected, np.zeros(3)], equal_nan=False)


@pytest.mark.parametrize(
    "options", [{}, {"dim": (0, -1)}, {"eps": 2.0}, {"p": 1}, {"p": 3, "eps": 1.5}, {"p": np.inf}]
)
def test_normalize_matches_pytorch(torch, options):
    pair = (lambda x, m=m: m.normalize(x, **options) for m in (F, torch.nn.functional))
    assert_same_function(torch, *pair, normal(2, 3, 4))


@pytest.mark.parametrize(
    ("first", "second", "dim"),
    [((3, 4), (3, 4), 1), ((3, 1, 4), (2, 4), -1), ((3, 4), (3, 1), 1), ((4,), (3, 4), 0)],
)
def test_cosine_similarity_matches_pytorch(torch, first, second, dim):
    pair = (m.CosineSimilarity(dim) for m in (nn, torch.nn))
    assert_same_function(torch, *pair, normal(*first), normal(*second, seed=1))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.normalize(x, eps=0.5),
        lambda x: F.normalize(x, 3, eps=0.5),
        lambda x: F.rms_norm(x, 2, eps=0.25),
        lambda x: F.cosine_similarity(x[:, None], np.eye(2), -1, 0.5),
    ],
)
def test_near_a_zero_vector_they_divide_by_eps(function):
    zero = np.zeros((1, 2))
    np.testing.assert_allclose(ag.jacobian(function)(zero).reshape(2, 2), 2 * np.eye(2))
    curvature = ag.hessian(lambda x: (function(x) ** 2).sum())(zero)
    np.testing.assert_allclose(curvature.reshape(2, 2), 8 * np.eye(2))


def test_float16_zeros_give_zeros():
    zeros = np.zeros((1, 2), np.float16)
    for out in (F.normalize(zeros), F.cosine_similarity(zeros, zeros), F.rms_norm(zeros, 2)):
        assert out.dtype == np.float16 and not out.numpy().any()
