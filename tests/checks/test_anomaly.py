import weakref

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn.checks import AnomalyError


def run(function, x):
    x = ag.Tensor(x, requires_grad=True)
    with ag.detect_anomaly():
        function(x).sum().backward()
    return x.grad.tolist()


@pytest.mark.parametrize(
    ("function", "x", "op", "phase", "advice"),
    [
        (lambda x: np.sqrt(np.sum(x * x)), [0, 0], "sqrt", "backward", "np.linalg.norm"),
        (lambda x: np.log(1 + np.exp(x)), 1000, "exp", "forward", "use ag.softplus"),
        (lambda x: np.cos(np.sqrt(x)), 0, "sqrt", "backward", "series"),
        (lambda x: np.cbrt(x) ** 3, 0, "cbrt", "backward", "Simplify"),
        (lambda x: np.log(np.exp(x).sum()), [1000, 1], "exp", "forward", "use ag.logsumexp"),
        (lambda x: np.log(np.exp(x).sum()), [-1000], "log", "forward", "use ag.logsumexp"),
        (lambda x: 1 / (1 + np.exp(-x)), -1000, "exp", "forward", "ag.sigmoid"),
        (lambda x: np.exp(x) / np.exp(x).sum(), [1000, 1], "exp", "forward", "F.softmax"),
        (lambda x: x * np.log(x), [0, 1], "log", "forward", "ag.xlogy"),
        (lambda x: np.where(x > 0, np.sqrt(x), np.log(x)), [-1, 1], "log", "forward", "positive"),
        (lambda x: np.log(x - 1)[1:] / x[:1], [0, 2], "divide", "forward", "divisor"),
    ],
)
def test_the_origin_its_line_and_the_stable_function_are_named(function, x, op, phase, advice):
    with pytest.raises(AnomalyError) as caught:
        run(function, x)
    error = caught.value
    assert (error.op, error.phase) == (op, phase)
    assert error.source == (__file__, function.__code__.co_firstlineno)
    assert advice in error.advice
    assert op in str(error) and error.source.code in str(error) and error.advice in str(error)


@pytest.mark.parametrize(
    ("function", "x", "gradient"),
    [
        (lambda x: np.where(x > 0, np.sqrt(x), 0), [-1, 0, 4], [0, 0, 0.25]),
        (lambda x: np.sqrt(x)[1:], [0, 4], [0, 0.25]),
        (lambda x: np.exp(x + np.array([0, -np.inf])), [0, 0], [1, 0]),
        (lambda x: np.sqrt(np.maximum(x, 0)), [-1, 4], [0, 0.25]),
    ],
)
def test_what_never_reaches_the_result_raises_nothing(function, x, gradient):
    assert run(function, x) == gradient


def test_a_forward_result_is_checked_when_the_block_ends():
    with pytest.raises(AnomalyError, match="log gave nan"), ag.detect_anomaly():
        result = np.log(ag.Tensor([-1.0])) * 2
    assert np.isnan(result.item())


def test_bad_data_is_not_blamed_on_the_op():
    with pytest.raises(AnomalyError, match="Input 1 of multiply already held nan"):
        run(lambda x: np.tanh(x * np.array([1, np.nan])), [1, 2])


def test_a_failed_pass_leaves_grad_alone_and_the_mode_ends():
    x = ag.Tensor(0.0, requires_grad=True)
    y = np.sqrt(x)
    with pytest.raises(AnomalyError, match="recorded before"), ag.detect_anomaly():
        y.backward()
    assert x.grad is None
    y.backward()
    assert x.grad.item() == np.inf


def test_a_long_run_forgets_old_bad_values(monkeypatch):
    monkeypatch.setattr("autograd_nn.checks.anomaly.detection.MOST_ELEMENTS", 10_000)
    with ag.detect_anomaly():
        held = []
        for _ in range(20):
            masked = ag.Tensor(np.zeros(1000)) - np.inf
            np.exp(masked)
            held.append(weakref.ref(ag.core.value_of(masked)))
        assert held[0]() is None and held[-1]() is not None


def test_transforms_are_watched_too():
    with pytest.raises(AnomalyError, match="sqrt"), ag.detect_anomaly():
        ag.grad(lambda x: np.sqrt(np.sum(x * x)))(np.zeros(2))
