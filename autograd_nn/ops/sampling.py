"""Random draws. As ops, they are made anew for each item under `vmap`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd_nn.core import Form, builtin
from autograd_nn.kernels.sizes import LARGE_ARRAY
from autograd_nn.protocols import Shape
from autograd_nn.random import generator

_FEW, _IN_CACHE = 1 << 11, 1 << 15  # elements


def _draw_kept(*, shape: Shape, p: float) -> np.ndarray:
    """True with probability 1 - p."""
    rng, size = generator(), math.prod(shape)
    if size < LARGE_ARRAY:
        return rng.random(shape, np.float32) >= p
    # A uniform number's first byte settles how it compares with p, but for one time in 256.
    words = rng.integers(2**64, size=math.ceil(size / 8), dtype=np.uint64)
    digits = words.astype("<u8", copy=False).view(np.uint8)[:size]
    first = min(int(p * 256), 255)
    kept = digits >= first
    if rest := float(p) * 256 - first:
        ties = np.flatnonzero(digits == first)
        kept[ties] = rng.random(len(ties)) >= rest
    return kept.reshape(shape)


def _draw_uniform(*, shape: Shape, dtype: np.dtype) -> np.ndarray:
    if dtype == np.float16:  # Rounding a wider number could give 1.
        return (generator().integers(2**11, size=shape, dtype=np.uint16) / 2**11).astype(dtype)
    return generator().random(shape, _drawn_as(dtype)).astype(dtype, copy=False)


def _draw_normal(*, shape: Shape, dtype: np.dtype) -> np.ndarray:
    rng, size = generator(), math.prod(shape)
    if size < _FEW or dtype.itemsize > 4:
        return rng.standard_normal(shape, _drawn_as(dtype)).astype(dtype, copy=False)
    # Box and Muller's transform has no branch, so it runs on vectors, which the ziggurat cannot.
    samples = np.empty(size + size % 2, np.float32)
    for start in range(0, size, _IN_CACHE):
        x, y = block = samples[start : start + _IN_CACHE].reshape(2, -1)
        words = rng.integers(2**64, size=len(x), dtype=np.uint64)
        block[...] = words.view(np.int32).reshape(2, -1)
        radius, angle = np.sqrt(-2 * np.log((abs(x) + 0.5) * 2.0**-31)), y * (np.pi * 2.0**-31)
        np.multiply(radius, np.cos(angle), out=x)
        np.multiply(radius, np.sin(angle), out=y)
    return samples[:size].reshape(shape).astype(dtype, copy=False)


def _drawn_as(dtype: np.dtype) -> Any:
    return np.float64 if dtype.itemsize > 4 else np.float32


def _draw_permutations(*, shape: Shape) -> np.ndarray:
    """One along each row."""
    rows = np.empty(shape, np.int64)
    rows[...] = np.arange(shape[-1])
    return generator().permuted(rows, axis=-1, out=rows)


bernoulli = builtin("bernoulli", _draw_kept, form=Form.RANDOM)
uniform = builtin("uniform", _draw_uniform, form=Form.RANDOM)
standard_normal = builtin("standard_normal", _draw_normal, form=Form.RANDOM)
integers = builtin(
    "integers",
    lambda *, shape, low, high, dtype: generator().integers(low, high, shape, dtype),
    form=Form.RANDOM,
)
permutation = builtin("permutation", _draw_permutations, form=Form.RANDOM)
