"""How long a drawing takes, from `viz.draw` to a saved SVG: `python -m benchmarks.drawing`."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import autograd_nn as ag
from autograd_nn import viz

RUNS = 3


def recurrent_loop() -> ag.Tensor:
    rng = np.random.default_rng(0)
    w, u, b = (
        ag.Tensor(0.2 * rng.normal(size=shape), requires_grad=True)
        for shape in [(8, 16), (16, 16), (16,)]
    )
    h = np.zeros((4, 16))
    for x in rng.normal(size=(200, 4, 8)):
        h = np.tanh(x @ w + h @ u + b)
    return h.sum()


def chain() -> ag.Tensor:
    h = ag.Tensor(0.5, requires_grad=True)
    for _ in range(50_000):
        h = h * 1.0001 + 0.001
    return h


def irregular_chain() -> ag.Tensor:
    h = ag.Tensor(0.5, requires_grad=True)
    for choice in np.random.default_rng(0).integers(0, 3, 100_000):
        h = (np.sin, np.cos, np.tanh)[choice](h)
    return h


# Each graph, and a text that its picture must have.
CASES = {
    "200-step recurrent loop": (recurrent_loop, "x200"),
    "100,000-op chain": (chain, "x50000"),
    "100,000 ops in random order": (irregular_chain, "summarised"),
}


def main() -> None:
    print(f"| graph | nodes drawn | seconds, median of {RUNS} | slowest |")
    print("| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for name, (build, expected) in CASES.items():
            y = build()
            seconds = []
            for _ in range(RUNS):
                start = time.perf_counter()
                path = viz.draw(y).save(Path(folder, "graph.svg"))
                seconds.append(time.perf_counter() - start)
            svg = path.read_text("utf-8")
            if expected not in svg:
                raise SystemExit(f"The picture of the {name} lacks {expected!r}.")
            nodes = svg.count('class="node"')
            print(f"| {name} | {nodes} | {statistics.median(seconds):.2f} | {max(seconds):.2f} |")


if __name__ == "__main__":
    main()
