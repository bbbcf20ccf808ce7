"""The losses check their targets without making a compiled step run early."""

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn.nn import functional as F
from tests.nn.peer import normal

PIXELS = np.arange(8).reshape(2, 4) % 3
LOSSES = {
    "pixels": lambda x: F.cross_entropy(x, PIXELS),
    "all options": lambda x: F.cross_entropy(
        x, PIXELS, [1, 2, 3], ignore_index=1, label_smoothing=0.1
    ),
    "one-hot rows": lambda x: F.cross_entropy(x[..., 0], F.one_hot([0, 2])),
    "a view of a sigmoid": lambda x: F.binary_cross_entropy(F.sigmoid(x)[:, 0], PIXELS > 0),
    "a computed weight": lambda x: F.binary_cross_entropy_with_logits(x[:, 0], PIXELS > 0, x[:, 1]),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_step_runs_as_one_plan(name):
    gradient, x = ag.grad(lambda x: LOSSES[name](x * 2)), ag.Tensor(normal(2, 3, 4))
    compiled = ag.compile(gradient, at_once=True)
    np.testing.assert_allclose(compiled(x).numpy(), gradient(x).numpy(), 1e-10)
    assert compiled.explain().count("Ran when") == 1


@pytest.mark.parametrize("compiled", [False, True])
def test_a_sigmoid_that_was_edited_is_checked_again(compiled):
    def loss(x):
        p = F.sigmoid(x)
        p.data = p.detach() + 1
        return F.binary_cross_entropy(p[:1], [1])

    with pytest.raises(ValueError, match="predictions between 0 and 1"):
        (ag.compile(loss, at_once=True) if compiled else loss)(ag.Tensor([0.0, 0.0], True))
