"""A wrong backward pass gets the name of its mistake and its line, and a right one passes."""

import sys

import numpy as np
import pytest

import autograd_nn as ag
from benchmarks.hand_layers import (
    SLIPS,
    Activation,
    Affine,
    BatchNorm,
    Embedding,
    MaxPooling,
    SoftmaxWithLoss,
    draw,
)
from tests.checks.helpers import normal
from tests.checks.test_layer_forms import B, W, X, check, wrong


@pytest.mark.parametrize("kind", SLIPS, ids=lambda kind: kind.__name__)
def test_a_right_layer_passes(kind):
    rng = np.random.default_rng(0)
    for _ in range(4):
        ag.check_layer(*draw(kind, None, rng))


@pytest.mark.parametrize(("kind", "slip"), [(kind, slip) for kind in SLIPS for slip in SLIPS[kind]])
def test_a_classic_mistake_is_named(kind, slip):
    np.random.seed(0)
    layer, inputs = draw(kind, slip, np.random.default_rng(len(slip)))
    spoiled, name = SLIPS[kind][slip]
    found = wrong(check(layer, *inputs))
    assert set(found) <= {*spoiled.split(), None} and set(found.values()) == {name}


@pytest.mark.parametrize(
    ("layer", "x", "line"),
    [
        (Affine("dx of W", W=W, b=B), X, "return dout @ self.W"),
        (Affine("dx of W", W=W[:, :3], b=B[:3]), X, "return dout @ self.W"),
        (Affine("dW of x", W=W, b=B), X[:3], "self.dW = np.dot(x, dout)"),
        (Embedding("buffered", params=[W], grads=[0 * W]), np.array([0, 2]), "dW[idx] += dout"),
    ],
)
def test_the_faulty_line_is_shown(layer, x, line):
    report = check(layer, x)
    assert report.culprits[0].source.code == line
    assert line in str(report) and __file__ not in str(report)


class Slips:
    def __init__(self):
        self.W, self.b = W.copy(), B.copy()

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, dout):
        dx = 2 * dout @ self.W.T
        dx = dx.reshape(self.x.shape)
        self.dW = self.x.T @ dout
        db = dout.mean(0)
        self.db = db
        return dx


def test_each_wrong_gradient_has_the_line_that_computes_it():
    lines = [culprit.source.code for culprit in check(Slips(), X).culprits]
    assert lines == ["dx = 2 * dout @ self.W.T", "db = dout.mean(0)"]


def test_a_factor_of_two_with_two_samples_is_not_taken_for_the_batch_size():
    assert wrong(check(Slips(), X[:2])) == {"x": "factor", "b": "divided by the batch size"}


def test_two_missing_transpositions_are_named_although_the_pass_raises():
    class Twice(Slips):
        def backward(self, dout):
            dx = dout.dot(self.W)
            self.dW, self.db = np.dot(self.x, dout), dout.sum(0)
            return dx

    (culprit,) = check(Twice(), X).culprits
    assert (culprit.mistake, culprit.source.code) == ("transposition", "dx = dout.dot(self.W)")
    assert "(4, 3)" in culprit.hint and "(4, 5)" in culprit.hint and "ValueError" in culprit.hint


def test_code_without_a_source_file_is_named_by_its_numbers():
    space = {"np": np, "Embedding": Embedding}
    code = "def backward(self, dout):\n self.grads[0][...] = 0\n self.grads[0][self.kept] = dout"
    exec(code, space)
    layer = type("Assigning", (Embedding,), space)(params=[W], grads=[0 * W])
    assert wrong(check(layer, np.array([0, 2, 0, 1]))) == {"params[0]": "overwriting"}


class Unmasked(Activation):
    def backward(self, dout):
        return dout


class WithoutGamma(Slips):
    def __init__(self):
        self.gamma = np.ones(3)

    def forward(self, x):
        self.x = x
        return self.gamma * x

    def backward(self, dout):
        self.dgamma = (dout * self.x).sum(0)
        return dout


class OnlySquare:
    def forward(self, x):
        self.height = x.shape[2]
        return x.mean(3)

    def backward(self, dout):
        return np.repeat(dout[..., None], self.height, 3) / self.height


