"""Affine resampling of a batch of images."""

from __future__ import annotations

import numpy as np


def warp(
    images: np.ndarray, maps: np.ndarray, size: tuple[int, int], bilinear: bool, fill: float = 0
) -> np.ndarray:
    """out[n, c, i, j] = images[n, c] at the position maps[n] @ (i, j, 1), or `fill` outside it.

    images: (N, C, H, W), maps: (N, 2, 3), result: (N, C, *size) in the images' dtype. A position
    between pixels takes the nearest one, or with `bilinear` a blend of the four around it.
    """
    from autograd_nn.kernels.native.warp import warp_loop

    count, channels, height, width = images.shape
    # The loop checks no bounds, and a NaN would slip through its clamp.
    if maps.shape != (count, 2, 3) or not np.abs(maps).max(initial=0) < 1e100:
        raise ValueError(f"Expected finite maps of shape {(count, 2, 3)}, but got {maps!r}.")
    real = np.dtype(np.float32 if np.can_cast(images.dtype, np.float32) else np.float64)
    arrays = (
        np.ascontiguousarray(images, real),
        np.ascontiguousarray(maps, np.float64),
        np.full((height + 3, width + 3), fill, real),
        out := np.empty((count, channels, *size), real),
    )
    warp_loop(real, bilinear)(*[array.ctypes.data for array in arrays], *images.shape, *size)
    if images.dtype.kind != "f":
        np.rint(out, out=out)
    return out.astype(images.dtype, copy=False)
