import numpy as np
import pytest

import autograd_nn as ag


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_row_stack_is_differentiable():
    row_stack = getattr(np, "row_stack", np.vstack)  # Newer versions of NumPy drop the alias.
    slopes = ag.grad(lambda x: (row_stack([x, 2 * x]) * [[1], [10]]).sum())(np.ones(2))
    assert slopes.tolist() == [21, 21]


@pytest.mark.parametrize("join", [np.concatenate, np.stack, np.hstack, np.vstack])
def test_a_join_follows_its_casting_rule(join):
    parts = [np.float32([1.5, 2]), np.float64([3, 4.5])]
    tensors = list(map(ag.Tensor, parts))
    for options in ({"casting": "safe"}, {"dtype": int, "casting": "unsafe"}):
        expected = join(parts, **options)
        np.testing.assert_array_equal(join(tensors, **options).numpy(), expected, strict=True)
    with pytest.raises(TypeError, match="float32 as float64 with casting='no'"):
        join(tensors, casting="no")
