"""Rows for functions that move, join, repeat and pick elements."""

import numpy as np
from hypothesis import strategies as st

from autograd_nn.ops.indexing import add_rows, gather
from autograd_nn.transforms.variables import identity
from tests.ops.rows import (
    WITH_INTEGERS,
    Case,
    arrays,
    broadcastable,
    calls,
    one_axis,
    op_named,
    row,
)

CUBE, MATRIX, VECTOR = [(2, 3, 4)], [(3, 4)], [(5,)]

calls(np.copy, lambda f, x: (f(x), f(x, order="F"), x.copy()), also=["copy"])
calls(np.ravel, lambda f, x: (f(x), f(x, "F"), x.flatten()), also=["ravel"])
calls(np.reshape, lambda f, x: f(x, (4, -1), order="F"), inputs=CUBE, name="reshape by columns")
calls(np.transpose, lambda f, x: (f(x), f(x, (1, -1, 0))), inputs=CUBE, also=["transpose"])
calls(np.swapaxes, lambda f, x: f(x, 0, -1), inputs=CUBE)
calls(np.matrix_transpose, inputs=CUBE)
calls(np.moveaxis, lambda f, x: (f(x, 0, -1), f(x, (0, 1), (2, 0))), inputs=CUBE)
calls(np.rollaxis, lambda f, x: (f(x, 2), f(x, 0, 2), f(x, -1, -2)), inputs=CUBE)
calls(np.expand_dims, lambda f, x: (f(x, 0), f(x, (0, -1))))
calls(np.squeeze, lambda f, x: (f(x), f(x[None], 0)))
calls(np.broadcast_arrays, inputs=broadcastable(3))
for function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    calls(function, lambda f, x: (f(x), *f(x, [1.0, 2.0])))
calls(np.flip, lambda f, x: (f(x), f(x, -1), f(x, (0, 1))), inputs=CUBE, also=["flip"])
calls(np.flipud, inputs=CUBE)
calls(np.fliplr, inputs=CUBE)
calls(np.rot90, lambda f, x: [f(x, k, (2, 0)) for k in range(-1, 4)] + [f(x)], inputs=CUBE)

calls(
    np.concatenate,
    lambda f, a, b: (f([a, b], -1), f([a, b, [1.0]], None), f(a), f([b, b], dtype=np.float64)),
    inputs=[(2, 3), (2, 1)],
    also=["concatenate"],
)
calls(
    np.stack,
    lambda f, x: (f([x, x * x]), f([x, np.ones(x.shape), x], -1), f([x.sum(), 2])),
    also=["stack"],
)
for function in (np.hstack, np.vstack, np.dstack, np.column_stack):
    calls(function, lambda f, x: f([x, x * x, np.ones(x.shape).tolist()]))
calls(np.append, lambda f, a, b: (f(a, b), f(a, b, 0), f([1, 2], b)), inputs=[(2, 3), (1, 3)])
calls(
    np.block,
    lambda f, a, b: (f([[a, a], [b, b]]), f([b, 1]), f([[b], [b]]), f(a), f([[[b]]])),
    inputs=[(2, 3), (3,)],
)
calls(
    np.insert,
    lambda f, a, b: (f(a, 1, b, 1), f(a, [0, 2, 2], b), f(a, -1, 0.5, 0), f(a, [1], b[:, None], 1)),
    inputs=[(3, 4), (3,)],
)
calls(np.delete, lambda f, x: (f(x, 1), f(x, [0, -1], 1), f(x, slice(2), 0)), inputs=MATRIX)
calls(np.split, lambda f, x: f(x, 2, -1) + f(x, [1, 5], 1) + f(x, [3, 1], 2), inputs=CUBE)
calls(np.array_split, lambda f, x: f(x, 3, -1) + f(x, 3), inputs=CUBE)
for function in (np.hsplit, np.vsplit, np.dsplit):
    calls(function, lambda f, x: f(x, [1]), inputs=CUBE)
if hasattr(np, "unstack"):
    calls(np.unstack, lambda f, x: f(x) + f(x, axis=-1), inputs=CUBE)

