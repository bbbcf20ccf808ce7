"""Convolution and its two gradients, for (N, C, H, W) images and (F, C / groups, kh, kw) filters.

Each is defined by im2col and a matrix product. Large work goes to `direct_convolution`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.kernels import direct_convolution as direct
from autograd_nn.kernels.bulk import numpy_matmul
from autograd_nn.kernels.precision import half_in_single
from autograd_nn.kernels.program import launch
from autograd_nn.kernels.sizes import FLOATS, LARGE_CONVOLUTION, goes_native
from autograd_nn.kernels.windows import Pair, Window, fold, unfold


@half_in_single
def convolve(x: Any, weight: Any, bias: Any = None, *, window: Window, groups: int) -> Any:
    rows, columns = window.grid(x.shape[2:])
    if _is_large(len(x) * rows * columns * weight.size, x, weight, bias):
        return launch(direct.convolve, x, weight, bias, window=window, groups=groups)
    product = numpy_matmul(_columns(x, window, groups), _filters(weight, groups).mT)
    out = product.reshape(groups, len(x), rows, columns, len(weight) // groups)
    out = out.transpose(1, 0, 4, 2, 3).reshape(len(x), len(weight), rows, columns)
    return out if bias is None else out + bias[:, None, None]


@half_in_single
def input_gradient(g: Any, weight: Any, *, window: Window, groups: int, image: Pair) -> Any:
    """The transpose of `convolve` in its images, which had the height and width `image`."""
    count, _, rows, columns = g.shape
    if _is_large(count * rows * columns * weight.size, g, weight):
        out = launch(direct.input_gradient, g, weight, window=window, groups=groups, image=image)
        if out is not None:
            return out
    product = numpy_matmul(_pixels(g, groups), _filters(weight, groups))
    windows = product.reshape(groups, count, rows, columns, *weight.shape[1:])
    windows = windows.transpose(1, 0, 4, 2, 3, 5, 6)
    shape = (count, groups * weight.shape[1], rows, columns, *window.size)
    return fold(windows.reshape(shape), window, image)


@half_in_single
def weight_gradient(x: Any, g: Any, *, window: Window, groups: int) -> Any:
    """The transpose of `convolve` in its filters."""
    shape = (g.shape[1], x.shape[1] // groups, *window.size)
    if _is_large(g.size * shape[1] * shape[2] * shape[3], x, g):
        return launch(direct.weight_gradient, x, g, window=window, groups=groups)
    return numpy_matmul(_pixels(g, groups).mT, _columns(x, window, groups)).reshape(shape)


def _is_large(work: int, first: Any, *others: Any) -> bool:
    alike = all(other is None or other.dtype == first.dtype for other in others)
    return goes_native(work, LARGE_CONVOLUTION) and first.dtype in FLOATS and alike


def _columns(x: np.ndarray, window: Window, groups: int) -> np.ndarray:
    """im2col: (groups, a row for each window, the window's values in that group's channels)."""
    windows = unfold(x, window)
    count, channels, rows, columns, kh, kw = windows.shape
    windows = windows.reshape(count, groups, channels // groups, rows, columns, kh, kw)
    shape = (groups, count * rows * columns, channels // groups * kh * kw)
    return windows.transpose(1, 0, 3, 4, 2, 5, 6).reshape(shape)


def _filters(weight: np.ndarray, groups: int) -> np.ndarray:
    return weight.reshape(groups, len(weight) // groups, -1)


def _pixels(g: np.ndarray, groups: int) -> np.ndarray:
    """(groups, a row for each output pixel, that group's channels)."""
    count, filters, rows, columns = g.shape
    split = g.reshape(count, groups, filters // groups, rows * columns).transpose(1, 0, 3, 2)
    return split.reshape(groups, count * rows * columns, filters // groups)
