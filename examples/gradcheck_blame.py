"""Three ways for a gradient to be wrong, and a NaN, each traced to its line.

Look for: the faulty cube named in the report and marked in the drawing, although the error is
0.05% at inputs near a millionth; a cut told apart from a wrong rule; two sound kinks that add up
to a wrong slope; and the square root, not the product, blamed for the NaN.
"""

import numpy as np
from _common import parse_options

import autograd_nn as ag
from autograd_nn.nn import functional as F

options = parse_options(__doc__)
cube = ag.primitive(lambda x: x**3, lambda g, out, x: 3.0015 * x**2 * g, name="cube")


def wrong_rule(x, w):
    hidden = cube(np.tanh(x))
    return np.sin(hidden * w).sum()


def cut(x):
    gate = np.tanh(x)
    return x * gate.detach()


def kinks(x):
    return F.relu(x) - F.relu(-x)


report = ag.gradcheck(wrong_rule, ([1e-6, 3e-6], [2.0, -1.0]), raise_exception=False)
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
