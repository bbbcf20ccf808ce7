"""`matrix @ tensor` and `tensor @ matrix`, for a constant matrix or array of `scipy.sparse`.

SciPy is loaded only by whoever made the matrix.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd_nn.core import Op, ShapeError, builtin, implements
from autograd_nn.ops.batching import Flags
from autograd_nn.protocols import Array, Shape


def _forward(x: np.ndarray, *stored: np.ndarray, shape: Shape, by_rows: bool) -> np.ndarray:
    """The matrix times the first axis of `x`."""
    from scipy import sparse

    matrix = (sparse.csr_array if by_rows else sparse.csc_array)(stored, shape)
    columns = x.reshape(len(x), math.prod(x.shape[1:]))
    return (matrix @ columns).reshape(shape[0], *x.shape[1:])


def _share(g: Array, out: Array, x: Array, *stored: Array, shape: Shape, by_rows: bool) -> Array:
    """The same arrays, read by columns instead of rows, are the transpose."""
    return _product(g, *stored, shape=shape[::-1], by_rows=not by_rows)


def _of_batch(batched: Flags, x: Any, *stored: Array, **settings: object) -> Array | None:
    if any(batched[1:]):
        return None
    return np.moveaxis(_product(np.moveaxis(x, 0, -1), *stored, **settings), -1, 0)


# The matrix comes as its three arrays, so that it is saved and watched as any input is.
_product: Op = builtin(
    "sparse_matmul",
    _forward,
    _share,
    *[None] * 3,
    reads="inputs",
    on_complex="holomorphic",
    shared=(1, 2, 3),
    batch=_of_batch,
    symbol="@",
    input_names=("", "values", "indices", "starts"),
)


@implements((np.matmul, "sparse"))
def _times(matrix: Any, x: Any, is_on_left: bool) -> Array:
    axis = -2 if is_on_left and x.ndim > 1 else -1
    if not x.ndim or matrix.ndim > 2 or matrix.shape[-is_on_left] != x.shape[axis]:
        shapes = (matrix.shape, x.shape)[:: 1 if is_on_left else -1]
        raise ShapeError(
            "Cannot multiply shapes {} and {}: the inner lengths must be the same, and the sparse "
            "array may have at most two axes.".format(*shapes)
        )
    is_vector = matrix.ndim == 1
    matrix = matrix.reshape(1, -1) if is_vector else matrix if is_on_left else matrix.T
    matrix = matrix if matrix.format == "csc" else matrix.tocsr()
    stored = matrix.data, matrix.indices, matrix.indptr
    settings = {"shape": matrix.shape, "by_rows": matrix.format == "csr"}
    out = _product(np.moveaxis(x, axis, 0) if x.ndim + axis else x, *stored, **settings)
    return out[0] if is_vector else np.moveaxis(out, 0, axis) if x.ndim + axis else out
