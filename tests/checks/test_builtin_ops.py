"""The checker accuses none of the library's own ops, whose rules have tests of their own."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_nn as ag
import tests.ops.table  # noqa: F401 (fills ROWS)
from tests.ops.rows import ROWS


@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if row.differentiable])
@settings(max_examples=1)
@given(data=st.data())
def test_each_passes(name, data):
    case = data.draw(ROWS[name].cases)
    assert ag.gradcheck(case.function, case.inputs, order=2 if case.inputs[0].size < 4 else 1)
