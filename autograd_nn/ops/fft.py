"""np.fft. Each transform is linear, and its rule is the transform that runs the other way."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd_nn.core import Form, Op, builtin, implements
from autograd_nn.core.arrays import is_complex
from autograd_nn.core.op import Rule
from autograd_nn.core.primitives import conj
from autograd_nn.kernels import fourier
from autograd_nn.ops.arguments import along, require_choice
from autograd_nn.protocols import Array, Method, Shape

Lengths = Sequence[int | None] | None
# The norm with which the opposite transform has the same factor.
_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _transform(name: str, rule: Rule) -> Op:
    """`s` has the lengths along `axis` of the whole signal, which the input must fit."""

    def share(g: Array, out: Array, x: Array, norm: str | None, **place: Shape) -> Array:
        return rule(g, norm=_OPPOSITE[norm], **place)

    forward = partial(fourier.transform, name)
    return builtin(name, forward, share, form=Form.ALONG_AXIS, reads="shapes", on_complex="direct")


def _weighted(half: Array, weight: float, s: Shape, axis: Shape, **rest: object) -> Array:
    """Half a spectrum, with a weight on each term that also stands for its mirror image."""
    weights = np.ones(half.shape[axis[-1]], half.dtype)
    weights[1 : (s[-1] + 1) // 2] = weight
    return half * weights.reshape(-1, *[1] * (half.ndim - 1 - axis[-1]))


_fft: Op = _transform("fft", lambda g, **how: _ifft(g, **how))
_ifft: Op = _transform("ifft", lambda g, **how: _fft(g, **how))
_rfft: Op = _transform("rfft", lambda g, **how: _irfft(_weighted(g, 0.5, **how), **how))
_irfft: Op = _transform("irfft", lambda g, **how: _weighted(_rfft(g, **how), 2, **how))


def _with_length(x: Array, length: int, axis: int) -> Array:
    """`x`, cut or filled up with zeros at its end."""
    missing = length - x.shape[axis]
    if missing > 0:
        return np.pad(x, [(0, missing * (i == axis)) for i in range(x.ndim)])
    return x[along(axis, slice(length))] if missing else x


def _run(op: Op, x: Array, s: Sequence[int | None], axes: Shape, norm: str | None) -> Array:
    """A length of None is the one that the input implies."""
    require_choice(op.name, "norm", norm, *_OPPOSITE)
    if op is _rfft and is_complex(x):
        raise TypeError("rfft and ihfft need real input, but got complex. Use fft, or pass .real.")
    axes = tuple([normalize_axis_index(axis, x.ndim) for axis in axes])
    if len(set(axes)) < len(axes):  # An axis that is named twice is transformed twice.
        if op is _irfft:
            for n, axis in zip(s[:-1], axes[:-1], strict=True):
                x = _run(_ifft, x, [n], (axis,), norm)
            return _run(op, x, s[-1:], axes[-1:], norm)
        x = _run(op, x, s[-1:], axes[-1:], norm)
        return _run(_fft if op is _rfft else op, x, s[:-1], axes[:-1], norm)
    lengths = []
    for n, axis in zip(s, axes, strict=True):
        is_half = op is _irfft and axis == axes[-1]
        implied = 2 * (x.shape[axis] - 1) if is_half else x.shape[axis]
        if (n := implied if n is None else operator.index(n)) < 1:
            raise ValueError(f"{op.name} needs 1 point or more along axis {axis}, but got {n}.")
        x = _with_length(x, n // 2 + 1 if is_half else n, axis)
        lengths.append(n)
    return op(x, s=tuple(lengths), axis=axes, norm=norm) if axes else x


def _family(op: Op, of_one: Method, of_two: Method, of_any: Method) -> None:
    @implements(of_one)
    def one(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
        return _run(op, a, [n], (axis,), norm)

    @implements(of_two)
    def two(a: Array, s: Lengths = None, axes: Any = (-2, -1), norm: str | None = None) -> Array:
        return several(a, s, axes, norm)

    @implements(of_any)
    def several(a: Array, s: Lengths = None, axes: Any = None, norm: str | None = None) -> Array:
        axes = range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes
        axes = [normalize_axis_index(axis, a.ndim) for axis in axes]
        if s is None:
            s = [a.shape[axis] for axis in axes]
            s = [*s[:-1], None] if s else s
        if len(s) != len(axes) or not (axes or op in (_fft, _ifft)):
            raise ValueError(
                f"{of_any.__name__} needs axes, and a length for each, but got {s=} and {axes=}."
            )
        s = [a.shape[axis] if n == -1 else n for n, axis in zip(s, axes, strict=True)]
        return _run(op, a, s, axes, norm)


_family(_fft, np.fft.fft, np.fft.fft2, np.fft.fftn)
_family(_ifft, np.fft.ifft, np.fft.ifft2, np.fft.ifftn)
_family(_rfft, np.fft.rfft, np.fft.rfft2, np.fft.rfftn)
_family(_irfft, np.fft.irfft, np.fft.irfft2, np.fft.irfftn)


@implements(np.fft.hfft)
def hfft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    return _run(_irfft, conj(a), [n], (axis,), _OPPOSITE.get(norm, norm))


@implements(np.fft.ihfft)
def ihfft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    return conj(_run(_rfft, a, [n], (axis,), _OPPOSITE.get(norm, norm)))
