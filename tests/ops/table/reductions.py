"""Rows for reductions, running totals, statistics and sorting."""

import numpy as np
from hypothesis import strategies as st

from autograd_nn.ops.scans import RUNNING_EXTREMES
from tests.ops.rows import (
    FLOATS,
    WITH_INTEGERS,
    Case,
    arrays,
    axes,
    calls,
    one_axis,
    op_named,
    row,
    several,
)

MATRIX = [(3, 4)]
KEPT = np.array([[1, 1, 0, 1], [0, 1, 1, 1], [1, 0, 1, 0]], bool)


def reduction(function, *also, min_side=1, dtypes=WITH_INTEGERS):
    @row(function.__name__, function, *also, dtypes=dtypes)
    def _(draw):
        x = draw(arrays(min_side=min_side))
        axis, keepdims = draw(axes(x)), draw(st.booleans())
        return Case(lambda x: function(x, axis, keepdims=keepdims), x)


for function in (np.mean, np.var, np.ptp, np.amax, np.amin):
    reduction(function)
reduction(np.median, "order_statistics")
reduction(np.max, "max")
reduction(np.min, "min")
reduction(np.prod, "prod", min_side=0)
calls(
    np.std,
    lambda f, x: (f(x), f(x, 0, ddof=1), f(x, -1, keepdims=True), f(x, (0, 1), correction=2)),
    lambda f, x: f(x, 1, mean=x.mean(1, keepdims=True)),
    inputs=MATRIX,
    also=["root_of_squares"],
)
for function in (np.sum, np.prod, np.max, np.min):
    calls(
        function,
        lambda f, x: (f(x, 1, where=KEPT, initial=3), f(x, initial=-3), f(x[:0], 0, initial=1)),
        inputs=MATRIX,
        name=f"{function.__name__} with where and initial",
    )
for function in (np.sum, np.prod, np.mean, np.var, np.std):
    calls(
        function,
        lambda f, x: (f(x, 1, where=KEPT), f(x, 0, np.float64, keepdims=True, where=KEPT)),
        inputs=MATRIX,
        name=f"{function.__name__} with where and dtype",
    )


def with_gaps(x):
    return np.where(KEPT, x, np.nan) if x.dtype.kind == "f" else x


for function in (np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd, np.nanmedian):
    calls(function, lambda f, x: [f(with_gaps(x), axis) for axis in (None, 0, 1)], inputs=MATRIX)
for function in (np.nanmax, np.nanmin, np.nancumsum, np.nancumprod):
    calls(
        function,
        lambda f, x: [f(with_gaps(x), axis) for axis in (None, 0, 1)],
        inputs=MATRIX,
        also=[function.__name__] if function in (np.nanmax, np.nanmin) else [],
    )


def running(function):
    @row(function.__name__, function, function.__name__, dtypes=WITH_INTEGERS)
    def _(draw):
        x = draw(arrays(min_dims=1, min_side=0, max_side=3))
        axis = draw(st.none() | one_axis(x))
        return Case(lambda x: function(x, axis), x)


running(np.cumsum)
running(np.cumprod)
if hasattr(np, "cumulative_sum"):
    for function in (np.cumulative_sum, np.cumulative_prod):
        calls(function, lambda f, x: (f(x[0]), f(x, axis=-1, include_initial=True)), inputs=MATRIX)

for ufunc in (
    *(np.add, np.multiply, np.subtract, np.divide, np.logaddexp, np.logaddexp2, np.hypot),
    *(np.maximum, np.minimum, np.fmax, np.fmin),
):
    inputs = several([(3, 5)], 0.5, 2)
    calls(
        (ufunc, "reduce"),
        lambda f, x: (f(x), f(x, -1, keepdims=True), f(x[0], None), f(x[:1])),
        inputs=inputs,
        dtypes=FLOATS,
    )
    calls(
        (ufunc, "accumulate"),
        lambda f, x: (f(x), f(x, -1)),
        inputs=inputs,
        also=[RUNNING_EXTREMES[ufunc].name] if ufunc in RUNNING_EXTREMES else [],
        dtypes=FLOATS,
    )

