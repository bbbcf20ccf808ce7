import copy
import math
import pickle

import numpy as np
import pandas as pd
import pytest

import autograd_nn as ag
from autograd_nn import Tensor

CUTS = {
    "np.asarray(x)": "np.stack",
    "np.array([x, x])": "np.stack",
    "Tensor([s, s])": "np.stack",
    "x * [s, s]": "np.stack",
    "float(s)": r"\.item\(\)",
    "math.exp(s)": r"\.item\(\)",
    "array += x": "np.zeros_like",
    "array[:] = x": "np.zeros_like",
    "array[0] = s": None,
    "np.sum(x, out=array[0, ...])": "np.zeros_like",
    "np.histogram(x)": "detach",
    "np.emath.sqrt(x)": "not differentiable",
}


def names():
    x = Tensor([1.0, 2.0], requires_grad=True)
    return globals() | {"x": x, "s": x.sum(), "array": np.zeros(2), "math": math}


@pytest.mark.parametrize("statement", CUTS)
def test_nothing_cuts_the_graph_implicitly(statement):
    with pytest.raises((ag.GraphCutError, ValueError), match=CUTS[statement]):
        exec(statement, names())
    variables = names()
    with ag.no_grad():
        exec(statement, variables)


def test_explicit_ways_out_always_work():
    loss = Tensor([1.25], requires_grad=True) * 2
    assert (loss.item(), loss.tolist(), f"{loss:.3f}") == (2.5, [2.5], "2.500")
    assert loss.numpy().tolist() == np.asarray(loss.detach()).tolist() == [2.5]
    assert str(loss) == "Tensor([2.5], requires_grad=True)"


def test_dtypes_follow_numpy():
    x = Tensor([1, 2], requires_grad=True, dtype=np.float32)
    assert ((x * 0.5).dtype, (x * np.ones(2)).dtype) == (np.float32, np.float64)
    (x * np.ones(2)).sum().backward()
    assert x.grad.dtype == np.float32
    assert (Tensor(100, requires_grad=True) * 0.5).item() == 50
    assert (Tensor([1]).dtype, Tensor([1], requires_grad=True).dtype) == (np.int64, np.float64)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Tensor([1j], dtype=float), "imaginary parts"),
        (lambda: Tensor(["a"]), "'a' in row 0"),
        (lambda: Tensor([1.0, None]), "dtype"),
        (lambda: Tensor(np.ma.array([1.0], mask=True)), "mask"),
        (lambda: Tensor([1], requires_grad=True, dtype=int), "floats"),
        (lambda: np.add(Tensor([1.0]), 1, where=True), "where"),
    ],
)
def test_what_cannot_be_held_is_refused(make, message):
    with pytest.raises(TypeError, match=message):
        make()


def test_it_behaves_like_an_array():
    x = Tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    assert (x.shape, x.size, x.ndim, len(x)) == ((2, 2), 4, 2, 2)
    assert [row.tolist() for row in x] == x.tolist()
    assert x[x > 2].tolist() == [3, 4]
    assert not (x > 2).requires_grad
    assert not np.zeros_like(x).requires_grad
    assert 3 in x
    assert ["a", "b"][x[0].argmax()] == "b"
    assert (np.eye(2) @ x).requires_grad


def test_data_frames_are_accepted():
    frame = pd.DataFrame({"a": [1.5, 2.5], "b": [True, False], "c": [1, 2]})
    assert Tensor(frame).tolist() == [[1.5, 1, 1], [2.5, 0, 2]]
    assert (frame["a"].to_numpy() * Tensor(2.0, requires_grad=True)).requires_grad


def test_leaves_are_copied_with_their_grad_and_computed_tensors_are_refused():
    x = Tensor([1.0], requires_grad=True, name="x", dtype=np.float32)
    (x * 3).backward()
    for twin in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        (twin * 2).backward()
        assert (repr(twin), twin.grad.item(), x.grad.item()) == (repr(x), 5, 3)
    with pytest.raises(ag.GraphCutError, match="detach"):
        copy.deepcopy(x * 2)


def test_integers_shift():
    x = ag.Tensor([1, 2])
    assert ((x << 1).tolist(), (x >> 1).tolist(), (1 << x).tolist()) == ([2, 4], [0, 1], [2, 4])
