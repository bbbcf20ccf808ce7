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
from autograd_nn.protocols import ArrayLike


class BatchNorm(Module):
    """What BatchNorm1d and BatchNorm2d share. See `functional.batch_norm` for the formula.

    With `momentum=None` the running statistics are the plain average over all batches.
    """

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
        dtype: DTypeLike | None = None,
    ) -> None:
        self.num_features = whole_number("num_features", num_features)
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        zeros = np.zeros(num_features, dtype or np.float32)
        self.weight = Parameter(zeros + 1, dtype=dtype) if affine else None
        self.bias = Parameter(zeros, dtype=dtype) if affine else None
        zeros = widened(zeros)  # The variance of float16 values can be too large for float16.
        self.register_buffer("running_mean", zeros if track_running_stats else None)
        self.register_buffer("running_var", zeros + 1 if track_running_stats else None)
        self.register_buffer("num_batches_tracked", 0 if track_running_stats else None)

    def forward(self, x: ArrayLike) -> Tensor:
        x = as_input(x, None if self.weight is None else self.weight.dtype)
        if x.ndim not in self.shapes or x.shape[1] != self.num_features:
            raise ShapeError(
                f"{self!r} got input of shape {x.shape}; it needs "
                f"{' or '.join(self.shapes.values())} with C = {self.num_features}."
            )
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

    def extra_repr(self) -> str:
        return str(self.num_features)


class BatchNorm1d(BatchNorm):
    """Batch normalisation of (N, C) or (N, C, L)."""

    shapes: ClassVar = {2: "(N, C)", 3: "(N, C, L)"}


class BatchNorm2d(BatchNorm):
    """Batch normalisation of (N, C, H, W)."""

    shapes: ClassVar = {4: "(N, C, H, W)"}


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
        zeros = np.zeros(self.normalized_shape)
        self.weight = Parameter(zeros + 1, dtype=dtype) if elementwise_affine else None
        self.bias = Parameter(zeros, dtype=dtype) if elementwise_affine and bias else None

    def forward(self, x: ArrayLike) -> Tensor:
        return F.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return str(self.normalized_shape)
