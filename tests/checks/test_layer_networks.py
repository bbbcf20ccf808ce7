"""In a network, `check_layer` finds the first layer, going backward, that is wrong."""

import numpy as np
import pytest

from benchmarks.check_layer import Flatten
from benchmarks.hand_layers import (
    Activation,
    Affine,
    BatchNorm,
    Convolution,
    Dropout,
    MaxPooling,
    SoftmaxWithLoss,
)
from tests.checks.helpers import normal
from tests.checks.test_layer_forms import (
    LABELS,
    Loss,
    X,
    affine_backward,
    affine_forward,
    check,
    names,
)


class Net:
    def __init__(self, layers, last=None, decay=0.0):
        self.layers, self.last, self.decay = layers, last or SoftmaxWithLoss(), decay
        self.params = {f"{key}.{x}": getattr(layer, x) for key, layer, x in self.owners()}

    def owners(self):
        kinds = ("W", "b", "gamma", "beta")
        return [
            (key, layer, x)
            for key, layer in self.layers.items()
            for x in kinds
            if hasattr(layer, x)
        ]

    def loss(self, x, t, train_flg=False):
        for layer in self.layers.values():
            x = layer.forward(x) if train_flg or not isinstance(layer, Dropout) else x
        return self.last.forward(x, t) + self.decay * sum(
            (p**2).sum() for p in self.params.values()
        )

    def gradient(self, x, t):
        self.loss(x, t, train_flg=True)
        dout = self.last.backward(1)
        for layer in reversed(self.layers.values()):
            dout = layer.backward(dout)
        return {f"{key}.{x}": getattr(layer, f"d{x}") for key, layer, x in self.owners()}


def mlp(**slips):
    return {
        "first": Affine(slips.get("first"), W=normal(3, 6), b=np.zeros(6)),
        "norm": BatchNorm(slips.get("norm"), gamma=np.ones(6), beta=np.zeros(6), running_mean=0),
        "relu": Activation(slips.get("relu"), kind="relu"),
        "drop": Dropout(slips.get("drop"), p=0.2),
        "second": Affine(slips.get("second"), W=normal(6, 3), b=np.zeros(3)),
    }


def blamed(report):
    assert report.verdict == "fail", report
    return {(culprit.op, culprit.mistake) for culprit in report.culprits}


@pytest.fixture(autouse=True)
def same_masks():
    np.random.seed(0)


def test_a_right_network_passes_in_the_mode_that_its_gradient_uses():
    assert names(check(net := Net(mlp()), X, LABELS)) == list(net.params)


@pytest.mark.parametrize(
    ("slips", "expected"),
    [
        ({"first": "dW over N"}, ("first", "divided by the batch size")),
        ({"first": "dW over N", "norm": "diagonal"}, ("norm", "diagonal")),
        ({"relu": "first cache"}, ("relu", "wrong call")),
        ({"drop": "new mask"}, ("drop", "wrong call")),
        ({"second": "dx of W"}, ("second", "transposition")),
        ({"second": "db unsummed", "relu": "no upstream"}, ("second", "sum missing")),
    ],
)
def test_the_first_wrong_layer_going_backward_is_blamed(slips, expected):
    assert blamed(check(Net(mlp(**slips)), X, LABELS)) == {expected}


def test_a_miss_by_a_hair_does_not_hide_a_real_one():
    one_hot = np.eye(3)[LABELS]
    assert blamed(check(Net(mlp(), Loss(1e-6)), X, one_hot)) == {("last", "hair")}
    assert blamed(check(Net(mlp(norm="diagonal"), Loss(1e-6)), X, one_hot)) == {
        ("norm", "diagonal")
    }


def test_layers_may_split_a_factor_between_them():
    class Averaging(Affine):
        def backward(self, dout):
            dx = super().backward(dout)
            self.dW, self.db = self.dW / len(dx), self.db / len(dx)
            return dx

    def net(slip):
        first, second = (Averaging(W=normal(3, 3, seed=i), b=np.zeros(3)) for i in (1, 2))
        layers = {"first": first, "tanh": Activation(slip, kind="tanh"), "second": second}
        return Net(layers, SoftmaxWithLoss("not over N"))

    assert "Checked alone, last, second and first" in str(
        check(net(None), X, LABELS).require_pass()
    )
    assert blamed(check(net("no upstream"), X, LABELS)) == {("tanh", "upstream ignored")}


