"""Checks on and inside `vmap`, `checkpoint` and `functional_call`."""

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.checks import AnomalyError
from tests.checks.helpers import blamed, check, cube_with, normal
from tests.checks.test_subjects import Scale, everything_about, noisy_model

each_transform = pytest.mark.parametrize(
    "transform",
    [
        ag.vmap,
        ag.checkpoint,
        lambda f: ag.vmap(ag.checkpoint(f)),
        lambda f: ag.checkpoint(ag.vmap(f)),
    ],
)


@each_transform
def test_a_wrong_primitive_in_there_is_blamed(transform):
    def function(cube):
        return transform(lambda x: np.sin(cube(np.tanh(x))).sum())

    assert check(function(cube_with(3)), normal(2, 2), order=2)
    report = check(function(cube_with(2)), normal(2, 2))
    assert blamed(report) == ["cube"]
    assert "cube(np.tanh(x))" in report.culprits[0].source.code


@each_transform
def test_a_cut_in_there_is_found(transform):
    report = check(transform(lambda x: x * np.tanh(x).detach()), normal(2, 2))
    assert blamed(report) == []
    assert report.cut.op == "multiply" and report.cut.origin.startswith("tanh at")


@each_transform
def test_float32_in_there_is_widened(transform):
    w = ag.Tensor(np.float32([0.1, 0.7]), requires_grad=True)
    function = transform(lambda x: np.sin(np.exp(5 * w) * x.astype(np.float32)))
    assert check(function, 10 * normal(2, 2), order=2)


def test_gradients_of_each_item():
    def function(cube):
        return ag.vmap(ag.grad(lambda x: np.sin(cube(x)).sum()))

    assert check(function(cube_with(3)), normal(2, 2))
    assert blamed(check(function(cube_with(2)), normal(2, 2))) == ["cube"]


def test_dropout_under_vmap_is_replayed():
    model = nn.Sequential(nn.Linear(3, 2), nn.Dropout(), nn.Tanh())
    assert check(ag.vmap(model), normal(4, 3), parameters=model)


def test_a_checkpointed_module_passes_and_is_left_untouched():
    model = noisy_model()
    before = everything_about(model)
    report = check(ag.checkpoint(model), normal(5, 3))
    assert report and len(report.rows) == 7
    assert everything_about(model) == before
    wrong = ag.checkpoint(nn.Sequential(Scale(), model))
    assert blamed(check(wrong, normal(5, 3))) == ["cube"]


def test_a_module_as_a_function_of_its_weights():
    def verdict(model):
        weights = {name: p.numpy() for name, p in model.named_parameters()}
        before = everything_about(model)
        report = check(lambda w: nn.functional_call(model, w, normal(5, 3)), weights)
        assert everything_about(model) == before
        return report

    assert verdict(noisy_model())
    report = verdict(nn.Sequential(Scale(), noisy_model()))
    assert blamed(report) == ["cube"]
    assert [row.name for row in report.rows if row.verdict == "fail"] == ["w['0.gain']"]


@each_transform
@pytest.mark.parametrize(("factor", "verdict"), [(3, "pass"), (2, "fail")])
def test_a_check_inside_a_transform(transform, factor, verdict):
    verdicts, cube = [], cube_with(factor)

    def function(x):
        verdicts.append(check(cube, x).verdict)
        verdicts.append(check(lambda y: cube(y) * x, 0.5).verdict)
        return x * x

    x = ag.Tensor(normal(2, 2), requires_grad=True)
    transform(function)(x).sum().backward()
    assert set(verdicts) == {verdict}
    np.testing.assert_allclose(x.grad, 2 * normal(2, 2))


def backward(function, x):
    function(ag.Tensor(x, requires_grad=True)).sum().backward()


@each_transform
@pytest.mark.parametrize(
    ("function", "op", "phase"),
    [
        (lambda x: np.sqrt(np.sum(x * x)), "sqrt", "backward"),
        (lambda x: np.log(x - 1).sum(), "log", "forward"),
    ],
)
def test_an_anomaly_is_named_from_outside_and_inside(transform, function, op, phase):
    def watched(x):
        with ag.detect_anomaly():
            return ag.grad(function)(x)

    x = np.zeros((2, 2))
    calls = [
        ag.detect_anomaly()(lambda: backward(transform(function), x)),
        ag.detect_anomaly()(lambda: transform(ag.grad(function))(x)),
        lambda: transform(watched)(x),
    ]
    for call in calls:
        with pytest.raises(AnomalyError) as caught:
            call()
        assert (caught.value.op, caught.value.phase) == (op, phase)
        assert caught.value.source == (__file__, function.__code__.co_firstlineno)


@each_transform
def test_a_nan_counts_only_if_it_reaches_a_result(transform):
    x = np.array([[-1.0, 4.0]])
    with ag.detect_anomaly():
        slopes = transform(ag.grad(lambda x: np.where(x > 0, np.sqrt(x), 0).sum()))(x)
    assert slopes.tolist() == [[0, 0.25]]
    with pytest.raises(AnomalyError, match="sqrt gave nan"), ag.detect_anomaly():
        held = transform(np.sqrt)(ag.Tensor(x))
    assert held.shape == x.shape


def test_an_anomaly_in_a_checkpointed_module_with_other_weights():
    model = ag.checkpoint(noisy_model())
    weight = ag.Tensor(np.ones((4, 3), np.float32), requires_grad=True)
    with ag.detect_anomaly():
        nn.functional_call(model, {"0.weight": weight}, normal(5, 3)).sum().backward()
    with pytest.raises(AnomalyError, match="log gave nan"), ag.detect_anomaly():
        nn.functional_call(model, {"0.weight": np.log(-weight)}, normal(5, 3)).sum().backward()
