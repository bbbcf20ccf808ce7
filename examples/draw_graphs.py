"""Backpropagation, drawn.

Look for: the two shopping graphs, with each value in black and its gradient in red; a recurrent
loop folded into one block, whose bars shrink as the gradient vanishes; a sigmoid network with the
same fault; the numbers of small matrices; a whole CNN on one screen; and the op at which a NaN
starts. Open an .html file and press the right arrow key to step through both passes, or press
Practice to work out each gradient yourself.
"""

import argparse
from pathlib import Path

import numpy as np

import autograd_nn as ag
from autograd_nn import nn, viz
from autograd_nn.nn import functional as F

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="save only the PNG pictures")
parser.add_argument("--out", type=Path, default=Path("output"))
options = parser.parse_args()
ag.manual_seed(0)
rng = np.random.default_rng(0)


def variable(value, name):
    return ag.Tensor(value, requires_grad=True, name=name)


def save(name, drawing):
    for suffix in ["png"] if options.quick else ["png", "html"]:
        print(drawing.save(options.out / f"graph_{name}.{suffix}"))


# Two apples at 100 with 10% tax, and then three oranges at 150 as well. The problem is from
# Saitoh's Deep Learning from Scratch.
apples = variable(100, "apple price") * variable(2, "apples")
oranges = variable(150, "orange price") * variable(3, "oranges")
tax = variable(1.1, "tax")
save("apples", viz.draw({"total": apples * tax}))
save("shopping", viz.draw({"total": (apples + oranges) * tax}))

# A layer that is small enough to follow by hand.
x = ag.Tensor([[1.0, 2.0], [3.0, 4.0]], name="x")
W, b = variable([[0.5, -1.0], [2.0, 0.25]], "W"), variable([1.0, -1.0], "b")
save("matrices", viz.draw({"loss": ((x @ W + b) ** 2).sum()}))

# A recurrent network, written as a plain loop.
x = variable(rng.normal(size=(200, 4, 8)), "x")
W = variable(0.3 * rng.normal(size=(8, 16)), "W")
U = variable(0.4 * rng.normal(size=(16, 16)), "U")
h = ag.Tensor(np.zeros((4, 16)), name="h0")
for t in range(200):
    h = np.tanh(x[t] @ W + h @ U)
save("recurrent", viz.draw({"loss": (h**2).sum()}))

# Twelve sigmoid layers.
hidden = [layer for _ in range(12) for layer in (nn.Linear(20, 20), nn.Sigmoid())]
model = nn.Sequential(*hidden, nn.Linear(20, 10))
x = ag.Tensor(rng.normal(size=(8, 20)), name="x", dtype=np.float32)
labels = ag.Tensor(np.arange(8), name="labels")
save("sigmoids", viz.draw({"loss": F.cross_entropy(model(x), labels)}))

# The book's deep CNN.
layers, channels = [], 1
for filters, padding in [(16, 1), (32, 2), (64, 1)]:
    layers += [nn.Conv2d(channels, filters, 3, padding=1), nn.ReLU()]
    layers += [nn.Conv2d(filters, filters, 3, padding=padding), nn.ReLU(), nn.MaxPool2d(2)]
    channels = filters
model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(1024, 50), nn.ReLU(), nn.Linear(50, 10))
images = ag.Tensor(rng.random((2, 1, 28, 28), dtype=np.float32), name="images")
labels = ag.Tensor([3, 7], name="labels")
save("deep_cnn", viz.draw({"loss": F.cross_entropy(model(images), labels)}))

# A logarithm that is sooner or later given a negative number.
h = variable(1e6, "x")
with np.errstate(invalid="ignore"):
    for _ in range(100):
        h = np.log(h) + 0.99
save("nan", viz.draw(h))
