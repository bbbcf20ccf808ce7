"""Three hand-written backward passes, each with a classic mistake, and what the checker says.

Look for: the mistake named in words and its line shown; the mean that one sample would have hidden;
and in the figure, a claimed gradient that is the true one mirrored in its diagonal.
"""

import numpy as np
from _common import parse_options

import autograd_nn as ag

options = parse_options(__doc__)
rng = np.random.default_rng(0)


class Affine:
    def __init__(self, W, b):
        self.W, self.b = W, b

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, dout):
        self.dW = dout.T @ self.x
        self.db = dout.sum(axis=0)
        return dout @ self.W.T


report = ag.check_layer(
    Affine(rng.normal(size=(3, 3)), np.zeros(3)), (rng.normal(size=(4, 3)),), raise_exception=False
)
print(report, end="\n\n")
report.plot().savefig(options.out / "check_layer.png", dpi=90)


def shift_forward(x, b):
    return x + b, None


def shift_backward(dout, cache):
    return dout, dout.mean(axis=0)


one_sample = rng.normal(size=(1, 2))
print(
    ag.check_layer(
        (shift_forward, shift_backward), (one_sample, np.zeros(2)), raise_exception=False
    ),
    end="\n\n",
)


class Softmax:
    def forward(self, x):
        self.y = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
        return self.y

    def backward(self, dout):
        return dout * self.y * (1 - self.y)


print(ag.check_layer(Softmax(), (rng.normal(size=(2, 5)),), raise_exception=False))
