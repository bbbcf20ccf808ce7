"""The three networks of Saitoh's Deep Learning from Scratch, and loading its trained weights."""

import argparse
from pathlib import Path

import numpy as np

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F


def mlp():
    """784-50-100-10, with sigmoids."""
    return nn.Sequential(
        nn.Flatten(),
        *(nn.Linear(784, 50), nn.Sigmoid()),
        *(nn.Linear(50, 100), nn.Sigmoid()),
        nn.Linear(100, 10),
    )


def simple_cnn():
    """Thirty 5x5 filters, pooling, and two dense layers."""
    return _he_initialised(
        *(nn.Conv2d(1, 30, 5), nn.ReLU(), nn.MaxPool2d(2)),
        nn.Flatten(),
        *(nn.Linear(30 * 12 * 12, 100), nn.ReLU()),
        nn.Linear(100, 10),
    )


def deep_cnn():
    """Three pairs of 3x3 convolutions, each pair pooled, and two dense layers with dropout."""
    return _he_initialised(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(16, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(32, 32, 3, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        nn.Flatten(),
        *(nn.Linear(64 * 4 * 4, 50), nn.ReLU(), nn.Dropout(0.5)),
        nn.Linear(50, 10),
    )


NETWORKS = {"mlp": mlp, "simple_cnn": simple_cnn, "deep_cnn": deep_cnn}


def _he_initialised(*layers):
    return nn.init.initialize(nn.Sequential(*layers), "he_normal")


def published(name, folder):
    """One of NETWORKS in eval mode, with the book's weights W1, b1, ... from NAME.npz."""
    model = NETWORKS[name]().eval()
    layers = [layer for layer in model if isinstance(layer, nn.Conv2d | nn.Linear)]
    with np.load(Path(folder) / f"{name}.npz") as arrays:
        for number, layer in enumerate(layers, 1):
            weight, bias = arrays[f"W{number}"], arrays[f"b{number}"]
            if isinstance(layer, nn.Linear):
                weight = weight.T  # The book's are (in, out).
            if name == "deep_cnn" and layer is layers[-1]:
                # The book's dropout halves at test time, both before and after this layer.
                weight, bias = weight / 4, bias / 2
            layer.load_state_dict({"weight": weight, "bias": bias})
    return model


def weights_parser():
    """The --weights option, for `parse_options`."""
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "--weights",
        type=Path,
        metavar="DIR",
        help="the book's mlp.npz, simple_cnn.npz and deep_cnn.npz; else each trains for an epoch",
    )
    return parser


def trained(name, options, train):
    """The published network if --weights is given, and otherwise a briefly trained stand-in."""
    if options.weights:
        return published(name, options.weights)
    model = NETWORKS[name]()
    ag.fit(model, optim.Adam(model.parameters(), 0.003), F.cross_entropy, train, batch_size=50)
    return model.eval()
