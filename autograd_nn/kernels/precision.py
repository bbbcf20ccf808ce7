"""Keeping the rounding error of a sum in proportion to its terms, however many there are.

A running sum of n terms can be off by n roundings, and in float32 it stops growing at 2**24 ones.
So no running sum takes more than `LONGEST_SUM` terms: longer ones go in blocks, or in float64.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.kernels.sizes import LARGE_PRODUCT, handles_float_errors

LONGEST_SUM = 512


def sum_dtype(dtype: np.dtype, terms: int) -> np.dtype:
    """The dtype for a running sum of so many terms."""
    if dtype.kind != "f" or dtype.itemsize > 4:
        return dtype
    return np.dtype(np.float64 if terms > LONGEST_SUM else np.float32)


def matmul(a: Any, b: Any) -> Any:
    """`np.matmul`. BLAS keeps running sums too, so long float32 ones are split into blocks."""
    if not (type(a) is type(b) is np.ndarray and a.ndim and b.ndim):
        return np.matmul(a, b)
    # BLAS cannot read a broadcast matrix, such as the gradient that a sum sends back.
    a = a.copy() if 0 in a.strides[-2:] else a
    b = b.copy() if 0 in b.strides[-2:] else b
    multiply = _matmul_in_blocks if a.shape[-1] > 2 * LONGEST_SUM else np.matmul
    # NumPy sees only the errors of the calling thread, and BLAS shares out large products.
    if a.size * b.size >= LARGE_PRODUCT and handles_float_errors():
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1, "blas"):
            return multiply(a, b)
    return multiply(a, b)


def _matmul_in_blocks(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    depth = a.shape[-1]
    if np.result_type(a, b) != np.float32 or b.shape[-min(b.ndim, 2)] != depth:
        return np.matmul(a, b)
    left, right = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
    # The second bound keeps the stack no larger than the factors.
    size = max(LONGEST_SUM, min(left.shape[-2], right.shape[-1]))
    count = depth // size
    stop = count * size
    lefts = left[..., :stop].reshape(*left.shape[:-1], count, size).swapaxes(-2, -3)
    rights = right[..., :stop, :].reshape(*right.shape[:-2], count, size, right.shape[-1])
    total = (lefts @ rights).sum(-3, np.float64) + left[..., stop:] @ right[..., stop:, :]
    added = (-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1)
    return total.astype(np.float32).squeeze(added)[()]