calls(np.tile, lambda f, x: (f(x, 2), f(x, (2, 1, 2)), f(x, 1), f(x, 0)))
calls(
    np.repeat,
    lambda f, x: (f(x, 2), f(x, 2, 0), f(x, [1, 0, 3], 0), f(x, 3, -1), f(x[0, 0], 2)),
    inputs=MATRIX,
    also=["repeat"],
)
calls(np.resize, lambda f, x: (f(x, 2), f(x, (3, 5))))
calls(
    np.roll, lambda f, x: (f(x, 5), f(x, -1, 1), f(x, (1, 2), (0, 2))), inputs=CUBE, also=["roll"]
)
for function in (np.fft.fftshift, np.fft.ifftshift):
    calls(function, lambda f, x: (f(x), f(x, 1)), inputs=CUBE)


@row("pad", np.pad, "pad", dtypes=WITH_INTEGERS)
def _(draw):
    x = draw(arrays(min_dims=1, max_dims=2))
    width = draw(st.sampled_from([1, (0, 2), [(3, 1), (0, 5)][: x.ndim]]))
    options = [
        *({"mode": mode} for mode in ("constant", "edge", "wrap", "reflect", "symmetric", "mean")),
        {"constant_values": 1.5},
        {"constant_values": (2, -1)},
        {"mode": "linear_ramp", "end_values": (1, 2)},
        *({"mode": mode, "stat_length": 2} for mode in ("maximum", "minimum", "median")),
    ]
    return Case(lambda x: [np.pad(x, width, **option) for option in options], x)


calls(
    np.take,
    lambda f, x: (f(x, 5), f(x, [[0, 0], [-1, 2]], 1), f(x, [7, -5], 0, mode="wrap")),
    lambda f, x: (f(x, [-1, 20], mode="clip"), f(x, [], 1), f(x, 1, 0)),
    inputs=MATRIX,
)


@row("take_along_axis", np.take_along_axis, "pick", dtypes=WITH_INTEGERS)
def _(draw):
    x = draw(arrays(min_dims=1))
    axis = draw(one_axis(x))
    indices = np.argsort(x, axis).repeat(2, axis) - 1
    return Case(lambda x: np.take_along_axis(x, indices, axis), x)


calls(np.compress, lambda f, x: (f([0, 1, 1], x, 1), f([True, False, True], x)), inputs=MATRIX)
calls(np.extract, lambda f, x: f(x > 0, x))
calls(
    np.trim_zeros, lambda f, x: [f(np.pad(x, 2), trim) for trim in ("fb", "f", "b")], inputs=VECTOR
)
calls(
    np.diagonal, lambda f, x: (f(x), f(x, 1, 2, 1), f(x, -1, 1, 2)), inputs=CUBE, also=["diagonal"]
)
calls(np.trace, lambda f, x: (f(x), f(x, 1, 1, 2), f(x, 9), f(x[0])), inputs=CUBE)
calls(np.diag, lambda f, x: (f(x), f(x, -1), f(x[0]), f(x[0], 2), f(x[0], -1)), inputs=MATRIX)
calls(
    np.lib.stride_tricks.sliding_window_view,
    lambda f, x: (f(x, (2, 3)), f(x, 2, axis=-1)),
    inputs=MATRIX,
    also=["sliding_window_view"],
)
calls(np.diagflat, lambda f, x: (f(x), f(x, -1)), inputs=[(2, 2)])
for function in (np.tril, np.triu):
    calls(
        function,
        lambda f, x: (f(x), f(x[0, 0]), *(f(m, k) for m in (x[0], x[0].T) for k in (-5, -1, 2, 5))),
        inputs=CUBE,
        also=["triangle"],
    )

