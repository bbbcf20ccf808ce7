"""Pooling to a given size."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autograd_nn.core import ShapeError, Tensor
from autograd_nn.nn.arguments import as_input, pair
from autograd_nn.nn.functional.pooling import avg_pool2d
from autograd_nn.protocols import Array, ArrayLike


def adaptive_avg_pool2d(input: ArrayLike, output_size: int | Sequence[int | None]) -> Tensor:
    """Average (N, C, H, W) images to `output_size`: a number or a pair, where None keeps a side.

    Of n outputs along a side of length H, the i-th covers floor(i H / n) to ceil((i + 1) H / n).
    """
    x = as_input(input)
    if x.ndim not in (3, 4) or 0 in x.shape[-2:]:
        raise ShapeError(
            f"AdaptiveAvgPool2d got input of shape {x.shape}; it needs (N, C, H, W) or (C, H, W)."
        )
    height, width = image = x.shape[-2:]
    if isinstance(output_size, tuple | list) and len(output_size) == 2:
        output_size = [old if n is None else n for n, old in zip(output_size, image, strict=True)]
    rows, columns = pair("output_size", output_size)
    if rows == columns == 1:
        return x.mean((-2, -1), keepdims=True)
    if height % rows == width % columns == 0:
        return avg_pool2d(x, (height // rows, width // columns))
    return _averages(_averages(x, columns).mT, rows).mT


def _averages(x: Tensor, count: int) -> Array:
    """`count` means along the last axis, whose windows differ in length and may overlap."""
    length = x.shape[-1]
    bounds = [(i * length // count, -(-(i + 1) * length // count)) for i in range(count)]
    return np.stack([x[..., start:stop].mean(-1) for start, stop in bounds], -1)
