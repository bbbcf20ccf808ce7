"""Perceptrons: gates from fixed weights, and what it takes to learn XOR.

Look for: one straight line is enough for AND, NAND and OR, and XOR needs two. Of the three trained
networks, only the one with an activation between its layers can bend its boundary.
After Saitoh, Deep Learning from Scratch, chapter 2.
"""

import matplotlib.pyplot as plt
import numpy as np
from _common import parse_options, save_figure

from autograd_nn import nn, optim, viz
from autograd_nn.nn import functional as F

options = parse_options(__doc__)
x = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
figure, (top, bottom) = plt.subplots(2, 4, figsize=(11, 5.6), layout="constrained")


def perceptron(weights, bias):
    return lambda x: np.heaviside(x @ weights + bias, 0)


AND = perceptron([0.5, 0.5], -0.7)
NAND = perceptron([-0.5, -0.5], 0.7)
OR = perceptron([0.5, 0.5], -0.2)


def XOR(x):
    return AND(np.stack([NAND(x), OR(x)], axis=1))


xor = [0, 1, 1, 0]
gates = {"AND": AND, "NAND": NAND, "OR": OR, "XOR": XOR}
tables = {"AND": [0, 0, 0, 1], "NAND": [1, 1, 1, 0], "OR": [0, 1, 1, 1], "XOR": xor}
for ax, (name, gate) in zip(top, gates.items(), strict=True):
    print(f"{name:5} {gate(x).astype(int).tolist()}   reference {tables[name]}")
    viz.plot_decision_boundary(gate, x, tables[name], ax).set_title(f"{name}, fixed weights")

models = {
    "one layer": nn.Linear(2, 1),
    "two, no activation": nn.MLP([2, 8, 1], "identity"),
    "two, with sigmoid": nn.MLP([2, 8, 1], "sigmoid"),
}
print(f"\nLearning XOR. A straight boundary cannot beat a loss of ln 2 = {np.log(2):.4f}.")
curves = {name: [] for name in models}
for ax, (name, model) in zip(bottom, models.items(), strict=False):
    optimizer = optim.Adam(model.parameters(), lr=0.05)
    for _ in range(100 if options.quick else 200):
        loss = F.binary_cross_entropy_with_logits(model(x)[:, 0], xor)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        curves[name].append(loss.item())
    outputs = F.sigmoid(model(x)).numpy().ravel()
    print(f"{name:20} loss {loss:.4f}   outputs {outputs.round(2)}")
    viz.plot_decision_boundary(model, x, xor, ax, threshold=0).set_title(f"trained: {name}")
viz.plot_curves(curves, bottom[3]).set(ylabel="loss on XOR", ylim=(0, 1.2))
bottom[3].legend(loc="upper right")
for ax in [*top[1:], *bottom[:3]]:
    ax.get_legend().remove()
top[0].legend(loc="center left", title="target")
save_figure(figure, options, "perceptrons")
