"""The time that a gradient check takes, beside `torch.autograd.gradcheck` with its defaults.

python -m benchmarks.gradcheck_speed
"""

import time
from functools import partial

import numpy as np
import torch

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F


class TorchCube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, g):
        return 3 * ctx.saved_tensors[0] ** 2 * g


CUBES = {
    np: ag.primitive(lambda x: x**3, lambda g, out, x: 3 * x**2 * g, name="cube"),
    torch: TorchCube.apply,
}


def ten_ops(xp, x):
    return xp.log(xp.exp((xp.tanh(xp.sin(x * 0.5) + 0.3) * 2) / 4) + 1).sum()


# Each function takes the array library first, and comes with its inputs' shapes.
SMALL = {
    "sin(x), a scalar": (lambda xp, x: xp.sin(x), [()]),
    "sum(x * x), 3 elements": (lambda xp, x: (x * x).sum(), [(3,)]),
    "a custom cube, 5 elements": (lambda xp, x: CUBES[xp](x), [(5,)]),
    "ten ops, 4 elements": (ten_ops, [(4,)]),
    "tanh(x @ w), 3×4 and 4×2": (lambda xp, x, w: xp.tanh(x @ w), [(3, 4), (4, 2)]),
    "a two-layer loss, 112 elements": (
        lambda xp, x, v, w: ((xp.tanh(x @ v) @ w) ** 2).mean(),
        [(8, 5), (5, 9), (9, 3)],
    ),
}


def best_times(calls, rounds):
    """The least time of each call, taking turns. Every check must pass."""
    times = np.empty((rounds, len(calls)))
    for round_, i in np.ndindex(times.shape):
        start = time.perf_counter()
        passed = calls[i]()
        times[round_, i] = time.perf_counter() - start
        assert passed
    return times.min(0)


def main():
    rng = np.random.default_rng(0)
    print("| function | autograd_nn, ms | PyTorch, ms |\n| --- | ---: | ---: |")
    for name, (function, shapes) in SMALL.items():
        arrays = tuple(rng.normal(size=shape) for shape in shapes)
        tensors = tuple(torch.tensor(x, requires_grad=True) for x in arrays)
        ours = partial(ag.gradcheck, partial(function, np), arrays)
        theirs = partial(torch.autograd.gradcheck, partial(function, torch), tensors)
        print("| {} | {:.2f} | {:.2f} |".format(name, *1e3 * best_times([ours, theirs], 50)))

    ag.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(1, 30, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(4320, 100), nn.ReLU(), nn.Linear(100, 10)),
    )
    count = sum(p.size for p in model.parameters())
    print(f"\n| simple_cnn, {count:,} parameters | seconds |\n| --- | ---: |")
    for batch in (2, 16, 100):
        # As in MNIST, a blank border makes many pooling windows tie.
        images = np.pad(rng.random((batch, 1, 16, 16)), [(0, 0), (0, 0), (6, 6), (6, 6)])
        labels = rng.integers(10, size=batch)

        def loss(x, labels):
            return F.cross_entropy(model(x), labels)

        check = partial(ag.gradcheck, loss, (images, labels), parameters=model)
        print(f"| a batch of {batch} | {best_times([check], 1)[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
