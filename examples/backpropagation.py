"""Backpropagation: two shopping bills, and a sigmoid network differentiated by hand.

Look for: in the drawing, values flow to the right in black and gradients flow back in red. Each
product sends back its gradient times the other factor, and each sum passes its gradient on.
After Saitoh, Deep Learning from Scratch, chapter 5.
"""

from itertools import pairwise

import numpy as np
from _common import parse_options

import autograd_nn as ag
from autograd_nn import viz
from autograd_nn.nn import functional as F

options = parse_options(__doc__)


def variables(**values):
    return [ag.Tensor(value, requires_grad=True, name=name) for name, value in values.items()]


def report(name, total, reference, gradients):
    total.backward()
    print(f"{name}: {total:g}   reference {reference}")
    for variable, gradient in gradients.items():
        print(f"  gradient of {variable.name:13}{variable.grad:6g}   reference {gradient}")
    print("Wrote", viz.draw({"total": total}).save(options.out / f"backpropagation_{name}.png"))


price, count, tax = variables(price=100, count=2, tax=1.1)
report("apples", price * count * tax, 220, {price: 2.2, count: 110, tax: 200})

apple, apples, orange, oranges, tax = variables(
    apple_price=100, apples=2, orange_price=150, oranges=3, tax=1.1
)
total = (apple * apples + orange * oranges) * tax
report("shopping", total, 715, {apple: 2.2, apples: 110, orange: 3.3, oranges: 165, tax: 650})

# A sigmoid network, whose loss is summed over the outputs and averaged over the batch.
rng = np.random.default_rng(options.seed)
x, t = rng.normal(size=(8, 4)), np.eye(2)[rng.integers(2, size=8)]
weights = [ag.Tensor(rng.normal(size=size), requires_grad=True) for size in pairwise([4, 6, 5, 2])]
sums, outputs = [], [ag.Tensor(x)]
for W in weights:
    sums.append(outputs[-1] @ W)
    sums[-1].retain_grad()
    outputs.append(F.sigmoid(sums[-1]))
y = outputs[-1]
loss = -(t * np.log(y) + (1 - t) * np.log(1 - y)).sum() / len(x)
loss.backward()

print("\nThe largest difference between the engine and the hand-derived formulas (reference 0):")
delta = (y.numpy() - t) / len(x)
for layer in reversed(range(len(weights))):
    h, W = outputs[layer].numpy(), weights[layer]
    print(
        f"  layer {layer + 1}: delta {abs(sums[layer].grad - delta).max():.1e}, "
        f"weight gradient {abs(W.grad - h.T @ delta).max():.1e}"
    )
    delta = delta @ W.numpy().T * h * (1 - h)
