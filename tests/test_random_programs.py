"""Random programs on Tensors, against the same programs on arrays."""

import numpy as np
import pytest
from hypothesis import given, settings

import autograd_nn as ag
from tests.ops.derivatives import directions, dot, slope
from tests.programs import programs

many = settings(max_examples=4 * settings().max_examples)


def gradient_of(program):
    return ag.grad(program.function, range(len(program.inputs)))


@many
@given(programs())
def test_value_and_gradient_match_numpy_in_both_modes(program):
    leaves = [ag.Tensor(x, requires_grad=True) for x in program.inputs]
    total = program.function(*leaves)
    total.backward()
    assert total.item() == pytest.approx(program.function(*program.inputs), rel=1e-12, abs=1e-12)

    along = directions(program.inputs)
    expected = slope(lambda xs: program.function(*xs), program.inputs, along)
    found = [
        dot([leaf.grad for leaf in leaves], along).item(),
        dot(gradient_of(program)(*program.inputs), along),
        ag.jvp(program.function, program.inputs, along)[1],
    ]
    assert found == pytest.approx([expected] * 3, rel=1e-6, abs=1e-7)


@many
@given(programs())
def test_second_derivative_matches_finite_differences(program):
    along, gradient = directions(program.inputs), gradient_of(program)

    def flat(arrays):
        return np.concatenate(arrays, axis=None)

    expected = slope(lambda xs: flat(gradient(*xs)), program.inputs, along)
    forward_over_reverse = flat(ag.jvp(gradient, program.inputs, along)[1])
    reverse_over_reverse = flat(ag.hvp(lambda xs: program.function(*xs), [program.inputs], [along]))
    whole = [
        sum(np.tensordot(block, v, v.ndim) for block, v in zip(row, along, strict=True))
        for row in ag.hessian(program.function, range(len(along)))(*program.inputs)
    ]
    for found in (forward_over_reverse, reverse_over_reverse, flat(whole)):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6, equal_nan=False)
