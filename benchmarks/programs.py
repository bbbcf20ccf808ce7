"""Compiled derivatives of float64 NumPy programs, beside the plain transforms and `jax.jit`.

    python -m benchmarks.programs [--held-out] [--only regression loop]

Each library runs in a process of its own, and all must give the same results. A program is
written once, for a namespace `xp` and a `scan` that is a Python loop or JAX's own.
"""

from __future__ import annotations

import argparse
import pickle
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.timing import median_ms, print_head, print_row

Program = tuple[Callable[[Any], Any], np.ndarray]  # a function that gives one number, and its input


def normal(seed: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape)


def regression(xp: Any, scan: Any, rows: int, columns: int) -> Program:
    x, y = xp.asarray(normal(0, rows, columns)), xp.asarray(1.0 * (normal(1, rows) > 0))

    def loss(w):
        z = x @ w
        return xp.mean(xp.log1p(xp.exp(z)) - y * z) + 0.01 * xp.sum(w**2)

    return loss, normal(2, columns) / columns


def pair_energy(xp: Any, scan: Any, points: int) -> Program:
    def energy(x):
        squares = xp.sum((x[:, None] - x[None]) ** 2, axis=-1)
        return xp.sum(1 / xp.sqrt(squares + 0.1))

    return energy, normal(0, points, 3)


def loop(xp: Any, scan: Any, steps: int, *shape: int) -> Program:
    def final(rate):
        return xp.sum(scan(lambda x, _: x + 0.05 * xp.sin(rate * x), rate, steps))

    return final, 1 + 0.1 * normal(0, *shape)


def gaussian_process(xp: Any, scan: Any, points: int) -> Program:
    t, y, eye = map(xp.asarray, (normal(0, points), normal(1, points), np.eye(points)))
    squares = (t[:, None] - t) ** 2

    def evidence(p):
        k = xp.exp(p[0] - squares * xp.exp(p[1])) + xp.exp(p[2]) * eye
        return y @ xp.linalg.solve(k, y) + xp.linalg.slogdet(k)[1]

    return evidence, np.array([0.1, -0.3, -1.0])


def rosenbrock(xp: Any, scan: Any, size: int) -> Program:
    def valley(x):
        return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    return valley, normal(0, size)


def mixture(xp: Any, scan: Any, rows: int) -> Program:
    data = xp.asarray(normal(0, rows, 2))

    def likelihood(p):
        means, scales, logits = p[:, :2], p[:, 2], p[:, 3]
        z = (data[:, None, :] - means) * xp.exp(-scales)[:, None]
        logs = logits - 2 * scales - 0.5 * xp.sum(z * z, axis=2)
        top = xp.max(logs, axis=1)
        each = top + xp.log(xp.sum(xp.exp(logs - top[:, None]), axis=1))
        return xp.log(xp.sum(xp.exp(logits))) - xp.mean(each)

    return likelihood, 0.5 * normal(1, 5, 4)


def factorisation(xp: Any, scan: Any, size: int, rank: int) -> Program:
    ratings, seen = xp.asarray(normal(0, size, size)), xp.asarray(normal(1, size, size) > 0)

    def error(factors):
        residual = xp.where(seen, factors[0] @ factors[1].T - ratings, 0.0)
        return xp.sum(residual**2) + 0.1 * xp.sum(factors**2)

    return error, 0.3 * normal(2, 2, size, rank)


def predators(xp: Any, scan: Any, steps: int) -> Program:
    counts = xp.asarray(1 + 0.1 * normal(0, steps, 2))

    def misfit(p):
        def step(state, count):
            u, v, error = state
            u, v = u + 0.05 * u * (p[0] - p[1] * v), v + 0.05 * v * (p[2] * u - p[3])
            return u, v, error + (u - count[0]) ** 2 + (v - count[1]) ** 2

        return scan(step, (1.0, 0.8, 0.0), steps, counts)[2]

    return misfit, np.array([1.1, 0.9, 0.8, 1.2])


def denoising(xp: Any, scan: Any, side: int) -> Program:
    noisy = xp.asarray(normal(0, side, side))

    def cost(image):
        down, right = image[1:, :-1] - image[:-1, :-1], image[:-1, 1:] - image[:-1, :-1]
        return xp.sum((image - noisy) ** 2) + 0.3 * xp.sum(xp.sqrt(down**2 + right**2 + 1e-3))

    return cost, normal(1, side, side)


def portfolio(xp: Any, scan: Any, days: int, assets: int) -> Program:
    returns = xp.asarray(0.001 + 0.02 * normal(0, days, assets))

    def risk(scores):
        weights = xp.exp(scores) / xp.sum(xp.exp(scores))
        gains = xp.dot(returns, weights)
        return xp.mean(xp.tanh(xp.cumsum(gains)) ** 2) - xp.mean(gains) / xp.std(gains)

    return risk, 0.3 * normal(1, assets)


