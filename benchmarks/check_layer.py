"""How often `check_layer` is right about hand-written layers, and how long it takes.

python -m benchmarks.check_layer [--draws 20] [--seed N] [--misses]
"""

import argparse
import time
from collections import Counter, defaultdict

import numpy as np

import autograd_nn as ag
from benchmarks import hand_layers
from benchmarks.hand_layers import SLIPS, draw


def outcomes(report, spoiled, name):
    """What a report on a wrong layer has earned."""
    if report.verdict != "fail":
        return [f"wrong, but {report.verdict}"]
    blamed = {row.name for row in report.rows if row.verdict == "fail"}
    named = {culprit.mistake for culprit in report.culprits} - {None}
    # A backward pass that raises has no gradients. Its line is blamed, which a name confirms.
    is_fair = blamed <= set(spoiled.split()) if report.rows else named == {name}
    naming = "the right mistake" if named == {name} else "a wrong mistake" if named else "nothing"
    return [f"blames {'only spoiled' if is_fair else 'other'} gradients", f"names {naming}"]


class SmallCNN:
    """Convolution, ReLU, pooling and two affine layers on MNIST's shape."""

    def __init__(self, slip, rng):
        shapes = {"W1": (30, 1, 5, 5), "W2": (30 * 12 * 12, 100), "W3": (100, 10)}
        p = self.params = {name: 0.01 * rng.normal(size=x) for name, x in shapes.items()}
        p |= {"b1": np.zeros(30), "b2": np.zeros(100), "b3": np.zeros(10)}
        self.layers = {
            "conv": hand_layers.Convolution(slip, W=p["W1"], b=p["b1"], size=5, stride=1),
            "relu1": hand_layers.Activation(kind="relu"),
            "pool": hand_layers.MaxPooling(size=2, stride=2),
            "flatten": Flatten(),
            "affine1": hand_layers.Affine(W=p["W2"], b=p["b2"]),
            "relu2": hand_layers.Activation(kind="relu"),
            "affine2": hand_layers.Affine(W=p["W3"], b=p["b3"]),
        }
        self.last = hand_layers.SoftmaxWithLoss()

    def loss(self, x, t):
        for layer in self.layers.values():
            x = layer.forward(x)
        return self.last.forward(x, t)

    def gradient(self, x, t):
        self.loss(x, t)
        dout = self.last.backward(1)
        for layer in reversed(self.layers.values()):
            dout = layer.backward(dout)
        owners = enumerate(map(self.layers.get, ("conv", "affine1", "affine2")), 1)
        return {f"{name}{i}": getattr(x, f"d{name}") for i, x in owners for name in "Wb"}


class Flatten:
    def forward(self, x):
        self.shape = x.shape
        return x.reshape(len(x), -1)

    def backward(self, dout):
        return dout.reshape(self.shape)


def timed(layer, inputs):
    start = time.perf_counter()
    report = ag.check_layer(layer, inputs, raise_exception=False)
    return report, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20, help="for each layer and mistake")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--misses", action="store_true", help="print the reports that fall short")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    np.random.seed(options.seed)
    counts, seconds = Counter(), defaultdict(list)
    for kind, slips in SLIPS.items():
        for slip in [None, None, None, *slips] * options.draws:
            layer, inputs = draw(kind, slip, rng)
            report, time_taken = timed(layer, inputs)
            earned = outcomes(report, *slips[slip]) if slip else [f"right, and {report.verdict}"]
            counts.update(["wrong layers" if slip else "right layers", *earned])
            seconds[kind.__name__].append(time_taken)
            best = {"right, and pass", "blames only spoiled gradients", "names the right mistake"}
            if options.misses and not best.issuperset(earned):
                print(kind.__name__, slip, [x.shape for x in inputs], earned, report, "", sep="\n")
    for outcome, count in sorted(counts.items()):
        print(f"{count:6} {outcome}")
    print("\nseconds: median, longest")
    for name, times in seconds.items():
        print(f"{np.median(times):6.3f} {max(times):6.3f} {name}")
    images = rng.random((3, 1, 28, 28)) * (rng.random((3, 1, 28, 28)) < 0.2)
    for slip in (None, "dW overwritten"):
        report, time_taken = timed(SmallCNN(slip, rng), (images, np.array([3, 1, 4])))
        print(f"{time_taken:13.3f} a small CNN, {slip or 'right'}: {report.reason}")


if __name__ == "__main__":
    main()
