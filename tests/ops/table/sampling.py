"""The ops that turn draws into samples. tests/ops/test_sampling.py has the distributions."""

import numpy as np
from hypothesis import strategies as st

import autograd_nn as ag
from autograd_nn.core import apply
from autograd_nn.ops import sampling
from tests.ops.rows import Case, arrays, op_named, row, several


@row("draws", "uniform", "standard_normal", "integers", "permutation", differentiable=False)
def _(draw):
    seed = draw(st.integers(0, 99))

    def ours(x):
        ag.manual_seed(seed)
        draws = [
            apply(sampling.uniform, shape=(3,), dtype=np.dtype(float)),
            apply(sampling.standard_normal, shape=(3,), dtype=np.dtype(float)),
            apply(sampling.integers, shape=(3,), low=2, high=9, dtype=np.dtype(int)),
            apply(sampling.permutation, shape=(3,)),
        ]
        return [x.detach() + sample for sample in draws]

    def reference(x):
        rng = np.random.default_rng(seed)
        draws = rng.random(3), rng.standard_normal(3), rng.integers(2, 9, 3), rng.permutation(3)
        return [x + sample for sample in draws]

    return Case(ours, draw(arrays((3,))), reference=reference)


@row("range check", "within")
def _(draw):
    return Case(
        lambda x: op_named("within")(x, most=2, needs="") * 1, draw(arrays(low=0.1, high=1))
    )


@row("choice by weight", "categorical", "race", differentiable=False)
def _(draw):
    def ours(weights, uniforms):
        return [
            op_named("categorical")(weights, uniforms, axis=1),
            op_named("race")(weights, uniforms, axis=1, count=2),
        ]

    def reference(weights, uniforms):
        cdf = weights.cumsum(1) / weights.sum(1, keepdims=True)
        passed = (cdf[:, None] <= uniforms[..., None]).sum(2)
        return passed, np.argsort(-(uniforms ** (1 / weights)))[:, :2]

    shape = draw(st.integers(1, 3)), draw(st.integers(2, 7))
    return Case(ours, *draw(several([shape, shape], 0.1, 1)), reference=reference)
