"""A row that the result never uses leaves the gradients alone, even if it holds NaN."""

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F
from tests.nn.peer import normal


def losses(**options):
    def of(x):
        return F.cross_entropy(x, np.ones(len(x), int), reduction="none", **options)

    return nn.models.Lambda(of)


def lstm(part):
    return nn.Sequential(
        nn.models.Lambda(lambda x: np.stack([x, x])), nn.LSTM(3, 2), nn.models.Lambda(part)
    )


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("rows", [3, 3000])
@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.LayerNorm(3),
        lambda: nn.BatchNorm1d(3).eval(),
        lambda: nn.GroupNorm(1, 3),
        lambda: nn.RMSNorm(3),
        lambda: nn.Lambda(F.normalize),
        lambda: nn.GRUCell(3, 2),
        lambda: lstm(lambda out: out[0][-1]),
        lambda: lstm(lambda out: out[1][1][0]),
        losses,
        lambda: losses(weight=[1, 2, 3], label_smoothing=0.1),
    ],
    ids=[
        "LayerNorm",
        "BatchNorm",
        "GroupNorm",
        "RMSNorm",
        "normalize",
        "GRUCell",
        "h",
        "c",
        "cross_entropy",
        "smoothed",
    ],
)
def test_an_unused_row_of_nan_changes_no_gradient(build, rows, create_graph):
    model = nn.Sequential(nn.Linear(2, 3), build()).astype(np.float64)
    parameters, x = list(model.parameters()), normal(rows, 2)
    x[0, 0] = np.nan
    expected = ag.gradients((model(x[1:]) ** 3).sum(), parameters)
    found = ag.gradients((model(x)[1:] ** 3).sum(), parameters, create_graph=create_graph)
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), 1e-9, 1e-10, equal_nan=False)


def test_a_nan_that_is_used_reaches_the_weights_of_its_group_alone():
    layer = nn.GroupNorm(2, 4)
    layer([[1, np.nan, 2, 3]]).sum().backward()
    assert np.isnan(layer.weight.grad.numpy()).tolist() == [True, True, False, False]
