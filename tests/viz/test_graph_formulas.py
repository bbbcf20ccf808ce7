"""The formulas of backward steps, which come from the ops' own rules."""

import ast
import re

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn.nn import functional as F
from autograd_nn.viz.graph.reading.values import copy_graph
from autograd_nn.viz.graph.writing.formulas import formulas_of
from tests.viz.graphs import leaf, normal
from tests.viz.test_several_outputs import cube, powers


def formulas(y):
    _, (value,) = copy_graph([y])
    return formulas_of(value.origin)


def texts(y):
    return [x and x.text.format("a", "b", "c", g="g", y="y") for x in formulas(y)]


@pytest.mark.parametrize(
    ("function", "shapes", "expected"),
    [
        (np.matmul, [(2, 3), (3, 4)], ["g · bᵀ", "aᵀ · g"]),
        (F.linear, [(2, 3), (4, 3), (4,)], ["g · b", "gᵀ · a", "sum(g, axis=(0,))"]),
        (np.multiply, [(2, 3), (2, 3)], ["g ⊙ b", "g ⊙ a"]),
        (np.add, [(2, 3), (3,)], ["g", "sum(g, axis=(0,))"]),
        (lambda a: a**3, [()], ["a² · g · 3", None]),
        (F.relu, [(5,)], ["where(y ≤ 0, 0, g)"]),
    ],
)
def test_textbook_rules(function, shapes, expected):
    assert texts(function(*[leaf(normal(*shape)) for shape in shapes])) == expected


def test_a_users_rule_is_written_as_it_is_even_if_wrong():
    wrong = ag.primitive(lambda x: x**3, lambda g, out, x: 2 * x**2 * g, name="matmul")
    assert texts(wrong(leaf(2.0))) == ["2 · a² · g"]


def test_several_outputs_and_residuals_have_subscripts():
    assert texts(powers(leaf(2.0))[0]) == ["2 · a · g[0] + 3 · y[0] · 0"]
    assert texts(cube(leaf(2.0))) == ["3 · residual[0] · g"]


def test_a_short_share_of_a_long_joint_rule_has_its_formula():
    y = F.layer_norm(leaf(normal(2, 3)), (3,), leaf(normal(3)), leaf(normal(3)))
    assert texts(y)[2] == "sum(g, axis=(0,))"


@pytest.mark.parametrize(
    "rule", [lambda g, out, x: g if x > 0 else -g, lambda g, out, x: g * np.sign(float(x))]
)
def test_a_rule_that_reads_values_gets_no_formula(rule):
    assert texts(ag.primitive(abs, rule)(leaf(2.0))) == [None]


def evaluated(text, names):
    """Read a formula as a person would. Every array here is a square matrix."""
    text = re.sub(r"(?<=[a-z}\d)₁-₄]) = ", " == ", text.format("a", "b", g="g", y="y"))
    text = text.replace("ᵀ", ".T").replace("²", "**2").replace("³", "**3").replace("^", "**")
    tree = Elementwise().visit(ast.parse(text.translate(str.maketrans(SIGNS))))
    return eval(ast.unparse(tree), {**vars(np), **names})


class Elementwise(ast.NodeTransformer):
    def visit_BoolOp(self, node):
        name = "logical_and" if isinstance(node.op, ast.And) else "logical_or"
        return ast.Call(ast.Name(name), list(map(self.visit, node.values)), [])


SIGNS = {"−": "-", "⊙": "*", "·": "*DOT*", "≤": "<=", "≠": "!=", "₁": "1", "₂": "2", "₃": "3"}


class Dot:
    """`a *DOT* b` is the matrix product of two arrays, and otherwise the plain one."""

    __array_ufunc__ = None

    def __init__(self, left=None):
        self.left = left

    def __rmul__(self, left):
        return Dot(left)

    def __mul__(self, right):
        return self.left @ right if np.ndim(self.left) and np.ndim(right) else self.left * right


UNARY = [np.exp, np.log, np.sqrt, np.cos, np.tan, np.arctan, np.arcsin, np.reciprocal, np.cbrt]
UNARY += [np.negative, np.linalg.inv, np.linalg.norm, np.transpose, F.relu, F.leaky_relu, np.sum]
UNARY += [lambda a: a**-1.5, lambda a: F.softmax(a, 1), lambda a: a.sum(1), lambda a: a.cumsum(0)]
UNARY += [lambda a: a.max(1), lambda a: np.maximum(a, 0.5)]
BINARY = [np.subtract, np.divide, np.matmul, np.arctan2, np.linalg.solve, F.linear]


@pytest.mark.parametrize("function", UNARY + BINARY)
def test_a_formula_as_it_reads_gives_the_gradient(function):
    rng = np.random.default_rng(0)
    arrays = rng.uniform(0.1, 0.9, (1 + (function in BINARY), 3, 3))
    inputs = list(map(leaf, arrays))
    y = function(*inputs)
    found, g = formulas(y), rng.normal(size=y.shape)
    y.backward(g)
    for x, formula in zip(inputs, found, strict=False):
        names = {"a": arrays[0], "b": arrays[-1], "g": g, "y": y.detach().numpy(), "DOT": Dot()}
        names |= {"solve": np.linalg.solve, "reshape": lambda x, shape: np.reshape(x, shape)}
        for line in reversed(formula.glossary):
            name, part = line.split(" = ", 1)
            names[name.translate(str.maketrans(SIGNS))] = evaluated(part, names)
        np.testing.assert_allclose(evaluated(formula.text, names), x.grad.numpy(), rtol=1e-6)
