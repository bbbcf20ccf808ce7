import gc
import threading
import tracemalloc

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import Tensor


def leaf(values, **options):
    return Tensor(values, requires_grad=True, **options)


def test_gradients_meet_and_broadcasts_are_undone():
    x, b = leaf([[1.0, 2.0], [3.0, 4.0]]), leaf([[10.0], [20.0]])
    (x * x + x * b).sum().backward()
    assert x.grad.tolist() == [[12, 14], [26, 28]]
    assert b.grad.tolist() == [[3], [7]]


def test_backward_adds_to_grad_while_the_graph_is_retained():
    x = leaf([1.0, 2.0])
    trunk = x * x
    trunk.sum().backward(retain_graph=True)
    trunk.backward([1, 10])
    assert x.grad.tolist() == [4, 44]


@pytest.mark.parametrize("values", [2.0, [1.0, 2.0]])
def test_a_released_graph_is_refused_and_no_grad_changes(values):
    x, other = leaf(values), leaf(1.0)
    trunk = x * x
    trunk.sum().backward()
    with pytest.raises(ag.GraphError, match="retain_graph"):
        (trunk * other).sum().backward()
    assert other.grad is None
    np.testing.assert_array_equal(x.grad, 2 * np.array(values))


def test_create_graph_makes_grad_differentiable():
    x = leaf(2.0)
    (x**3).backward(create_graph=True)
    slope, x.grad = x.grad, None
    slope.backward()
    assert (slope.item(), x.grad.item()) == (12, 12)


def test_only_leaves_and_those_that_ask_keep_a_grad():
    x = leaf(3.0)
    kept, dropped = x * 2, x * 5
    kept.retain_grad()
    (kept * dropped).backward()
    with pytest.warns(ag.MistakeWarning, match="not a leaf"):
        assert (kept.grad.item(), dropped.grad) == (15, None)


def test_bad_starts_are_explained():
    with pytest.raises(ag.ShapeError, match=r"\(2,\).*sum"):
        leaf([1.0, 2.0]).backward()
    with pytest.raises(ag.ShapeError, match=r"\(3,\)"):
        leaf([1.0, 2.0]).backward([1, 2, 3])
    with pytest.raises(ag.GraphError, match="requires_grad"):
        Tensor(1.0).backward()


def test_no_grad_nests_decorates_and_stays_in_its_thread():
    x, seen = leaf(1.0), []
    with ag.no_grad():
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()
        with ag.enable_grad():
            seen.append((x * 2).requires_grad)
        seen.append((x * 2).requires_grad)
    seen += [ag.no_grad()(lambda: x * 2)().requires_grad, (x * 2).requires_grad]
    assert seen == [True, True, False, False, True]


def test_a_million_ops_are_built_differentiated_and_freed():
    x = leaf(1.0)
    for differentiate in (True, False):
        y = x
        for _ in range(1_000_000 if differentiate else 200_000):
            y = y + 1.0
        if differentiate:
            y.backward()
        del y
    assert x.grad.item() == 1


def test_a_long_chain_of_views_is_edited_and_freed():
    view = base = Tensor(np.zeros(3))
    for _ in range(20_000):
        view = view[:]
    view[0] = 1
    assert base.tolist() == view.tolist() == [1, 0, 0]


def test_kept_losses_keep_no_activation_and_need_no_garbage_collector():
    w, losses = leaf(np.ones(10_000)), []
    index = np.arange(10_000)

    def step():
        activation = np.exp(w * np.ones(10_000))[index]
        losses.append(activation[:1].sum() + activation.sum())
        losses[-1].backward()

    for _ in range(10):  # The kernels and their buffers take memory too, but only once.
        step()
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(200):
            step()
        used, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert used < 200 * w.nbytes / 8


def test_the_same_seed_gives_the_same_draws():
    draws = []
    for seed in (3, 3, 4):
        ag.manual_seed(seed)
        draws.append(ag.nn.functional.dropout(ag.nn.Linear(4, 9).weight).tolist())
    assert draws[0] == draws[1] != draws[2]
