"""Pooling layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autograd_nn.core import Tensor
from autograd_nn.nn import functional as F
from autograd_nn.nn.arguments import Sizes
from autograd_nn.nn.functional.convolution_forms import along_width
from autograd_nn.nn.functional.pooling import pooling_window
from autograd_nn.nn.module import Module
from autograd_nn.protocols import ArrayLike


class _Pool(Module):
    _axes = 2  # that the window slides along

    def __init__(
        self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, ceil_mode: bool
    ) -> None:
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding
        self.ceil_mode = ceil_mode
        settings = kernel_size, self.stride, padding, 1
        pooling_window(*(settings if self._axes == 2 else along_width(*settings)))

    def extra_repr(self) -> str:
        stride = f", stride={self.stride}" * (self.stride != self.kernel_size)
        return f"{self.kernel_size}{stride}" + f", padding={self.padding}" * bool(self.padding)


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        if return_indices:
            raise ValueError(f"{type(self).__name__} gives only maxima, so no return_indices=True.")
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation = dilation


class MaxPool1d(_MaxPool):
    """Each window's maximum along (N, C, L) sequences. The stride defaults to the window's size.

    >>> MaxPool1d(2)([[1.0, 3.0, 2.0, 0.0]]).tolist()
    [[3.0, 2.0]]
    """

    _axes = 1

    def forward(self, x: ArrayLike) -> Tensor:
        return F.max_pool1d(
            x, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        )


class MaxPool2d(_MaxPool):
    """Each window's maximum. The stride defaults to the window's size."""

    def forward(self, x: ArrayLike) -> Tensor:
        return F.max_pool2d(
            x, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        )


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad = count_include_pad


class AvgPool1d(_AvgPool):
    """Each window's mean along (N, C, L) sequences. The stride defaults to the window's size.

    >>> AvgPool1d(2)([[1.0, 3.0, 2.0, 0.0]]).tolist()
    [[2.0, 1.0]]
    """

    _axes = 1

    def forward(self, x: ArrayLike) -> Tensor:
        return F.avg_pool1d(
            x, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad
        )


class AvgPool2d(_AvgPool):
    """Each window's mean. The stride defaults to the window's size."""

    def forward(self, x: ArrayLike) -> Tensor:
        return F.avg_pool2d(
            x, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad
        )


class _AdaptivePool(Module):
    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        self.output_size: Any = output_size

    def extra_repr(self) -> str:
        return str(self.output_size)


class AdaptiveMaxPool1d(_AdaptivePool):
    """The maxima of `output_size` windows that cover (N, C, L) sequences of any length.

    >>> AdaptiveMaxPool1d(1)([[1.0, 3.0, 2.0]]).tolist()
    [[3.0]]
    """

    def forward(self, x: ArrayLike) -> Tensor:
        return F.adaptive_max_pool1d(x, self.output_size)


class AdaptiveAvgPool1d(_AdaptivePool):
    """Average (N, C, L) sequences of any length to `output_size`.

    >>> AdaptiveAvgPool1d(1)([[1.0, 3.0, 2.0]]).tolist()
    [[2.0]]
    """

    def forward(self, x: ArrayLike) -> Tensor:
        return F.adaptive_avg_pool1d(x, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    """Average images of any size to `output_size`. With 1 it is global average pooling."""

    def forward(self, x: ArrayLike) -> Tensor:
        return F.adaptive_avg_pool2d(x, self.output_size)
