"""Fixed costs: an op on scalars, the import, and the time to the first step.

python -m benchmarks.engine
"""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
import torch

import autograd_nn as ag
from benchmarks.timing import median_ms, print_head, print_row


def chain(make, length=1000):
    x = y = make(1.0, requires_grad=True)
    for _ in range(length // 2):
        y = y * 1.0001 + 0.001
    y.backward()
    return x.grad.item()


def scalar_ops():
    makers = (ag.Tensor, torch.tensor)
    np.testing.assert_allclose(*map(chain, makers), rtol=1e-4)
    rounds = [[median_ms(lambda make=make: chain(make)) for make in makers] for _ in range(5)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print_head("µs for a scalar op, forward and backward", "PyTorch", "ratio")
    print_row(f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}")


def never_repeating():
    """Each call has other shapes than any before it."""

    def function(x):
        for _ in range(10):
            x = np.tanh(x * 0.5 + 1)
        x.sum().backward()

    def seconds(wrap):
        run, start = wrap(function), time.perf_counter()
        for length in range(100, 600):
            run(ag.Tensor(np.ones(length + next(shift) // 500 * 500), requires_grad=True))
        return time.perf_counter() - start

    times = []
    for wrap in (lambda function: function, ag.compile):
        shift = itertools.count()
        times.append(statistics.median(seconds(wrap) for _ in range(5)))
    print_head("a function that never repeats: compiled over plain")
    print_row(f"{times[1] / times[0]:.2f}")


def python(code, **environment):
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment)
    return time.perf_counter() - start, output


def importing():
    code = "import numpy, time; t = time.time(); import autograd_nn; print(time.time() - t)"
    print_head("ms that the import adds to NumPy's")
    print_row(f"{statistics.median(float(python(code)[1]) for _ in range(9)) * 1e3:.0f}")


def first_step():
    code = """
import os
from benchmarks.contenders import CONTENDERS
from benchmarks.workloads import WORKLOADS
step, batches = CONTENDERS[{!r}](WORKLOADS["simple_cnn"])
for batch in batches[:{}]:
    step(*batch)
os._exit(0)
"""
    print_head("seconds from process start, simple_cnn", "empty cache", "warm cache")
    # The compiled step builds its plan on the second call.
    for name, steps in (
        ("eager", 1),
        ("compiled", 1),
        ("compiled", 2),
        ("PyTorch", 1),
        ("jax.jit", 1),
    ):
        with tempfile.TemporaryDirectory() as cache:
            times = [python(code.format(name, steps), NUMBA_CACHE_DIR=cache)[0] for _ in range(4)]
        print_row(f"{name}, step {steps}", f"{times[0]:.2f}", f"{statistics.median(times[1:]):.2f}")


if __name__ == "__main__":
    scalar_ops()
    never_repeating()
    importing()
    first_step()
