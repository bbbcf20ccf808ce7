"""Running a function and its gradients both plain and compiled."""

import os

import numpy as np

import autograd_nn as ag
from tests.compiler.inside import watching
from tests.ops.derivatives import outputs_of, real_outputs_of

THOROUGH = os.environ.get("HYPOTHESIS_PROFILE") == "thorough"

as_array = ag.no_grad()(np.asarray)


def assert_close(found, expected, tolerance):
    for ours, theirs in zip(map(as_array, found), map(as_array, expected), strict=True):
        scale = max(1, np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale, strict=True)


def check_value_and_gradients(function, inputs, tolerance, differentiable=True):
    """Compare the two, and give the `Call` that says how the compiled one ran."""

    def run(*arrays):
        leaves = [ag.Tensor(x, requires_grad=True) for x in arrays]
        outputs = outputs_of(function(*leaves))
        if not differentiable:
            return outputs
        total = sum((y * y).sum() for y in real_outputs_of(outputs)) + sum(
            x.sum().real for x in leaves
        )
        total.backward()
        return [*outputs, *(x.grad for x in leaves)]

    # Other values in the same layouts get the same plan, and show whether it froze anything.
    others = [np.multiply(np.flip(x), 0.97, out=np.empty_like(x)) for x in inputs]
    compiled = ag.compile(run, at_once=True)
    with watching() as calls, np.errstate(all="ignore"):
        assert_close(compiled(*inputs), run(*inputs), tolerance)
        try:
            expected = run(*others)
        except np.linalg.LinAlgError:
            return calls[0]
        assert_close(compiled(*others), expected, tolerance)
    first, second = calls
    if first.is_whole and all(np.isfinite(as_array(x)).all() for x in expected):
        assert second.is_whole, second
    return first
