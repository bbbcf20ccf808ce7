"""A solver's own error, at its default tolerances, is not taken for a wrong gradient."""

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn.scipy import integrate, optimize, sparse

MATRIX = np.diag(np.linspace(1, 3, 20))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: integrate.odeint(lambda y, t: -a * y, [1.0, 2.0], [0, 1]),
        lambda a: optimize.fsolve(lambda x: x**3 + x - a, np.ones(2)),
        lambda a: sparse.linalg.cg(MATRIX, np.tile(a, 10))[0],
    ],
    ids=["odeint", "fsolve", "cg"],
)
def test_a_solver_passes_as_it_is_called(function):
    a = ag.Tensor([1.0, 3.0], requires_grad=True)
    before = function(a).tolist()
    assert ag.gradcheck(function, (a,))
    assert function(a).tolist() == before
