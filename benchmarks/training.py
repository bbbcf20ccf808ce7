"""Training and inference steps beside PyTorch and JAX: times, ratios and peak memory.

    python -m benchmarks.training [--held-out] [--only tiny wide] [--skip torch.compile]

Each library runs each workload in a process of its own, in turn, for several rounds. A figure is
the median of the rounds' median times. All must first reach the same losses from the same weights.
"""

from __future__ import annotations

import argparse
import itertools
import json
import statistics
import subprocess
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.contenders import CONTENDERS, PEERS
from benchmarks.timing import cycling, median_ms, peak_megabytes, print_head, print_row
from benchmarks.workloads import HELD_OUT, MAIN


class Suite(NamedTuple):
    module: str  # which runs the suite, and is started again for each measurement
    main: dict[str, Any]
    held_out: dict[str, Any]
    contenders: dict[str, Callable[[Any], Any]]  # from a workload to its step and its batches
    takes_part: Callable[[str, str], bool] = lambda contender, workload: True
    rounds: int = 3


def measure(step: Callable[..., float], batches: list[Any], duration: float) -> dict[str, Any]:
    losses = [step(*batch) for batch in batches]
    next_step = cycling(step, batches)
    median_ms(next_step, duration / 3)
    return {"losses": losses, "ms": median_ms(next_step, duration), "megabytes": peak_megabytes()}


def in_own_process(suite: Suite, contender: str, workload: str, duration: float) -> dict[str, Any]:
    command = [sys.executable, "-m", suite.module, "--seconds", str(duration)]
    done = subprocess.run(
        [*command, "--child", contender, workload], stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def compare(
    suite: Suite, workloads: list[str], contenders: list[str], rounds: int, duration: float
) -> None:
    print_head("ms per step", *contenders, "eager vs PyTorch", "compiled vs fastest")
    ratios, memory = [], {}
    for workload in workloads:
        runs: dict[str, list[Any]] = {
            name: [] for name in contenders if suite.takes_part(name, workload)
        }
        for _, name in itertools.product(range(rounds), runs):
            runs[name].append(in_own_process(suite, name, workload, duration))
        for name in runs:
            losses = runs[name][0]["losses"], runs["PyTorch"][0]["losses"]
            np.testing.assert_allclose(*losses, rtol=2e-3, err_msg=f"{name} on {workload}")
        times = {name: statistics.median(run["ms"] for run in runs[name]) for name in runs}
        memory[workload] = {
            name: round(max(run["megabytes"] for run in runs[name])) for name in runs
        }
        fastest = min(times[name] for name in runs if name in PEERS)
        ratios.append((times["PyTorch"] / times["eager"], fastest / times["compiled"]))
        cells = [f"{times[name]:.3g}" if name in times else "" for name in contenders]
        print_row(workload, *cells, *(f"{ratio:.2f}x" for ratio in ratios[-1]))
    means = [f"{statistics.geometric_mean(column):.2f}x" for column in zip(*ratios, strict=True)]
    print_row("geometric mean", *[""] * len(contenders), *means)
    print_head("peak MB of the process", *contenders)
    for workload, megabytes in memory.items():
        print_row(workload, *(megabytes.get(name, "") for name in contenders))


def run(suite: Suite, description: str) -> None:
    workloads = suite.main | suite.held_out
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--held-out", action="store_true", help="the workloads never tuned to")
    parser.add_argument("--only", nargs="+", choices=workloads)
    parser.add_argument("--skip", nargs="+", choices=list(PEERS)[1:], default=[])
    parser.add_argument("--rounds", type=int, default=suite.rounds)
    parser.add_argument("--seconds", type=float, default=1.0, help="of timing in each process")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        contender, workload = args.child
        print(json.dumps(measure(*suite.contenders[contender](workloads[workload]), args.seconds)))
        return
    chosen = args.only or list(suite.held_out if args.held_out else suite.main)
    contenders = [name for name in suite.contenders if name not in args.skip]
    compare(suite, chosen, contenders, args.rounds, args.seconds)


if __name__ == "__main__":
    run(Suite("benchmarks.training", MAIN, HELD_OUT, CONTENDERS), __doc__)
