"""`scipy.fft`: the cosine and sine transforms, and the Fourier transforms that NumPy also has.

>>> import autograd_nn as ag
>>> ag.grad(lambda x: dct(x, norm="ortho")[0])(np.zeros(4))
array([0.5, 0.5, 0.5, 0.5])
"""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from scipy import fft as theirs

from autograd_nn.core import Form, as_tensor, builtin
from autograd_nn.ops.arguments import along
from autograd_nn.protocols import Array, Method
from autograd_nn.scipy.drop_in import drop_in, inexact

__all__ = [
    *["dct", "dctn", "dst", "dstn", "idct", "idctn", "idst", "idstn"],
    *["fft", "fft2", "fftn", "ifft", "ifft2", "ifftn", "fftshift", "ifftshift", "hfft", "ihfft"],
    *["rfft", "rfft2", "rfftn", "irfft", "irfft2", "irfftn", "fftfreq", "rfftfreq"],
]

_TRANSPOSED = {1: 1, 2: 3, 3: 2, 4: 4}
# To orthogonalize a transform, these ends of its input are multiplied by √2. Those that its
# transposed type has here are divided in its output.
_ENDS = {("dct", 1): [0, -1], ("dct", 3): [0], ("dst", 3): [-1]}


def _scaled(x: Array, ends: list[int] | None, factor: float, axis: int) -> Array:
    if not ends:
        return x
    weights = np.ones(x.shape[axis], np.finfo(x.dtype).dtype)
    weights[ends] = factor
    return x * weights.reshape(-1, *[1] * (x.ndim - 1 - axis))


def _forward(x: np.ndarray, name: str, **how: Any) -> np.ndarray:
    if x.dtype.kind == "c":  # SciPy would overlook `orthogonalize`.
        return _forward(x.real, name, **how) + 1j * _forward(x.imag, name, **how)
    return getattr(theirs, name)(x, **how)


def _share(
    g: Array, out: Array, x: Array, name: str, type: int, orthogonalize: bool, **rest: Any
) -> Array:
    """Orthogonalized, a transform has that of the transposed type as its transpose."""
    other = _TRANSPOSED[type]
    if orthogonalize:
        return _transform(g, name=name, type=other, orthogonalize=True, **rest)
    # An inverse is a multiple of the transposed type.
    family, (first, last) = name[-3:], (other, type) if name[0] == "i" else (type, other)
    g = _scaled(g, _ENDS.get((family, last)), 2**0.5, rest["axis"])
    share = _transform(g, name=name, type=other, orthogonalize=True, **rest)
    return _scaled(share, _ENDS.get((family, first)), 0.5**0.5, rest["axis"])


_transform = builtin(
    "cosine_or_sine_transform",
    _forward,
    _share,
    form=Form.ALONG_AXIS,
    reads="shapes",
    on_complex="direct",
)


def _trigonometric(name: str, x: Array, lengths: Any, axes: Any, **how: Any) -> Array:
    (x,) = inexact(as_tensor(x))
    if axes is None:
        axes = range(-(x.ndim if lengths is None else np.size(lengths)), 0)
    axes = normalize_axis_tuple(axes, x.ndim)
    lengths = [None] * len(axes) if lengths is None else np.atleast_1d(lengths).tolist()
    if len(lengths) != len(axes) or any(n is not None and n < 1 and n != -1 for n in lengths):
        raise ValueError(f"{name} needs a length above 0 for each of {axes}, but got {lengths}.")
    if how["orthogonalize"] is None:
        how["orthogonalize"] = how["norm"] == "ortho"
    for n, axis in zip(lengths, axes, strict=True):
        if n not in (None, -1):
            x = x[along(axis, slice(n))]
            x = np.pad(x, [(0, (n - m) * (i == axis)) for i, m in enumerate(x.shape)])
        x = _transform(x, name=name, axis=axis, **how)
    return x


def _drop_in(name: str) -> Any:
    original: Method = getattr(theirs, name)
    signature = inspect.signature(original)

    def function(*args: object, **kwargs: object) -> Any:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        hints = ("overwrite_x", "workers", "plan")  # They change the speed alone.
        how = {key: x for key, x in call.arguments.items() if key not in hints}
        if "type" not in how:
            return getattr(np.fft, name)(as_tensor(how.pop("x")), **how)
        lengths, axes = map(how.pop, ("n", "axis") if "n" in how else ("s", "axes"))
        return _trigonometric(name.rstrip("n"), how.pop("x"), lengths, axes, **how)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`scipy.fft.{name}`, which here takes Tensors too."
    function.__signature__ = signature  # type: ignore[attr-defined]
    return drop_in(original)(function)


dct, dctn, idct, idctn = map(_drop_in, ("dct", "dctn", "idct", "idctn"))
dst, dstn, idst, idstn = map(_drop_in, ("dst", "dstn", "idst", "idstn"))
fft, fft2, fftn, hfft = map(_drop_in, ("fft", "fft2", "fftn", "hfft"))
ifft, ifft2, ifftn, ihfft = map(_drop_in, ("ifft", "ifft2", "ifftn", "ihfft"))
rfft, rfft2, rfftn = map(_drop_in, ("rfft", "rfft2", "rfftn"))
irfft, irfft2, irfftn = map(_drop_in, ("irfft", "irfft2", "irfftn"))
fftshift, ifftshift = np.fft.fftshift, np.fft.ifftshift
fftfreq, rfftfreq = np.fft.fftfreq, np.fft.rfftfreq
