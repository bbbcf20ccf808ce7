"""scipy.fft on all threads, with large transforms laid out so that they suit the cache."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from autograd_nn.kernels.pool import thread_count
from autograd_nn.kernels.sizes import HUGE_ARRAY, goes_native
from autograd_nn.protocols import Shape

_SHORTEST_FACTOR = 64


def transform(name: str, x: np.ndarray, s: Shape, axis: Shape, norm: str | None) -> np.ndarray:
    """`scipy.fft.{name}n`, for an input that fits the lengths `s`."""
    import scipy.fft

    is_large = goes_native(x.size, HUGE_ARRAY)
    workers = thread_count() if is_large else 1
    run = partial(getattr(scipy.fft, f"{name}n"), norm=norm, workers=workers)
    if is_large and name in ("fft", "ifft") and x.dtype.char in "FD":
        if s == (x.size,) and (height := _factor_near_root(x.size)) >= _SHORTEST_FACTOR:
            sign = -1 if name == "fft" else 1
            return _in_four_steps(run, x.reshape(height, -1), sign).reshape(x.shape)
        if axis != (x.ndim - 1,) and x.shape[-1] * x.itemsize % 1024 == 0:
            return run(_staggered(x), axes=axis, overwrite_x=True).copy()
    return run(x, s, axis)


def _staggered(x: np.ndarray) -> np.ndarray:
    """A copy with gaps. Rows that lie a power of two apart compete for the same cache lines."""
    copy = np.empty((*x.shape[:-1], x.shape[-1] + 8), x.dtype)[..., :-8]
    copy[...] = x
    return copy


def _in_four_steps(run: Callable[..., np.ndarray], x: np.ndarray, sign: int) -> np.ndarray:
    """One long transform as many short ones, which can share vector lanes and threads.

    Bailey's steps are the columns, a phase for each element, the rows, and a transposition.
    """
    x = run(_staggered(x), axes=0, overwrite_x=True)
    x *= _twiddles(x.shape, x.dtype, sign)
    return run(x, axes=1, overwrite_x=True).T


def _factor_near_root(n: int) -> int:
    return next(k for k in range(math.isqrt(n), 0, -1) if n % k == 0)


@lru_cache(maxsize=4)
def _twiddles(shape: Shape, dtype: np.dtype, sign: int) -> np.ndarray:
    turns = np.outer(*map(np.arange, shape)) / math.prod(shape)
    return np.exp(sign * 2j * np.pi * turns).astype(dtype, copy=False)
