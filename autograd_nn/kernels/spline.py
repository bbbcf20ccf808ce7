"""A spline's values at many points, and their gradients, in one pass each."""

from __future__ import annotations

import numpy as np

from autograd_nn.kernels.loading import LOADING


def spline(
    values: np.ndarray,
    points: np.ndarray,
    g: np.ndarray | None,
    basis: np.ndarray,
    extension: str,
    fill: float | None,
) -> list[np.ndarray]:
    """The values at `points` (ndim, P) or, given their gradient `g`, the two inputs' shares.

    With a `fill`, a point outside the array has that value.
    """
    with LOADING:
        from autograd_nn.kernels.native.spline import spline_loop

        rows = tuple(map(tuple, basis.tolist()))
        loop = spline_loop(values.dtype, values.ndim, rows, extension, g is not None)
    values, points = (np.ascontiguousarray(x, values.dtype) for x in (values, points))
    count = points.shape[1]
    if g is None:
        shares = [out := np.empty(count, values.dtype)] * 2
    else:
        out = np.ascontiguousarray(g, values.dtype)
        shares = [np.zeros(values.shape, values.dtype), np.empty_like(points)]
    arrays = values, np.array(values.shape, np.intp), points, out, *shares
    loop(*[x.ctypes.data for x in arrays], count, fill is not None, fill or 0.0)
    return [out] if g is None else shares
