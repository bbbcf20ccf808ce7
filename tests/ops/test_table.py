"""Every row of the op table, against NumPy's values and against finite differences."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_nn as ag
from autograd_nn.core.dispatch import NUMPY
from autograd_nn.core.op import BUILTIN_OPS
from tests.ops.derivatives import (
    check_first_derivative,
    check_forward_against_reverse,
    check_jacobian,
    check_second_derivative,
    check_third_derivative,
    outputs_of,
)
from tests.ops.table import ROWS

every_row = pytest.mark.parametrize("name", ROWS)
differentiable_rows = pytest.mark.parametrize(
    "name", [name for name, row in ROWS.items() if row.differentiable]
)
fewer = settings(max_examples=settings().max_examples // 3)  # as there are hundreds of rows


@every_row
@fewer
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
@fewer
@given(data=st.data())
def test_first_derivative_matches_finite_differences_in_both_modes(name, data):
    case = data.draw(ROWS[name].cases)
    check_first_derivative(case)
    check_forward_against_reverse(case)


@differentiable_rows
@fewer
@given(data=st.data())
def test_second_derivative_matches_finite_differences(name, data):
    check_second_derivative(data.draw(ROWS[name].cases))


@differentiable_rows
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data())
def test_third_derivative_and_whole_jacobian(name, data):
    case = data.draw(ROWS[name].cases)
    check_third_derivative(case)
    check_jacobian(case)


def test_every_op_and_every_numpy_function_has_a_row():
    ag.nn  # noqa: B018 (loading it defines the layers' ops)
    covered = {operator.setitem, operator.iadd}  # tests/core/test_edits.py is about them.
    covered |= {key for row in ROWS.values() for key in row.covers}
    covered |= {NUMPY[key].name for key in covered if hasattr(NUMPY.get(key), "rules")}
    assert [key for key in (*[op.name for op in BUILTIN_OPS], *NUMPY) if key not in covered] == []
