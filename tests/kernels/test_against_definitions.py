"""The native kernels against NumPy's definitions, on odd sizes, strided inputs and NaN."""

import math

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from autograd_nn.kernels import convolution, direct_convolution, loops, pooling, products
from autograd_nn.kernels.fusing.functions import run_native
from autograd_nn.kernels.program import launch
from autograd_nn.kernels.windows import Window

# Each new shape of tile or loop must be compiled, which takes far longer than running it.
more = settings(max_examples=settings.default.max_examples * 2)
dtypes = st.sampled_from([np.float32, np.float32, np.float64])


@st.composite
def laid_out(draw, shape, dtype, nan=False):
    """Small whole numbers, so that every order of summing is exact, in some odd layout."""
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    order = draw(st.sampled_from([range(len(shape)), None])) or draw(
        st.permutations(range(len(shape)))
    )
    steps = [draw(st.sampled_from([1, 1, 1, 1, 2, -1])) for _ in shape]
    whole = rng.integers(-3, 4, [shape[axis] * abs(steps[axis]) for axis in order]).astype(dtype)
    array = whole.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    if nan:
        array[tuple(rng.integers(shape))] = np.nan
    return array


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def exact(function, *arrays, **options):
    """The definition, which integers and long doubles always take."""
    wide = [array.astype(np.longdouble) for array in arrays]
    return function(*wide, **options).astype(arrays[0].dtype)


sizes = st.integers(1, 40) | st.sampled_from([64, 100, 257, 1100])


@more
@given(st.data(), sizes, sizes, sizes, dtypes, st.booleans(), st.booleans())
def test_matrix_products(data, m, k, n, dtype, relu, nan):
    a, b = data.draw(laid_out((m, k), dtype, nan)), data.draw(laid_out((k, n), dtype))
    bias, gate = data.draw(laid_out((n,), dtype)), data.draw(laid_out((m, n), dtype))
    expected = a @ b + bias
    assert_same(
        launch(products.emit_matmul, a, b, bias, relu=relu),
        np.maximum(expected, 0) if relu else expected,
    )

    def gated(schedule, a, b, gate):
        return products.emit_matmul(schedule, a, b, gate=gate)

    assert_same(launch(gated, a, b, gate), np.where(gate <= 0, 0, a @ b))


@given(st.data(), st.lists(st.integers(1, 9), min_size=1, max_size=2), sizes, dtypes)
def test_stacks_of_matrix_products(data, stack, n, dtype):
    a, b = data.draw(laid_out((*stack, 21, 33), dtype)), data.draw(laid_out((*stack, 33, n), dtype))
    assert_same(launch(products.emit_stacked_matmul, a, b), a @ b)


@st.composite
def windows(draw, largest=7):
    def pair(low, high):
        return draw(st.integers(low, high)), draw(st.integers(low, high))

    size = draw(st.sampled_from([(3, 3), (2, 2), None])) or pair(1, largest)
    plain = draw(st.booleans())
    window = Window(size, pair(1, 1 if plain else 3), (pair(0, 3), pair(0, 3)), pair(1, 2 - plain))
    image = pair(1, 20)
    assume(min(window.grid(image)) >= 1)
    return window, image


@more
@given(
    st.data(),
    windows(),
    st.sampled_from([1, 2, 3, 13]),
    st.sampled_from(
        [(1, 1, 30), (1, 3, 7), (1, 16, 16), (1, 33, 70), (2, 5, 9), (19, 1, 1), (3, 1, 2)]
    ),
    dtypes,
    st.booleans(),
)
def test_convolutions(data, geometry, count, channels, dtype, nan):
    (window, image), (groups, inputs, outputs) = geometry, channels
    x = data.draw(laid_out((count, groups * inputs, *image), dtype, nan))
    weight = data.draw(laid_out((groups * outputs, inputs, *window.size), dtype))
    bias = data.draw(laid_out((groups * outputs,), dtype))
    g = data.draw(laid_out((count, groups * outputs, *window.grid(image)), dtype, nan))
    how = {"window": window, "groups": groups}
    assert_same(
        launch(direct_convolution.convolve, x, weight, bias, **how),
        exact(convolution.convolve, x, weight, bias, **how),
    )
    assert_same(
        launch(direct_convolution.input_gradient, g, weight, image=image, **how),
        exact(convolution.input_gradient, g, weight, image=image, **how),
    )
    assert_same(
        launch(direct_convolution.weight_gradient, x, g, **how),
        exact(convolution.weight_gradient, x, g, **how),
    )


@given(st.data(), windows(6), st.sampled_from([1, 9]), st.sampled_from([1, 16, 37]), st.booleans())
def test_pooling(data, geometry, count, channels, nan):
    window, image = geometry
    half = tuple((min(p[0], k // 2),) * 2 for p, k in zip(window.padding, window.size, strict=True))
    window = window._replace(padding=half)
    assume(min(window.grid(image)) >= 1)
    x = data.draw(laid_out((count, channels, *image), np.float32, nan))
    g = data.draw(laid_out((count, channels, *window.grid(image)), np.float32))
    pairs = [
        (pooling.emit_max_pool, pooling.max_pool, [x], {}),
        (pooling.emit_sum_pool, pooling.sum_pool, [x], {}),
        (pooling.emit_sum_unpool, pooling.sum_unpool, [g], {"image": image}),
        (pooling.emit_max_unpool, pooling.max_unpool, [g, x], {}),
    ]
    for emit, definition, arrays, options in pairs:
        assert_same(
            launch(emit, *arrays, window=window, **options),
            exact(definition, *arrays, window=window, **options),
        )


def formula(a, b):
    return np.where(a > 1, a * b, np.maximum(a, b) - 1)


def summed(a, b, axis):
    return formula(a, b).sum(axis, keepdims=True)


@more
@given(st.data(), st.lists(sizes, min_size=1, max_size=4), dtypes, st.booleans())
def test_formulas_reductions_and_copies(data, shape, dtype, nan):
    assume(math.prod(shape) < 1_500_000)
    a = data.draw(laid_out(shape, dtype, nan))
    b = data.draw(laid_out([data.draw(st.sampled_from([n, 1])) for n in shape], dtype))
    axis = tuple(data.draw(st.sets(st.integers(0, len(shape) - 1))))
    assert_same(run_native(formula, (a, b), {}), formula(a, b))
    assert_same(
        run_native(summed, (a, b), {"axis": axis}),
        formula(a, b).sum(axis, keepdims=True),
    )
    assert_same(launch(loops.copied, a), a)


def test_sums_that_are_split_into_parts():
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 2, 70_000, 3)).astype(np.float32)
    assert_same(launch(products.emit_stacked_matmul, a.mT, b), a.mT @ b)
    found = launch(products.emit_matmul, a[0].T, b[0], b[1, 0], relu=True)
    assert_same(found, np.maximum(a[0].T @ b[0] + b[1, 0], 0))


def test_long_float32_sums_keep_their_accuracy():
    x = np.full((2_000_000, 3), 0.1, np.float32)
    for axis in ((0,), (0, 1)):
        found = run_native(np.sum, (x,), {"axis": axis, "keepdims": True})
        np.testing.assert_allclose(found, x.sum(axis, np.float64, keepdims=True), rtol=2e-5)
