"""The tuned kernels, as ops name them: what each takes, and from how much work it pays."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from autograd_nn.kernels import direct_convolution, loops, pooling, resampling, rows
from autograd_nn.kernels.fusing.symbols import Picked, Symbol, Untraceable, emitted, product
from autograd_nn.kernels.indices import basic_index
from autograd_nn.kernels.schedule import Schedule
from autograd_nn.kernels.sizes import (
    HUGE_ARRAY,
    LARGE_ARRAY,
    LARGE_CONVOLUTION,
    LARGE_PRODUCT,
    Kernel,
)
from autograd_nn.kernels.windows import Pair, Window
from autograd_nn.protocols import Index, Shape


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
    _require(math.prod(window.size) <= 1 << 24)  # The taps are numbered in floats.
    return emitted(pooling.emit_max_unpool, [g, x], x.shape, window=window)


def _sum_unpool(g: Symbol, *, window: Window, image: Pair) -> Symbol:
    return emitted(pooling.emit_sum_unpool, [g], (*g.shape[:2], *image), window=window, image=image)


MAX_POOL = Kernel(partial(_pool, pooling.emit_max_pool), LARGE_ARRAY)
SUM_POOL = Kernel(partial(_pool, pooling.emit_sum_pool), LARGE_ARRAY)
MAX_UNPOOL = Kernel(_max_unpool, LARGE_ARRAY, lambda g, x, window: x.size)
SUM_UNPOOL = Kernel(
    _sum_unpool, LARGE_ARRAY, lambda g, window, image: g.size * math.prod(window.size)
)


# Resizing


def _resample(x: Symbol, *, axis: int, grid: resampling.Grid) -> Symbol:
    shape = (*x.shape[:axis], grid.outputs, *x.shape[axis + 1 :])
    return emitted(resampling.emit_resample, [x], shape, axis=axis, grid=grid)


RESAMPLE = Kernel(_resample, LARGE_ARRAY)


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
    return emitted(rows.emit_pick, [x], picks.shape, index=picks)


def _place(g: Symbol, picks: Symbol, *, width: int) -> Symbol:
    return emitted(rows.emit_place, [g], (len(g), width), index=picks, width=width)


def _scatter_add(*pieces: Symbol, indices: Sequence[Index], shape: Shape) -> Symbol:
    viewed: list[tuple[Symbol, Any]] = []
    alike: dict[str, list[tuple[Picked, Symbol]]] = {}  # Lookups in one table are added together.
    for piece, index in zip(pieces, indices, strict=True):
        if (view := basic_index(index)) is not None:
            viewed.append((piece, view))
        else:
            picked = Picked(piece.graph, shape, index)
            key = repr((picked.view, picked.order, picked.table_shape))
            alike.setdefault(key, []).append((picked, piece))
    for pairs in alike.values():
        picked = pairs[0][0]
        few = _joined([own.as_rows(piece) for own, piece in pairs], axis=1)
        numbers = _joined([own.rows for own, _ in pairs], axis=0).astype(np.int64)
        size = picked.table_shape
        table = emitted(rows.emit_add_rows, [few], size, index=numbers, length=size[1])
        viewed.append((picked.view_from(table), picked.view))
    terms, views = zip(*viewed, strict=True)
    if alike and len(terms) == 1 and _is_whole(views[0]):
        return terms[0]
    return emitted(loops.emit_scatter_add, terms, shape, indices=views, shape=shape)


def _joined(parts: list[Any], axis: int) -> Any:
    return np.concatenate(parts, axis) if parts[1:] else parts[0]


def _is_whole(view: tuple[Any, ...]) -> bool:
    return all(part is ... or part == slice(None) for part in view)


def _assign(x: Symbol, value: Symbol, *, index: Index) -> Symbol:
    def fitted(shape: Shape) -> Any:
        # NumPy lets the value have more axes than its place, if they have length 1.
        own = value.astype(x.dtype).reshape(value.shape[max(value.ndim - len(shape), 0) :])
        return np.broadcast_to(own, shape)

    if (view := basic_index(index)) is not None:
        value = fitted(np.broadcast_to(False, x.shape)[view].shape)
        return emitted(loops.emit_assign, [x, value], x.shape, edits=True, view=view)
    picked = Picked(x.graph, x.shape, index)
    inputs = [picked.table_of(x), picked.as_rows(fitted(picked.shape))]
    numbers = picked.rows.astype(np.int64)
    table = emitted(rows.emit_put_rows, inputs, picked.table_shape, index=numbers, edits=True)
    part = picked.view_from(table)
    return part if _is_whole(picked.view) else _assign(x, part, index=picked.view)


def _pad(x: Symbol, *, widths: Sequence[Pair], fill: float) -> Symbol:
    shape = [n + sum(pair) for n, pair in zip(x.shape, widths, strict=True)]
    return emitted(loops.emit_pad, [x, x.graph.lift(fill).astype(x.dtype)], shape, widths=widths)


def _roll(x: Any, *, shift: tuple[int, ...], axis: tuple[int, ...]) -> Symbol:
    for by, own in np.broadcast(shift, axis):
        if cut := int(-by % x.shape[own]):
            lead = (slice(None),) * own
            x = np.concatenate([x[*lead, cut:], x[*lead, :cut]], own)
    return x


def _repeat(x: Symbol, *, repeats: int, axis: int) -> Symbol:
    shape = [n * repeats if i == axis else n for i, n in enumerate(x.shape)]
    return emitted(loops.emit_repeat, [x], shape, repeats=repeats, axis=axis)


def _cleared_elements(*pieces: ndarray, indices: Sequence[Index], shape: Shape) -> int:
    """NumPy's zeros cost nothing until they are written, so none count if few will be."""
    size = math.prod(shape)
    is_dense = len(pieces) <= 16 and size <= 4 * pieces[0].size
    return size if is_dense and None not in map(basic_index, indices) else 0


def _copy(schedule: Schedule, x: ndarray) -> ndarray:
    return loops.copied(schedule, x, loops.leading_order([x]))


PICK = Kernel(_pick, LARGE_ARRAY, lambda x, picks: picks.size)
PLACE = Kernel(_place, HUGE_ARRAY, lambda g, picks, width: len(g) * width + g.size)
ADD_ROWS = Kernel(
    lambda piece, rows, length: _scatter_add(
        piece, indices=[rows], shape=(length, *piece.shape[rows.ndim :])
    ),
    LARGE_ARRAY,
)
SCATTER_ADD = Kernel(_scatter_add, HUGE_ARRAY, _cleared_elements)
# Outside a plan NumPy copies as fast, and needs no program for each index, width or shift.
_in_plans_only = partial(Kernel, pays_from=1, work=lambda *inputs, **settings: 0)
TAKE_ROWS = _in_plans_only(lambda x, rows: x[rows])
ASSIGN = _in_plans_only(_assign)
PAD = _in_plans_only(_pad)
ROLL = _in_plans_only(_roll)
REPEAT = Kernel(_repeat, HUGE_ARRAY, lambda x, repeats, axis: x.size * repeats)
COPY = Kernel(lambda x: emitted(_copy, [x], x.shape), HUGE_ARRAY)
