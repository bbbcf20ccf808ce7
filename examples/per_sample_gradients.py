"""Find mislabelled digits by the size of each sample's own gradient.

A network trains briefly on digits of which one in twenty has a wrong label. It cannot fit those, so
they pull hardest on its weights. Look at the figure: the wrong labels lie far to the right.
"""

import matplotlib.pyplot as plt
import numpy as np
from _common import load_digits, parse_options, save_figure

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F

options = parse_options(__doc__)
(x, y), _ = load_digits(options, flat=True)
x, y = x[:5000], y[:5000]

rng = np.random.default_rng(options.seed)
is_wrong = rng.random(len(y)) < 0.05
labels = np.where(is_wrong, (y + rng.integers(1, 10, len(y))) % 10, y)

model = nn.MLP([784, 32, 10])
ag.fit(model, optim.Adam(model.parameters(), 3e-3), F.cross_entropy, (x, labels), epochs=4)
weights = {name: p.detach() for name, p in model.named_parameters()}


def loss(weights, image, label):
    return F.cross_entropy(nn.functional_call(model, weights, (image[None],)), label[None])


def gradient_size(image, label):
    gradients = ag.grad(loss)(weights, image, label)
    return np.sqrt(sum(np.sum(g * g) for g in gradients.values()))


# Each sample has a gradient as large as the model, so they go through a few hundred at a time.
parts = np.array_split(np.arange(len(x)), len(x) // 250)
sizes = np.concatenate([ag.vmap(gradient_size)(x[rows], labels[rows]) for rows in parts])

suspects = np.argsort(-sizes)[: is_wrong.sum()]
print(f"Of the {len(suspects)} largest gradients, {is_wrong[suspects].sum()} have a wrong label.")

figure, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
bins = np.linspace(0, sizes.max(), 40)
axes.hist(sizes[~is_wrong], bins, log=True, label="right label")
axes.hist(sizes[is_wrong], bins, log=True, alpha=0.8, label="wrong label")
axes.set(xlabel="norm of the sample's gradient", ylabel="samples")
axes.legend()
save_figure(figure, options, "per_sample_gradients")
