"""Training and inference steps beside PyTorch and JAX: times, ratios and peak memory.

    python -m benchmarks.training [--held-out] [--only tiny wide] [--skip torch.compile]

Each library runs each workload in a process of its own, in turn, for several rounds. A figure is
the median of the rounds' median times. All must first reach the same losses from the same weights.
"""

from __future__ import annotations

import argparse
import itertools
import json
import resource
import statistics
import subprocess
import sys
from typing import Any

import numpy as np

from benchmarks.contenders import CONTENDERS, OURS, PEERS
from benchmarks.timing import cycling, median_ms, print_head, print_row
from benchmarks.workloads import HELD_OUT, MAIN, WORKLOADS


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure(contender: str, workload: str, duration: float) -> dict[str, Any]:
    step, batches = CONTENDERS[contender](WORKLOADS[workload])
    losses = [step(*batch) for batch in batches]
    next_step = cycling(step, batches)
    median_ms(next_step, duration / 3)
    return {"losses": losses, "ms": median_ms(next_step, duration), "megabytes": peak_megabytes()}


def in_own_process(contender: str, workload: str, duration: float) -> dict[str, Any]:
    command = [sys.executable, "-m", "benchmarks.training", "--seconds", str(duration)]
    done = subprocess.run(
        [*command, "--child", contender, workload], stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def compare(workloads: list[str], contenders: list[str], rounds: int, duration: float) -> None:
    peers = [name for name in contenders if name in PEERS]
    print_head("ms per step", *contenders, "eager vs PyTorch", "compiled vs fastest")
    ratios, memory = [], {}
    for workload in workloads:
        runs: dict[str, list[Any]] = {name: [] for name in contenders}
        for _, name in itertools.product(range(rounds), contenders):
            runs[name].append(in_own_process(name, workload, duration))
        for name in contenders:
            losses = runs[name][0]["losses"], runs["PyTorch"][0]["losses"]
            np.testing.assert_allclose(*losses, rtol=2e-3, err_msg=f"{name} on {workload}")
        times = {name: statistics.median(run["ms"] for run in runs[name]) for name in runs}
        memory[workload] = [round(max(run["megabytes"] for run in runs[name])) for name in runs]
        fastest = min(times[name] for name in peers)
        ratios.append((times["PyTorch"] / times["eager"], fastest / times["compiled"]))
        cells = [f"{times[name]:.3g}" for name in contenders]
        print_row(workload, *cells, *(f"{ratio:.2f}x" for ratio in ratios[-1]))
    means = [f"{statistics.geometric_mean(column):.2f}x" for column in zip(*ratios, strict=True)]
    print_row("geometric mean", *[""] * len(contenders), *means)
    print_head("peak MB of the process", *contenders)
    for workload, megabytes in memory.items():
        print_row(workload, *megabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held-out", action="store_true", help="the six other workloads")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS)
    parser.add_argument("--skip", nargs="+", choices=list(PEERS)[1:], default=[])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.0, help="of timing in each process")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(json.dumps(measure(*args.child, args.seconds)))
        return
    workloads = args.only or list(HELD_OUT if args.held_out else MAIN)
    contenders = [name for name in (*OURS, *PEERS) if name not in args.skip]
    compare(workloads, contenders, args.rounds, args.seconds)


if __name__ == "__main__":
    main()
