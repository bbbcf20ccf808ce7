"""The parts of complex numbers. None of these is holomorphic, so each rule says all there is.

The gradient of z = x + iy is ∂L/∂x + i ∂L/∂y.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from autograd_nn.core import Op, all_values, implements, primitives
from autograd_nn.core.arrays import is_complex
from autograd_nn.core.primitives import conj, linear
from autograd_nn.protocols import Array

_direct = partial(primitives.pointwise, on_complex="direct", reads="inputs")


def _joined(x: Array, y: Array) -> Array:
    if is_complex(x) or is_complex(y):
        from_parts.refuse_complex()
    z = np.empty(np.broadcast(x, y).shape, np.result_type(x, y, 1j))
    z.real, z.imag = x, y
    return z[()]


# x + iy for real x and y. Arithmetic would turn an infinite y into a real part of NaN.
from_parts: Op = linear(
    "complex", _joined, lambda g, out, x, y: g.real, lambda g, out, x, y: g.imag
)
imag: Op = linear(
    "imaginary_part", np.imag, lambda g, out, z: from_parts(0, g), makes_view=True, label="imag"
)


def _phase_share(g: Array, out: Array | None, z: Array) -> Array:
    # At 0 the phase jumps, and has the slope 0 as any step has.
    length = abs(z)
    length = np.where(length == 0, np.inf, length)
    slope = g / length
    return from_parts(-z.imag / length * slope, z.real / length * slope)


phase = _direct("phase", np.angle, _phase_share, label="angle")
direction = _direct(
    "direction",
    np.sign,
    lambda g, out, z: _phase_share((conj(out) * g).imag, None, z),
    reads="both",
    label="sign",
)
_squared_magnitude = _direct(
    "squared_magnitude",
    lambda z: np.square(z.real) + np.square(z.imag),
    lambda g, out, z: z * (2 * g),
    label="abs²",
)


def squared_magnitude(x: Array) -> Array:
    """|x|², with the curvature at 0 that the kink of `abs` would hide."""
    return _squared_magnitude(x) if is_complex(x) else np.square(x)


def as_pairs(x: Any) -> Any:
    """Complex numbers as real ones, with a last axis of (real, imag). Real ones as they are.

    The gradient of the pairs is the pairs of the gradient, so code for real numbers serves both.
    """
    if not is_complex(x):
        return x
    if isinstance(x, np.ndarray | np.generic):
        return np.asarray(x)[..., None].view(x.real.dtype)
    return np.stack([x.real, x.imag], -1)


def from_pairs(pairs: Any) -> Any:
    return from_parts(pairs[..., 0], pairs[..., 1])


@implements(np.real)
def real(val: Array) -> Array:
    return primitives.real(val) if is_complex(val) else val


@implements(np.conjugate)
def conjugate(x: Array) -> Array:
    return primitives.conjugate(x) if is_complex(x) else np.copy(x)


@implements(np.real_if_close)
def real_if_close(a: Array, tol: float = 100) -> Array:
    if not is_complex(a):
        return a
    is_close = (abs(a.imag) < (tol * np.finfo(a.dtype).eps if tol > 1 else tol)).all()
    # Items under vmap that differ in this must go one by one.
    each = all_values(is_close)
    return a.real if each.all() or (each.any() and is_close) else a
