"""Every plot in `viz`, on one sheet.

Look for: the validation curves, dashed; how many of each ReLU's outputs are zero; the digits that
the network confuses; and momentum rounding the bend while plain descent crawls. The digits come
with scikit-learn (Alpaydin and Kaynak), so nothing is downloaded.
"""

import matplotlib.pyplot as plt
from _common import parse_options, save_figure
from sklearn import datasets

import autograd_nn as ag
from autograd_nn import data, nn, optim, viz
from autograd_nn.nn import functional as F

options = parse_options(__doc__)
figure, axes = plt.subplot_mosaic(
    [
        ["plot_curves", "plot_activations", "plot_gradients", "plot_confusion_matrix"],
        ["plot_filters", "plot_feature_maps", "plot_paths", "plot_decision_boundary"],
    ],
    figsize=(15, 7),
    layout="constrained",
)

digits = datasets.load_digits()
(x, y), (x_val, y_val) = data.split((digits.images[:, None] / 16, digits.target), 0.25)
layers = [nn.Conv2d(1, 9, 3, padding=1), nn.ReLU(), nn.Flatten()]
model = nn.Sequential(*layers, nn.Linear(576, 32), nn.ReLU(), nn.Linear(32, 10))
history = ag.fit(
    model,
    optim.Adam(model.parameters(), lr=0.003),
    F.cross_entropy,
    (x, y),
    epochs=2 if options.quick else 10,
    batch_size=50,
    validation=(x_val, y_val),
    metrics=["accuracy"],
)
model.zero_grad()
F.cross_entropy(model(x), y).backward()

viz.plot_curves(history, axes["plot_curves"])
viz.plot_activations(model, x, axes["plot_activations"])
viz.plot_gradients(model, axes["plot_gradients"])
viz.plot_confusion_matrix(y_val, model(x_val), axes["plot_confusion_matrix"])
viz.plot_filters(model, axes["plot_filters"])
viz.plot_feature_maps(model, x[0], axes["plot_feature_maps"])


def valley(p):
    return (1 - p[0]) ** 2 + 5 * (p[1] - p[0] ** 2) ** 2


paths = {}
for name, momentum in {"SGD": 0, "momentum": 0.85}.items():
    p = ag.Tensor([-1.2, 1.5], requires_grad=True)
    optimizer = optim.SGD([p], lr=0.01, momentum=momentum)
    paths[name] = []
    for _ in range(80):
        paths[name].append(p.numpy())
        optimizer.zero_grad()
        valley(p).backward()
        optimizer.step()
viz.plot_paths(valley, paths, axes["plot_paths"])

points, sides = datasets.make_moons(200, noise=0.15, random_state=options.seed)
model = nn.MLP([2, 16, 2], "tanh")
optimizer = optim.Adam(model.parameters(), lr=0.05)
ag.fit(model, optimizer, F.cross_entropy, (points, sides), epochs=50, batch_size=50)
viz.plot_decision_boundary(model, points, sides, axes["plot_decision_boundary"])

for name, ax in axes.items():
    ax.set_title(name)
save_figure(figure, options, "plots")
