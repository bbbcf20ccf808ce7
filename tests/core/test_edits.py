"""No edit after the forward pass changes a gradient, and views agree with their bases."""

from array import array
from collections import deque
from functools import partial

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import Tensor, nn, optim


def leaf(values):
    return Tensor(values, requires_grad=True)


def test_the_callers_arrays_can_change_after_the_forward_pass():
    source, batch, index, rows = np.array([1.0, 2.0]), np.array([3.0, 4.0]), np.array([0, 0]), [1]
    condition = np.array([True, False])
    x = leaf(source)
    y = (x * x * batch)[index].sum() + x[rows].sum() + np.where(condition, x, 0).sum()
    source[:], batch[:], index[:], rows[0], condition[:] = 0, 0, 1, 0, False
    y.backward()
    assert x.grad.tolist() == [13, 1]


def edit_under_no_grad(p):
    with ag.no_grad():
        p -= 0.5 * p


@pytest.mark.parametrize(
    ("edit", "edited"),
    [
        ("p[0] += 1", [2, 2]),
        ("p[:1] -= 1", [0, 2]),
        ("p[[1]] += 1", [1, 3]),
        ("p -= 1", [0, 1]),
        ("p.data[1] += 1", [1, 3]),
        ("p.data -= 0.5 * p", [0.5, 1]),
        ("p.data = np.zeros(2)", [0, 0]),
        ("view.data *= 2", [2, 2]),
        ("edit_under_no_grad(p)", [0.5, 1]),
    ],
)
def test_a_weight_can_change_after_the_forward_pass(edit, edited):
    p = leaf([1.0, 2.0])
    view = p[:1]
    y = (p * p).sum() + (view * view).sum()
    exec(edit, globals(), {"p": p, "view": view})
    y.backward()
    assert p.grad.tolist() == [4, 4]
    assert p.is_leaf
    assert (p.tolist(), view.tolist()) == (edited, edited[:1])


@pytest.mark.parametrize("edit", ["p *= 2", "p[0] = 5", "p[0] = p[1] + 1", "p += p", "p.T[0] *= 2"])
def test_an_ambiguous_edit_of_a_leaf_is_refused(edit):
    p = leaf([1.0, 2.0])
    with pytest.raises(ag.GraphError, match="no_grad"):
        exec(edit, {"p": p})
    assert p.tolist() == [1, 2]


def test_edits_through_views_and_of_bases_are_differentiated():
    x = leaf([[1.0, 2.0], [3.0, 4.0]])
    y = x * 1
    row, column = y[0], y.T[1]
    before = (row * row).sum()
    column *= x[1, 0]
    assert row.tolist() == [1, 6]
    (before + row.sum()).backward()
    assert x.grad.tolist() == [[3, 7], [2, 0]]


def test_a_constant_joins_the_graph_when_a_gradient_is_stored_in_its_view():
    x, buffer = leaf(3.0), Tensor(np.zeros((2, 2)))
    flat = buffer.reshape(-1)
    buffer[1][0] = x * x
    flat.sum().backward()
    assert x.grad.item() == 6


def test_computed_scalars_rebind_as_numpys_do():
    x = leaf([1.0, 2.0])
    history = [total := x[0]]
    total += x[1]
    assert (history[0].item(), total.item(), x.tolist()) == (1, 3, [1, 2])


def test_a_flattened_weight_or_gradient_is_a_view_whatever_its_layout():
    layer = nn.Linear(3, 2)
    layer(np.ones((2, 3))).sum().backward()
    layer.weight.data.reshape(-1)[1] = 7
    layer.weight.grad.ravel()[1] = 8
    assert (layer.weight[0, 1].item(), layer.weight.grad[0, 1].item()) == (7, 8)


def test_grads_and_detached_tensors_are_independent():
    a, b = leaf([1.0]), leaf([1.0])
    (a + b).sum().backward()
    a.grad *= 5
    a.grad[0] += 1
    a.detach()[0] = 9
    assert (a.grad.item(), b.grad.item(), a.item()) == (6, 1, 1)


def test_numpy_gives_a_read_only_snapshot():
    x = Tensor([1.0, 2.0])
    array = x.numpy()
    x[0] = 5
    assert array.tolist() == [1, 2]
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 3


@pytest.mark.parametrize("size", [3, 50_000])
def test_an_optimizer_leaves_old_values_to_those_who_hold_them(size):
    model = nn.Linear(size, 1)
    optimizer = optim.SGD(model.parameters(), lr=1.0)
    best, old = model.state_dict(), model.weight.numpy().copy()
    x = leaf(np.ones(size))
    waiting = model(x).sum()
    model.weight.grad = np.ones((1, size))
    optimizer.step()
    waiting.backward()
    np.testing.assert_array_equal(x.grad, old[0])
    np.testing.assert_array_equal(best["weight"], old)
    np.testing.assert_array_equal(model.weight.numpy(), old - 1)


def test_edits_that_would_lose_something_are_refused():
    x = leaf([1.0, 2.0])
    with pytest.raises(ag.GraphCutError, match="float dtype"):
        Tensor([0, 0])[0] = x[0]
    with pytest.raises(ValueError, match="read-only"):
        np.broadcast_to(x * 1, (2, 2))[0, 0] = 1
    with pytest.raises(ag.ShapeError, match="shape"):
        x.data = np.zeros(3)
    with ag.no_grad():
        view = x[:1]
    with pytest.raises(ag.GraphError, match="no_grad"):
        view *= x[1]


@pytest.mark.parametrize("kind", [partial(array, "i"), deque, lambda i: memoryview(array("i", i))])
def test_any_sequence_as_an_index_may_repeat_and_be_edited_later(kind):
    x, index = ag.Tensor([1.0, 2.0], requires_grad=True), kind([0, 0])
    total = x[index].sum()
    index[0] = 1
    total.backward()
    assert x.grad.tolist() == [2, 0]
