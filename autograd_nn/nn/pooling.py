"""Pooling layers."""

from __future__ import annotations

from collections.abc import Sequence

from autograd_nn.core import Tensor
from autograd_nn.nn import functional as F
from autograd_nn.nn.arguments import Sizes
from autograd_nn.nn.functional.pooling import pooling_window
from autograd_nn.nn.module import Module
from autograd_nn.protocols import ArrayLike


class _Pool2d(Module):
    def __init__(
        self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, ceil_mode: bool
    ) -> None:
        pooling_window(kernel_size, stride, padding)
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding
        self.ceil_mode = ceil_mode

    def extra_repr(self) -> str:
        stride = f", stride={self.stride}" * (self.stride != self.kernel_size)
        return f"{self.kernel_size}{stride}" + f", padding={self.padding}" * bool(self.padding)


class MaxPool2d(_Pool2d):
    """Each window's maximum. The stride defaults to the window's size."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation = dilation

    def forward(self, x: ArrayLike) -> Tensor:
        return F.max_pool2d(
            x, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        )


class AvgPool2d(_Pool2d):
    """Each window's mean. The stride defaults to the window's size."""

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

    def forward(self, x: ArrayLike) -> Tensor:
        return F.avg_pool2d(
            x, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad
        )


class AdaptiveAvgPool2d(Module):
    """Average images of any size to `output_size`. With 1 it is global average pooling."""

    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        self.output_size = output_size

    def forward(self, x: ArrayLike) -> Tensor:
        return F.adaptive_avg_pool2d(x, self.output_size)

    def extra_repr(self) -> str:
        return str(self.output_size)
