"""Rows for functions of each element, or of each pair of elements."""

import numpy as np
from hypothesis import strategies as st

from tests.ops.rows import Case, arrays, broadcastable, calls, op_named, row


def within(low, high):
    return st.tuples(arrays(low=low, high=high, min_side=0))


for function in (
    *(np.exp, np.exp2, np.expm1, np.square, np.absolute, np.fabs, np.sin, np.cos, np.arctan),
    *(np.sinh, np.cosh, np.arcsinh, np.deg2rad, np.radians, np.rad2deg, np.degrees, np.positive),
    *(np.conjugate, np.real, np.real_if_close, np.nan_to_num),
):
    calls(function, inputs=within(-2, 2))
for function in (np.log, np.log2, np.log10, np.log1p, np.sqrt, np.cbrt, np.reciprocal, np.arccosh):
    calls(function, inputs=within(1.2, 4))
for function in (np.arcsin, np.arccos, np.arctanh, np.tan):
    calls(function, inputs=within(-0.9, 0.9))
calls(np.tanh, inputs=within(-7, 7), also=["tanh_slope"])
calls(np.sinc, inputs=within(-1.5, 1.5), also=["sinc"])

# All the jumps of these lie at multiples of 0.5.
between_jumps = st.tuples(arrays(low=0.1, high=0.4), st.integers(-5, 5)).map(
    lambda drawn: [np.asarray(drawn[0] + drawn[1] / 2)]
)
for function in (np.floor, np.ceil, np.trunc, np.rint, np.fix, np.modf):
    calls(function, inputs=between_jumps)
calls(np.sign, inputs=between_jumps, also=["sign"])
calls(np.imag, inputs=between_jumps, also=["imag"])
calls(np.angle, lambda f, x: (f(x), f(x, deg=True)), inputs=between_jumps, also=["angle"])
calls(
    np.round,
    lambda f, x: (f(x), f(x, -1), np.around(x)),
    inputs=between_jumps,
    also=[np.around, "round"],
)
calls(np.frexp, inputs=within(2.1, 3.9), also=["binary_exponent"])
calls(np.ldexp, lambda f, x: (f(x, 3), f.outer(x, [-1, 2])), also=[(np.ldexp, "outer")])


def pairwise(ufunc, inputs, constant=1.25, also=(), **traits):
    calls(
        ufunc,
        lambda f, a, b: (f(a, b), f(a, constant), f(constant, b), f.outer(a, b)),
        inputs=inputs,
        also=[(ufunc, "outer"), *also],
        **traits,
    )


for ufunc in (
    *(np.hypot, np.arctan2, np.logaddexp, np.logaddexp2, np.copysign, np.heaviside, np.nextafter),
    *(np.maximum, np.minimum, np.fmax, np.fmin),
):
    pairwise(ufunc, broadcastable(), constant=3)
pairwise(np.power, broadcastable(low=0.5, high=2), also=["power_log"])
pairwise(np.float_power, broadcastable(low=0.5, high=2))
calls(
    np.power,
    lambda f, x: (x**0, x**1, x**2, x**3, x[..., None] ** np.arange(4), f(x, [2])),
    name="whole powers",
)


# The ops inside the rules of others. Only a row of their own takes their second derivatives.
@row("power_log", "power_log")
def _(draw):
    return Case(
        lambda a, b: op_named("power_log")(a, b, logs=2),
        *draw(broadcastable(low=0.5, high=2)),
        reference=lambda a, b: a**b * np.log(a) ** 2,
    )


@row("over_length", "over_length")
def _(draw):
    inputs = draw(broadcastable(low=0.5, high=2))
    return Case(op_named("over_length"), *inputs, reference=np.divide)


@row("tanh_slope", "tanh_slope")
def _(draw):
    return Case(op_named("tanh_slope"), draw(arrays()), reference=lambda x: np.cosh(x) ** -2)


calls(np.heaviside, lambda f, x: f(np.array([[-1], [0], [1]]), x), inputs=[(2,)], name="step at 0")

# Each quotient, of these and of 7.5 with them, lies strictly between two integers.
fractions = st.tuples(broadcastable(low=0, high=0.1), st.sampled_from([1, -1])).map(
    lambda drawn: [np.asarray(drawn[1] * (drawn[0][0] + 5)), np.asarray(drawn[0][1] + 2)]
)
for ufunc in (np.floor_divide, np.remainder, np.fmod):
    pairwise(ufunc, fractions, constant=7.5)
calls(np.divmod, inputs=fractions)
for ufunc in (np.add, np.subtract, np.multiply, np.divide):
    calls((ufunc, "outer"), inputs=broadcastable(low=0.5, high=3))

calls(
    np.clip,
    lambda f, x, a, b: (f(x, 0, 3), f(x, -3.5, 0.0), x.clip(0), f(x, None, b), f(x, a, b)),
    inputs=broadcastable(3),
    also=["clip"],
)
calls(
    np.select,
    lambda f, a, b, c: (f([a > 0, b > 0], [b, c], a), f([a > b], [2]) * c, f([c > 0], [a], 0.5)),
    inputs=broadcastable(3),
)
calls(
    np.choose,
    lambda f, a, b: (f([[0, 1, 2], [2, 0, 0]], [a, b, a * b]), f([5, -1, 0], [a, b], mode="clip")),
    inputs=[(3,), (2, 1)],
)
calls(
    np.piecewise,
    lambda f, x: (f(x, [x < 0], [np.sin, np.square]), f(x, [x < 0, x > 3], [lambda x: -x, 2])),
    inputs=st.tuples(arrays(min_dims=1)),
)
