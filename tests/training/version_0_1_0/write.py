"""The program that wrote this folder's files, with autograd_nn 0.1.0 (commit 7ff106f).

They stand for the files that users have, so never write them again with a later version.
"""

import json
from pathlib import Path

import numpy as np

import autograd_nn as ag
from autograd_nn import nn, optim

FOLDER = Path(__file__).parent
IMAGES = np.sin(np.arange(96, dtype=np.float32)).reshape(3, 2, 4, 4)


def cnn():
    layers = [nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.Flatten(), nn.Linear(12, 2)]
    return nn.Sequential(*layers)


def train(seed, epochs, **options):
    """A run in float64, so that another machine's rounding stays far below any real difference."""
    x = np.sin(np.arange(320.0) ** 2).reshape(80, 4)
    y = (x[:, :3] + np.cos(np.arange(240.0) ** 2).reshape(80, 3)).argmax(1)
    ag.manual_seed(seed)
    model = nn.MLP([4, 8, 3], batch_norm=True, dropout=0.2, dtype=np.float64)
    optimizer = optim.Adam(model.parameters(), 0.05)
    history = ag.fit(
        model,
        optimizer,
        nn.CrossEntropyLoss(),
        (x[:48], y[:48]),
        epochs,
        batch_size=16,
        validation=(x[48:], y[48:]),
        metrics="accuracy",
        scheduler=optim.lr_scheduler.CosineAnnealingLR(optimizer, 30),
        early_stopping=4,
        **options,
    )
    return {"model": model.state_dict(), "history": dict(history)}


def as_lists(state):
    """What JSON keeps of a state, so that it can be compared without `ag.load`."""
    return json.loads(json.dumps(state, default=lambda array: array.tolist()))


if __name__ == "__main__":
    ag.manual_seed(0)
    model = cnn()
    model(IMAGES)  # This moves BatchNorm's statistics.
    ag.save(model.state_dict(), FOLDER / "weights.safetensors")
    train(0, 5, checkpoint=FOLDER / "checkpoint.safetensors")
    expected = {
        "weights": model.state_dict(),
        "output": ag.predict(model, IMAGES),
        "checkpoint": ag.load(FOLDER / "checkpoint.safetensors"),
        "unbroken": train(0, 30),
    }
    (FOLDER / "expected.json").write_text(json.dumps(as_lists(expected)) + "\n")
