"""Model-agnostic meta-learning (Finn, Abbeel and Levine, 2017) of sine waves.

The network is trained so that one gradient step on ten points of a new wave fits that wave. The
loss is taken after that step, so training differentiates through a gradient, and `vmap` does it for
many waves at once. Look at the figure: the network follows the wave beyond its points.
"""

import matplotlib.pyplot as plt
import numpy as np
from _common import parse_options, save_figure

import autograd_nn as ag
from autograd_nn import nn, optim

options = parse_options(__doc__)
rng = np.random.default_rng(options.seed)

STEPS = 20 if options.quick else 10_000
WAVES, POINTS, INNER_RATE = 25, 10, 0.01

model = nn.MLP([1, 40, 40, 1])
weights = dict(model.named_parameters())
optimizer = optim.Adam(model.parameters(), lr=2e-3)


def error(weights, x, y):
    return np.mean((nn.functional_call(model, weights, (x,)) - y) ** 2)


def adapted(weights, x, y):
    gradients = ag.grad(error)(weights, x, y)
    return {name: weights[name] - INNER_RATE * gradients[name] for name in weights}


def error_after_a_step(x, y):
    """Learn from half of a wave's points, and be tested on the others."""
    return error(adapted(weights, x[:POINTS], y[:POINTS]), x[POINTS:], y[POINTS:])


losses = []
for _ in range(STEPS):
    x = rng.uniform(-5, 5, (WAVES, 2 * POINTS, 1))
    y = rng.uniform(0.1, 5, (WAVES, 1, 1)) * np.sin(x + rng.uniform(0, np.pi, (WAVES, 1, 1)))
    loss = ag.vmap(error_after_a_step)(x.astype(np.float32), y.astype(np.float32)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(f"squared error after one step: {losses[0]:.2f} at first, {np.mean(losses[-200:]):.2f} now")

grid, seen = np.linspace(-5, 5, 200)[:, None], rng.uniform(-5, 1, (POINTS, 1))
figure, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
axes.plot(grid, 4 * np.sin(grid + 0.5), linewidth=5, alpha=0.4, label="a new wave")
axes.plot(seen, 4 * np.sin(seen + 0.5), "k.", label="its ten points")
with ag.no_grad():
    for step in range(6):
        if step in (0, 1, 5):
            axes.plot(grid, nn.functional_call(model, weights, (grid,)), label=f"step {step}")
        weights = adapted(weights, seen, 4 * np.sin(seen + 0.5))
axes.set(xlabel="x", ylabel="y")
axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
save_figure(figure, options, "maml")