calls(
    np.average,
    lambda f, x, w: (f(x), f(x, 1, w[0]), f(x, (1, 0), w.T), *f(x, 0, w, True, keepdims=True)),
    lambda f, x, w: (*f(x, 0, returned=True), f([1, 2, 3, 4], weights=w[0])),
    inputs=several([(3, 4), (3, 4)], 0.5, 3),
)
calls(
    np.cov,
    lambda f, x, w: (f(x), f(x, w), f(x, rowvar=False, bias=True), f(w), f(x, ddof=2)),
    lambda f, x, w: (f(x, aweights=w), f(x, fweights=[1, 2, 3, 1], aweights=w), f(w, w, False)),
    lambda f, x, w: f(x, fweights=[1, 2, 3, 1]),
    inputs=several([(3, 4), (4,)], 0.5, 3),
)
calls(np.corrcoef, lambda f, x: (f(x), f(x[0], x[1]), f(x[0])), inputs=[(3, 5)], dtypes=FLOATS)
calls(
    np.bincount, lambda f, w: (f([0, 3, 3, 1], w), f([0, 0, 0, 1], w, minlength=4)), inputs=[(4,)]
)

calls(
    np.sort,
    lambda f, x: (f(x), f(x, 0), f(x, None, stable=True)),
    inputs=MATRIX,
    also=["sort"],
)
calls(np.partition, lambda f, x: (f(x, 1), f(x, (0, 2), 0)), inputs=MATRIX, also=["partition"])
calls(
    np.unique,
    lambda f, x: (f(x), *f(np.append(x, x[0]), True, True, True), f(x, axis=0)),
    inputs=MATRIX,
)

calls(
    np.unwrap,
    lambda f, x: f(3 * x, axis=0),
    inputs=MATRIX,
    also=["unwrap"],
    name="unwrap down columns",
    dtypes=FLOATS,
)


@row("sort's rule", "rearrange")
def _(draw):
    old, new = np.array([3.0, 1, 3, 2]), np.array([2.0, 3, 3, 1])
    return Case(
        lambda g: op_named("rearrange")(g, old, new, axis=0),
        draw(arrays((4,))),
        reference=lambda g: np.array([g[3], (g[0] + g[2]) / 2, (g[0] + g[2]) / 2, g[1]]),
    )


@row("constants of statistics", "quantile_ranks", "power_of_two", differentiable=False)
def _(draw):
    q = np.array([[0.25, 1]])

    def ours(x):
        ranks = op_named("quantile_ranks")(with_gaps(x), q, axis=1, method="linear", skip_nan=True)
        return ranks, op_named("power_of_two")(x)

    def reference(x):
        return (KEPT.sum(1, keepdims=True) - 1) * q, 2 ** np.floor(np.log2(x))

    return Case(ours, draw(arrays((3, 4), 0.1, 9)), reference=reference)


METHODS = "linear lower higher nearest midpoint hazen weibull median_unbiased inverted_cdf"


def quantiles(function, whole, prepare):
    @row(function.__name__, function, dtypes=WITH_INTEGERS)
    def _(draw):
        x = draw(arrays((3, 4)))
        axis, keepdims = draw(axes(x)), draw(st.booleans())
        method = draw(st.sampled_from(METHODS.split()))
        q = draw(
            st.sampled_from(
                [0.3 * whole, whole, [0, 0.5 * whole, 0.9 * whole], np.linspace(0, whole, 12)]
            )
        )
        return Case(lambda x: function(prepare(x), q, axis, method=method, keepdims=keepdims), x)


quantiles(np.quantile, 1, lambda x: x)
quantiles(np.percentile, 100, lambda x: x)
for function, whole in ((np.nanquantile, 1), (np.nanpercentile, 100)):
    calls(
        function,
        lambda f, x, q=0.3 * whole: (f(with_gaps(x), q), f(with_gaps(x), [q, 2 * q], 1)),
        inputs=MATRIX,
    )
calls(
    np.quantile,
    lambda f, x, q: f(x, q, 1),
    inputs=st.tuples(arrays((3, 4)), arrays((2,), 0.35, 0.65)),
    name="quantile in q",
    dtypes=FLOATS,
)
