"""Per-sample gradients beside torch.func's, and the memory that checkpointing saves.

python -m benchmarks.batching
"""

import statistics
import subprocess
import sys
from functools import partial

import numpy as np

import autograd_nn as ag
from autograd_nn import nn
from benchmarks.timing import median_ms, peak_megabytes, print_head, print_row
from benchmarks.workloads import WORKLOADS, batches, build, initial_weights


def per_sample_gradients(workload, size):
    """Ours and PyTorch's, as functions that give a dict of gradients."""
    import torch

    x, y = (part[:size] for part in batches(workload)[0])
    ways = []
    for layers, func, tensor in ((nn, ag, ag.Tensor), (torch.nn, torch.func, torch.tensor)):
        model = build(layers, workload.layers)
        weights = {key: tensor(value) for key, value in initial_weights(workload.layers).items()}
        call = nn.functional_call if func is ag else func.functional_call

        def loss(weights, x, y, model=model, call=call, layers=layers):
            return layers.functional.cross_entropy(call(model, weights, (x[None],)), y[None])

        each = func.vmap(func.grad(loss), (None, 0, 0))
        ways.append(partial(each, weights, tensor(x), tensor(y)))
    return ways


def compare_gradients():
    print_head("per-sample gradients", "batch", "ms", "torch.func, ms", "speed-up")
    for name, size in (("tiny", 32), ("two_layer", 64), ("simple_cnn", 64), ("deep_cnn", 64)):
        ways = per_sample_gradients(WORKLOADS[name], size)
        ours, theirs = (way() for way in ways)
        for key in theirs:
            np.testing.assert_allclose(ours[key], theirs[key], rtol=1e-3, atol=1e-4)
        del ours, theirs
        rounds = [[median_ms(way, 0.6) for way in ways] for _ in range(3)]
        own, peer = map(statistics.median, zip(*rounds, strict=True))
        print_row(name, size, f"{own:.3g}", f"{peer:.3g}", f"{peer / own:.2f}x")


def measure_blocks(wrap):
    """Megabytes that a step adds to the process's peak, and its milliseconds."""
    model = nn.Sequential(*[wrap(nn.MLP([128] * 11, activation="tanh")) for _ in range(20)])

    def step(rows):
        model(np.ones((rows, 128), np.float32)).sum().backward()

    step(512)  # This loads the kernels.
    before = peak_megabytes()
    ms = median_ms(lambda: step(8192), 2)
    print(peak_megabytes() - before, ms)


def compare_memory():
    print_head("20 blocks of 10 dense layers with tanh, on 8,192 × 128", "peak MB added", "ms")
    for way in ("plain", "checkpointed"):
        output = subprocess.check_output([sys.executable, "-m", "benchmarks.batching", way])
        print_row(way, *(f"{float(number):,.0f}" for number in output.split()))


if __name__ == "__main__":
    if sys.argv[1:]:
        measure_blocks(ag.checkpoint if sys.argv[1] == "checkpointed" else lambda block: block)
    else:
        compare_memory()  # first, so that the children cannot inherit a large peak
        compare_gradients()
