"""Rows for products, differences, interpolation and polynomials."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tests.ops.rows import FLOATS, WITH_INTEGERS, Case, arrays, calls, row, several, shapes


def by_signature(ufunc):
    found = hnp.mutually_broadcastable_shapes(
        signature=ufunc.signature, max_dims=2, min_side=0, max_side=3
    )
    calls(ufunc, inputs=found.flatmap(lambda found: several(found.input_shapes)))


for name in ("matmul", "vecdot", "matvec", "vecmat"):
    if hasattr(np, name):
        by_signature(getattr(np, name))

calls(
    np.dot,
    lambda f, a, b: (f(a, b), f(a[0], b), f(a[0, 0], b), f(a, b[0, :, 0]), f(a[0], b[0])),
    lambda f, a, b: (f(a[0, 0], b[0, :, 0]), f(2, a), f(a, [1, 2, 3])),
    inputs=[(2, 2, 3), (2, 3, 2)],
)
calls(np.inner, lambda f, a, b: (f(a, b), f(a[0], b[0]), f(a, b[0, 0])), inputs=[(2, 3), (4, 3)])
calls(np.vdot, inputs=[(2, 3), (3, 2)])
any_two = st.tuples(shapes(max_side=2), shapes(max_side=3, max_dims=2)).flatmap(several)
calls(np.outer, inputs=any_two)
calls(np.kron, inputs=any_two)
calls(
    np.tensordot,
    lambda f, a, b: (f(a, b), f(a[0], b[0], 0), f(a, b, ([2, 0], [1, 2])), f(a, b, (1, 0))),
    lambda f, a, b: (f(a, a, ([0, 1, 2], [0, 1, 2])), f(a[:, :0], b[:0])),
    inputs=[(2, 3, 4), (3, 4, 2)],
)
calls(
    np.cross,
    lambda f, a, b: (f(a, b), f(a.T, b, axisa=0, axisc=0), f(b, [1, 0, 2]), f(a.T, a.T**2, axis=0)),
    inputs=[(2, 3), (3,)],
)


@row("einsum", np.einsum, dtypes=WITH_INTEGERS)
def _(draw):
    lengths = {letter: draw(st.integers(0, 3)) or draw(st.integers(0, 2)) for letter in "ijkL"}
    terms = draw(st.lists(st.text("ijkL", max_size=3), min_size=1, max_size=4))
    stretched = [draw(st.sets(st.sampled_from("ijkL"), max_size=1)) for _ in terms]
    batches = [draw(st.sampled_from([None, None, (), (2,), (2, 1)])) for _ in terms]
    sizes = [
        (batch or ()) + tuple(1 if letter in ones else lengths[letter] for letter in term)
        for term, ones, batch in zip(terms, stretched, batches, strict=True)
    ]
    subscripts = ",".join(
        term if batch is None else f"...{term}" for term, batch in zip(terms, batches, strict=True)
    )
    if draw(st.booleans()):
        letters = draw(st.permutations(sorted(set("".join(terms)))))
        subscripts += "->" + "".join(letters[: draw(st.integers(0, 4))]) + "..."
    return Case(lambda *xs: np.einsum(subscripts, *xs), *draw(several(sizes, -1.5, 1.5)))


calls(
    np.einsum,
    lambda f, a, b: (f(a, [0, 1], b, [1, 2]), f(a, [..., 1], b, [1, 2], [2, ...])),
    lambda f, a, b: (f("bi,bi->b", a, a), f("ij,jj->i", a, b), f("i j, j k -> k i", a, b)),
    lambda f, a, b: f("ij,jk,kl", a, b, b, optimize=["einsum_path", (1, 2), (0, 1)]),
    inputs=[(2, 3), (3, 3)],
    name="einsum in other forms",
)

two_signals = st.tuples(shapes(1, 1, max_side=5), shapes(1, 1, max_side=5)).flatmap(several)
for function in (np.convolve, np.correlate):
    calls(
        function,
        lambda f, a, v: (f(a, v), f(a, v, "same"), f(v, a, "same"), f(a, v, "valid")),
        inputs=two_signals,
        also=["convolve"],
    )

calls(
    np.diff,
    lambda f, x: (f(x), f(x, 2, 0), f(x, 0), f(x, prepend=0, append=x[:, :2]), f(x, 5)),
    inputs=[(3, 4)],
)
calls(np.ediff1d, lambda f, x: (f(x), f(x, x[0], [1, 2])), inputs=[(2, 3)])
rising = arrays((4,), 0, 0.5).map(lambda x: x + np.arange(4))
calls(
    np.gradient,
    lambda f, y, x: (
        *f(y),
        *f(y, 0.5, x, edge_order=2),
        f(y, x[1], axis=0),
        f(y[0], x),
        f(y[0, :2]),
    ),
    inputs=st.tuples(arrays((3, 4)), rising),
)
calls(
    np.trapezoid,
    lambda f, y, x: (f(y), f(y, x), f(y.T, x, axis=0), f(y, dx=x[1], axis=0), f(y, y * x)),
    inputs=st.tuples(arrays((3, 4)), rising),
)
calls(
    np.interp,
    lambda f, x, xp, fp: (f(x, xp, fp), f(x, xp, fp, -1, 2), f(x, xp, fp, period=5)),
    lambda f, x, xp, fp: (f(x[2], [0, 9], fp[:2]), f(x, xp[:1], fp[:1])),
    inputs=st.tuples(
        arrays((5,), 0.6, 0.9).map(lambda x: x + np.arange(-1, 4)), rising, arrays((4,))
    ),
    dtypes=FLOATS,
)
calls(
    np.unwrap,
    lambda f, x: (f(x + 6 * np.arange(4)), f(x, period=0.3)),
    inputs=several([(4,)], 0, 0.1),
)
calls(np.polyval, lambda f, p, x: (f(p, x), f([1, 2], x), f(p, 2.0)), inputs=[(4,), (2, 3)])
calls(np.polyadd, inputs=two_signals)
calls(np.polysub, inputs=two_signals)
calls(np.polyder, lambda f, p: (f(p), f(p, 2)), inputs=[(4,)])
calls(np.vander, lambda f, x: (f(x), f(x, 4, True)), inputs=[(3,)])
