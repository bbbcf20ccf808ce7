"""Augmenting a batch of 100 MNIST-sized images, beside PyTorch and a training step of simple_cnn.

Run with `python -m benchmarks.augmentation`. PyTorch draws a
map for each image and resamples the batch at once, with `affine_grid` and `grid_sample`.
"""

import statistics
import timeit
from functools import partial

import numpy as np
import torch

from autograd_nn import data, optim
from autograd_nn.nn import functional as F
from examples._networks import simple_cnn

BATCH, SIDE = 100, 28


def milliseconds(function):
    function()
    return statistics.median(timeit.repeat(function, number=20, repeat=25)) / 20 * 1000


def torch_rotate_and_shift(images, least_angle, most_angle, pixels):
    angles = torch.empty(BATCH).uniform_(least_angle, most_angle).deg2rad()
    across, down = torch.empty(2, BATCH).uniform_(-pixels, pixels) * 2 / SIDE
    cos, sin = angles.cos(), angles.sin()
    maps = torch.stack([cos, -sin, across, sin, cos, down], dim=1).reshape(BATCH, 2, 3)
    grid = torch.nn.functional.affine_grid(maps, images.shape, align_corners=False)
    return torch.nn.functional.grid_sample(images, grid, align_corners=False)


def time_step(x, y):
    model = simple_cnn()
    optimizer = optim.Adam(model.parameters())

    def step():
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.item()

    return milliseconds(step)


def main():
    rng = np.random.default_rng(0)
    images = rng.random((BATCH, 1, SIDE, SIDE), np.float32)
    rotate, shift = data.RandomRotation(10), data.RandomShift(2)
    crop, flip = data.RandomCrop(SIDE, padding=2), data.RandomHorizontalFlip()
    cases = {
        "rotate and shift": [rotate, shift],
        "crop and flip": [crop, flip],
        "all four": [rotate, shift, crop, flip],
    }
    theirs = partial(torch_rotate_and_shift, torch.from_numpy(images))
    np.testing.assert_allclose(data.RandomRotation((7, 7))(images), theirs(7, 7, 0), atol=1e-4)

    # PyTorch goes last, as its idle threads keep spinning for a while.
    step = time_step(*data.DataLoader((images, rng.integers(10, size=BATCH))).gather(range(BATCH)))
    times = {
        name: milliseconds(partial(data.Compose(moves), images)) for name, moves in cases.items()
    }
    times["rotate and shift, PyTorch"] = milliseconds(partial(theirs, -10, 10, 2))

    print(f"| augmentation | ms | share of a simple_cnn step ({step:.2f} ms) |")
    print("| --- | --- | --- |")
    for name, time in times.items():
        print(f"| {name} | {time:.3f} | {time / step:.1%} |")


if __name__ == "__main__":
    main()