def test_faults_between_the_layers_are_named():
    layers = mlp()
    report = check(Net(layers, decay=0.05), X, LABELS)
    assert ("Net", "weight decay") in blamed(report) and "0.1 times" in str(report)
    square = Affine(W=normal(6, 6), b=np.zeros(6))
    reused = dict(
        zip(
            "abcde",
            [layers["first"], layers["relu"], square, layers["relu"], layers["second"]],
            strict=True,
        )
    )
    assert "b is called twice" in str(check(Net(reused), X, LABELS))


@pytest.mark.parametrize("shares_ties", [False, True])
def test_a_blank_image_shows_what_pooling_does_with_ties(shares_ties):
    class Generous(MaxPooling):
        def backward(self, dout):
            x = self.kept
            peaks = self.forward(x).repeat(2, 2).repeat(2, 3)
            return (x == peaks) * dout.repeat(2, 2).repeat(2, 3)

    layers = {
        "conv": Convolution(W=normal(2, 1, 3, 3), b=np.array([0.1, 0.0]), size=3, stride=1),
        "relu": Activation(kind="relu"),
        "pool": (Generous if shares_ties else MaxPooling)(size=2, stride=2),
        "flatten": Flatten(),
        "out": Affine(W=normal(8, 3), b=np.zeros(3)),
    }
    images = np.zeros((2, 1, 6, 6))
    images[:, :, 0, :2] = 1
    report = check(Net(layers), images, LABELS[:2])
    assert blamed(report) == {("pool", "ties")} if shares_ties else report


def tanh_forward(x):
    return np.tanh(x), x


def tanh_backward(dout, cache):
    return dout * (1 - cache**2)  # It should have kept the output.


def test_a_network_of_functions_whose_loss_returns_the_gradients():
    class Functions:
        def __init__(self):
            self.params = {"W": normal(3, 3).astype("f"), "b": np.zeros(3, "f")}

        def loss(self, x, y=None):
            z, first = affine_forward(x.astype("f"), self.params["W"], self.params["b"])
            h, second = tanh_forward(z)
            _, dW, db = affine_backward(tanh_backward(2 * (h - y), second), first)
            return ((h - y) ** 2).sum(), {"W": dW, "b": db}

    (culprit,) = check(Functions(), X, X).culprits
    assert culprit.op == "tanh_backward" and "cache**2" in culprit.source.code


def test_a_guard_in_the_loss_does_not_keep_the_other_trials_from_running():
    class WithoutGamma(BatchNorm):
        def backward(self, dout):
            return super().backward(dout) / self.gamma

    layers = mlp()
    layers["norm"] = WithoutGamma(**vars(layers["norm"]))
    report = check(Net(layers, Loss(1e-6)), X, np.eye(3)[LABELS], allow_hair=True)
    assert {culprit.op for culprit in report.culprits} == {"norm"}


def test_the_first_layers_gradient_for_its_input_counts_too():
    assert blamed(check(Net(mlp(first="dx reversed")), X, LABELS)) == {("first", "samples mixed")}


@pytest.mark.parametrize("slip", [None, "dW over N"])
def test_a_deep_network_with_tiny_weights_is_judged_at_larger_ones(slip):
    layers = {}
    for i in range(6):
        W = 1e-3 * normal(3, 3, seed=i)
        layers[f"affine{i}"] = Affine(slip if i == 0 else None, W=W, b=np.zeros(3))
        layers[f"tanh{i}"] = Activation(kind="tanh")
    assert check(Net(layers), X, LABELS).verdict == ("fail" if slip else "pass")


def test_two_samples_do_not_hide_a_normalisations_fault():
    layers = mlp(norm="times N")
    del layers["drop"]
    assert {op for op, _ in blamed(check(Net(layers), X[:2], LABELS[:2]))} == {"norm"}
