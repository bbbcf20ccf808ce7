"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn.core import ShapeError, Tensor, value_of, wrap
from autograd_nn.core.primitives import widened
from autograd_nn.nn import functional as F
from autograd_nn.nn.arguments import as_input, whole_number
from autograd_nn.nn.functional.layer_normalization import as_shape
from autograd_nn.nn.module import Module
from autograd_nn.nn.parameter import Parameter
from autograd_nn.protocols import ArrayLike, Shape


def _affine(
    shape: int | Shape, has_weight: bool, has_bias: bool, dtype: DTypeLike | None
) -> tuple[Parameter | None, Parameter | None]:
    """A weight of ones and a bias of zeros. There is no bias without a weight."""
    weight = Parameter(np.ones(shape), dtype=dtype) if has_weight else None
    return weight, Parameter(np.zeros(shape), dtype=dtype) if has_weight and has_bias else None


class _ChannelNorm(Module):
    """A weight, a bias and running statistics for each channel, or some of them."""

    shapes: ClassVar[dict[int, str]]  # by number of axes
    running_mean: Any
    running_var: Any
    num_batches_tracked: Any

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        bias: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.num_features = whole_number("num_features", num_features)
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        self.weight, self.bias = _affine(num_features, affine, bias, dtype)
        # The variance of float16 values can be too large for float16.
        zeros = widened(np.zeros(num_features, dtype or np.float32))
        self.register_buffer("running_mean", zeros if track_running_stats else None)
        self.register_buffer("running_var", zeros + 1 if track_running_stats else None)
        self.register_buffer("num_batches_tracked", 0 if track_running_stats else None)

    def _checked(self, input: ArrayLike, channel_axis: int) -> Tensor:
        x = as_input(input, None if self.weight is None else self.weight.dtype)
        if x.ndim not in self.shapes or x.shape[channel_axis] != self.num_features:
            raise ShapeError(
                f"{self!r} got input of shape {x.shape}; it needs "
                f"{' or '.join(self.shapes.values())} with C = {self.num_features}."
            )
        return x

    def extra_repr(self) -> str:
        return str(self.num_features)


class BatchNorm(_ChannelNorm):
    """What BatchNorm1d and BatchNorm2d share. See `functional.batch_norm` for the formula.

    With `momentum=None` the running statistics are the plain average over all batches.
    """

    def forward(self, x: ArrayLike) -> Tensor:
        x = self._checked(x, 1)
        tracks = self.training and self.track_running_stats
        momentum = self.momentum
        if momentum is None:
            momentum = 1 / (self.num_batches_tracked.item() + 1) if tracks else 0.0
        running = (self.running_mean, self.running_var)
        if self.training and not tracks:
            running = (None, None)
        from_batch = self.training or self.running_mean is None
        out = F.batch_norm(x, *running, self.weight, self.bias, from_batch, momentum, self.eps)
        if tracks:
            self.num_batches_tracked.data = wrap(value_of(self.num_batches_tracked) + 1)
        return out


class BatchNorm1d(BatchNorm):
    """Batch normalisation of (N, C) or (N, C, L)."""

    shapes: ClassVar = {2: "(N, C)", 3: "(N, C, L)"}


class BatchNorm2d(BatchNorm):
    """Batch normalisation of (N, C, H, W)."""

    shapes: ClassVar = {4: "(N, C, H, W)"}


class _InstanceNorm(_ChannelNorm):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        *,
        bias: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        settings = num_features, eps, momentum, affine, track_running_stats
        super().__init__(*settings, bias=bias, dtype=dtype)

    def forward(self, x: ArrayLike) -> Tensor:
        x = self._checked(x, -min(self.shapes))
        is_batch = x.ndim == max(self.shapes)
        from_input = self.training or not self.track_running_stats
        state = self.running_mean, self.running_var, self.weight, self.bias
        momentum = self.momentum or 0.0
        out = F.instance_norm(x if is_batch else x[None], *state, from_input, momentum, self.eps)
        return out if is_batch else out[0]


class InstanceNorm1d(_InstanceNorm):
    """Normalise each channel of each (N, C, L) sequence. See `functional.instance_norm`.

    >>> InstanceNorm1d(1, eps=0)([[2.0, 6.0]]).tolist()
    [[-1.0, 1.0]]
    """

    shapes: ClassVar = {3: "(N, C, L)", 2: "(C, L)"}


class InstanceNorm2d(_InstanceNorm):
    """Normalise each channel of each (N, C, H, W) image. See `functional.instance_norm`.

    >>> InstanceNorm2d(1, eps=0)([[[2.0], [6.0]]]).tolist()
    [[[-1.0], [1.0]]]
    """

    shapes: ClassVar = {4: "(N, C, H, W)", 3: "(C, H, W)"}


class GroupNorm(Module):
    """Normalise each sample of (N, C, ...) in groups of channels. See `functional.group_norm`.

    >>> GroupNorm(2, 4, eps=0)([[1.0, 3.0, 10.0, 50.0]]).tolist()
    [[-1.0, 1.0, -1.0, 1.0]]
    """

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        bias: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.num_groups = whole_number("num_groups", num_groups)
        self.num_channels = whole_number("num_channels", num_channels)
        if num_channels % num_groups:
            raise ValueError(f"{num_groups=} must divide {num_channels=}.")
        self.eps = eps
        self.affine = affine
        self.weight, self.bias = _affine(num_channels, affine, bias, dtype)

    def forward(self, x: ArrayLike) -> Tensor:
        x = as_input(x, None if self.weight is None else self.weight.dtype)
        if x.shape[1:2] != (self.num_channels,):
            raise ShapeError(
                f"{self!r} got input of shape {x.shape}; it needs (N, {self.num_channels}, ...)."
            )
        return F.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}"


class LayerNorm(Module):
    """Normalise each sample over its last axes, which have `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Iterable[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape = as_shape(normalized_shape)
        self.eps = eps
        self.weight, self.bias = _affine(self.normalized_shape, elementwise_affine, bias, dtype)

    def forward(self, x: ArrayLike) -> Tensor:
        return F.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return str(self.normalized_shape)


class RMSNorm(Module):
    """x / sqrt(mean(x²) + eps) * weight, over the last axes, which have `normalized_shape`.

    >>> RMSNorm(2, eps=0)([4.0, -4.0]).tolist()
    [1.0, -1.0]
    """

    def __init__(
        self,
        normalized_shape: int | Iterable[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape = as_shape(normalized_shape)
        self.eps = eps
        self.weight, _ = _affine(self.normalized_shape, elementwise_affine, False, dtype)

    def forward(self, x: ArrayLike) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return str(self.normalized_shape)
