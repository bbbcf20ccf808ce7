"""The tuned kernels, as ops name them: what each takes, and from how much work it pays."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from autograd_nn.kernels import direct_convolution, loops, pooling, rows
from autograd_nn.kernels.fusing.symbols import Symbol, Untraceable, basic_index, emitted, product
from autograd_nn.kernels.precision import sum_dtype
from autograd_nn.kernels.schedule import Schedule
from autograd_nn.kernels.sizes import (
    HUGE_ARRAY,
    LARGE_ARRAY,
    LARGE_CONVOLUTION,
    LARGE_PRODUCT,
    Kernel,
)
from autograd_nn.kernels.windows import Pair, Window


def _require(suits: bool) -> None:
    if not suits:
        raise Untraceable("no kernel suits its dtypes or settings")


# Products


def _multiply_adds(a: object, b: object) -> int:
    """None are counted for vectors and for tiny or broadcast stacks, where BLAS does as well."""
    if not (type(a) is type(b) is ndarray and b.ndim > 1 and b.shape[-1] > 1):
        return 0
    is_stack = b.ndim > 2
    if is_stack and (a.shape[:-2] != b.shape[:-2] or a.shape[-2] * b.shape[-1] < 64):
        return 0
    return a.size * b.shape[-1]


MATMUL = Kernel(product, LARGE_PRODUCT, _multiply_adds)
LINEAR = Kernel(
    lambda x, weight, *bias: product(x, weight.T, *bias),
    LARGE_PRODUCT,
    lambda x, weight, *bias: x.size * len(weight) if len(weight) > 1 else 0,
)
OUTER_PRODUCT = Kernel(np.multiply, HUGE_ARRAY, lambda a, b: a.size * b.size)


# Convolution


def _convolve(x: Symbol, weight: Symbol, *bias: Symbol, window: Window, groups: int) -> Symbol:
    shape = (len(x), len(weight), *window.grid(x.shape[2:]))
    inputs = [x, weight, *bias]
    return emitted(direct_convolution.convolve, inputs, shape, window=window, groups=groups)


def _input_gradient(g: Symbol, weight: Symbol, **how: Any) -> Symbol:
    shape = (len(g), how["groups"] * weight.shape[1], *how["image"])
    return emitted(direct_convolution.input_gradient, [g, weight], shape, **how)


def _weight_gradient(x: Symbol, g: Symbol, *, window: Window, groups: int) -> Symbol:
    shape = (g.shape[1], x.shape[1] // groups, *window.size)
    return emitted(direct_convolution.weight_gradient, [x, g], shape, window=window, groups=groups)


def _convolution_work(x: ndarray, w: ndarray, *bias: ndarray, window: Window, groups: int) -> int:
    return len(x) * math.prod(window.grid(x.shape[2:])) * w.size


CONVOLUTION = Kernel(_convolve, LARGE_CONVOLUTION, _convolution_work)
INPUT_GRADIENT = Kernel(
    _input_gradient, LARGE_CONVOLUTION, lambda g, weight, **how: g.size * weight[0].size
)
WEIGHT_GRADIENT = Kernel(
    _weight_gradient,
    LARGE_CONVOLUTION,
    lambda x, g, window, groups: g.size * x.shape[1] // groups * math.prod(window.size),
)


# Pooling


def _pool(emitter: Callable[..., ndarray], x: Symbol, *, window: Window) -> Symbol:
    return emitted(emitter, [x], (*x.shape[:2], *window.grid(x.shape[2:])), window=window)


def _max_unpool(g: Symbol, x: Symbol, *, window: Window) -> Symbol:
    _require(pooling.unrolls(window))
    return emitted(pooling.emit_max_unpool, [g, x], x.shape, window=window)


def _sum_unpool(g: Symbol, *, window: Window, image: Pair) -> Symbol:
    return emitted(pooling.emit_sum_unpool, [g], (*g.shape[:2], *image), window=window, image=image)


MAX_POOL = Kernel(partial(_pool, pooling.emit_max_pool), LARGE_ARRAY)
SUM_POOL = Kernel(partial(_pool, pooling.emit_sum_pool), LARGE_ARRAY)
MAX_UNPOOL = Kernel(_max_unpool, LARGE_ARRAY, lambda g, x, window: x.size)
SUM_UNPOOL = Kernel(
    _sum_unpool, LARGE_ARRAY, lambda g, window, image: g.size * math.prod(window.size)
)


# Scans


def _scan(x: Symbol, axis: int, multiplies: bool) -> Symbol:
    _require(x.ndim <= 2)
    is_last = axis == x.ndim - 1
    matrix = x.reshape(-1, x.shape[-1]) if is_last else x.T
    out = emitted(rows.emit_scan, [matrix], matrix.shape, multiplies=multiplies)
    return out.reshape(x.shape) if is_last else out.T


def _scanned_elements(x: ndarray, axis: int) -> int:
    return x.size if abs(x.strides[axis]) == x.itemsize and x.flags.aligned else 0


def _product_of_rows(x: Symbol, axis: tuple[int, ...] | None, keepdims: bool) -> Symbol:
    """The scan multiplies in NumPy's order, so it overflows and underflows where NumPy does."""
    _require(x.ndim == 2 and axis == (1,))
    return _scan(x, 1, multiplies=True)[:, slice(-1, None) if keepdims else -1]


