"""What the transforms take and return, and how they nest."""

from collections import OrderedDict, namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nn as ag
from tests.ops.derivatives import slope

X = np.array([0.5, -1.0, 2.0])
V = np.array([1.0, 2.0, -4.0])


def cubes(x):
    return np.sum(x**3)


# Each transform of `cubes` as a function of x alone, with its value at X.
TRANSFORMS = {
    "grad": (lambda f, x: ag.grad(f)(x), 3 * X**2),
    "value": (lambda f, x: ag.value_and_grad(f)(x)[0], np.sum(X**3)),
    "value_and_grad": (lambda f, x: ag.value_and_grad(f)(x)[1], 3 * X**2),
    "jacobian": (lambda f, x: ag.jacobian(f)(x), 3 * X**2),
    "tall jacobian": (
        lambda f, x: ag.jacobian(lambda x: f(x) * np.arange(9))(x),
        np.outer(np.arange(9), 3 * X**2),
    ),
    "hessian": (lambda f, x: ag.hessian(f)(x), np.diag(6 * X)),
    "jvp": (lambda f, x: ag.jvp(f, (x,), (V,))[1], 3 * X**2 @ V),
    "vjp": (lambda f, x: ag.vjp(f, x)[1](2.0)[0], 6 * X**2),
    "hvp": (lambda f, x: ag.hvp(f, (x,), (V,)), 6 * X * V),
}


@pytest.mark.parametrize(("transform", "expected"), TRANSFORMS.values(), ids=TRANSFORMS)
class TestEveryTransform:
    def test_arrays_give_arrays(self, transform, expected):
        found = transform(cubes, X)
        assert isinstance(found, np.ndarray | np.float64)
        assert_allclose(found, expected, strict=True)

    def test_a_constant_tensor_gives_a_constant_tensor(self, transform, expected):
        found = transform(cubes, ag.Tensor(X))
        assert not found.requires_grad
        assert_allclose(found.numpy(), expected)

    def test_the_result_stays_in_its_arguments_graph(self, transform, expected):
        x = ag.Tensor(X, requires_grad=True)
        found = transform(cubes, x)
        assert x.grad is None
        found.sum().backward()
        reference = slope(lambda xs: transform(cubes, *xs).sum(), [X], [V])
        assert x.grad.numpy() @ V == pytest.approx(reference)

    @pytest.mark.parametrize("made_inside", [False, True])
    def test_the_result_stays_in_an_outside_tensors_graph(self, transform, expected, made_inside):
        weights = [] if made_inside else [ag.Tensor(1.0, requires_grad=True)]

        def function(x):
            if not weights:
                weights.append(ag.Tensor(1.0, requires_grad=True))
            return weights[0] * cubes(x)

        transform(function, X).sum().backward()
        assert weights[0].grad.item() == pytest.approx(np.sum(expected))

    def test_it_works_inside_no_grad(self, transform, expected):
        weight = ag.Tensor(1.0, requires_grad=True)
        with ag.no_grad():
            from_array = transform(lambda x: weight * cubes(x), X)
            from_tensor = transform(cubes, ag.Tensor(X, requires_grad=True))
            assert not ag.is_grad_enabled()
        assert not isinstance(from_array, ag.Tensor)
        assert not from_tensor.requires_grad
        assert_allclose([from_array, from_tensor.numpy()], [expected] * 2)

    @pytest.mark.parametrize("kind", [np.array, ag.Tensor, lambda x: ag.Tensor(x, True)])
    def test_the_function_may_edit_its_argument(self, transform, expected, kind):
        def function(x):
            x *= x * x
            x[0] = x[0] + x[1]
            return x[0] + x[2]

        x = kind(X)
        assert_allclose(transform(function, x).tolist(), expected)
        assert x.tolist() == X.tolist()

    @pytest.mark.parametrize("constant", [0, 0.0, np.float32(0), ag.Tensor(0.0)])
    def test_a_constant_function_gives_zeros(self, transform, expected, constant):
        assert_array_equal(transform(lambda x: constant, X), np.zeros_like(expected))

    def test_integers_are_taken_as_floats(self, transform, expected):
        x = np.array([1, 2, 3])
        assert_allclose(transform(cubes, x), transform(cubes, x.astype(float)), strict=True)


def test_returned_arrays_are_writable_and_unshared():
    a, b = ag.grad(lambda a, b: np.sum(a + b), (0, 1))(X, X)
    value, pullback = ag.vjp(lambda x: x, X)
    (pulled,) = pullback(V)
    for array in (a, value, pulled):
        array += 100
    assert_array_equal(b, 1)
    assert (X[0], V[0], pullback(V)[0][0]) == (0.5, 1, 1)


def test_a_pullback_ignores_later_edits():
    x = [X.copy()]
    value, pullback = ag.vjp(lambda x: np.exp(x[0]) * x[0], x)
    x.pop()[:] = value[:] = 0
    assert_allclose(pullback(V)[0][0], V * np.exp(X) * (1 + X))


