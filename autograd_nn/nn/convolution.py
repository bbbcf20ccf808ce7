"""The convolution layer."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd_nn.core import Tensor
from autograd_nn.kernels.direct_convolution import FILTERS_LAST
from autograd_nn.nn import functional as F
from autograd_nn.nn.arguments import as_input, whole_number
from autograd_nn.nn.functional.convolution import window_for
from autograd_nn.nn.module import Module
from autograd_nn.nn.parameter import uniform_parameter

_PADDING_MODES = {
    "zeros": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}


class Conv2d(Module):
    """Filters of shape (out_channels, in_channels / groups, kh, kw) on (N, C, H, W) images.

    `padding` is a number, a pair, "valid" or "same".
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        dtype: Any = None,
    ) -> None:
        self.in_channels = whole_number("in_channels", in_channels)
        self.out_channels = whole_number("out_channels", out_channels)
        self.groups = whole_number("groups", groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups={groups} must divide both {in_channels} and {out_channels} channels."
            )
        if padding_mode not in _PADDING_MODES:
            raise ValueError(
                f"padding_mode must be in {list(_PADDING_MODES)}, not {padding_mode!r}."
            )
        self.kernel_size, self.stride, _, self.dilation = window_for(
            kernel_size, stride, padding, dilation
        )
        self.padding = padding
        self.padding_mode = padding_mode
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        fan_in = math.prod(shape[1:])
        self.weight = uniform_parameter(shape, fan_in, dtype, FILTERS_LAST)
        self.bias = uniform_parameter((out_channels,), fan_in, dtype) if bias else None

    def forward(self, x: Any) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            x = as_input(x)
            sides = window_for(self.kernel_size, self.stride, padding, self.dilation).padding
            mode: Any = _PADDING_MODES[self.padding_mode]
            x, padding = np.pad(x, [(0, 0)] * (x.ndim - 2) + list(sides), mode), 0
        return F.conv2d(x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)

    def extra_repr(self) -> str:
        settings = [
            f"{name}={getattr(self, name)!r}"
            for name in ("stride", "padding", "dilation", "groups", "padding_mode")
            if getattr(self, name)
            not in ((0, (0, 0)) if name == "padding" else (1, (1, 1), "zeros"))
        ]
        settings += ["bias=False"] * (self.bias is None)
        return ", ".join(
            [f"{self.in_channels}, {self.out_channels}, {self.kernel_size}", *settings]
        )
