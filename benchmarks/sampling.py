"""Random draws beside PyTorch's: `python -m benchmarks.sampling`."""

from functools import partial

import numpy as np
import torch

import autograd_nn as ag
from benchmarks.timing import median_ms, print_head, print_row

# Each with the shape of the weights or probabilities `x` that it gets.
CASES = {
    "randn, 128 × 20": (lambda m, x: m.randn(128, 20), ()),
    "randn, 1M": (lambda m, x: m.randn(1 << 20), ()),
    "rand, 1M": (lambda m, x: m.rand(1 << 20), ()),
    "normal, 1M means and stds": (lambda m, x: m.normal(x, x), (1 << 20,)),
    "randint, 1M": (lambda m, x: m.randint(100, (1 << 20,)), ()),
    "randperm, 60,000": (lambda m, x: m.randperm(60_000), ()),
    "bernoulli, 1M": (lambda m, x: m.bernoulli(x), (1 << 20,)),
    "multinomial, 1 of 4": (lambda m, x: m.multinomial(x, 1), (4,)),
    "multinomial, 1 of 50,257": (lambda m, x: m.multinomial(x, 1), (1, 50_257)),
    "multinomial, 4,096 × 1 of 10": (lambda m, x: m.multinomial(x, 1), (4096, 10)),
    "multinomial, 64 × 1,000 of 1,000, replaced": (
        lambda m, x: m.multinomial(x, 1000, replacement=True),
        (64, 1000),
    ),
    "multinomial, 64 × 100 of 1,000": (lambda m, x: m.multinomial(x, 100), (64, 1000)),
}

if __name__ == "__main__":
    print_head("draw", "ours (ms)", "PyTorch (ms)", "ratio")
    for name, (draw, shape) in CASES.items():
        x = np.random.default_rng(0).random(shape, np.float32)
        ours = median_ms(partial(draw, ag, ag.Tensor(x)))
        theirs = median_ms(partial(draw, torch, torch.tensor(x)))
        print_row(name, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}")
