"""The checker accuses none of the library's own ops, whose rules have tests of their own."""

import numpy as np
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


@pytest.mark.parametrize(
    ("function", "a", "verdict"),
    [
        (np.linalg.eigvalsh, [[-1.0, 0, 1], [0, 1, 1], [2, 0, 1]], "pass"),
        (np.linalg.svdvals, [[1.0, 2, 0], [1, -1, 1], [0, 0, 2]], "pass"),
        (lambda a: np.linalg.qr(a).Q, [[0.0, 0, 1], [0, -1, 0], [1, 1, -1]], "inconclusive"),
    ],
)
def test_a_vector_that_lapack_flips_is_not_a_wrong_rule(function, a, verdict):
    assert ag.gradcheck(function, (np.array(a),), raise_exception=False).verdict in (
        verdict,
        "pass",
    )
