"""Batch normalisation makes training far less sensitive to the scale of the initial weights.

Look for: without it, only a narrow band of scales learns at all; with it, nearly all do.
After Saitoh, Deep Learning from Scratch, chapter 6.
"""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from _common import load_digits, parse_options, save_figure

import autograd_nn as ag
from autograd_nn import nn, optim, viz
from autograd_nn.nn import functional as F

options = parse_options(__doc__)
(x, y), test = load_digits(options, flat=True)
train = x[:1000], y[:1000]
epochs, side = (2, 2) if options.quick else (20, 4)
figure, axes = plt.subplots(
    side, side, figsize=(10, 7.5), sharex=True, sharey=True, layout="constrained"
)


def run(scale, batch_norm):
    """The training accuracy in each epoch, and the outcome in words."""
    ag.manual_seed(options.seed)
    init = partial(nn.init.normal_, std=scale)
    model = nn.MLP([784, *[100] * 5, 10], batch_norm=batch_norm, init=init)
    optimizer = optim.SGD(model.parameters(), lr=0.01)
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            history = ag.fit(
                model, optimizer, F.cross_entropy, train, epochs, 100, metrics="accuracy"
            )
    except FloatingPointError:
        return [], "diverged"
    # This runs in eval mode, where the running statistics stand in for the batch's.
    tested = ag.evaluate(model, F.cross_entropy, test, metrics="accuracy")["accuracy"]
    return history["accuracy"], f"{history['accuracy'][-1]:6.1%} / {tested:5.1%}"


print(f"Training / test accuracy after {epochs} epochs on 1,000 images. Guessing gives 10%.")
print(f"{'std':>8}{'with':>18}{'without':>18}")
for ax, scale in zip(axes.flat, np.logspace(0, -4, side**2), strict=True):
    (normalised, first), (plain, second) = run(scale, True), run(scale, False)
    print(f"{scale:8.2g}{first:>18}{second:>18}")
    viz.plot_curves({"with batch normalisation": normalised, "without": plain}, ax)
    ax.get_legend().remove()
    note = ", diverges without" * (not plain)
    ax.set(title=f"std {scale:.2g}{note}", ylabel="training accuracy", ylim=(0, 1.05))
    ax.label_outer()
figure.legend(handles=ax.lines, loc="outside upper center", ncols=2)
save_figure(figure, options, "batch_normalisation")
