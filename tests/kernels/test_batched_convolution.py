"""Under vmap a convolution and its gradients are one call each, whichever inputs are mapped."""

import itertools

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn.nn import functional as F
from autograd_nn.transforms import batch_rules

torch = pytest.importorskip("torch")
IN_AXES = [axes for axes in itertools.product([0, None], repeat=3) if 0 in axes]


@pytest.mark.parametrize("in_axes", IN_AXES, ids=str)
@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d"])
def test_values_and_gradients_match_pytorch(name, groups, in_axes, monkeypatch):
    monkeypatch.delattr(batch_rules, "_looped")
    rng = np.random.default_rng(0)
    shapes = [(2, 4, 5, 6), (4, 4 // groups, 3, 2), (4,)]
    arrays = [
        rng.normal(size=(3, *s) if axis == 0 else s)
        for s, axis in zip(shapes, in_axes, strict=True)
    ]

    def each_item(functional, transforms, arrays):
        def loss(x, w, b):
            out = getattr(functional, name)(x, w, b, stride=2, padding=1, groups=groups)
            return (out**3).sum(), out

        grads, out = transforms.vmap(transforms.grad(loss, (0, 1, 2), has_aux=True), in_axes)(
            *arrays
        )
        return out, *grads

    expected = each_item(torch.nn.functional, torch.func, map(torch.tensor, arrays))
    for ours, theirs in zip(each_item(F, ag, arrays), expected, strict=True):
        np.testing.assert_allclose(np.asarray(ours), theirs.numpy(), 1e-9, 1e-9, strict=True)
