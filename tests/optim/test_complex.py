"""Complex parameters are trained, clipped and saved as PyTorch's are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nn as ag
from autograd_nn import nn, optim

START = np.array([[0.5 + 1j, -1 + 0.3j], [2 - 0.7j, 0.2j]])


def trained(library, optimizer_class, settings, wrap=lambda step: step):
    """The optimizer, and its parameters after five steps: a matrix, a scalar and a real vector."""
    tensor = getattr(library, "tensor", ag.Tensor)
    z, c, x = params = [tensor(v, requires_grad=True) for v in (START, START[0, 0], START[0].real)]
    optimizer = optimizer_class(params, **settings)

    def closure():
        optimizer.zero_grad()
        loss = (abs(z @ z * c - x + 1j) ** 2).sum() / 10
        loss.backward()
        return loss

    step = wrap(lambda: optimizer.step(closure))
    for _ in range(5):
        step()
    return optimizer, [p.detach().numpy() for p in params]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {"lr": 0.01, "momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        ("Adam", {"lr": 0.1, "amsgrad": True}),
        ("AdamW", {"lr": 0.1}),
        ("RMSprop", {"centered": True, "momentum": 0.5}),
        ("Adagrad", {"lr": 0.1, "initial_accumulator_value": 0.5}),
        ("Adadelta", {}),
        ("LBFGS", {"lr": 0.1, "max_iter": 2}),
    ],
)
def test_steps_and_state_are_pytorchs(torch, name, settings, tmp_path):
    ours, found = trained(ag, getattr(optim, name), settings)
    theirs, expected = trained(torch, getattr(torch.optim, name), settings)
    for mine, wanted in zip(found, expected, strict=True):
        assert_allclose(mine, wanted, 1e-7, strict=True)
    ag.save(ours.state_dict(), tmp_path / "state")
    ours.load_state_dict(ag.load(tmp_path / "state"))
    for key, wanted in theirs.state_dict()["state"][0].items() if name != "LBFGS" else ():
        assert_allclose(ours.state_dict()["state"][0][key], wanted, 1e-7)


def test_a_compiled_step_is_the_same():
    plain, compiled = (trained(ag, optim.Adam, {}, wrap)[1] for wrap in (lambda f: f, ag.compile))
    for found, expected in zip(compiled, plain, strict=True):
        assert_allclose(found, expected, 1e-12)


def test_a_nan_in_an_imaginary_part_stops_a_guarded_step():
    z = ag.Tensor(START, requires_grad=True)
    z.grad = np.full((2, 2), complex(1, np.nan))
    with pytest.raises(FloatingPointError):
        optim.SGD([z], 0.1).step(only_if_finite=1.0)


def test_clipping_scales_by_the_modulus_and_limits_each_part():
    z = ag.Tensor(np.zeros(2, np.complex64), requires_grad=True)
    z.grad = [3 + 4j, -12j]
    assert nn.utils.clip_grad_norm_([z], 6.5).item() == pytest.approx(13)
    nn.utils.clip_grad_value_([z], 1.75)
    assert_allclose(z.grad.numpy(), np.complex64([1.5 + 1.75j, -1.75j]), 1e-6, strict=True)


def test_a_module_keeps_its_parameters_complex():
    model = nn.Module()
    model.weight = nn.Parameter(START)
    assert model.weight.dtype == np.complex64
    assert_allclose(model.astype(np.float64).weight.numpy(), START, 1e-7, strict=True)


def test_files_keep_complex_values_exactly(tmp_path):
    state = {"a": START.T, "b": START.astype(np.complex64), "c": START[0, 0], "d": 1 - 2j}
    state |= {"e": np.array(1j), "f": START[:0]}
    ag.save(state, tmp_path / "state")
    for key, found in ag.load(tmp_path / "state").items():
        assert type(found) is type(state[key])
        assert_array_equal(found, state[key], strict=True)
