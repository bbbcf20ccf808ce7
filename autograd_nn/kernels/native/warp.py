"""The loop that resamples each image of a batch under its own affine map."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import carray

from autograd_nn.kernels.native.jit import compile_function

REAL: Any = None  # The pixels' type and the way of sampling are fixed when the loop is compiled.
BILINEAR = True


@cache
def warp_loop(dtype: np.dtype, bilinear: bool) -> Callable[..., int]:
    signature = "void(voidptr, voidptr, voidptr, voidptr, intp, intp, intp, intp, intp, intp)"
    variant = (dtype.name, bilinear)
    return compile_function(_warp, signature, variant, REAL=dtype.type, BILINEAR=bilinear).ctypes


def _warp(
    images_at: int,
    maps_at: int,
    frame_at: int,
    out_at: int,
    count: int,
    channels: int,
    height: int,
    width: int,
    out_height: int,
    out_width: int,
) -> None:
    """`frame` has room for one plane with a border of the fill value: one pixel before it and two
    after. Positions are clamped to that border, so no pixel needs a test of its own."""
    pitch, area = width + 3, out_height * out_width
    images = carray(images_at, (count, channels, height, width), REAL)
    maps = carray(maps_at, (count, 2, 3), np.float64)
    frame = carray(frame_at, (height + 3) * pitch, REAL)
    out = carray(out_at, (count, channels, area), REAL)
    # Flat arrays give loops that are long enough to vectorise, even for small images.
    rows, columns = np.divmod(np.arange(area).astype(np.float64), out_width)
    corner, down, right = np.empty(area, np.uintp), np.empty(area, REAL), np.empty(area, REAL)
    origin = 1.0 if BILINEAR else 1.5  # The half turns rounding down into rounding to nearest.

    for n in range(count):
        (yy, yx, y0), (xy, xx, x0) = maps[n, 0], maps[n, 1]
        for p in range(area):
            y = min(max(yy * rows[p] + yx * columns[p] + (y0 + origin), 0.0), height + 1.0)
            x = min(max(xy * rows[p] + xx * columns[p] + (x0 + origin), 0.0), width + 1.0)
            top, left = np.floor(y), np.floor(x)
            corner[p], down[p], right[p] = top * pitch + left, y - top, x - left
        for c in range(channels):
            for i in range(height):
                line = frame[(i + 1) * pitch + 1 :]
                for j in range(width):
                    line[j] = images[n, c, i, j]
            plane, beside, below, across = out[n, c], frame[1:], frame[pitch:], frame[pitch + 1 :]
            for p in range(area):
                at = corner[p]
                if BILINEAR:
                    upper = frame[at] + right[p] * (beside[at] - frame[at])
                    lower = below[at] + right[p] * (across[at] - below[at])
                    plane[p] = upper + down[p] * (lower - upper)
                else:
                    plane[p] = frame[at]
