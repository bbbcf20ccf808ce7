"""Ops with several outputs and with residuals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nn as ag

X = np.array([0.3, -1.2, 2.0])


def sincos(seen=None, **options):
    def rule(g, out, x):
        if seen is not None:
            seen.append(g)
        return g[0] * out[1] - g[1] * out[0]

    return ag.primitive(lambda x: (np.sin(x), np.cos(x)), rule, outputs=2, **options)


def test_the_rule_runs_once_with_all_gradients_and_zeros_for_an_unused_output():
    seen = []
    x = ag.Tensor(X, requires_grad=True)
    sine, cosine = sincos(seen)(x)
    (2 * sine + 3 * cosine).sum().backward(retain_graph=True)
    cosine.sum().backward()
    assert_allclose(seen, [[[2] * 3, [3] * 3], [[0] * 3, [1] * 3]])
    assert_allclose(x.grad, 2 * np.cos(X) - 4 * np.sin(X))
    assert_allclose(sincos()(X), [np.sin(X), np.cos(X)])


@pytest.mark.parametrize("elementwise", [False, True])
@pytest.mark.parametrize(
    "transform",
    [
        ag.hessian,
        lambda f: lambda x: ag.jvp(f, (x,), (x,))[1],
        lambda f: ag.jacobian(ag.hessian(f)),
        lambda f: lambda x: ag.vmap(ag.hessian(f))(np.stack([x, -x])),
        lambda f: ag.grad(lambda x: ag.vmap(f)(np.stack([x, -x])).sum()),
        lambda f: ag.compile(ag.grad(f), at_once=True),
        lambda f: ag.hessian(ag.checkpoint(f)),
    ],
)
@pytest.mark.parametrize("use", [lambda s, c: s * c**2, lambda s, c: s**3])
def test_every_transform_takes_them(transform, use, elementwise):
    op = sincos(elementwise=elementwise)
    found = transform(lambda x: use(*op(x)).sum())(X)
    assert_allclose(found, transform(lambda x: use(np.sin(x), np.cos(x)).sum())(X), atol=1e-12)


def test_unused_elements_and_integer_outputs():
    op = ag.primitive(
        lambda x: (np.sqrt(x), np.isnan(x).astype(int)),
        lambda g, out, x: g[0] / out[0] / 2,
        outputs=2,
        elementwise=True,
    )
    x = ag.Tensor([4.0, -1.0], requires_grad=True)
    with np.errstate(invalid="ignore"):
        root, flags = op(x)
    root[0].backward()
    assert (x.grad.tolist(), flags.requires_grad) == ([0.25, 0], False)


def test_a_gradient_under_vmap_is_differentiated_through_the_outputs_that_its_rule_reads():
    slopes = ag.vmap(ag.grad(lambda x: sincos()(x)[0]))
    assert_allclose(ag.grad(lambda x: slopes(x).sum())(X), -np.sin(X))
    assert_allclose(ag.grad(lambda x: ag.vmap(slopes)(x).sum())(X[None]), -np.sin(X[None]))


def test_a_residual_reaches_the_rules_alone_and_has_no_derivative():
    sine = ag.primitive(lambda x: (np.sin(x), np.cos(x)), lambda g, out, x: g * out[1], residuals=1)
    assert_allclose(sine(X), np.sin(X))
    assert_allclose(ag.jvp(sine, (X,), (X,))[1], X * np.cos(X))
    assert_allclose(ag.vmap(ag.grad(sine))(X), np.cos(X))
    with pytest.raises(ag.GraphError, match="residual"):
        ag.grad(ag.grad(sine))(1.0)


@pytest.mark.parametrize(
    ("forward", "outputs", "words"),
    [(np.sin, 2, "2 arrays"), (lambda x: (x, x, x), 2, "length 3"), (np.sin, 0, "1 output")],
)
def test_the_wrong_number_of_outputs_is_named(forward, outputs, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ag.primitive(forward, lambda g, out, x: g[0], outputs=outputs)(ag.Tensor(X))


@pytest.mark.parametrize("rows", [4, 400])
def test_residuals_outlive_an_output_that_no_rule_reads(rows):
    x = ag.Tensor(np.arange(2.0 * rows).reshape(rows, 2), requires_grad=True)
    (call,) = ag.nn.functional.batch_norm(x, None, None, training=True).node.parents
    out, half_mean, *_ = call.out
    assert isinstance(out, np.ndarray) == (rows == 4)  # Small arrays are not worth letting go of.
    assert_allclose(half_mean, x.numpy().mean(0) / 2)