def test_containers_come_back_as_they_went_in():
    Pair = namedtuple("Pair", "w b")
    params = {"layers": [Pair(X, 2.0), (V, None)], "more": OrderedDict(unused=np.ones((2, 2)))}
    found = ag.grad(lambda p: p["layers"][0].w @ p["layers"][1][0] * p["layers"][0].b)(params)
    np.testing.assert_equal(
        found, {"layers": [(2 * V, X @ V), (2 * X, None)], "more": {"unused": np.zeros((2, 2))}}
    )
    assert (type(found["layers"][0]), type(found["more"])) == (Pair, OrderedDict)


def test_tangents_are_matched_by_key_not_by_order():
    found = ag.jvp(lambda p: [p["a"], 10 * p["b"]], ({"a": 1.0, "b": 1.0},), ({"b": 2, "a": 3},))
    assert found == ([1, 10], [3, 20])


def test_argnums_choose_arguments_and_the_rest_pass_through():
    def function(a, label, b, *, scale):
        assert label == "text"
        return a * b**2 * scale

    assert ag.grad(function, (2, 0))(2.0, "text", 3.0, scale=10) == (120, 90)
    assert ag.grad(function, -1)(2.0, "text", 3.0, scale=10) == 120
    assert ag.hessian(function, (0, 2))(2.0, "text", 3.0, scale=1) == ((0, 6), (6, 4))
    assert isinstance(ag.grad(function)(2.0, "text", 3.0, scale=ag.Tensor(1.0)), ag.Tensor)


def test_one_tensor_passed_twice_is_two_arguments():
    x = ag.Tensor(3.0, requires_grad=True)
    assert [g.item() for g in ag.grad(lambda a, b: a * b**2, (0, 1))(x, x)] == [9, 18]


def test_aux_is_handed_back():
    (value, aux), found = ag.value_and_grad(lambda x: (x * x, [2 * x, "hi"]), has_aux=True)(3.0)
    assert (value, aux, found, type(aux[0])) == (9, [6, "hi"], 6, np.float64)
    assert ag.grad(lambda x: (x * x, None), has_aux=True)(3.0) == (6, None)


def test_hvp_of_several_arguments_gives_a_tuple():
    assert ag.hvp(lambda a, b: a * b**2, (2.0, 3.0), (1.0, 10.0)) == (60, 46)


def test_derivatives_nest_to_any_order():
    function = np.sin
    for order in range(1, 7):
        function = ag.grad(function) if order % 2 else ag.jacobian(function)
        assert function(0.3) == pytest.approx(np.sin(0.3 + order * np.pi / 2))


def test_products_are_differentiable_by_their_vectors():
    assert_allclose(ag.grad(lambda v: ag.jvp(cubes, (X,), (v,))[1])(V), 3 * X**2)
    assert_allclose(ag.jacobian(lambda v: ag.vjp(np.sin, X)[1](v)[0])(V), np.diag(np.cos(X)))
    assert_allclose(ag.jacobian(lambda v: ag.hvp(cubes, X, v))(V), np.diag(6 * X))


@pytest.mark.parametrize("length", [1, 20])
def test_jacobian_blocks_have_output_axes_then_input_axes(length):
    t = np.linspace(1, 2, length)
    found = ag.jacobian(lambda p: {"curve": p[0] * t[:, None, None] * p[1], "b": p[1]})(
        [X[None].astype(np.float32), 2.0]
    )
    expected = (2 * t[:, None, None] * np.eye(3)).reshape(length, 1, 3, 1, 3).astype(np.float32)
    assert_allclose(found["curve"][0], expected, rtol=1e-6, strict=True)
    assert_allclose(found["curve"][1], t[:, None, None] * X, rtol=1e-6)
    np.testing.assert_equal(found["b"], [np.zeros((1, 3)), 1])


@pytest.mark.parametrize(("rows", "columns"), [(200, 2), (2, 200)])
def test_jacobian_takes_the_cheaper_direction(rows, columns):
    calls = []
    counted = ag.primitive(lambda x: x, lambda g, out, x: calls.append(1) or g)
    matrix = np.random.default_rng(0).normal(size=(rows, columns))
    assert_allclose(ag.jacobian(lambda x: matrix @ counted(x))(np.ones(columns)), matrix)
    assert len(calls) <= 2


def test_a_jacobian_too_large_for_one_stacked_pass():
    x = np.linspace(0, 1, 300)
    assert_allclose(ag.jacobian(lambda x: np.sin(x)[::-1])(x), np.diag(np.cos(x))[::-1])


def test_jacobian_needs_no_more_of_a_rule_than_grad_does():
    sine = ag.primitive(np.sin, lambda g, out, x: np.asarray(g) * np.cos(x))
    t = np.arange(20.0)
    assert_allclose(ag.jacobian(lambda x: sine(x * t))(0.5), t * np.cos(0.5 * t))


