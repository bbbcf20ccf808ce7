"""Convolution layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import le, sub
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn.core import ShapeError, Tensor
from autograd_nn.kernels.direct_convolution import FILTERS_LAST
from autograd_nn.kernels.resampling import PADDING_MODES
from autograd_nn.kernels.windows import Window
from autograd_nn.nn import functional as F
from autograd_nn.nn.arguments import Sizes, as_input, choice, pair, whole_number
from autograd_nn.nn.functional.convolution import window_for
from autograd_nn.nn.functional.convolution_forms import across, along_width, transposed_size
from autograd_nn.nn.functional.resizing import with_copies
from autograd_nn.nn.module import Module
from autograd_nn.nn.parameter import uniform_parameter
from autograd_nn.protocols import ArrayLike, Shape


class _Convolution(Module):
    _axes = 2  # that the filters slide along

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.in_channels = whole_number("in_channels", in_channels)
        self.out_channels = whole_number("out_channels", out_channels)
        self.groups = whole_number("groups", groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups={groups} must divide both {in_channels} and {out_channels} channels."
            )
        self.padding_mode = choice("padding_mode", padding_mode, ("zeros", *PADDING_MODES))
        self.padding = padding
        self.kernel_size, self.stride, _, self.dilation = (
            setting[-self._axes :]
            for setting in self._window(kernel_size, stride, padding, dilation)
        )
        shape = (*self._channel_axes(), *self.kernel_size)
        fan_in = math.prod(shape[1:])
        order = [axis for axis in FILTERS_LAST if axis < len(shape)]
        self.weight = uniform_parameter(shape, fan_in, dtype, order)
        self.bias = uniform_parameter((out_channels,), fan_in, dtype) if bias else None

    def _channel_axes(self) -> tuple[int, int]:
        return self.out_channels, self.in_channels // self.groups

    def _window(self, *settings: Any) -> Window:
        return window_for(*(settings if self._axes == 2 else along_width(*settings)))

    def _arguments(self, x: ArrayLike) -> tuple[Any, ...]:
        """What the functional form takes, once any padding other than zeros has been added."""
        padding = self.padding
        if self.padding_mode != "zeros":
            x = as_input(x, self.weight.dtype)
            window = self._window(self.kernel_size, self.stride, padding, self.dilation)
            x, padding = with_copies(x, window.padding[-self._axes :], self.padding_mode), 0
        return x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups

    def extra_repr(self) -> str:
        defaults = {"stride": 1, "padding": 0, "output_padding": 0, "dilation": 1, "groups": 1}
        settings = [
            f"{name}={getattr(self, name)!r}"
            for name, default in (defaults | {"padding_mode": "zeros"}).items()
            if getattr(self, name, default) not in (default, (default,) * self._axes)
        ]
        settings += ["bias=False"] * (self.bias is None)
        return ", ".join(
            [f"{self.in_channels}, {self.out_channels}, {self.kernel_size}", *settings]
        )


class Conv1d(_Convolution):
    """Filters of shape (out_channels, in_channels / groups, k) on (N, C, L) sequences.

    `padding` is a number, "valid" or "same".
    """

    _axes = 1

    def forward(self, x: ArrayLike) -> Tensor:
        return F.conv1d(*self._arguments(x))


class Conv2d(_Convolution):
    """Filters of shape (out_channels, in_channels / groups, kh, kw) on (N, C, H, W) images.

    `padding` is a number, a pair, "valid" or "same".
    """

    def forward(self, x: ArrayLike) -> Tensor:
        return F.conv2d(*self._arguments(x))


class _Transposed(_Convolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        both = pair if self._axes == 2 else across
        settings = (kernel_size, stride, both("padding", padding, 0)[-self._axes :], dilation)
        transposed_size((1, 1), self._window(*settings), both("output_padding", output_padding, 0))
        super().__init__(in_channels, out_channels, *settings, groups, bias, dtype=dtype)
        self.output_padding = output_padding

    def _channel_axes(self) -> tuple[int, int]:
        return self.in_channels, self.out_channels // self.groups

    def _arguments(self, x: ArrayLike, size: Sequence[int] | None = None) -> tuple[Any, ...]:
        extra = self.output_padding if size is None else self._padding_to(size, np.shape(x))
        return (
            x,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            extra,
            self.groups,
            self.dilation,
        )

    def _padding_to(self, size: Sequence[int], shape: Shape) -> list[int]:
        """The output padding that gives this size, which may also have the batch and channels."""
        window = self._window(self.kernel_size, self.stride, self.padding, self.dilation)
        least = transposed_size((1, 1, *shape[-self._axes :])[-2:], window, (0, 0))[-self._axes :]
        most = tuple(
            [n + step - 1 for n, step in zip(least, window.stride[-self._axes :], strict=True)]
        )
        wanted = size[-self._axes :] if len(size) == len(shape) else size
        if len(wanted) != self._axes or not all(map(le, (*least, *wanted), (*wanted, *most))):
            raise ShapeError(
                f"{type(self).__name__} got output_size={size} for input of shape {shape}; it "
                f"can give sizes from {least} to {most}."
            )
        return list(map(sub, wanted, least))


class ConvTranspose1d(_Transposed):
    """The transpose of Conv1d, with filters of shape (in_channels, out_channels / groups, k).

    With a stride it lengthens sequences. See `functional.conv_transpose1d` for the output's length.
    A call's `output_size` chooses among the lengths that Conv1d would shorten to the input's.

    >>> ConvTranspose1d(3, 8, 4, stride=2, padding=1)([[0.0] * 10] * 3).shape
    (8, 20)
    """

    _axes = 1

    def forward(self, x: ArrayLike, output_size: Sequence[int] | None = None) -> Tensor:
        return F.conv_transpose1d(*self._arguments(x, output_size))


class ConvTranspose2d(_Transposed):
    """The transpose of Conv2d, with filters of shape (in_channels, out_channels / groups, kh, kw).

    With a stride it enlarges images. See `functional.conv_transpose2d` for the output's size.
    A call's `output_size` chooses among the sizes that Conv2d would shrink to the input's.
    """

    def forward(self, x: ArrayLike, output_size: Sequence[int] | None = None) -> Tensor:
        return F.conv_transpose2d(*self._arguments(x, output_size))
