"""Compiled functions give what plain ones give: for whole programs and models."""

import copy

import numpy as np
import pytest
from hypothesis import given, settings

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F
from tests.compiler.comparing import THOROUGH, assert_close, check_value_and_gradients
from tests.programs import programs


@settings(max_examples=100 if THOROUGH else 10)
@given(programs())
def test_random_programs(program):
    inputs = [np.asarray(x) for x in program.inputs]
    assert check_value_and_gradients(program.function, inputs, 1e-10).plans


class Residual(nn.Module):
    def __init__(self):
        self.inner = nn.Sequential(nn.Conv2d(6, 6, 3, padding=1, groups=6), nn.BatchNorm2d(6))

    def forward(self, x):
        return F.relu(x + self.inner(x))


class Recurrent(nn.Module):
    def __init__(self):
        self.cell = nn.LSTM(5, 7, batch_first=True)

    def forward(self, x):
        out, _ = self.cell(x)
        return F.scaled_dot_product_attention(out, out, out, is_causal=True)[:, -1, :3]


MODELS = {
    "mlp": (
        lambda: nn.Sequential(
            *(nn.Linear(5, 20), nn.BatchNorm1d(20), nn.ReLU(), nn.Dropout(0.3)),
            *(nn.Linear(20, 9), nn.ReLU(), nn.Linear(9, 9), nn.Tanh(), nn.Linear(9, 3)),
        ),
        (12, 5),
    ),
    "cnn": (
        lambda: nn.Sequential(
            *(nn.Conv2d(2, 18, 3), nn.ReLU(), nn.Conv2d(18, 17, 3, padding=1), nn.ReLU()),
            *(nn.MaxPool2d(2), nn.Conv2d(17, 6, 3, 2, 1), Residual(), nn.AvgPool2d(2)),
            *(nn.Flatten(), nn.Linear(6, 3)),
        ),
        (6, 2, 12, 13),
    ),
    "recurrent": (Recurrent, (4, 3, 5)),
}


@pytest.mark.parametrize("name", MODELS)
def test_training_reaches_the_same_weights(name, calls):
    build, shape = MODELS[name]
    first = build()
    states = []
    for wrap in (lambda f: f, ag.compile):
        model = copy.deepcopy(first)
        optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=0.01)
        rng = np.random.default_rng(0)
        ag.manual_seed(1)

        def step(x, y, model=model, optimizer=optimizer):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            return loss

        step = wrap(step)
        losses = [step(rng.normal(size=shape), rng.integers(3, size=shape[0])) for _ in range(5)]
        grads = [p.grad for p in model.parameters()]
        states.append([*losses, *grads, *model.state_dict().values()])
    assert [(call.plans, call.is_whole) for call in calls[1:]] == [(1, True)] * 4
    assert_close(states[1], states[0], 2e-5)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize(
    "transformed",
    [ag.grad(rosenbrock), ag.hessian(rosenbrock), lambda x: ag.hvp(rosenbrock, (x,), (x,))],
)
def test_transforms(transformed, calls):
    compiled = ag.compile(transformed)
    for x in np.random.default_rng(0).normal(size=(4, 5)):
        assert_close([compiled(x)], [transformed(x)], 1e-12)
    assert [call.is_planned for call in calls[1:]] == [True] * 3


def test_a_compiled_forward_pass_can_be_differentiated_outside_and_twice(calls):
    def function(x):
        return (np.tanh(x * 2) ** 2 * np.exp(x)).sum()

    compiled, x = ag.compile(function), np.array([0.3, -1.0])
    for _ in range(3):
        assert_close([ag.hessian(compiled)(x)], [ag.hessian(function)(x)], 1e-12)
    assert calls[-1].is_whole


def test_unused_elements_contribute_zero(calls):
    @ag.compile
    def gradient(values):
        x = ag.Tensor(values, requires_grad=True)
        np.where(x > 0, np.sqrt(x), 0).sum().backward()
        return x.grad * 2

    for _ in range(3):
        assert gradient([1.0, 4.0, 16.0]).tolist() == [1, 0.5, 0.25]
        assert gradient([-1.0, 0.0, 4.0]).tolist() == [0, 0, 0.5]
    assert calls[-2].is_whole


def test_the_optimizer_gets_the_masked_gradient(calls):
    w = ag.Tensor([16.0, 0.75], requires_grad=True)
    optimizer = optim.SGD([w], lr=1.0)
    expected = w.numpy().copy()

    @ag.compile
    def step():
        optimizer.zero_grad()
        np.where(w > 0, np.sqrt(w), 0).sum().backward()
        optimizer.step()

    for _ in range(5):
        step()
        expected -= np.where(expected > 0, 0.5 / np.sqrt(abs(expected)), 0)
    np.testing.assert_allclose(w.numpy(), expected)
    assert calls[1].is_whole


def test_elementwise_functions_at_their_extremes(calls):
    edges = [0, -0.0, 1e-320, 1e-42, 1e-20, 0.5, 1, 88.5, 89, 104, 709.5, 711, 1e30, np.inf, np.nan]
    functions = (np.exp, np.expm1, np.log, np.log1p, np.tanh, np.sqrt, np.sign, ag.sigmoid)
    functions += (lambda x: np.hypot(x, x[::-1]), lambda x: np.hypot(x, x))
    compiled = ag.compile(lambda x: [f(x) for f in functions], at_once=True)
    for dtype in (np.float32, np.float64):
        x = np.array([*edges, *np.negative(edges), *np.linspace(-30, 30, 999)], dtype)
        info = np.finfo(dtype)
        with np.errstate(all="ignore"):
            for function, found in zip(functions, compiled(ag.Tensor(x)), strict=True):
                np.testing.assert_allclose(found, function(x), rtol=5 * info.eps, atol=info.tiny)
        assert calls[-1].is_whole
