"""At zeros, denormals, huge values, infinities and NaN, a native loop gives what NumPy gives."""

import numpy as np
import pytest

import autograd_nn as ag

UNARY = [np.negative, np.sqrt, np.absolute, np.fabs, np.floor, np.ceil, np.rint, np.trunc, np.sign]
UNARY += [np.sin, np.cos]
UNARY += [np.square, np.reciprocal, np.exp, np.expm1, np.tanh, np.log, np.log1p, np.positive]
UNARY += [np.isnan, np.isinf, np.isfinite]
BINARY = [np.add, np.subtract, np.multiply, np.divide, np.copysign, np.hypot]
BINARY += [np.maximum, np.minimum, np.less, np.greater_equal, np.not_equal, np.logical_xor]
FUNCTIONS = {
    "one input": lambda x, y: [f(x) for f in UNARY] + [x.clip(-1, 2)],
    "two inputs": lambda x, y: [f(x, y) for f in BINARY],
    "logaddexp": lambda x, y: [np.logaddexp(abs(x), y), np.logaddexp(x - 2, x - 2)],
    "powers": lambda x, y: [x**n for n in (-2, -1, -0.5, 0, 0.5, 1, 2, 3, 8, -3, 1.5)],
}


def edges(dtype):
    limits = np.finfo(dtype)
    tiny, huge = float(limits.tiny), float(limits.max)
    sizes = [0, limits.smallest_subnormal, tiny / 3, tiny, tiny**0.5 / 1.9, limits.eps / 2, 0.5, 1]
    sizes += [2.5, np.log(huge) - 1e-3, 5 - np.log(tiny), 3 * huge**0.5, huge, np.inf]
    return np.array([*sizes, *[-float(size) for size in sizes], np.nan], dtype)


@pytest.mark.parametrize("how", ["large", "compiled"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
@np.errstate(all="ignore")
def test_an_elementwise_function_agrees_with_numpy(name, dtype, how):
    function, limits = FUNCTIONS[name], np.finfo(dtype)
    x, y = (np.resize(grid, 70_000) for grid in np.meshgrid(edges(dtype), edges(dtype)))
    ours = ag.compile(function, at_once=True) if how == "compiled" else function
    for found, expected in zip(ours(ag.Tensor(x), ag.Tensor(y)), function(x, y), strict=True):
        found = found.numpy()
        np.testing.assert_allclose(
            found, expected, 4 * limits.eps, 2 * limits.smallest_subnormal, strict=True
        )
        # NumPy leaves open which of two zeros is the larger.
        signed = (expected == 0) & ((x != 0) | (y != 0) | (name != "two inputs"))
        np.testing.assert_array_equal(np.signbit(found[signed]), np.signbit(expected[signed]))
