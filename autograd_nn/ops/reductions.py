"""Functions that reduce axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd_nn.core import Op, builtin, implements, primitives
from autograd_nn.core.primitives import restore_axes
from autograd_nn.ops.selection import is_chosen


def axes_of(x: Any, axis: Any) -> tuple[int, ...] | None:
    """`axis` as ops take it: None, or a tuple with no negative number."""
    return None if axis is None else normalize_axis_tuple(axis, x.ndim)


@implements(np.sum)
def sum_(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    if dtype is not None:
        return sum_(a.astype(dtype), axis, keepdims=keepdims).astype(dtype, copy=False)
    return primitives.sum_(a, axis=axes_of(a, axis), keepdims=keepdims)


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    axes = axes_of(a, axis)
    count = a.size if axes is None else math.prod([a.shape[i] for i in axes])
    if dtype is None and a.dtype == np.float16:  # The sum, or the count, could overflow.
        return mean(a, axis, np.float32, keepdims=keepdims).astype(np.float16)
    return sum_(a, axes, dtype, keepdims=keepdims) / count


def _extreme(name: str, ufunc: np.ufunc) -> Op:
    def share(g: Any, out: Any, x: Any, axis: Any, keepdims: bool) -> Any:
        chosen = is_chosen(x, restore_axes(out, x.shape, axis))
        ties = chosen.sum(axis, keepdims=True).astype(g.dtype)
        return np.where(chosen, restore_axes(g, x.shape, axis) / ties, 0)

    def forward(x: Any, axis: Any, keepdims: bool) -> Any:
        return ufunc.reduce(x, axis, keepdims=keepdims)

    return builtin(name, forward, share, flow="selecting")


_max = _extreme("max", np.maximum)
_min = _extreme("min", np.minimum)


@implements(np.max, np.amax)
def max_(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _max(a, axis=axes_of(a, axis), keepdims=keepdims)


@implements(np.min, np.amin)
def min_(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _min(a, axis=axes_of(a, axis), keepdims=keepdims)
