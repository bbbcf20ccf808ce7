"""Affine resampling of a batch of images."""

from __future__ import annotations

import numpy as np

from autograd_nn.kernels.loading import LOADING
from autograd_nn.kernels.sizes import goes_native


def warp(
    images: np.ndarray, maps: np.ndarray, size: tuple[int, int], bilinear: bool, fill: float = 0
) -> np.ndarray:
    """out[n, c, i, j] = images[n, c] at the position maps[n] @ (i, j, 1), or `fill` outside it.

    images: (N, C, H, W), maps: (N, 2, 3), result: (N, C, *size) in the images' dtype. A position
    between pixels takes the nearest one, or with `bilinear` a blend of the four around it.
    """
    count = len(images)
    # The loop checks no bounds, and a NaN would slip through its clamp.
    if maps.shape != (count, 2, 3) or not np.abs(maps).max(initial=0) < 1e100:
        raise ValueError(f"Expected finite maps of shape {(count, 2, 3)}, but got {maps!r}.")
    real = np.dtype(np.float32 if np.can_cast(images.dtype, np.float32) else np.float64)
    resample = _native_warp if goes_native() else _scipy_warp
    out = np.empty((*images.shape[:2], *size), real)
    resample(np.ascontiguousarray(images, real), maps, out, bilinear, fill)
    if images.dtype.kind != "f":
        np.rint(out, out=out)
    return out.astype(images.dtype, copy=False)


def _scipy_warp(
    images: np.ndarray, maps: np.ndarray, out: np.ndarray, bilinear: bool, fill: float
) -> None:
    from scipy.ndimage import affine_transform

    for n, c in np.ndindex(images.shape[:2]):
        how = {"order": int(bilinear), "mode": "grid-constant", "cval": fill}
        affine_transform(images[n, c], maps[n], output=out[n, c], **how)


def _native_warp(
    images: np.ndarray, maps: np.ndarray, out: np.ndarray, bilinear: bool, fill: float
) -> None:
    with LOADING:
        from autograd_nn.kernels.native.warp import warp_loop

        resample = warp_loop(out.dtype, bilinear)
    frame = np.full(np.add(images.shape[2:], 3), fill, out.dtype)
    arrays = images, np.ascontiguousarray(maps, np.float64), frame, out
    addresses = [array.ctypes.data for array in arrays]
    resample(*addresses, *images.shape, *out.shape[2:])
