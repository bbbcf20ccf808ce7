"""Each family of ops on large arrays, forward and backward, beside PyTorch and HIPS autograd.

Run `python -m benchmarks.ops`, optionally with words that the names of the rows must contain.
The last column is our time over the faster peer's. A second table shows that a loop over `x[i]`
costs the same for each element at any length.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import autograd
import autograd.numpy as anp
import numpy as np
import torch

import autograd_nn as ag
from benchmarks.timing import median_ms


class Job(NamedTuple):
    """`run(np, *inputs)` takes any of the three namespaces, unless PyTorch needs its own words."""

    inputs: tuple
    run: Callable
    run_torch: Callable | None = None


def assign_rows(x, v):
    x = x * 1
    x[::2] = v
    return x


def symmetric(a):
    return (a + a.T) / 2


def jobs(N=1000, SIDE=300):
    """Each family on N × N arrays, or for np.linalg on SIDE × SIDE."""
    rng = np.random.default_rng(0)
    ROWS, PICKS = rng.integers(0, N, 2 * N), rng.integers(0, N, (N, N))
    MASK = rng.random((N, N)) < 0.5
    OUR_PICKS = ag.Tensor(PICKS)  # A raw array would be copied, in case the caller edits it.
    T_ROWS, T_PICKS, T_MASK = map(torch.from_numpy, (ROWS, PICKS, MASK))

    def matrix(*shape):
        return rng.standard_normal(shape or (N, N)).astype(np.float32)

    def positive():
        return np.abs(matrix()) + 0.5

    def near_one():
        return 1 + matrix() / 100

    def definite():
        factor = rng.standard_normal((SIDE, SIDE))
        return factor @ factor.T / SIDE + np.eye(SIDE)

    A, B, P, K = matrix(), matrix(), positive(), SIDE // 10 + 1
    return {
        "arithmetic": Job((A, B, P), lambda np, a, b, p: (a * b + a) / p),
        "broadcast": Job((A, matrix(N), matrix(N, 1)), lambda np, a, b, c: a * b + c),
        "exp, log": Job((A, P), lambda np, a, p: np.exp(a) + np.log(p)),
        "sin": Job((A,), lambda np, a: np.sin(a)),
        "tanh": Job((A,), lambda np, a: np.tanh(a)),
        "sqrt, square": Job((A, P), lambda np, a, p: np.sqrt(p) + a**2),
        "power": Job((P, B), lambda np, p, b: p**b),
        "abs": Job((A,), lambda np, a: np.abs(a)),
        "logaddexp": Job((A, B), lambda np, a, b: np.logaddexp(a, b)),
        "hypot, arctan2": Job((A, B), lambda np, a, b: np.hypot(a, b) + np.arctan2(a, b)),
        "maximum": Job((A, B), lambda np, a, b: np.maximum(a, b)),
        "clip": Job((A,), lambda np, a: np.clip(a, -0.5, 0.5)),
        "where": Job((A, B), lambda np, a, b: np.where(a > b, a, b)),
        "sum, mean": Job((A,), lambda np, a: np.sum(a, 0) + np.mean(a, 1)),
        "max": Job((A,), lambda np, a: np.amax(a, 1)),
        "prod": Job((near_one(),), lambda np, a: np.prod(a, 1)),
        "var": Job((A,), lambda np, a: np.var(a, 1, ddof=1), lambda a: a.var(1)),
        "std": Job((A,), lambda np, a: np.std(a, 0, ddof=1), lambda a: a.std(0)),
        "cumsum": Job((A,), lambda np, a: np.cumsum(a, 1)),
        "cumprod": Job((near_one(),), lambda np, a: np.cumprod(a, 1)),
        # Sorting gets float64, in which these inputs have no ties for the libraries to differ on.
        "sort": Job((rng.random((N, N)),), lambda np, a: np.sort(a), lambda a: a.sort().values),
        "median": Job(
            (rng.random((N, N - 1)),), lambda np, a: np.median(a, 1), lambda a: a.median(1).values
        ),
        "reshape, transpose": Job((A,), lambda np, a: np.reshape(a.T, (N // 2, -1))),
        "concatenate": Job((A, B), lambda np, a, b: np.concatenate([a, b], 1)),
        "stack": Job((A, B), lambda np, a, b: np.stack([a, b])),
        "pad": Job(
            (A,),
            lambda np, a: np.pad(a, 2, "constant"),
            lambda a: torch.nn.functional.pad(a, [2] * 4),
        ),
        "roll": Job((A,), lambda np, a: np.roll(a, 3, 1)),
        "tile": Job((A,), lambda np, a: np.tile(a, (2, 1))),
        "repeat": Job((A,), lambda np, a: np.repeat(a, 2, 1), lambda a: a.repeat_interleave(2, 1)),
        "triu": Job((A,), lambda np, a: np.triu(a)),
        "diff": Job((A,), lambda np, a: np.diff(a)),
        "index: slice": Job((A,), lambda np, a: a[1:, ::2]),
        "index: rows": Job((A,), lambda np, a: a[ROWS], lambda a: a[T_ROWS]),
        "index: mask": Job((A,), lambda np, a: a[MASK], lambda a: a[T_MASK]),
        "index: take_along_axis": Job(
            (A,),
            lambda np, a: np.take_along_axis(a, OUR_PICKS if type(a) is ag.Tensor else PICKS, 1),
            lambda a: a.gather(1, T_PICKS),
        ),
        "index: assignment": Job((A, matrix(N // 2, N)), lambda np, a, v: assign_rows(a, v)),
        "matmul": Job((A, B), lambda np, a, b: a @ b),
        "matrix times vector": Job((A, matrix(N)), lambda np, a, v: a @ v),
        "einsum": Job(
            (matrix(16, *[N // 8 + 3] * 2), matrix(16, *[N // 8 + 3] * 2)),
            lambda np, a, b: np.einsum("bij,bkj->bik", a, b),
        ),
        "tensordot": Job(
            (matrix(N // 5, K, K), matrix(K, K, N // 5)), lambda np, a, b: np.tensordot(a, b, 2)
        ),
        "linalg.norm": Job((A,), lambda np, a: np.linalg.norm(a, axis=1)),
        "linalg.solve": Job((definite(), definite()), lambda np, a, b: np.linalg.solve(a, b)),
        "linalg.inv": Job((definite(),), lambda np, a: np.linalg.inv(a)),
        "linalg.slogdet": Job((definite(),), lambda np, a: np.linalg.slogdet(a)[1]),
        "linalg.cholesky": Job((definite(),), lambda np, a: np.linalg.cholesky(symmetric(a))),
        "linalg.eigh": Job((definite(),), lambda np, a: np.linalg.eigh(symmetric(a))[1] ** 2),
        "linalg.svd": Job(
            (definite(),), lambda np, a: np.linalg.svd(a, full_matrices=False)[0] ** 2
        ),
        "linalg.qr": Job((definite(),), lambda np, a: np.linalg.qr(a)[0] ** 2),
    }


def ours(job, seed, compiled=False):
    leaves = [ag.Tensor(x, requires_grad=True) for x in job.inputs]
    seed = ag.Tensor(seed)

    def differentiate():
        for leaf in leaves:
            leaf.grad = None
        out = job.run(np, *leaves)
        out.backward(seed)
        return out  # or the compiler could drop the forward pass

    run = ag.compile(differentiate) if compiled else differentiate

    def step():
        run()
        return [leaf.grad.numpy() for leaf in leaves]

    return step


def pytorch(job, seed):
    leaves = [torch.tensor(x, requires_grad=True) for x in job.inputs]
    seed = torch.tensor(seed)

    def step():
        for leaf in leaves:
            leaf.grad = None
        (job.run_torch(*leaves) if job.run_torch else job.run(torch, *leaves)).backward(seed)
        return [leaf.grad.numpy() for leaf in leaves]

    return step


def hips(job, seed):
    make_vjp = autograd.make_vjp(lambda inputs: job.run(anp, *inputs))
    return lambda: make_vjp(job.inputs)[0](seed)


def require_agreement(name, found, expected):
    for mine, theirs in zip(found, expected, strict=True):
        margin = 1e-3 * np.sqrt(np.mean(np.square(abs(theirs))))
        np.testing.assert_allclose(mine, theirs, rtol=1e-3, atol=margin, err_msg=name)


def checked_steps(name, job):
    """The seed, and a step for us and for each peer that gets the same gradients."""
    out = np.asarray(job.run(np, *job.inputs))
    seed = np.random.default_rng(1).standard_normal(out.shape).astype(out.dtype)
    steps = [library(job, seed) for library in (ours, pytorch, hips)]
    expected = steps[1]()
    require_agreement(name, steps[0](), expected)
    try:
        require_agreement(name, steps[2](), expected)
    except (NotImplementedError, TypeError, AssertionError):
        steps.pop()  # HIPS autograd lacks this op, or gets another gradient.
    return seed, steps


def compare(name, job):
    _, steps = checked_steps(name, job)
    mine, *peers = map(median_ms, steps)
    cells = [f"{ms:.2f}" for ms in (mine, *peers)] + ["n/a"] * (3 - len(steps))
    print(f"| {name} | {' | '.join(cells)} | {mine / min(peers):.2f} |", flush=True)


def index_loop(length):
    job = Job((np.linspace(0, 1, length),), lambda np, x: sum(x[i] * x[i] for i in range(len(x))))
    steps = [library(job, np.float64(1)) for library in (ours, pytorch, hips)]
    require_agreement("x[i] loop", steps[0](), [2 * job.inputs[0]])
    steps = steps if length <= 4000 else steps[:1]
    cells = [f"{1e3 * median_ms(step) / length:.1f}" for step in steps]
    print(f"| {length:,} | {' | '.join(cells + ['not run'] * (3 - len(steps)))} |", flush=True)


def main(words):
    print("| ms, forward and backward | autograd_nn | PyTorch | HIPS autograd | ratio |")
    print("| --- | --- | --- | --- | --- |")
    for name, job in jobs().items():
        if not words or any(word in name for word in words):
            compare(name, job)
    if not words or "loop" in words:
        print("\n| x[i] loop: µs for each i, at length | autograd_nn | PyTorch | HIPS autograd |")
        print("| --- | --- | --- | --- |")
        for length in (1000, 4000, 16000, 64000):
            index_loop(length)


if __name__ == "__main__":
    main(sys.argv[1:])
