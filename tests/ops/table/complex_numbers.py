"""Rows that make complex numbers of real ones: their parts, and `np.fft`."""

import numpy as np
from hypothesis import strategies as st
from numpy import fft

from autograd_nn.ops.complex_parts import from_parts, squared_magnitude
from tests.ops.rows import WITH_INTEGERS, Case, arrays, broadcastable, calls, row

PARTS = ("complex", "real", "imaginary_part", "conjugate", "phase", "direction")


@row("parts of complex numbers", *PARTS, "squared_magnitude")
def _(draw):
    def parts(z):
        return z.real, z.imag, z.conj(), abs(z), np.angle(z), np.angle(z, deg=True), np.sign(z)

    return Case(
        lambda x, y: (*parts(z := from_parts(x, y)), squared_magnitude(z)),
        *draw(broadcastable(low=0.5, high=2)),
        reference=lambda x, y: (*parts(z := x + 1j * y), abs(z) ** 2),
    )


calls(np.sort_complex, inputs=[(2, 3)])
# The usual rows of these functions also have forms for which NumPy refuses complex numbers.
for function, form in (
    (np.cov, lambda f, x: (f(x), f(x, x[0] ** 2), f(x, aweights=[1, 2, 3]))),
    (np.var, lambda f, x: (f(x, 0, where=np.tri(2, 3, 2, bool)), f(x, mean=x[:1, :1]))),
    (np.interp, lambda f, x: f([-1, 0.3, 1.5], [0, 1, 2], x[0])),
    (np.full_like, lambda f, x: f(x, x[0])),
    (np.vecmat if hasattr(np, "vecmat") else np.dot, lambda f, x: f(x[0], x.T)),
):
    calls(function, form, inputs=[(2, 3)], name=f"{function.__name__} of either kind")
calls(
    np.less,
    lambda f, x: (f(x, x[0]), x == x[0], np.isfinite(x), np.isnan(x), np.logical_not(x)),
    inputs=[(2, 3)],
    name="comparisons of either kind",
    differentiable=False,
)
NORMS = st.sampled_from([None, "backward", "ortho", "forward"])
signals = arrays(min_dims=2, max_dims=3, min_side=2, max_side=4)


def transform(function, forms, *ops):
    @row(function.__name__, function, *ops, dtypes=WITH_INTEGERS)
    def _(draw):
        norm = draw(NORMS)
        return Case(lambda x: [function(x, *form, norm=norm) for form in forms], draw(signals))


for name in ("fft", "ifft", "rfft", "irfft"):
    transform(getattr(fft, name), [(), (3, 0), (6,)], name)
    transform(getattr(fft, f"{name}2"), [(), ((3, 5), (-1, 0))])
    transform(getattr(fft, f"{name}n"), [(), ((-1, 4), (1, 0)), ((3, 2, 5), (0, 1, 0))])
for function in (fft.hfft, fft.ihfft):
    transform(function, [(), (3, 0), (6,)])
