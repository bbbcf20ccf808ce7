"""Two ranks report what one process does. Each rank runs this file."""

import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F
from tests.training.problems import blobs, network


class Masked(nn.Module):
    def __init__(self):
        self.body = network(dtype=float)

    def forward(self, x, mask):
        return self.body(x * mask)


def weighted(output, y, w):
    return (w * F.cross_entropy(output, y, reduction="none")).sum() / w.sum()


def run(loss, inputs, *targets, **options):
    model, arrays = Masked(), (inputs, *targets)
    options |= {"validation": arrays, "metrics": "accuracy", "shuffle": False}
    history = ag.fit(model, optim.Adam(model.parameters(), 0.01), loss, arrays, 2, 7, **options)
    return np.concatenate([*history.values(), *(p.numpy().ravel() for p in model.parameters())])


def compare():
    x, y = blobs()
    w = np.arange(50) % 3 * (np.arange(50) > 10)
    cases = [
        (weighted, (x, x > 0), y, w),
        (nn.CrossEntropyLoss([1.0, 5.0, 0.2]), {"mask": x > 0, "x": x}, np.where(w, y, -100)),
    ]
    for case in cases:
        expected = run(*case, parallel=False)
        for compile in (False, True):
            np.testing.assert_allclose(run(*case, compile=compile), expected, 1e-9, 1e-12)
    print("alike")


@pytest.mark.skipif(
    not (find_spec("mpi4py") and shutil.which("mpiexec")), reason="needs mpi4py and mpiexec"
)
def test_several_inputs_and_samples_that_do_not_count():
    module = "tests.training.test_parallel_reports"
    options = {"cwd": Path(__file__).parents[2], "stdin": subprocess.DEVNULL, "text": True}
    command = ["mpiexec", "-n", "2", sys.executable, "-m", module]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as job:
        try:
            printed = job.communicate(timeout=300)[0]
        finally:
            job.terminate()  # Unlike a kill, this lets mpiexec end its ranks.
    assert (job.returncode, printed.count("alike")) == (0, 2)


if __name__ == "__main__":
    compare()
