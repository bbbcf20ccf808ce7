"""Convolution and its two gradients, for (N, C, H, W) images and (F, C / groups, kh, kw) filters.

Each is defined by im2col and a matrix product. `direct_convolution` has their kernels.
"""

from __future__ import annotations

from numpy import ndarray

from autograd_nn.kernels.precision import matmul
from autograd_nn.kernels.windows import Pair, Window, fold, unfold


def convolve(
    x: ndarray, weight: ndarray, bias: ndarray | None = None, *, window: Window, groups: int
) -> ndarray:
    rows, columns = window.grid(x.shape[2:])
    product = matmul(_columns(x, window, groups), _filters(weight, groups).mT)
    out = product.reshape(groups, len(x), rows, columns, len(weight) // groups)
    out = out.transpose(1, 0, 4, 2, 3).reshape(len(x), len(weight), rows, columns)
    return out if bias is None else out + bias[:, None, None]


def input_gradient(
    g: ndarray, weight: ndarray, *, window: Window, groups: int, image: Pair
) -> ndarray:
    """The transpose of `convolve` in its images, which had the height and width `image`."""
    count, _, rows, columns = g.shape
    product = matmul(_pixels(g, groups), _filters(weight, groups))
    windows = product.reshape(groups, count, rows, columns, *weight.shape[1:])
    windows = windows.transpose(1, 0, 4, 2, 3, 5, 6)
    shape = (count, groups * weight.shape[1], rows, columns, *window.size)
    return fold(windows.reshape(shape), window, image)


def weight_gradient(x: ndarray, g: ndarray, *, window: Window, groups: int) -> ndarray:
    """The transpose of `convolve` in its filters."""
    shape = (g.shape[1], x.shape[1] // groups, *window.size)
    return matmul(_pixels(g, groups).mT, _columns(x, window, groups)).reshape(shape)


def _columns(x: ndarray, window: Window, groups: int) -> ndarray:
    """im2col: (groups, a row for each window, the window's values in that group's channels)."""
    windows = unfold(x, window)
    count, channels, rows, columns, kh, kw = windows.shape
    windows = windows.reshape(count, groups, channels // groups, rows, columns, kh, kw)
    shape = (groups, count * rows * columns, channels // groups * kh * kw)
    return windows.transpose(1, 0, 3, 4, 2, 5, 6).reshape(shape)


def _filters(weight: ndarray, groups: int) -> ndarray:
    return weight.reshape(groups, len(weight) // groups, -1)


def _pixels(g: ndarray, groups: int) -> ndarray:
    """(groups, a row for each output pixel, that group's channels)."""
    count, filters, rows, columns = g.shape
    split = g.reshape(count, groups, filters // groups, rows * columns).transpose(1, 0, 3, 2)
    return split.reshape(groups, count * rows * columns, filters // groups)
