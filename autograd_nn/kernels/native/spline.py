"""The loop that evaluates a spline at many points, or gives the gradients of that."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import carray

from autograd_nn.kernels.native.jit import compile_function

# These are fixed when the loop is compiled, so that the short loops inside it unroll.
REAL: Any = None
BASIS: Any = None  # [k, j] is the coefficient of the fraction's kth power in the weight of tap j.
DIGITS: Any = None  # [term, axis] is the tap that a term of the sum takes on that axis.
EXTENSION, IS_BACKWARD = "mirror", False


@cache
def spline_loop(
    dtype: np.dtype, ndim: int, basis: tuple[tuple[float, ...], ...], extension: str, backward: bool
) -> Callable[..., int]:
    signature = f"void({'voidptr, ' * 6}intp, boolean, float64)"
    names = {"REAL": dtype.type, "BASIS": np.array(basis), "IS_BACKWARD": backward}
    names |= {"DIGITS": np.array(list(np.ndindex((len(basis),) * ndim))), "EXTENSION": extension}
    variant = (dtype.name, ndim, basis, extension, backward)
    return compile_function(_spline, signature, variant, **names).ctypes


def _spline(
    values_at: int,
    shape_at: int,
    points_at: int,
    out_at: int,
    values_share_at: int,
    points_share_at: int,
    count: int,
    is_bounded: bool,
    fill: float,
) -> None:
    """Backward, `out` holds the gradient that comes in. `fill` is for points out of bounds."""
    (terms, ndim), taps = DIGITS.shape, len(BASIS)
    shape = carray(shape_at, ndim, np.intp)
    values, values_share = carray(values_at, 1, REAL), carray(values_share_at, 1, REAL)
    points, out = carray(points_at, (ndim, count), REAL), carray(out_at, count, REAL)
    points_share = carray(points_share_at, (ndim, count), REAL)
    weights, slopes = np.empty((ndim, taps)), np.empty((ndim, taps))
    offsets = np.empty((ndim, taps), np.uintp)

    for p in range(count):
        is_inside, stride = True, 1
        for axis in range(ndim - 1, -1, -1):
            x, n = np.float64(points[axis, p]), shape[axis]
            is_inside &= not is_bounded or bool(0 <= x <= n - 1)
            x += 0.5 * (taps % 2)
            knot = np.floor(x)
            first = np.intp(min(knot, 2.0**62) if knot > -(2.0**62) else -(2.0**62))
            for j in range(taps):
                weight, slope = BASIS[taps - 1, j], 0.0
                for k in range(taps - 2, -1, -1):
                    weight, slope = weight * (x - knot) + BASIS[k, j], slope * (x - knot) + weight
                i = first + j - (taps - 1) // 2
                if not 0 <= i < n:
                    if EXTENSION == "nearest":
                        i = min(max(i, 0), n - 1)
                    elif EXTENSION == "grid-wrap":
                        i %= n
                    else:
                        gap = 1 if EXTENSION == "reflect" else 0
                        period = max(2 * (n - 1 + gap), 1)
                        i = min(i % period, period - gap - i % period)
                weights[axis, j], slopes[axis, j], offsets[axis, j] = weight, slope, i * stride
            stride *= n

        # Forward, one sum gives the value. Backward, one for each axis gives the slope along it.
        for along in range(ndim if IS_BACKWARD else 1):
            total = 0.0
            if is_inside and (not IS_BACKWARD or out[p] != 0):
                for term in range(terms):
                    at, product = np.uintp(0), 1.0
                    for axis in range(ndim):
                        at += offsets[axis, DIGITS[term, axis]]
                        product *= 1.0 if axis == along else weights[axis, DIGITS[term, axis]]
                    j = DIGITS[term, along]
                    total += values[at] * product * (slopes if IS_BACKWARD else weights)[along, j]
                    if IS_BACKWARD and along == 0:
                        values_share[at] += out[p] * product * weights[0, j]
            if IS_BACKWARD:
                points_share[along, p] = total * out[p]
            else:
                out[p] = total if is_inside else fill
