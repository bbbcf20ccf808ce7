"""Every row of the op table, against NumPy's values and against finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autograd_nn as ag
from autograd_nn.core.dispatch import NUMPY
from autograd_nn.core.op import BUILTIN_OPS
from tests.ops.table import ROWS

every_row = pytest.mark.parametrize("name", ROWS)
differentiable_rows = pytest.mark.parametrize(
    "name", [name for name, row in ROWS.items() if row.differentiable]
)


def outputs_of(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def weighted_sum(result):
    """A scalar to which each output element matters differently, and not linearly.

    The square makes the gradient that reaches the op depend on the inputs, so that the second
    derivative runs through the rules of linear ops too.
    """
    rng = np.random.default_rng(0)
    total = 0
    for out in outputs_of(result):
        linear, square = rng.uniform(0.5, 1.5, (2, *np.shape(out)))
        total = total + (out * linear + 0.1 * square * out * out).sum()
    return total


def directions(inputs):
    rng = np.random.default_rng(1)
    return [rng.choice([-1, 1], x.shape) * rng.uniform(0.5, 1, x.shape) for x in inputs]


def slope(function, inputs, along, step=1e-5):
    """The derivative in one direction, from a fourth-order central difference."""

    def at(t):
        return function([np.asarray(x + t * step * v) for x, v in zip(inputs, along, strict=True)])

    return (8 * (at(1) - at(-1)) - (at(2) - at(-2))) / (12 * step)


def gradients(case, inputs, create_graph=False):
    leaves = [ag.Tensor(x, requires_grad=True) for x in inputs]
    # With this term an input that the case ignores still gets a gradient.
    total = weighted_sum(case.function(*leaves)) + sum(0 * (x * x).sum() for x in leaves)
    total.backward(create_graph=create_graph)
    return leaves, [leaf.grad for leaf in leaves]


def dot(tensors, arrays):
    return sum((t * a).sum() for t, a in zip(tensors, arrays, strict=True))


def check_first_derivative(case):
    _, grads = gradients(case, case.inputs)
    along = directions(case.inputs)
    size = abs(weighted_sum(case.reference(*case.inputs)))
    for i, (x, grad) in enumerate(zip(case.inputs, grads, strict=True)):
        assert (grad.shape, grad.dtype) == (x.shape, x.dtype)
        one = [v * (j == i) for j, v in enumerate(along)]
        expected = slope(lambda xs: weighted_sum(case.reference(*xs)), case.inputs, one)
        assert dot(grads, one).item() == pytest.approx(expected, rel=1e-6, abs=1e-8 * (1 + size))


def check_second_derivative(case):
    along = directions(case.inputs)
    leaves, grads = gradients(case, case.inputs, create_graph=True)
    for recorded, plain in zip(grads, gradients(case, case.inputs)[1], strict=True):
        np.testing.assert_allclose(recorded.numpy(), plain.numpy(), rtol=1e-9, atol=1e-10)
    for leaf in leaves:
        leaf.grad = None
    dot(grads, along).backward()

    def flat(tensors):
        return np.concatenate([t.numpy().ravel() for t in tensors])

    expected = slope(lambda xs: flat(gradients(case, xs)[1]), case.inputs, along)
    size = np.abs(flat(grads)).max(initial=0)
    found = flat([leaf.grad for leaf in leaves])
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-7 * (1 + size), equal_nan=False)


@every_row
@given(data=st.data())
def test_value_shape_and_dtype_match_numpy(name, data):
    row = ROWS[name]
    case = data.draw(row.cases)
    dtype = np.dtype(data.draw(st.sampled_from(row.dtypes)))
    inputs = [np.asarray(x if dtype.kind == "f" else 3 * x).astype(dtype) for x in case.inputs]
    tensors = [ag.Tensor(x, requires_grad=dtype.kind == "f") for x in inputs]
    with np.errstate(all="ignore"):
        found = outputs_of(case.function(*tensors))
        expected = outputs_of(case.reference(*(x.copy() for x in inputs)))
    tolerance = 1e-4 if dtype == np.float32 else 1e-10
    for ours, theirs in zip(found, expected, strict=True):
        if isinstance(ours, ag.Tensor):
            assert row.differentiable or not ours.requires_grad
            ours = ours.numpy()
        else:
            assert not row.differentiable
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)


@differentiable_rows
@given(data=st.data())
def test_first_derivative_matches_finite_differences(name, data):
    check_first_derivative(data.draw(ROWS[name].cases))


@differentiable_rows
@given(data=st.data())
def test_second_derivative_matches_finite_differences(name, data):
    check_second_derivative(data.draw(ROWS[name].cases))


def test_every_op_and_every_numpy_function_has_a_row():
    ag.nn  # noqa: B018 (loading it defines the layers' ops)
    covered = {key for row in ROWS.values() for key in row.covers}
    covered |= {NUMPY[key].name for key in covered if hasattr(NUMPY.get(key), "rules")}
    assert [key for key in (*BUILTIN_OPS, *NUMPY) if key not in covered] == []
