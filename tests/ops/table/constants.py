"""Rows for the functions that carry no gradient."""

import numpy as np

from autograd_nn.ops.constants import UFUNCS
from tests.ops.rows import FLOATS, broadcastable, calls


def constant(function, *forms, inputs=((3, 3),), **traits):
    calls(function, *forms, inputs=inputs, differentiable=False, **traits)


for ufunc in UFUNCS:
    kind = float if any(kinds[0] == "d" for kinds in ufunc.types) else int
    if ufunc.nin == 1:
        constant(ufunc, lambda f, x, kind=kind: f(x.astype(kind)))
    else:
        constant(
            ufunc,
            lambda f, a, b, kind=kind: f(a.astype(kind), b.astype(kind)),
            lambda f, a, b, kind=kind: f.outer(a.astype(kind), [1, 2]),
            inputs=broadcastable(),
            also=[(ufunc, "outer")],
        )

for function in (
    *(np.zeros_like, np.ones_like, np.nonzero, np.flatnonzero, np.argwhere),
    *(np.isposinf, np.isneginf, np.isreal, np.iscomplex, np.isrealobj, np.iscomplexobj),
    *(np.diag_indices_from, np.tril_indices_from, np.triu_indices_from, np.shape, np.ndim, np.size),
):
    constant(function)
for function in (
    *(np.argmax, np.argmin, np.nanargmax, np.nanargmin, np.argsort, np.count_nonzero),
    *(np.all, np.any, (np.logical_and, "reduce"), (np.logical_or, "reduce")),
):
    also = (
        [] if isinstance(function, tuple) or function is np.count_nonzero else [function.__name__]
    )
    constant(function, lambda f, x: (f(x), f(x, axis=0), f(x > 0, -1)), also=also)
for function in (np.isclose, np.allclose, np.isin, np.array_equal, np.array_equiv):
    also = [function.__name__] if function in (np.isclose, np.isin) else []
    constant(function, lambda f, x: (f(x, x), f(x, x[0])), also=also)
for function in (np.may_share_memory, np.shares_memory):
    constant(function, lambda f, x: (f(x, x.T), f(x, x.copy())))
for function in (np.result_type, np.min_scalar_type, np.common_type):
    constant(function, lambda f, x: np.dtype(f(x)).num)
for function in (np.array2string, np.array_str, np.array_repr):
    constant(function, lambda f, x: np.array(list(f(x).encode())))
constant(np.can_cast, lambda f, x: f(x, np.float32))
constant(np.einsum_path, lambda f, x: np.array(f("ij,jk,k", x, x, x[0])[0][1:]))
constant(np.empty_like, lambda f, x: np.zeros_like(f(x, shape=(2, 5))))
constant(np.argpartition, lambda f, x: f(x, 1), dtypes=FLOATS, also=["argpartition"])
constant(np.lexsort, lambda f, x: (f(x), f((x[0], [1, 0, 1])), f((x, x > 0), 0)), also=["lexsort"])
constant(
    np.searchsorted,
    lambda f, x: (f(np.sort(x[0]), x), f([0, 1], x, side="right")),
    also=["searchsorted"],
)
constant(np.digitize, lambda f, x: f(x, [-1, 0, 1]), also=["digitize"])
constant(np.where, lambda f, x: f(x > 0), name="where without branches")
