"""A random search for the learning rate and the weight decay.

Look for: the colour changes from left to right and hardly from bottom to top, so the learning rate
matters and the decay, until it is very large, does not. Random search tries a new learning rate in
every trial, where a grid would repeat a few. The test set is used once, at the end.
After Saitoh, Deep Learning from Scratch, chapter 6.
"""

import matplotlib.pyplot as plt
from _common import load_digits, parse_options, save_figure

import autograd_nn as ag
from autograd_nn import data, nn, optim, viz
from autograd_nn.nn import functional as F

options = parse_options(__doc__)
(x, y), test = load_digits(options, flat=True)
training, validation = data.split((x[:500], y[:500]), validation=0.2)
trials, epochs = (5, 3) if options.quick else (100, 50)


def train(training, validation, lr, weight_decay):
    model = nn.MLP([784, *[100] * 6, 10])
    optimizer = optim.SGD(model.parameters(), lr=lr, weight_decay=weight_decay)
    history = ag.fit(
        model,
        optimizer,
        F.cross_entropy,
        training,
        epochs,
        batch_size=100,
        validation=validation,
        metrics="accuracy",
        progress=False,
    )
    return model, history


search = ag.random_search(
    lambda *parts, **params: train(*parts, **params)[1],
    {"lr": ag.LogUniform(1e-4, 0.3), "weight_decay": ag.LogUniform(1e-8, 0.1)},
    training,
    trials,
    validation=validation,
    monitor="val_accuracy",
)
print(f"The best of {trials} trials, by validation accuracy:")
print(*str(search).splitlines()[:5], sep="\n")

# The trial's own seed gives its model again.
ag.manual_seed(search.best.seed)
model, history = train(training, validation, **search.best.params)
tested = ag.evaluate(model, F.cross_entropy, test, metrics="accuracy")["accuracy"]
print(f"The winner: validation {history['val_accuracy'][-1]:.1%}, test {tested:.1%}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
dots = left.scatter(
    [trial.params["lr"] for trial in search.trials],
    [trial.params["weight_decay"] for trial in search.trials],
    c=[trial.score for trial in search.trials],
)
left.scatter(*search.best.params.values(), s=200, facecolors="none", edgecolors="black")
left.set(xscale="log", yscale="log", xlabel="learning rate", ylabel="weight decay")
figure.colorbar(dots, label="validation accuracy")
viz.plot_curves(history, right, only="accuracy").set_title("the winner, ringed on the left")
save_figure(figure, options, "hyperparameters")