RUNNING_SUM = Kernel(partial(_scan, multiplies=False), HUGE_ARRAY, _scanned_elements)
RUNNING_PRODUCT = Kernel(partial(_scan, multiplies=True), HUGE_ARRAY, _scanned_elements)
PRODUCT = Kernel(_product_of_rows, HUGE_ARRAY, lambda x, **how: _scanned_elements(x, -1))


# Indexing and copying


def _pick(x: Symbol, picks: Symbol) -> Symbol:
    return emitted(rows.emit_along_rows, [x], picks.shape, index=picks, width=None)


def _place(g: Symbol, picks: Symbol, *, width: int) -> Symbol:
    wide = g.astype(sum_dtype(g.dtype, g.shape[1]))
    total = emitted(rows.emit_along_rows, [wide], (len(g), width), index=picks, width=width)
    return total.astype(g.dtype)


def _add_rows(piece: Symbol, index: Symbol, *, shape: tuple[int, ...]) -> Symbol:
    flat, length = piece.reshape(index.size, -1), shape[0]
    size = (length, flat.shape[1])
    total = emitted(rows.emit_add_rows, [flat], size, index=index.ravel(), length=length)
    return total.reshape(shape)


def _add_slices(*pieces: Symbol, indices: Sequence[object], shape: tuple[int, ...]) -> Symbol:
    views = list(map(basic_index, indices))
    _require(None not in views)
    return emitted(loops.emit_scatter_add, pieces, shape, indices=views, shape=shape)


def _cleared_elements(*pieces: ndarray, indices: object, shape: tuple[int, ...]) -> int:
    """NumPy's zeros cost nothing until they are written, so none count if few will be."""
    size = math.prod(shape)
    return size if len(pieces) <= 16 and size <= 4 * pieces[0].size else 0


def _copy(schedule: Schedule, x: ndarray) -> ndarray:
    return loops.copied(schedule, x, loops.leading_order([x]))


PICK = Kernel(_pick, LARGE_ARRAY, lambda x, picks: picks.size)
PLACE = Kernel(_place, HUGE_ARRAY, lambda g, picks, width: len(g) * width + g.size)
ADD_ROWS = Kernel(_add_rows, LARGE_ARRAY)
ADD_SLICES = Kernel(_add_slices, HUGE_ARRAY, _cleared_elements)
COPY = Kernel(lambda x: emitted(_copy, [x], x.shape), HUGE_ARRAY)
