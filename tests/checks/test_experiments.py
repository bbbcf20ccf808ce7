import numpy as np
import pytest
from matplotlib.figure import Figure

import autograd_nn as ag
from autograd_nn.checks import GradcheckError
from tests.checks.helpers import cube_with, normal


@pytest.mark.parametrize(
    ("method", "expected"), [("forward", 12.61), ("central", 12.01), ("richardson", 12.0)]
)
def test_each_formula_has_its_textbook_error(method, expected):
    assert ag.numerical_gradient(lambda x: x**3, 2.0, method, 0.1) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda x: np.log(x).sum(), [1e-7, 1.0], [1e7, 1]),
        (np.sin, 1e8, np.cos(1e8)),
        (np.cos, 1e-6, -1e-6),
        (lambda x: np.abs(x).sum(), [1e-6, -1.0], [1, -1]),
        (lambda x: x * x[0], [2.0, 3.0], [[4, 0], [3, 2]]),
    ],
)
def test_the_default_finds_its_own_step(function, x, expected):
    np.testing.assert_allclose(ag.numerical_gradient(function, x), expected, rtol=1e-6)


def test_numerical_gradients_are_arranged_as_the_inputs_and_act_as_arrays():
    da, db = ag.numerical_gradient(lambda a, b: a @ b, ([1.0, 2.0], [3.0, 4.0]), "central")
    np.testing.assert_allclose([da, db], [[3, 4], [1, 2]])
    assert type(0.1 * da) is np.ndarray


@pytest.mark.parametrize("gradient", [None, np.exp])
def test_a_sweep_shows_each_methods_order_and_the_cost_of_float32(gradient):
    sweep = ag.step_sweep(np.exp, 1.0, gradient, steps=[1e-6, 1e-2, 1e-1])
    for method, order in (("forward", 1), ("central", 2), ("richardson", 4)):
        _, fine, coarse = sweep.errors[method, "float64"]
        assert np.log10(coarse / fine) == pytest.approx(order, abs=0.05)
    assert sweep.errors["central", "float32"][0] > 1e5 * sweep.errors["central", "float64"][0]


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize(("factor", "order"), [(3, 2), (2, 1), (3.003, 1)])
def test_the_taylor_order_tells_right_from_wrong(factor, order, scale):
    assert ag.taylor_test(cube_with(factor), scale * normal(3)).order == pytest.approx(
        order, abs=0.05
    )


def test_a_taylor_test_of_a_gradient_by_hand_and_of_a_line():
    assert ag.taylor_test(np.sin, 1.0, np.sin).order == pytest.approx(1, abs=0.05)
    assert ag.taylor_test(lambda x: 3 * x, 1.0).order == np.inf


def test_plots_draw_their_data_on_the_given_axes():
    axes = Figure().subplots(4)
    sweep, taylor = ag.step_sweep(np.sin, 1.0), ag.taylor_test(np.sin, 1.0)
    assert len(sweep.plot(axes[0]).lines) == 6
    assert taylor.plot(axes[1]).lines[-1].get_label() == "fitted order 2.00"
    bars = ag.numerical_gradient(lambda x: x @ x, [1.0, 2.0]).plot(axes[2]).patches
    assert [bar.get_height() for bar in bars] == pytest.approx([2, 4])
    assert ag.numerical_gradient(np.sin, [1.0, 2.0]).plot(axes[3]).images


def test_bad_settings_are_explained():
    with pytest.raises(ValueError, match="forward, central, richardson"):
        ag.numerical_gradient(np.sin, 1.0, "backward")
    with pytest.raises(ValueError, match="positive"):
        ag.step_sweep(np.sin, 1.0, steps=[0.0])


def test_property_tests_pass_right_ops():
    assert ag.property_test(cube_with(3), order=2, examples=15)
    assert ag.property_test(np.matmul, ("n", "k"), ("k", "m"), examples=15)
    assert ag.property_test(np.maximum, broadcast=True, examples=15)


def test_a_property_test_finds_a_fault_that_only_some_inputs_have():
    absolute = ag.primitive(np.abs, lambda g, out, x: g)
    with pytest.raises(GradcheckError, match=r"The inputs were \(-1.0,\)"):
        ag.property_test(absolute)


def test_a_property_test_outside_the_domain_is_no_pass():
    with pytest.raises(GradcheckError, match="low= and high="):
        ag.property_test(np.log, high=-1, examples=10)