# Each has a program, its sizes, and the transforms that are timed.
ALL, PRODUCTS = ("grad", "hvp", "hessian"), ("grad", "hvp")
MAIN: dict[str, tuple[Callable[..., Program], tuple[int, ...], tuple[str, ...]]] = {
    "regression": (regression, (300, 12), ALL),
    "regression_large": (regression, (20_000, 60), ALL),
    "pair_energy": (pair_energy, (60,), ALL),
    "pair_energy_large": (pair_energy, (600,), PRODUCTS),
    "loop": (loop, (60,), ALL),
    "loop_large": (loop, (30, 10_000), PRODUCTS),
    "gaussian_process": (gaussian_process, (40,), ALL),
    "gaussian_process_large": (gaussian_process, (400,), PRODUCTS),
    "rosenbrock": (rosenbrock, (50,), ALL),
    "rosenbrock_large": (rosenbrock, (500_000,), PRODUCTS),
}
HELD_OUT: dict[str, tuple[Callable[..., Program], tuple[int, ...], tuple[str, ...]]] = {
    "mixture": (mixture, (500,), ALL),
    "factorisation": (factorisation, (400, 16), PRODUCTS),
    "predators": (predators, (25,), ALL),
    "denoising": (denoising, (256,), PRODUCTS),
    "portfolio": (portfolio, (250, 20), ALL),
}


def python_scan(step: Callable[[Any, Any], Any], state: Any, count: int, rows: Any = None) -> Any:
    for i in range(count):
        state = step(state, None if rows is None else rows[i])
    return state


def ours(compiled: bool) -> tuple[Any, ...]:
    """The namespace, its `scan`, and what makes the function to time of a transform and an `f`."""
    import autograd_nn as ag

    def derivative(transform: str, f: Any) -> Any:
        function = partial(ag.hvp, f) if transform == "hvp" else getattr(ag, transform)(f)
        return ag.compile(function) if compiled else function

    return np, python_scan, derivative


def jax_jit() -> tuple[Any, ...]:
    import jax

    jax.config.update("jax_enable_x64", True)

    def scan(step: Any, state: Any, count: int, rows: Any = None) -> Any:
        return jax.lax.scan(lambda *both: (step(*both), None), state, rows, count)[0]

    def derivative(transform: str, f: Any) -> Any:
        def hvp(x: Any, v: Any) -> Any:
            return jax.jvp(jax.grad(f), (x,), (v,))[1]

        function = jax.jit(hvp if transform == "hvp" else getattr(jax, transform)(f))
        return lambda *args: function(*args).block_until_ready()

    return jax.numpy, scan, derivative


LIBRARIES = {"plain": partial(ours, False), "compiled": partial(ours, True), "jax.jit": jax_jit}


def calls(library: str, names: list[str]) -> Iterator[tuple[str, partial[Any]]]:
    xp, scan, derivative = LIBRARIES[library]()
    for name in names:
        program, sizes, transforms = (MAIN | HELD_OUT)[name]
        f, x = program(xp, scan, *sizes)
        for transform in transforms:
            args = (x, normal(9, *x.shape)) if transform == "hvp" else (x,)
            yield (
                f"{transform} of {name}",
                partial(derivative(transform, f), *map(xp.asarray, args)),
            )


def measure(library: str, names: list[str], seconds: float) -> dict[str, tuple[np.ndarray, float]]:
    """For each row the result, once any plan has taken over, and the time in µs."""
    rows = {}
    for row, call in calls(library, names):
        for _ in range(1 if library == "plain" else 8):
            call()
        microseconds = 1e3 * median_ms(call, seconds)
        rows[row] = np.asarray(call()), microseconds
    return rows


def compare(names: list[str], seconds: float) -> None:
    command = [sys.executable, "-m", __spec__.name, "--seconds", str(seconds), "--only", *names]
    runs = [
        pickle.loads(subprocess.check_output([*command, "--child", library]))
        for library in LIBRARIES
    ]
    print_head("µs per call", *LIBRARIES, "compiled vs plain", "compiled vs jax.jit")
    ratios = []
    for row, (expected, _) in runs[-1].items():
        for run in runs[:-1]:
            atol = 1e-9 * np.abs(expected).max()
            np.testing.assert_allclose(run[row][0], expected, rtol=1e-7, atol=atol, err_msg=row)
        plain, compiled, peer = times = [run[row][1] for run in runs]
        ratios.append((plain / compiled, peer / compiled))
        print_row(row, *[f"{time:,.1f}" for time in times], *[f"{x:.2f}x" for x in ratios[-1]])
    means = [f"{statistics.geometric_mean(column):.2f}x" for column in zip(*ratios, strict=True)]
    print_row("geometric mean", *[""] * len(LIBRARIES), *means)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held-out", action="store_true", help="the programs never tuned to")
    parser.add_argument("--only", nargs="+", choices=MAIN | HELD_OUT)
    parser.add_argument("--seconds", type=float, default=0.2, help="of timing for each figure")
    parser.add_argument("--child", choices=LIBRARIES, help=argparse.SUPPRESS)
    args = parser.parse_args()
    names = args.only or list(HELD_OUT if args.held_out else MAIN)
    if args.child:
        pickle.dump(measure(args.child, names, args.seconds), sys.stdout.buffer)
    else:
        compare(names, args.seconds)


if __name__ == "__main__":
    main()
