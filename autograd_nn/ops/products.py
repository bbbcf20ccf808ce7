"""Matrix products, and the other products that come down to one."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd_nn.core import Op, ShapeError, builtin, implements, primitives
from autograd_nn.core.op import Rule
from autograd_nn.core.primitives import conj
from autograd_nn.kernels import precision, tuned
from autograd_nn.ops.arguments import operand, require_choice, sum_dtype
from autograd_nn.ops.batching import Flags, aligned
from autograd_nn.ops.reach import rows_and_columns
from autograd_nn.ops.shapes import regroup, with_shape
from autograd_nn.protocols import Array

_HALF = np.dtype(np.float16)
# An outer product can be large although its factors are not.
_times = replace(primitives.multiply, kernel=tuned.OUTER_PRODUCT)


def product_op(name: str, forward: Rule, *rules: Rule, **traits: object) -> Op:
    """Define an op that sums products. For float16 it runs in float32, and rounds at its end."""

    def in_single(*arrays: np.ndarray, **settings: object) -> np.ndarray:
        for x in arrays:
            if type(x) is not np.ndarray or x.dtype != _HALF:
                return forward(*arrays, **settings)
        return op(*[x.astype(np.float32) for x in arrays], **settings).astype(_HALF)

    op = builtin(name, in_single, *rules, **traits)
    return op


def _left_share(g: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return _times(g[..., None], b)
    if a.ndim == 1:
        return matmul(b, g) if b.ndim == 2 else matmul(b, g[..., None])[..., 0]
    return matmul(g, b.mT)


def _right_share(g: Array, out: Array, a: Array, b: Array) -> Array:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else _times(a[:, None], g[..., None, :])
    if b.ndim == 1:
        return matmul(g, a) if a.ndim == 2 else matmul(g[..., None, :], a)[..., 0, :]
    if b.ndim == 2 < a.ndim:
        # One product over all the rows spares a stack of matrices that would only be summed.
        rows = a.size // a.shape[-1] if a.size else 0
        if rows:
            a, g = a.reshape(rows, -1), g.reshape(rows, g.shape[-1])
    return matmul(a.mT, g)


def matmul_of_batch(batched: Flags, a: Array, b: Array) -> Array | None:
    left, right = np.ndim(a) - batched[0], np.ndim(b) - batched[1]
    if not (left and right):
        return None
    # Where one factor is shared, the items are just more rows of one product.
    if not batched[1] and right <= 2:
        return matmul(a, b)
    if not batched[0] and right == 1 and left <= 2:
        return matmul(b, a.T)
    pair = a[..., None, :] if left == 1 else a, b[..., None] if right == 1 else b
    product = matmul(*aligned(batched, pair))
    return product[..., 0 if left == 1 else slice(None), 0 if right == 1 else slice(None)]


matmul: Op = product_op(
    "matmul",
    precision.matmul,
    _left_share,
    _right_share,
    reads="inputs",
    reach=rows_and_columns,
    batch=matmul_of_batch,
    on_complex="holomorphic",
    kernel=tuned.MATMUL,
    symbol="@",
)
implements(np.matmul)(matmul)


@implements(np.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = operand(a), operand(b)
    summed_a, summed_b = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    summed_a = normalize_axis_tuple(summed_a, a.ndim)
    summed_b = normalize_axis_tuple(summed_b, b.ndim)
    if [a.shape[i] for i in summed_a] != [b.shape[i] for i in summed_b]:
        raise ShapeError(
            f"Cannot sum axes {summed_a} of shape {a.shape} against axes {summed_b} of shape "
            f"{b.shape}: their lengths must be the same."
        )
    free_a = [i for i in range(a.ndim) if i not in summed_a]
    free_b = [i for i in range(b.ndim) if i not in summed_b]
    shape = tuple([a.shape[i] for i in free_a] + [b.shape[i] for i in free_b])
    left = regroup(a, free_a, summed_a) if free_a else regroup(a, summed_a)
    right = regroup(b, summed_b, free_b) if free_b else regroup(b, summed_b)
    return with_shape(matmul(left, right), shape)


@implements(np.dot)
def dot(a: Array, b: Array) -> Array:
    a, b = operand(a), operand(b)
    if not (a.ndim and b.ndim):
        return a * b
    return matmul(a, b) if a.ndim < 3 and b.ndim < 3 else tensordot(a, b, (-1, max(b.ndim - 2, 0)))


@implements(np.inner)
def inner(a: Array, b: Array) -> Array:
    a, b = operand(a), operand(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.vdot)
def vdot(a: Array, b: Array) -> Array:
    return matmul(conj(operand(a)).reshape(-1), operand(b).reshape(-1))


@implements(np.outer)
def outer(a: Array, b: Array) -> Array:
    return operand(a).reshape(-1, 1) * operand(b).reshape(-1)


@implements(np.vecdot)
def vecdot(x1: Array, x2: Array, *, axis: int = -1) -> Array:
    a, b = (operand(x) if axis == -1 else np.moveaxis(operand(x), axis, -1) for x in (x1, x2))
    return _only_element(matmul(conj(a)[..., None, :], b[..., None]))


def _only_element(matrices: Array) -> Array:
    return matrices[..., 0, 0] if matrices.ndim > 2 else matrices[0, 0]


def _matrices(name: str, x: Array) -> Array:
    if np.ndim(x) < 2:
        raise ShapeError(f"{name} needs a matrix, or a stack of them, but got shape {np.shape(x)}.")
    return x


def matvec(x1: Array, x2: Array) -> Array:
    return matmul(_matrices("matvec", x1), operand(x2)[..., None])[..., 0]


def vecmat(x1: Array, x2: Array) -> Array:
    return matmul(conj(operand(x1))[..., None, :], _matrices("vecmat", x2))[..., 0, :]


if hasattr(np, "matvec"):  # NumPy 2.2
    implements(np.matvec)(matvec)
    implements(np.vecmat)(vecmat)


@implements(np.kron)
def kron(a: Array, b: Array) -> Array:
    a, b = operand(a), operand(b)
    blocks, within = (1,) * (b.ndim - a.ndim) + a.shape, (1,) * (a.ndim - b.ndim) + b.shape
    a = a.reshape([n for length in blocks for n in (length, 1)])
    b = b.reshape([n for length in within for n in (1, length)])
    return with_shape(a * b, tuple(m * n for m, n in zip(blocks, within, strict=True)))


@implements(np.cross)
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = list(np.moveaxis(operand(a), axisa, 0)), list(np.moveaxis(operand(b), axisb, 0))
    if not {len(u), len(v)} <= {2, 3}:
        raise ShapeError(f"cross needs vectors of length 2 or 3, but got {len(u)} and {len(v)}.")
    z = u[0] * v[1] - u[1] * v[0]
    if len(u) == len(v) == 2:
        return z
    u, v = [*u, 0], [*v, 0]
    return np.stack([u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], z], axisc)


def _sliding_sums(a: Array, v: Array, mode: Any) -> np.ndarray:
    dtype = np.result_type(a, v)
    wide = sum_dtype(dtype, min(a.size, v.size))
    return np.convolve(np.asarray(a, wide), np.asarray(v, wide), mode).astype(dtype, copy=False)


def _convolve_share(g: Array, own: Array, other: Array, mode: str) -> Array:
    grows = mode == "valid" and own.size >= other.size
    return _convolve(g, other[::-1], mode="full" if grows else "valid")


_convolve = builtin(
    "convolve",
    _sliding_sums,
    lambda g, out, a, v, mode: _convolve_share(g, a, v, mode),
    lambda g, out, a, v, mode: _convolve_share(g, v, a, mode),
    reads="inputs",
    on_complex="holomorphic",
)


def _convolution(a: Array, v: Array, mode: str, lean: int) -> Array:
    """`lean` is 1 if the middle of an even overhang is to be taken one place later."""
    require_choice("convolve or correlate", "mode", mode, "full", "same", "valid")
    if mode != "same":
        return _convolve(a, v, mode=mode)
    start = (min(a.size, v.size) - 1 + lean) // 2
    return _convolve(a, v, mode="full")[start : start + max(a.size, v.size)]


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    return _convolution(np.atleast_1d(a), np.atleast_1d(v), mode, 0)


@implements(np.correlate)
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = operand(a), operand(v)
    return _convolution(a, conj(v)[::-1], mode, a.size < v.size)