def test_empty_arrays_have_empty_derivatives():
    assert ag.jacobian(lambda x: x[:0])(X).shape == (0, 3)
    assert ag.jacobian(lambda x: x.sum() + np.ones(9))(np.ones(0)).shape == (9, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ag.grad(np.sin)(X), ag.ShapeError, r"shape \(3,\).*jacobian"),
        (lambda: ag.grad(lambda x: (x, x))(1.0), TypeError, "has_aux"),
        (lambda: ag.grad(np.sin, has_aux=True)(1.0), TypeError, "pair"),
        (lambda: ag.grad(lambda x: None)(1.0), TypeError, "returned None"),
        (lambda: ag.grad(np.sin, 1)(1.0), TypeError, "argnums=1"),
        (lambda: ag.grad(np.add, (0, -2))(1.0, 2.0), ValueError, "twice"),
        (lambda: ag.grad(np.sin)(1j), TypeError, "real loss"),
        (lambda: ag.grad(ag.Tensor(1.0)), TypeError, "ag.gradients"),
        (lambda: ag.jvp(np.sin, (X,), (1.0,)), ag.ShapeError, r"\(3,\) in tangents"),
        (lambda: ag.jvp(np.sin, (X,), (V, V)), ValueError, "length 1 as tangents"),
        (lambda: ag.vjp(lambda x: {"a": x}, X)[1]({"b": V}), ValueError, r"keys \['a'\]"),
        (lambda: ag.gradients(ag.Tensor(1.0, True), ag.Tensor(1.0)), ag.GraphError, "Input 0"),
        (lambda: ag.gradients(ag.Tensor(1.0, True), X), TypeError, "ag.grad"),
    ],
)
def test_mistakes_are_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_gradients_leaves_grad_and_the_graph_alone():
    x, unused = ag.Tensor(X, requires_grad=True), ag.Tensor(V, requires_grad=True)
    middle = x * x
    y = np.sin(middle)
    found = ag.gradients(y, {"x": x, "middle": middle, "unused": unused})
    assert x.grad is None
    assert_allclose(found["middle"], np.cos(X * X))
    assert_array_equal(found["unused"], np.zeros(3))
    y.sum().backward()
    assert_allclose([found["x"], x.grad], [2 * X * np.cos(X * X)] * 2)


def test_gradients_adds_up_seeded_outputs():
    x = ag.Tensor(X, requires_grad=True)
    (found,) = ag.gradients([x * x, x.sum()], iter([x]), seeds=[V, 10])
    assert_allclose(found, 2 * X * V + 10)


def test_a_constant_gradient_has_gradient_zero_but_a_forgotten_graph_is_an_error():
    x = ag.Tensor(X, requires_grad=True)
    assert_array_equal(ag.gradients(ag.gradients(2 * x, x, create_graph=True), x), np.zeros(3))
    with pytest.raises(ag.GraphError, match="create_graph=True"):
        ag.gradients(ag.gradients(x**3, x), x)


@pytest.mark.parametrize("pool", ["MaxPool2d", "AvgPool2d"])
@pytest.mark.parametrize("loss", ["cross_entropy", "mse_loss", "binary_cross_entropy_with_logits"])
def test_transforms_work_through_a_convolutional_network(pool, loss):
    nn, rng = ag.nn, np.random.default_rng(0)
    model = nn.Sequential(
        nn.Conv2d(1, 2, 3, padding=1),
        nn.BatchNorm2d(2),
        nn.Tanh(),
        getattr(nn, pool)(2),
        nn.Flatten(),
        nn.Linear(8, 3),
    )
    model.astype(np.float64)
    x, v = rng.normal(size=(2, 2, 1, 4, 4))
    target = np.array([0, 2]) if loss == "cross_entropy" else rng.uniform(size=(2, 3))

    def function(x):
        return getattr(nn.functional, loss)(model(x), target)

    with ag.no_grad():
        first = slope(lambda xs: function(*xs).item(), [x], [v])
        second = slope(lambda xs: ag.grad(function)(*xs), [x], [v])
        assert np.sum(ag.grad(function)(x) * v) == pytest.approx(first)
        assert ag.jvp(function, (x,), (v,))[1] == pytest.approx(first)
        assert_allclose(ag.hvp(function, (x,), (v,)), second, atol=1e-8)
        assert_allclose(np.tensordot(ag.hessian(function)(x), v, 4), second, atol=1e-8)

    # A penalty on the input's gradient trains the weights.
    def penalty(weights):
        model[0].weight.data = weights
        return np.sum(ag.grad(function)(x) ** 2)

    weights = model[0].weight.numpy()
    along = rng.normal(size=weights.shape)
    penalty(weights).backward()
    found = np.sum(model[0].weight.grad.numpy() * along)
    assert found == pytest.approx(slope(lambda ws: penalty(*ws).item(), [weights], [along]))
