"""NumPy's everyday operations as native loops, for arrays that are too large for one core's cache.

Each function takes any input, and leaves to NumPy what is small or has no loop.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from autograd_nn.kernels import loops
from autograd_nn.kernels.elementwise import emit_formula
from autograd_nn.kernels.formula import FIXED_EXPONENTS, Formula, read_formula
from autograd_nn.kernels.loops import FLOATS
from autograd_nn.kernels.program import launch
from autograd_nn.kernels.schedule import Schedule

HUGE = 1 << 16  # elements
_INPUT = object()


def is_huge(x: Any) -> bool:
    return type(x) is np.ndarray and x.size >= HUGE and x.dtype in FLOATS


def elementwise(function: Callable[..., Any], *values: Any) -> Any:
    """`function(*values)`, for an op's forward function or one of its rules."""
    for leader in values:
        if is_huge(leader):
            break
    else:
        return function(*values)
    dtype = leader.dtype
    arrays, pattern = [], []
    for value in values:
        # Zeros are always inputs, as the cache could not tell 0.0 from -0.0.
        if type(value) in (int, float) and not (value and value in FIXED_EXPONENTS):
            value = dtype.type(value)
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype not in (dtype, bool) or not value.size:
                return function(*values)
            arrays.append(value)
            value = _INPUT
        # Anything else is a number that may be an exponent, or the outline of an unread array.
        pattern.append(value if value is _INPUT or type(value) in (int, float) else None)
    found = _formula(function, tuple(pattern), dtype)
    # A loop raises no floating-point errors, so it stands aside if the caller wants them.
    if found is None or "raise" in np.geterr().values():
        return function(*values)
    formula, used = found
    arrays = [arrays[i] for i in used]
    return launch(emit_formula, *arrays, formula=formula, dtype=dtype)


@lru_cache(maxsize=512)
def _formula(function: Any, pattern: tuple[Any, ...], dtype: np.dtype) -> Any:
    """The function's formula and the inputs that it reads, or None if a loop would not help."""

    def on_terms(*terms: Any) -> Any:
        given = iter(terms)
        return function(*[next(given) if item is _INPUT else item for item in pattern])

    try:
        steps, results = read_formula(on_terms, pattern.count(_INPUT), dtype)
    except Exception:  # Code that was written for arrays can fail on terms in any way.
        return None
    if steps[results[0]][0] in ("input", "constant"):
        return None
    read = {k for name, *args in steps if name not in ("input", "constant") for k in args}
    used = [step[1] for k, step in enumerate(steps) if step[0] == "input" and k in read]
    renumbered = [
        step if step[0] != "input" else ("input", used.index(step[1])) if k in read else steps[0]
        for k, step in enumerate(steps)
    ]
    return Formula(tuple(renumbered), results), used


def reduction(ufunc: np.ufunc, mode: str) -> Callable[..., Any]:
    def reduce(x: Any, axis: tuple[int, ...] | None, keepdims: bool) -> Any:
        if not is_huge(x) or mode not in loops.REDUCTIONS:
            return ufunc.reduce(x, axis, keepdims=keepdims)
        axis = tuple(range(x.ndim)) if axis is None else axis
        out = launch(emit_formula, x, formula=loops.identity, axis=axis, mode=mode)
        return out if keepdims else out.squeeze(axis)[()]

    return reduce


def reshape(x: Any, shape: Any) -> Any:
    """Flattening images whose channels lie last has to move every element."""
    if is_huge(x) and x.ndim == 4 and x.strides[1] == x.itemsize and min(x.shape[1:]) > 1:
        into_rows = type(shape) is tuple and len(shape) == 2 and shape[0] == len(x)
        x = launch(loops.copied, x) if into_rows else x
    return x.reshape(shape)


def with_fast_scatter(general: Callable[..., Any]) -> Callable[..., Any]:
    """`general` adds pieces into zeros at any indices. NumPy is slow at adding whole rows."""

    def scatter_add(*pieces: Any, indices: list[Any], shape: tuple[int, ...]) -> Any:
        piece, rows = pieces[0], indices[0]
        by_rows = type(rows) is np.ndarray and rows.dtype == np.int64 and len(pieces) == 1
        if not (by_rows and piece.size >= HUGE // 8 and piece.dtype in FLOATS):
            return general(*pieces, indices=indices, shape=shape)
        flat = np.ascontiguousarray(piece).reshape(rows.size, math.prod(shape[1:]))
        return launch(_emit_add_rows, flat, rows.ravel(), length=shape[0]).reshape(shape)

    return scatter_add


def _emit_add_rows(schedule: Schedule, piece: np.ndarray, rows: np.ndarray, length: int) -> Any:
    from autograd_nn.kernels.native.scalar import add_rows

    out = schedule.temporary((length, piece.shape[1]), piece.dtype)
    loops.clear(schedule, out)
    # Each task owns some of the output's rows, so a row that is named twice is added to in order.
    tasks = min(schedule.task_count(piece.size / 8), schedule.threads) if out.shape[1] > 8 else 1
    for part in schedule.blocks(length, math.ceil(length / tasks), tasks):
        kernel = add_rows(piece.dtype.name)
        schedule.call(kernel, piece, rows, out, *piece.shape, length, part.start, part.stop)
    return out


def scan(ufunc: np.ufunc) -> Callable[..., Any]:
    def accumulate(x: Any, axis: int) -> Any:
        if ufunc in (np.add, np.multiply) and is_huge(x) and x.ndim <= 2 and x.flags.aligned:
            rows = np.atleast_2d(x if axis == x.ndim - 1 else x.T)
            if abs(rows.strides[1]) == x.itemsize:
                out = launch(_emit_scan, rows, multiplies=ufunc is np.multiply)
                return out.reshape(x.shape) if axis == x.ndim - 1 else out.T
        return ufunc.accumulate(x, axis)

    return accumulate


def _emit_scan(schedule: Schedule, x: np.ndarray, multiplies: bool) -> np.ndarray:
    from autograd_nn.kernels.native.scalar import scan_rows

    out = schedule.temporary(x.shape, x.dtype)
    for part in schedule.split(len(x), x.size):
        kernel = scan_rows(x.dtype.name, multiplies)
        schedule.call(kernel, x[part], out[part], *x[part].shape, *x.strides)
    return out
