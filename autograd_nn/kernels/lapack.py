"""LU factors, which NumPy does not hand out, from SciPy's LAPACK: at once, and in plans.

Like NumPy, this works in float64. Matrices lie column by column, and the pivots of each are a row
of int32 that counts from 1.
"""

from __future__ import annotations

import math
import sys
from functools import partial
from typing import Any

import numpy as np

from autograd_nn.kernels import loops
from autograd_nn.kernels.fusing.steps import Emit, Output
from autograd_nn.kernels.fusing.symbols import Symbol, Untraceable
from autograd_nn.kernels.loading import LOADING
from autograd_nn.kernels.schedule import Schedule
from autograd_nn.kernels.sizes import Kernel

_MOST_MATRICES = 256  # of a stack in a plan, where each has a call of its own
# Rows. LAPACK wakes its threads for any substitution, and they would have to wait for ours.
_MOST_FOR_OUR_LOOP = 96


def factor(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.linalg.lapack import dgetrf

    factors, pivots = _by_columns(a), np.empty((*a.shape[:-2], 1, a.shape[-1]), np.int32)
    for i in np.ndindex(a.shape[:-2]):
        factors[i], pivots[i], _ = dgetrf(factors[i], overwrite_a=True)
    return factors, pivots + 1


def solve(
    a: np.ndarray, b: np.ndarray, factors: np.ndarray, pivots: np.ndarray, transposed: bool
) -> np.ndarray:
    """x with `a @ x = b`, or `a.mT @ x = b`. Of `a` it needs only the factors and the dtype."""
    from scipy.linalg.lapack import dgetrs

    dtype, (b, factors, pivots) = np.result_type(a.dtype, b.dtype), _alike(a, b, factors, pivots)
    # LAPACK trusts the pivots, and the compiler finds an op's shape by running it on zeros.
    x, rows = _by_columns(b), np.clip(pivots - 1, 0, b.shape[-2] - 1)
    for i in np.ndindex(x.shape[:-2]):
        x[i], _ = dgetrs(factors[i], rows[i][0], x[i], trans=transposed, overwrite_b=True)
    return x.astype(dtype, copy=False)


def _by_columns(a: np.ndarray) -> np.ndarray:
    return np.array(a.mT, np.float64, order="C").mT


def _alike(a: Any, *others: Any) -> list[Any]:
    """The `others`, in stacks of the shape that they and `a` broadcast to."""
    stack = np.broadcast_shapes(*[x.shape[:-2] for x in (a, *others)])
    return [np.broadcast_to(x, stack + x.shape[-2:]) if stack else x for x in others]


def _factor(a: Symbol) -> tuple[Symbol, Symbol]:
    factors = _emitted(_emit_factor, [a])
    return factors, a.graph.add(Output(1), [factors], (*a.shape[:-2], 1, a.shape[-1]), np.int32)


def _solve(a: Symbol, b: Symbol, factors: Symbol, pivots: Symbol, transposed: bool) -> Symbol:
    x = _emitted(_emit_solve, _alike(a, b, factors, pivots), transposed=transposed)
    return x.astype(np.result_type(a.dtype, b.dtype))


def _emitted(emitter: Any, inputs: list[Symbol], **settings: object) -> Symbol:
    first = inputs[0]
    if math.prod(first.shape[:-2]) > _MOST_MATRICES:
        raise Untraceable("the stack is high")
    return first.graph.add(Emit(emitter, settings), inputs, first.shape, np.float64)


def _emit_factor(schedule: Schedule, a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    factors, n = _copied_by_columns(schedule, a), a.shape[-1]
    pivots = schedule.temporary((*a.shape[:-2], 1, n), np.int32)
    _call_for_each(schedule, "dgetrf", n, n, factors, n, pivots)
    return factors, pivots


def _emit_solve(
    schedule: Schedule, b: np.ndarray, factors: np.ndarray, pivots: np.ndarray, transposed: bool
) -> np.ndarray:
    n, columns = b.shape[-2:]
    if n > 1 and factors.strides[-2:] != (8, 8 * n):
        factors = _copied_by_columns(schedule, factors)
    if n > 1 and pivots.strides[-1] != pivots.itemsize:
        pivots = loops.copied(schedule, pivots)
    if n <= _MOST_FOR_OUR_LOOP:
        return _emit_substitutions(schedule, b, factors, pivots, transposed)
    x, letter = _copied_by_columns(schedule, b), b"T" if transposed else b"N"
    _call_for_each(schedule, "dgetrs", letter, n, columns, factors, n, pivots, x, n)
    return x


def _emit_substitutions(
    schedule: Schedule, b: np.ndarray, factors: np.ndarray, pivots: np.ndarray, transposed: bool
) -> np.ndarray:
    """With its rows swapped, a = L @ U. An upper triangle is a lower one, read from the end."""
    with LOADING:
        from autograd_nn.kernels.native.factors import substitute, swap_rows

    out = loops.copied(schedule, b, dtype=np.float64)
    for _ in schedule.split(1, 0):
        for i in np.ndindex(b.shape[:-2]):
            x, lu = out[i], factors[i].T if transposed else factors[i]
            swap = partial(schedule.call, swap_rows("float64", transposed), x, pivots[i], *x.shape)
            if not transposed:
                swap()
            for triangle, rows, divides in (
                (lu, x, transposed),
                (lu[::-1, ::-1], x[::-1], not transposed),
            ):
                steps = *triangle.strides, rows.strides[0]
                schedule.call(substitute("float64", divides), triangle, rows, *x.shape, *steps)
            if transposed:
                swap()
    return out


def _copied_by_columns(schedule: Schedule, a: np.ndarray) -> np.ndarray:
    return loops.copied(schedule, a, (*range(a.ndim - 2), a.ndim - 1, a.ndim - 2), np.float64)


def _call_for_each(schedule: Schedule, name: str, *arguments: np.ndarray | int | bytes) -> None:
    """Call a routine for each matrix of the stacks. Its status, which comes last, is not read."""
    with LOADING:
        from numba.extending import get_cython_function_address

        from autograd_nn.kernels.native.factors import call_by_reference

        routine = get_cython_function_address("scipy.linalg.cython_lapack", name)
    kernel = call_by_reference("float64", len(arguments) + 1)
    stack = next(x.shape[:-2] for x in arguments if isinstance(x, np.ndarray))
    status = schedule.temporary((), np.int32)

    def reference(x: np.ndarray | int | bytes, i: tuple[int, ...]) -> np.ndarray:
        if isinstance(x, np.ndarray):
            return x[i]
        return schedule.constant(np.array([x], "S1" if isinstance(x, bytes) else np.int32))

    for _ in schedule.split(1, 0):
        for i in np.ndindex(stack):
            schedule.call(kernel, routine, *[reference(x, i) for x in arguments], status)


# Outside a plan there is no Python to be spared.
FACTOR, SOLVE = Kernel(_factor, sys.maxsize), Kernel(_solve, sys.maxsize)
