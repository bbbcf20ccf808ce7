"""Images as a matrix of their windows, and back. `unfold` and `fold` are each other's rules."""

from __future__ import annotations

import math

from autograd_nn.core import Form, Op, ShapeError, Tensor, apply, builtin
from autograd_nn.kernels import windows
from autograd_nn.kernels.windows import Window
from autograd_nn.nn.arguments import as_input, pair
from autograd_nn.nn.functional.convolution import Size, check_images, window_for
from autograd_nn.protocols import ArrayLike

# Between the ops, windows are (N, C, kh, kw, rows, columns): copies then run along image rows.
_SWAP = (0, 1, 4, 5, 2, 3)

unfold_op: Op = builtin(
    "unfold",
    lambda x, window: windows.unfold(x, window).transpose(_SWAP).copy(),
    lambda g, out, x, window: fold_op(g, window=window, image=x.shape[2:]),
    form=Form.PER_SAMPLE,
    drops=True,
    reads="shapes",
)
fold_op: Op = builtin(
    "fold",
    lambda patches, window, image: windows.fold(patches.transpose(_SWAP), window, image),
    lambda g, out, patches, window, image: unfold_op(g, window=window),
    form=Form.PER_SAMPLE,
    drops=True,
    reads="shapes",
)


def unfold(
    input: ArrayLike,
    kernel_size: Size,
    dilation: Size = 1,
    padding: Size | str = 0,
    stride: Size = 1,
) -> Tensor:
    """(N, C, H, W) images as (N, C * kh * kw, windows), with a column for each window."""
    x = as_input(input)
    if x.ndim == 3:
        return unfold(x[None], kernel_size, dilation, padding, stride)[0]
    window = window_for(kernel_size, stride, padding, dilation)
    check_images("unfold", x.shape, window)
    return apply(unfold_op, x, window=window).reshape(_unfolded(x.shape, window))


def fold(
    input: ArrayLike,
    output_size: Size,
    kernel_size: Size,
    dilation: Size = 1,
    padding: Size | str = 0,
    stride: Size = 1,
) -> Tensor:
    """The transpose of `unfold`: each pixel of the (N, C, *output_size) images sums its copies."""
    x = as_input(input)
    if x.ndim == 2:
        return fold(x[None], output_size, kernel_size, dilation, padding, stride)[0]
    window = window_for(kernel_size, stride, padding, dilation)
    image, area = pair("output_size", output_size), math.prod(window.size)
    check_images("fold", (1, 1, *image), window)
    count = window.grid(image)
    if x.ndim != 3 or x.shape[1] % area or x.shape[2] != math.prod(count):
        raise ShapeError(
            f"fold got input of shape {x.shape}; for images of {image} it needs "
            f"(N, C * {area}, {math.prod(count)})."
        )
    patches = x.reshape(len(x), x.shape[1] // area, *window.size, *count)
    return apply(fold_op, patches, window=window, image=image)


def im2col(
    input: ArrayLike,
    kernel_size: Size,
    *,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
) -> Tensor:
    """(N, C, H, W) images as (N * windows, C * kh * kw), with a row for each window.

    A convolution is then `im2col(x, (kh, kw)) @ weight.reshape(len(weight), -1).T`.

    >>> im2col([[[[1, 2, 3], [4, 5, 6]]]], 2).tolist()
    [[1.0, 2.0, 4.0, 5.0], [2.0, 3.0, 5.0, 6.0]]
    """
    columns = unfold(input, kernel_size, dilation, padding, stride)
    return columns.mT.reshape(-1, columns.shape[-2])


def col2im(
    input: ArrayLike,
    shape: tuple[int, ...],
    kernel_size: Size,
    *,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
) -> Tensor:
    """The transpose of `im2col` for images of `shape`: each pixel gets the sum of its copies."""
    x, shape = as_input(input), tuple(shape)
    window = window_for(kernel_size, stride, padding, dilation)
    check_images("col2im", shape, window)
    images, values, count = _unfolded(shape, window)
    if x.shape != (images * count, values):
        raise ShapeError(
            f"col2im got input of shape {x.shape}; for images of {shape} it needs "
            f"{(images * count, values)}."
        )
    columns = x.reshape(images, count, values).mT
    return fold(columns, shape[2:], kernel_size, dilation, padding, stride)


def _unfolded(shape: tuple[int, ...], window: Window) -> tuple[int, int, int]:
    return shape[0], shape[1] * math.prod(window.size), math.prod(window.grid(shape[2:]))
