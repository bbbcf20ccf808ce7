"""What every check does around the user's function."""

from dataclasses import dataclass

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn.checks import AnomalyError
from tests.checks.helpers import check, cube_with, normal


@dataclass
class Weights:
    w: np.ndarray
    b: list
    mode: str | None = None


def test_a_dataclass_is_a_tree_and_a_list_of_numbers_is_an_array():
    p = Weights(normal(2), [0.5, 2.0])
    report = check(lambda p: Weights(p.w * 2, cube_with(2)(p.b)), p)
    assert [(row.name, row.verdict) for row in report.rows] == [("p.w", "pass"), ("p.b", "fail")]
    assert ag.check_gradient(lambda p: p.w @ p.b, lambda p: Weights(p.b, p.w), p)
    np.testing.assert_allclose(ag.numerical_gradient(lambda p: p.w @ p.b, p).w, [0.5, 2.0])


def test_gradients_that_lie_side_by_side_may_be_one_array():
    assert ag.check_gradient(lambda a, b: a * b, np.array([3.0, 2.0]), (2.0, 3.0))
    a, b = normal(2), normal(2, seed=1)
    assert ag.check_gradient(lambda p: np.dot(*p["w"]), {"w": np.array([b, a])}, {"w": [a, b]})


@pytest.mark.parametrize(
    "run",
    [
        ag.gradcheck,
        ag.numerical_gradient,
        ag.step_sweep,
        ag.taylor_test,
        lambda f, x: ag.check_gradient(f, np.cos, x),
    ],
)
def test_ctrl_c_on_leaving_errstate_does_not_leave_it_switched(run, monkeypatch):
    def interrupted(*args):
        raise KeyboardInterrupt

    before = np.geterr()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(np.errstate, "__exit__", interrupted)
        run(np.sin, 1.0)
    assert np.geterr() == before


def test_a_tensor_that_the_function_edits_is_put_back():
    count = ag.Tensor(1.0)

    def function(x):
        count[...] = count + 1
        return x * count

    assert check(function, normal(2))
    assert count.item() == 1


def test_an_op_of_ones_own_gets_no_advice_for_its_name():
    exp = ag.primitive(np.exp, lambda g, out, x: g * out, name="exp")
    with pytest.raises(AnomalyError) as caught, ag.detect_anomaly():
        exp(ag.Tensor(1000.0, requires_grad=True)).backward()
    assert (caught.value.op, caught.value.advice) == ("exp", None)
