"""Rows for the ops in `core.primitives`."""

import operator

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from autograd_nn.core import primitives
from tests.ops.rows import WITH_INTEGERS, Case, arrays, axes, broadcastable, indices, row


def arithmetic(ufunc, symbol):
    @row(ufunc.__name__, ufunc, dtypes=WITH_INTEGERS)
    def _(draw):
        function = draw(st.sampled_from([ufunc, symbol]))
        a, b = draw(broadcastable(low=0.5, high=3))
        constant = draw(st.sampled_from([2, 0.5, b, b.astype(np.float32)]))
        forms = [
            Case(function, a, b),
            Case(lambda a: function(a, constant), a),
            Case(lambda a: function(constant, a), a),
        ]
        return draw(st.sampled_from(forms))


arithmetic(np.add, operator.add)
arithmetic(np.subtract, operator.sub)
arithmetic(np.multiply, operator.mul)
arithmetic(np.divide, operator.truediv)


@row("negative", np.negative, dtypes=WITH_INTEGERS)
def _(draw):
    return Case(draw(st.sampled_from([np.negative, operator.neg])), draw(arrays()))


@row("astype", np.astype, "astype", dtypes=WITH_INTEGERS)
def _(draw):
    return Case(lambda x: np.astype(x, np.float64), draw(arrays(min_dims=1)))


@row("where", np.where, "where", dtypes=WITH_INTEGERS)
def _(draw):
    condition, a, b = draw(broadcastable(3))
    return Case(lambda a, b: np.where(condition > 0, a, b), a, b)


@row("reshape", np.reshape, "reshape", dtypes=WITH_INTEGERS)
def _(draw):
    x = draw(arrays())
    shape = draw(st.sampled_from([-1, (1, -1), x.shape[::-1]]))
    return Case(
        draw(st.sampled_from([lambda x: np.reshape(x, shape), lambda x: x.reshape(shape)])), x
    )


@row("broadcast_to", np.broadcast_to, "broadcast_to", dtypes=WITH_INTEGERS)
def _(draw):
    a, b = draw(broadcastable())
    return Case(lambda a: np.broadcast_to(a, np.broadcast_shapes(a.shape, b.shape)), a)


@row("sum", np.sum, "sum", dtypes=WITH_INTEGERS)
def _(draw):
    x = draw(arrays(min_side=0))
    axis, keepdims = draw(axes(x)), draw(st.booleans())
    return Case(lambda x: np.sum(x, axis, keepdims=keepdims), x)


@row("getitem", "getitem", dtypes=WITH_INTEGERS)
def _(draw):
    x = draw(arrays())
    index = draw(indices(x))
    return Case(lambda x: x[index], x)


@row("setitem", "setitem", dtypes=WITH_INTEGERS)
def _(draw):
    x = draw(arrays(min_dims=1))
    index = draw(indices(x))
    place = x[index].shape
    value = draw(arrays(draw(st.sampled_from([place, place[1:], ()]))))

    def assign(x, value):
        x = x.copy()
        x[index] = value
        return x

    return Case(assign, x, value)


@row("scatter_add", "scatter_add")
def _(draw):
    x = draw(arrays(min_dims=1))
    places = draw(st.lists(indices(x) | hnp.basic_indices(x.shape), min_size=1, max_size=3))

    def reference(*pieces):
        total = np.zeros(x.size, np.result_type(*pieces))
        for piece, place in zip(pieces, places, strict=True):
            np.add.at(total, np.arange(x.size).reshape(x.shape)[place], piece)
        return total.reshape(x.shape)

    return Case(
        lambda *pieces: primitives.scatter_add(*pieces, indices=places, shape=x.shape),
        *(draw(arrays(x[place].shape)) for place in places),
        reference=reference,
    )
