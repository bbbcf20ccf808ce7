"""A tensor's hook sees its gradient once in each backward pass, and may replace it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nn as ag
from autograd_nn import nn, optim
from tests.compiler.inside import has_replayed, watching

X = np.array([[1.0, -2.0, 3.0], [0.5, 4.0, -1.0]])


def leaf(values=X):
    return ag.Tensor(values, requires_grad=True)


def test_what_hooks_see_and_do_is_as_in_pytorch(torch):
    def story(x, grad):
        log = []

        def note(g):
            log.append((g.tolist(), g.requires_grad))

        h = x * x
        h.retain_grad()
        for tensor in (x, h):
            tensor.register_hook(note)
            handle = tensor.register_hook(lambda g: g * g)
            tensor.register_hook(note)
        once = x.register_hook(lambda g: once.remove() or -g)
        h += 1  # The hooks stay with the old value.
        y = (h * h + h[0]).sum()
        y.register_hook(lambda g: g / 64)
        y.backward(retain_graph=True)
        handle.remove()
        y.backward(retain_graph=True)
        log.append((x.grad.tolist(), h.grad.tolist()))
        grad(y, x, create_graph=True).sum().backward()
        return log, x.grad.tolist()

    x = torch.tensor(X, requires_grad=True)
    expected = story(x, lambda *ends, **how: torch.autograd.grad(*ends, **how)[0])
    assert story(leaf(), ag.gradients) == expected


def test_one_of_several_outputs_gets_all_its_gradient_in_a_second_pass(torch):
    def second(x, eigh, grad):
        values, vectors = eigh(x + x.T)
        values.register_hook(lambda g: 2 * g)
        slope = grad(values[0] + vectors[0, 0] ** 2, x, create_graph=True)
        return grad((slope * slope).sum(), x).tolist()

    x = torch.tensor(X[:, :2], requires_grad=True)
    expected = second(
        x, torch.linalg.eigh, lambda *ends, **how: torch.autograd.grad(*ends, **how)[0]
    )
    assert_allclose(second(leaf(X[:, :2]), np.linalg.eigh, ag.gradients), expected)


def test_a_pass_that_needs_masks_fires_once_and_shows_no_nan():
    x, seen = leaf([-1.0, 4.0]), []
    x.register_hook(lambda g: seen.append(g.tolist()))
    with np.errstate(invalid="ignore"):
        np.where(x > 0, np.sqrt(x), 0).sum().backward()
    assert seen == [[0, 0.25]]


def test_a_gradient_that_a_hook_gives_an_unused_element_goes_on():
    x = leaf([1.0, 2.0])
    (h := x * 3).register_hook(lambda g: g + 1)
    h[0].backward()
    assert x.grad.tolist() == [6, 3]


def test_an_edit_in_place_reaches_that_gradient_alone():
    a, b = leaf([1.0, 2.0]), leaf([1.0, 2.0])
    b.register_hook(lambda g: g.fill(7))
    ((a + b) * 2).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([2, 2], [7, 7])


def test_misuse_is_refused_and_changes_no_grad():
    with pytest.raises(ag.GraphError, match="requires grad"):
        ag.Tensor(1.0).register_hook(print)
    x, y = leaf(), leaf()
    x.register_hook(lambda g: g.sum())
    with pytest.raises(ag.ShapeError, match=r"\(2, 3\), but returned one of shape \(\)"):
        (x * y).sum().backward()
    assert y.grad is None


def test_a_parameter_keeps_its_hooks_when_frozen_or_converted():
    layer = nn.Linear(3, 1)
    layer.bias.register_hook(lambda g: np.array([5.0]))
    layer.requires_grad_(False).requires_grad_(True).astype(np.float16)
    layer(X).sum().backward()
    assert (layer.bias.grad.tolist(), layer.bias.grad.dtype) == ([5], np.float16)


def by_backward(f):
    x = leaf()
    f(x).sum().backward()
    x.grad, found = None, x.grad.numpy()
    x.sum().backward()  # No hook may be left on the caller's tensor.
    assert (x.grad == 1).all()
    return found


@pytest.mark.parametrize(
    "gradient",
    [
        lambda f: by_backward(ag.vmap(f)),
        lambda f: by_backward(lambda x: ag.vmap(ag.vmap(f))(x[None])),
        lambda f: by_backward(ag.checkpoint(ag.vmap(f))),
        lambda f: ag.vmap(ag.grad(f))(X),
        lambda f: ag.vmap(ag.grad(ag.checkpoint(f)))(X),
        lambda f: ag.grad(lambda x: ag.vmap(f)(x).sum())(X),
        lambda f: ag.compile(ag.vmap(ag.grad(f)), at_once=True)(X),
        lambda f: ag.compile(ag.grad(lambda x: ag.vmap(f)(x).sum()), at_once=True)(X),
    ],
)
def test_under_vmap_a_hook_fires_once_and_works_on_one_item(gradient):
    shapes = []

    def f(x):
        x.register_hook(lambda g: -g)
        (h := 2 * x).register_hook(lambda g: shapes.append(g.shape) or g / np.sqrt((g * g).sum()))
        return (h * h).sum()

    assert_allclose(gradient(f), -2 * X / np.linalg.norm(X, axis=1, keepdims=True))
    assert shapes == [(3,)]


def test_a_jacobian_fires_for_each_row_and_forward_mode_never():
    seen = []

    def f(x):
        x.register_hook(lambda g: seen.append(g.item()) or -g)
        return x * np.arange(6.0)

    assert ag.jvp(f, (1.0,), (1.0,))[1].tolist() == [0, 1, 2, 3, 4, 5]
    assert ag.jacobian(f)(1.0).tolist() == [0, -1, -2, -3, -4, -5]
    assert seen == [0, 1, 2, 3, 4, 5]


def test_a_compiled_step_follows_hooks_as_they_come_and_go():
    def train(decorate):
        w, seen, replayed = nn.Parameter(X), [], []
        optimizer = optim.SGD([w], 0.01)

        @decorate
        def step():
            optimizer.zero_grad()
            (w * w).sum().backward()
            optimizer.step()

        def run():
            for _ in range(10):
                step()
            replayed.append(hasattr(step, "explain") and has_replayed(step))

        run()
        with w.register_hook(lambda g: g.clip(-1, 1)):
            run()
            with w.register_hook(lambda g: seen.append(g)):
                run()
        run()
        return np.stack([*seen, w.detach()]).numpy(), replayed

    with watching() as calls:
        found, replayed = train(ag.compile)
    assert_allclose(found, train(lambda f: f)[0], 1e-5)
    assert replayed == [True, True, False, True]
    assert calls[19].is_whole
    assert calls[29].is_whole


def test_a_hook_that_a_compiled_function_leaves_behind_is_added_in_each_call():
    w = leaf(1.0)

    @ag.compile
    def gradient():
        w.register_hook(lambda g: 2 * g)
        return ag.gradients(w * w, w)

    assert [gradient().item() for _ in range(8)] == [4, 8, 16, 32, 64, 128, 256, 512]


def test_a_compiled_hook_cannot_hide_the_nan_of_an_unused_element():
    def f(x):
        x.register_hook(lambda g: np.where(abs(g) < 9, g, 9))
        return (np.where(x > 0, np.sqrt(x), 0) + x).sum()

    with np.errstate(invalid="ignore"):
        found = ag.compile(ag.grad(f), at_once=True)(ag.Tensor([-1.0, 4.0]))
    assert found.tolist() == [1, 1.25]
