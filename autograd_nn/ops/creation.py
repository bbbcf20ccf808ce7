"""Functions that build a tensor from a few values, or from a function of its rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn.core import all_values, as_tensor, implements
from autograd_nn.ops.arguments import cast, detached, double_type, operand, require_choice
from autograd_nn.ops.shapes import moveaxis, with_shape
from autograd_nn.protocols import (
    Array,
    ArrayLike,
    Method,
)


@implements(np.full)
def full(
    shape: int | Sequence[int],
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: Literal["C", "F"] = "C",
    *,
    device: str | None = None,
) -> Array:
    """NumPy hands this call over only if it has `like=tensor`."""
    require_choice("full", "device", device, None, "cpu")
    return np.copy(np.broadcast_to(cast(as_tensor(fill_value), dtype), shape), order)


@implements(np.full_like)
def full_like(
    a: Array,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    shape: int | Sequence[int] | None = None,
) -> Array:
    return full(
        a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype
    )


@implements(np.array)
def array(object: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """NumPy hands this call over only if it has `like=tensor`."""
    if isinstance(object, list | tuple) and object:
        return cast(np.stack([array(item) for item in object]), dtype)
    return cast(as_tensor(object), dtype).copy()


def _end_points(start: ArrayLike, stop: ArrayLike) -> tuple[Array, ...]:
    """Both as Tensors of one shape and one float dtype."""
    ends = [x if type(x) in (int, float, complex) else operand(x) for x in (start, stop)]
    dtype = np.result_type(*ends, 1.0)
    return np.broadcast_arrays(*(cast(as_tensor(x), dtype) for x in ends))


@implements(np.linspace)
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Any:
    start, stop = _end_points(start, stop)
    if num < 0:
        raise ValueError(f"linspace needs 0 samples or more, but got num={num}.")
    gaps = num - bool(endpoint)
    step = (stop - start) / max(gaps, 1)
    counts = np.arange(num, dtype=start.dtype).reshape(num, *(1,) * start.ndim)
    samples = counts * step + start
    if endpoint and num > 1:
        samples = np.concatenate([samples[:-1], stop[None]])
    if dtype is not None and np.dtype(dtype).kind in "iu":
        samples = np.floor(samples)
    samples = cast(moveaxis(samples, 0, axis) if axis else samples, dtype)
    return (samples, step if gaps > 0 else step * np.nan) if retstep else samples


@implements(np.logspace)
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    if np.ndim(base):
        start, stop, base = np.broadcast_arrays(start, stop, base)
    return cast(moveaxis(base ** linspace(start, stop, num, endpoint), 0, axis), dtype)


@implements(np.geomspace)
def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    if not all(all_values(operand(end)).all() for end in (start, stop)):
        raise ValueError("A geometric sequence cannot start or stop at 0.")
    start, stop = (cast(x, double_type(x)) for x in _end_points(start, stop))
    sign = np.sign(detached(start))
    samples = sign * np.power(
        10, linspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint)
    )
    samples[:1] = start
    if endpoint and num > 1:
        samples[-1] = stop
    return cast(moveaxis(samples, 0, axis), dtype)


@implements(np.meshgrid)
def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    require_choice("meshgrid", "indexing", indexing, "xy", "ij")
    places = list(range(len(xi)))
    if indexing == "xy":
        places[:2] = places[:2][::-1]
    grids: Any = [
        as_tensor(x).reshape([-1 if i == place else 1 for i in range(len(xi))])
        for x, place in zip(xi, places, strict=True)
    ]
    grids = grids if sparse else np.broadcast_arrays(*grids)
    return tuple(np.copy(grid, "C") if copy else grid for grid in grids)


@implements(np.apply_along_axis)
def apply_along_axis(
    func1d: Method, axis: int, arr: Array, *args: object, **kwargs: object
) -> Array:
    rows = moveaxis(arr, axis, -1)
    others = rows.shape[:-1]
    if 0 in others:
        raise ValueError(f"apply_along_axis has no row to apply to in shape {arr.shape}.")
    stacked = np.stack([as_tensor(func1d(rows[i], *args, **kwargs)) for i in np.ndindex(others)])
    results = with_shape(stacked, others + stacked.shape[1:])
    added = range(results.ndim - len(others))
    return moveaxis(results, [i + len(others) for i in added], [i + axis % arr.ndim for i in added])