@pytest.mark.parametrize(
    ("layer", "x", "setting"),
    [
        (Unmasked(kind="relu"), abs(X), "with other values"),
        (WithoutGamma(), X, "with other values"),
        (Activation("first cache", kind="tanh"), X, "on a second call"),
        (Affine("db mean", W=W, b=B), X[:1], "with a batch of 4 in place of 1"),
        (OnlySquare(), normal(2, 1, 4, 4), "with an input of shape (2, 1, 8, 4)"),
    ],
)
def test_what_the_given_input_hides_is_found(layer, x, setting):
    assert check(layer, x, vary=False)
    report = check(layer, x)
    assert report.verdict == "fail" and setting in report.reason


def test_a_cache_from_before_the_check_is_named():
    layer = Activation("first cache", kind="tanh")
    layer.forward(-2 * X)
    assert "self.kept" in check(layer, X).rows[0].hint


def test_zeros_and_ties_are_no_fault():
    assert check(Activation(kind="relu"), np.array([[0.0, 1.0], [-1.0, 0.0]]))
    assert check(MaxPooling(size=2, stride=2), np.ones((1, 1, 4, 4)))


def test_a_notebook_gets_the_cell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    interactive = pytest.importorskip("IPython.core.interactiveshell").InteractiveShell
    cells = [
        "import numpy as np, autograd_nn as ag",
        "class Product:\n"
        "    def forward(self, x):\n"
        "        return x @ np.triu(np.ones((3, 3)))\n"
        "    def backward(self, dout):\n"
        "        return dout @ np.triu(np.ones((3, 3)))",
        "text = str(ag.check_layer(Product(), np.ones((2, 3)), raise_exception=False))",
    ]
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "__main__", sys.modules["__main__"])
        shell = interactive.instance()
        try:
            assert all(shell.run_cell(cell, store_history=True).success for cell in cells)
        finally:
            interactive.clear_instance()
    assert "at Cell In[2], line 5" in shell.user_ns["text"]
    assert "should be transposed" in shell.user_ns["text"]


def test_the_picture_has_the_claim_the_truth_and_their_difference():
    report = check(Slips(), X)
    claimed, numerical, _ = report.gradients["b"]
    np.testing.assert_allclose(4 * claimed, numerical)
    images = [ax.images[0].get_array().ravel() for ax in report.plot("b").axes[:3]]
    np.testing.assert_allclose(images, [claimed, numerical, claimed - numerical])
    with pytest.raises(ValueError, match="'x', 'b'"):
        report.plot("W")


def test_the_picture_of_a_large_gradient_is_of_the_part_that_is_wrong():
    spoiled = np.ones((200, 300))
    spoiled[150, 17] = 30
    report = ag.check_gradient(
        lambda x: np.sin(x).sum(), lambda x: spoiled * np.cos(x), normal(200, 300), False
    )
    claimed, numerical, window = report.gradients["x"]
    np.testing.assert_allclose(claimed / numerical, spoiled[window], 1e-3)
    assert spoiled[window].max() == 30


def test_a_slice_that_is_overwritten_in_a_helper_is_found():
    class Pairs:
        def forward(self, x):
            self.x = x
            return x[:, 1:] ** 2 + x[:, :-1]

        def backward(self, dout):
            return self.spread(dout)

        def spread(self, dout):
            dx = np.zeros(self.x.shape)
            dx[:, :-1] = dout
            dx[:, 1:] = 2 * self.x[:, 1:] * dout
            return dx

    (culprit,) = check(Pairs(), X).culprits
    assert culprit.mistake == "overwriting" and culprit.source.code.startswith("dx[:, 1:] =")


def test_only_a_line_that_ran_is_blamed():
    class Branching(Activation):
        def backward(self, dout):
            return self.slope(dout)

        def slope(self, dout):
            dx = dout * (1 - self.kept)
            if dout.ndim != 2:
                dx = dout * (1 - self.kept**2)
            return dx

    # At such small inputs the two formulas differ by a hair.
    (culprit,) = check(Branching(kind="tanh"), 1e-4 * X).culprits
    assert culprit.mistake != "hair" and culprit.source.code == "dx = dout * (1 - self.kept)"


def test_labels_that_are_all_the_same_hide_nothing():
    assert wrong(check(SoftmaxWithLoss("all labels"), X[:2], np.array([1, 1]))) == {
        "x": "samples mixed"
    }


@pytest.mark.parametrize("seed", range(4))
def test_a_slope_that_only_the_guard_gives_is_not_taken_for_a_factor(seed):
    layer = BatchNorm("diagonal", gamma=np.ones(3), beta=np.zeros(3), running_mean=0)
    assert wrong(check(layer, normal(2, 3, seed=seed))) == {"x": "diagonal"}