calls(
    np.full_like, lambda f, x: (f(x, x[0]), f(x, 2), f(x, x[0, 0], float, shape=2)), inputs=MATRIX
)
calls(np.full, lambda f, x: f((2, 5), x, like=x), inputs=VECTOR)
calls(np.array, lambda f, x: (f([[x[0], 1.0], [x[1], x[0]]], like=x), f(x, like=x)), inputs=VECTOR)
calls(
    np.linspace,
    lambda f, a, b: (f(a, b, 4), f(0, b, 3, False, axis=-1), *f(a, 2.0, 3, retstep=True)),
    lambda f, a, b: (f(a, b, 1), f(a, b, 0)),
    inputs=broadcastable(),
)
calls(
    np.logspace,
    lambda f, a, b: (f(a, b, 3), f(0, a, 3, False, base=b, axis=-1)),
    inputs=broadcastable(low=0.4, high=1.2),
)
calls(
    np.geomspace,
    lambda f, a, b: (f(a, b, 4), f(-a, -2, 3, False, axis=-1)),
    inputs=broadcastable(low=0.5, high=3),
)
calls(
    np.meshgrid,
    lambda f, a, b: (*f(a, b), *f(a, b, [1, 2], indexing="ij"), *f(a, b, sparse=True), *f(a)),
    inputs=[(2,), (3,)],
)
calls(
    np.apply_along_axis,
    lambda f, x: (
        f(lambda v: v @ v, 1, x),
        f(lambda v: np.outer(v, v), -2, x),
        f(np.sum, 0, x[0, 0]),
    ),
    inputs=[(2, 3, 2)],
)


def edit(function, *forms, **traits):
    def on_a_copy(form):
        def run(f, x, v):
            x = x.copy()
            form(f, x, v)
            return x

        return run

    calls(function, *map(on_a_copy, forms), inputs=[(3, 4), (4,)], **traits)


edit(np.copyto, lambda f, x, v: f(x, v), lambda f, x, v: f(x[1:], v, where=v > 0))
edit(np.put, lambda f, x, v: f(x, [0, -1, 0, 5, 6], v), lambda f, x, v: f(x.T, 14, v, "wrap"))
edit(np.place, lambda f, x, v: f(x, x > 0, v))
edit(np.putmask, lambda f, x, v: f(x, x > 0, v[:3]))
edit(
    np.put_along_axis,
    lambda f, x, v: f(x, np.array([[0, 2, 1, 0]]), v, 0),
    lambda f, x, v: f(x, np.array([[1], [3], [1]]), v[0], -1),
)
edit(np.fill_diagonal, lambda f, x, v: f(x, v), lambda f, x, v: f(x.T, v[0], wrap=True))
for ufunc in (np.add, np.subtract, np.maximum, np.minimum):
    edit(
        (ufunc, "at"),
        lambda f, x, v: f(x, [0, 0, 2], v),
        lambda f, x, v: f(x, ([1, 1], 2), v[:2]),
        also=["ufunc_at"] if ufunc in (np.maximum, np.minimum) else [],
    )


@row("take_along_axis's rule", "place")
def _(draw):
    g = draw(arrays(min_dims=2, max_dims=2))
    picks = np.random.default_rng(g.size).integers(3, size=g.shape)
    return Case(
        lambda g: op_named("place")(g, picks, width=3),
        g,
        reference=lambda g: (g[..., None] * (picks[..., None] == np.arange(3))).sum(1),
    )


@row("indexing by an array that differs from item to item", "take_rows")
def _(draw):
    x = draw(arrays(min_dims=1))
    rows = np.random.default_rng(x.size).integers(-len(x), len(x), size=(2, 3))
    index = draw(st.sampled_from([(rows,), (rows, ...), (rows, None), (None, rows[0])]))
    return Case(lambda x: gather(x, index), x, reference=lambda x: x[index])


@row("the rule of that indexing", "add_rows")
def _(draw):
    g = draw(arrays(min_dims=1))
    rows = np.random.default_rng(g.size).integers(0, 3, size=len(g))
    return Case(
        lambda g: add_rows(g, rows, length=3),
        g,
        reference=lambda g: np.stack([g[rows == i].sum(0) for i in range(3)]),
    )


@row("a transform's hand-over", "identity")
def _(draw):
    return Case(identity, draw(arrays()))
