"""Train a network on a differential equation, with no data but the starting state.

A damped spring obeys u'' + 2 DAMPING u' + FREQUENCY² u = 0. The loss is how far the network's own
first and second derivatives are from that, so training differentiates it a third time. Look at the
figure: the network lies on the exact solution, which it has never seen.
"""

import matplotlib.pyplot as plt
import numpy as np
from _common import parse_options, save_figure

import autograd_nn as ag
from autograd_nn import nn, optim

options = parse_options(__doc__)

DAMPING, FREQUENCY, DURATION = 0.4, 3.0, 4.0
STEPS = 30 if options.quick else 3000

network = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
optimizer = optim.Adam(network.parameters(), lr=0.01)


def position(t):
    # This form starts at 1 and at rest, whatever the network gives.
    return 1 + np.tanh(t) ** 2 * network(t - DURATION / 2)


times = np.linspace(0, DURATION, 64, dtype=np.float32)[:, None]
losses = []
for step in range(STEPS):
    t = ag.Tensor(times, requires_grad=True)
    u = position(t)
    speed = ag.gradients(u, t, create_graph=True)
    acceleration = ag.gradients(speed, t, create_graph=True)
    loss = np.mean((acceleration + 2 * DAMPING * speed + FREQUENCY**2 * u) ** 2)

    optimizer.zero_grad()
    loss.backward()
    optimizer.param_groups[0]["lr"] = 0.01 * (1 - step / STEPS)
    optimizer.step()
    losses.append(loss.item())

t = np.linspace(0, DURATION, 300)[:, None]
ringing = np.sqrt(FREQUENCY**2 - DAMPING**2)
exact = np.exp(-DAMPING * t) * (np.cos(ringing * t) + DAMPING / ringing * np.sin(ringing * t))
learned = position(t).numpy()
print(f"loss {losses[-1]:.1e}; largest error of the position {np.abs(learned - exact).max():.1e}")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
left.plot(t, exact, linewidth=5, alpha=0.4, label="exact")
left.plot(t, learned, label="network")
left.set(xlabel="time", ylabel="position")
left.legend()
right.semilogy(losses)
right.set(xlabel="step", ylabel="mean squared residual")
save_figure(figure, options, "physics_informed")
