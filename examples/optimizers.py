"""Optimizers in a narrow valley and on MNIST, and schedules for the learning rate.

Look for: SGD zigzags across the valley; momentum and Adam swing through it; AdaGrad evens out the
two directions; and Newton's method, which knows the curvature, needs one step. On MNIST plain SGD
is far behind the rest.
After Saitoh, Deep Learning from Scratch, chapter 6.
"""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from _common import load_digits, parse_options, save_figure

import autograd_nn as ag
from autograd_nn import nn, optim, viz
from autograd_nn.nn import functional as F
from autograd_nn.optim import lr_scheduler

options = parse_options(__doc__)
figure = plt.figure(figsize=(13, 8), layout="constrained")
top, bottom = figure.subfigures(2, height_ratios=[4, 3])
START = np.array([-7.0, 2.0])

# Each has a learning rate for the valley, and one for MNIST.
optimizers = {
    "SGD": (optim.SGD, 0.95, 0.01),
    "Momentum": (partial(optim.SGD, momentum=0.9), 0.1, 0.01),
    "AdaGrad": (optim.Adagrad, 1.5, 0.01),
    "Adam": (optim.Adam, 0.3, 0.001),
    "Nesterov": (partial(optim.SGD, momentum=0.9, nesterov=True), 0.1, 0.01),
    "RMSprop": (optim.RMSprop, 0.1, 0.001),
    "AdamW": (partial(optim.AdamW, weight_decay=0.1), 0.3, 0.001),
}
references = {
    "SGD": "(-0.350393, 0.084782)",
    "Momentum": "(0.896414, 0.088086)",
    "AdaGrad": "(-0.12016, 0)",
    "Adam": "(0.1360, 0.3182)",
    "Newton": "(0, 0)",
}


def valley(p):
    return p[0] ** 2 / 20 + p[1] ** 2


paths = {}
for name, (make, lr, _) in optimizers.items():
    p = ag.Tensor(START, requires_grad=True)
    optimizer = make([p], lr=lr)
    paths[name] = [START]
    for _ in range(30):
        optimizer.zero_grad()
        valley(p).backward()
        optimizer.step()
        paths[name].append(p.numpy())
newton_step = np.linalg.solve(ag.hessian(valley)(START), ag.grad(valley)(START))
paths["Newton"] = [START, START - newton_step]

for ax, (name, path) in zip(top.subplots(2, 4).flat, paths.items(), strict=True):
    reference = f"   reference {references[name]}" if name in references else ""
    print(f"{name:9} ends at ({path[-1][0]:9.6f}, {path[-1][1]:9.6f}){reference}")
    viz.plot_paths(valley, path, ax, xlim=(-8, 3), ylim=(-3, 3)).set_title(name)

(x, y), test = load_digits(options, flat=True)
steps = 40 if options.quick else 2000
left, middle, right = bottom.subplots(1, 3)


def train(name, make, lr, ax, schedule=None):
    """Train from the same weights on the same batches each time, and give the rates used."""
    ag.manual_seed(options.seed)
    model = nn.MLP([784, 100, 100, 100, 100, 10])
    optimizer = make(model.parameters(), lr=lr)
    scheduler = schedule and schedule(optimizer)
    losses, rates = [], []
    for batch in np.random.default_rng(options.seed).integers(len(x), size=(steps, 100)):
        loss = F.cross_entropy(model(x[batch]), y[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        rates.append(optimizer.param_groups[0]["lr"])
        if scheduler:
            scheduler.step()
    smooth = np.reshape(losses, (20, -1)).mean(axis=1)
    ax.semilogy(np.linspace(0, steps, 21)[1:], smooth, label=name)
    accuracy = ag.evaluate(model, F.cross_entropy, test, metrics="accuracy")["accuracy"]
    print(f"  {name:16} loss {smooth[-1]:.3f}   test accuracy {accuracy:.2%}")
    return rates


print(f"\nFour hidden layers of 100 units, after {steps} steps:")
for name, (make, _, lr) in optimizers.items():
    train(name, make, lr, left)


def warm_up_then_cosine(optimizer):
    warm_up = lr_scheduler.LinearLR(optimizer, 0.01, total_iters=steps // 10)
    cosine = lr_scheduler.CosineAnnealingLR(optimizer, steps - steps // 10)
    return lr_scheduler.SequentialLR(optimizer, [warm_up, cosine], [steps // 10])


schedules = {
    "constant": None,
    "step": partial(lr_scheduler.StepLR, step_size=steps // 4, gamma=0.3),
    "exponential": partial(lr_scheduler.ExponentialLR, gamma=0.02 ** (1 / steps)),
    "cosine": partial(lr_scheduler.CosineAnnealingLR, T_max=steps),
    "warm-up, cosine": warm_up_then_cosine,
}
print("\nAdam at 0.005, under each schedule:")
for name, schedule in schedules.items():
    right.plot(train(name, optim.Adam, 0.005, middle, schedule), label=name)

left.set(xlabel="step", ylabel="training loss", title="optimizers")
middle.set(xlabel="step", ylabel="training loss", title="Adam under schedules")
right.set(xlabel="step", ylabel="learning rate", title="the schedules")
left.legend(ncols=2)
middle.legend()
save_figure(figure, options, "optimizers")
