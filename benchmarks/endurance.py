"""Whether the speed lasts: over many steps, late in real training, and beside a busy process.

python -m benchmarks.endurance [--mnist DIR]
"""

import argparse
import statistics
import subprocess
import sys
import time

import autograd_nn as ag
from autograd_nn import data
from benchmarks.contenders import OURS
from benchmarks.timing import cycling, peak_megabytes, print_head, print_row
from benchmarks.workloads import MAIN


def memory():
    print_head("peak MB on tiny", "after 1,000 steps", "after 100,000")
    for name, contender in OURS.items():
        step, peaks = cycling(*contender(MAIN["tiny"])), []
        for count in (1_000, 99_000):
            for _ in range(count):
                step()
            peaks.append(f"{peak_megabytes():.1f}")
        print_row(name, *peaks)


def mean_ms(step, seconds=2.0):
    """The mean, as a median would hide the steps that wait for the neighbour's time slice."""
    start, count = time.perf_counter(), 0
    while time.perf_counter() < start + seconds:
        step()
        count += 1
    return (time.perf_counter() - start) / count * 1e3


def busy_neighbour():
    print_head("mean ms per compiled step", "alone", "beside a busy process", "ratio")
    for name, workload in MAIN.items():
        step = cycling(*OURS["compiled"](workload))
        for _ in range(5):
            step()
        alone = mean_ms(step)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
            try:
                beside = mean_ms(step)
            finally:
                neighbour.kill()
        print_row(name, f"{alone:.3g}", f"{beside:.3g}", f"{beside / alone:.2f}")


def late_in_training(root):
    (x, y), _ = data.mnist(root)
    print_head("median ms per compiled step on MNIST", "epochs", "first", "last", "slowest")
    for name, epochs in (("two_layer", 20), ("wide", 20), ("simple_cnn", 15), ("deep_cnn", 5)):
        workload = MAIN[name]
        step, _ = OURS["compiled"](workload)
        images = x.reshape(len(x), *workload.input_shape[1:])
        loader = data.DataLoader((images, y), workload.input_shape[0], shuffle=True, drop_last=True)
        ag.manual_seed(0)
        medians = []
        for _ in range(epochs):
            times = []
            for batch in loader:
                start = time.perf_counter()
                step(*batch)
                times.append(time.perf_counter() - start)
            medians.append(statistics.median(times) * 1e3)
        print_row(name, epochs, *(f"{ms:.3g}" for ms in (medians[0], medians[-1], max(medians))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist", metavar="DIR", help="a folder with MNIST's four IDX files")
    root = parser.parse_args().mnist
    memory()
    busy_neighbour()
    if root:
        late_in_training(root)
