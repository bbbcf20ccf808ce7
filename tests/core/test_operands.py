"""Operands from other libraries are refused, or get their turn. None is silently an array."""

import operator

import numpy as np
import pandas as pd
import pytest

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F

VALUES = [[1.0, 2.0], [3.0, 4.0]]
LABELLED = {
    "Series": lambda: pd.Series(VALUES[0], index=[1, 0]),
    "DataFrame": lambda: pd.DataFrame(VALUES),
    "DataArray": lambda: pytest.importorskip("xarray").DataArray(VALUES),
    "matrix": lambda: np.array(VALUES).view(np.matrix),
}
OPERATORS = ["add", "sub", "mul", "truediv", "pow", "matmul", "mod", "floordiv", "lt", "eq"]
USES = [
    *(getattr(operator, name) for name in (*OPERATORS, "imul")),
    np.maximum,
    np.dot,
    np.add.outer,
    lambda k, other: np.multiply(other, k),
    lambda k, other: k.dot(other),
    lambda k, other: k.clip(max=other),
    lambda k, other: np.concatenate([k, other]),
    lambda k, other: np.where(k > 0, other, k),
]


@pytest.mark.parametrize("compile", [lambda f: f, ag.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("kind", LABELLED)
def test_operands_with_another_arithmetic_are_refused(kind, compile):
    other = LABELLED[kind]()
    for use in USES:
        with pytest.raises(TypeError, match=r"\.to_numpy\(\)"):
            compile(ag.grad(lambda k, use=use: use(k * 1, other).sum()))(np.ones((2, 2)))
    with pytest.raises(TypeError, match=r"\.to_numpy\(\)"):
        compile(ag.grad(lambda k: (other * k).sum()))(2.0)
    with pytest.raises(TypeError, match=r"\.to_numpy\(\)"):
        ag.grad(lambda x: (x * x).sum())(other)


@pytest.mark.parametrize("kind", LABELLED)
def test_tensors_layers_and_losses_still_take_them(kind):
    other = LABELLED[kind]()
    array, layer = np.asarray(other), nn.Linear(2, 2)
    assert ag.Tensor(other).tolist() == array.tolist()
    assert F.mse_loss(layer(other), other).item() == F.mse_loss(layer(array), array).item()


class Overriding:
    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return ufunc

    def __array_function__(self, function, types, args, kwargs):
        return function


class OverridingArray(Overriding, np.ndarray):
    pass


@pytest.mark.parametrize("other", [Overriding(), np.ones(2).view(OverridingArray)])
def test_an_operand_that_overrides_numpy_gets_its_turn(other):
    x = ag.Tensor([1.0, 2.0], requires_grad=True)
    assert (x * other) is (other * x) is operator.imul(x, other) is np.multiply
    assert (x @ other, x < other, x == other) == (np.matmul, np.less, np.equal)
    assert np.hypot(x, other) is np.hypot
    assert np.exp(x, out=other) is np.exp
    assert np.concatenate([x, other]) is np.concatenate
    assert x.dot(other) is np.dot


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operand_that_opts_out_of_ufuncs_gets_the_reflected_call(name):
    reflected = {"lt": "__gt__", "eq": "__eq__"}.get(name, f"__r{name}__")
    other = type("OptsOut", (), {"__array_ufunc__": None, reflected: lambda self, x: x})()
    x = ag.Tensor([1.0])
    assert getattr(operator, name)(x, other) is x
