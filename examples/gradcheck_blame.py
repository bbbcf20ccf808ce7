"""Three ways for a gradient to be wrong, and a NaN, each traced to its line.

Look for: the faulty tanh named in the report and marked in the drawing; a cut told apart from a
wrong rule; two sound kinks that add up to a wrong slope; and the square root, not the product,
blamed for the NaN.
"""

import numpy as np
from _common import parse_options

import autograd_nn as ag
from autograd_nn.nn import functional as F

options = parse_options(__doc__)
tanh = ag.primitive(np.tanh, lambda g, out, x: g * (1 - x**2))  # The slope is 1 - out**2.


def wrong_rule(x, w):
    hidden = tanh(x)
    return (hidden * w).sum()


def cut(x):
    gate = np.tanh(x)
    return x * gate.detach()


def kinks(x):
    return F.relu(x) - F.relu(-x)


report = ag.gradcheck(wrong_rule, ([0.5, 2.0], [3.0, -1.0]), raise_exception=False)
print(report, end="\n\n")
report.draw().save(options.out / "gradcheck_culprit.png")

print(ag.gradcheck(cut, ([0.5, 1.0],), raise_exception=False), end="\n\n")
print(ag.gradcheck(kinks, (0.0,), raise_exception=False), end="\n\n")

x = ag.Tensor([0.0, 0.0], requires_grad=True)
try:
    with ag.detect_anomaly():
        length = np.sqrt(np.sum(x * x))
        length.backward()
except FloatingPointError as error:
    print(error)
