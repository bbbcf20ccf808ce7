"""Rows for `scipy.special`, with SciPy as the reference."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from scipy import special
from scipy.special import _ufuncs

from autograd_nn.scipy import special as ours
from tests.compiler.comparing import THOROUGH
from tests.ops.rows import Case, row, spread

POSITIVE, REAL, UNIT = (0.3, 4), (-3, 3), (0.05, 0.95)
# SciPy takes complex numbers for these too, but a Tensor of them is refused.
REAL_ONLY = {"ive", "log_ndtr", "xlog1py"}


def is_due(name):
    """These rows are much alike to the compiler and the exporter, so a quick run takes few."""
    is_ours = name.startswith(("scipy.special.", "special.", "stats."))
    return THOROUGH or not is_ours or name in ("scipy.special.gammainc", "stats.poisson")


def within(draw, *ranges):
    """An array in each range; they broadcast.

    A smooth function of each element has no layouts to search, so a quick run takes one case.
    """
    rng = np.random.default_rng(draw(st.integers(0, settings().max_examples // 50)))
    shapes = [(2, 3), *[()] * (len(ranges) - 2), (3,)][: len(ranges)]
    return [
        spread(rng, int(np.prod(shape)), *limits).reshape(shape)
        for shape, limits in zip(shapes, ranges, strict=True)
    ]


def ufunc(name, *ranges, constants=(), also=(), is_op=True, **traits):
    """SciPy's own ufunc gets the Tensors. The `constants` are its first arguments."""

    covers = ("scipy.special", name), *[name] * is_op, *also

    @row(f"scipy.special.{name}", *covers, takes_complex=name not in REAL_ONLY, **traits)
    def _(draw):
        def function(*xs):
            return getattr(_ufuncs, name)(
                *[np.asarray(c, xs[0].real.dtype) for c in constants], *xs
            )

        return Case(function, *within(draw, *ranges))


for _name in ["gammaln", "loggamma", "y0", "y1", "k0", "k1", "k0e", "k1e", "exp1", "expi", "entr"]:
    ufunc(_name, POSITIVE)
for _name in ["erfcx", "erfi", "dawsn", "fresnel", "exprel", "j0", "j1", "i0", "i1", "i0e", "i1e"]:
    ufunc(_name, REAL)
for _name in ["beta", "betaln", "poch", "xlog1py", "rel_entr", "kl_div"]:
    ufunc(_name, POSITIVE, POSITIVE)
for _name in ["jv", "yv", "iv", "ive", "kv", "kve"]:
    ufunc(_name, (1, 4), constants=[[0, 1.5, -2.25]])
for _name in ["gammainc", "gammaincc"]:
    ufunc(_name, POSITIVE, (0.3, 7), also=["gamma_moment"])
for _name in ["gammaincinv", "gammainccinv"]:
    ufunc(_name, (0.7, 4), UNIT)
for _name in ["betainc", "betaincc", "betaincinv", "betainccinv"]:
    ufunc(_name, (0.7, 4), (0.7, 4), UNIT, also=["beta_moment"])
for _name in ["erfinv", "erfcinv", "ndtri"]:
    ufunc(_name, UNIT)
for _name in ["boxcox", "boxcox1p"]:
    ufunc(_name, POSITIVE, (-2, 2))
for _name in ["log1p", "expm1"]:
    ufunc(_name, POSITIVE, is_op=False)
ufunc("wofz", REAL, dtypes=(np.float64,))  # SciPy widens float32, and we do not.
ufunc("gamma", POSITIVE)
ufunc("rgamma", REAL)
ufunc("gammasgn", (-1.9, -1.1))
ufunc("psi", POSITIVE, also=["polygamma"])
ufunc("binom", (4, 7), POSITIVE)
ufunc("_zeta", POSITIVE, constants=[2.5])
ufunc("stdtr", POSITIVE, REAL)
ufunc("stdtrit", (2, 6), UNIT)
ufunc("log_ndtr", REAL, also=["log_ndtr_slope"])
ufunc("ndtri_exp", (-4, -0.2))
ufunc("owens_t", REAL, REAL)
ufunc("yn", (1, 4), constants=[[0, 1, 3]])
ufunc("expn", POSITIVE, constants=[[0, 1, 3]])
ufunc("sici", POSITIVE)
ufunc("spence", (0.7, 1.3))
ufunc("hyp0f1", REAL, constants=[1.5])
ufunc("hyp1f1", REAL, constants=[0.5, 1.5])
ufunc("hyp2f1", (-2, 0.7), constants=[0.5, 1.25, 2.5])


def function(name, call, *ranges):
    """`call(module, *inputs)` gives a list."""

    @row(f"special.{name}")
    def _(draw):
        def reference(*xs):
            return [np.asarray(y, xs[0].dtype) for y in call(getattr(special, name), *xs)]

        own = getattr(ours, name)
        return Case(lambda *xs: call(own, *xs), *within(draw, *ranges), reference=reference)


function("polygamma", lambda f, x: [f(2, x), f([0, 1, 2], x)], (1, 4))
function("multigammaln", lambda f, a: [f(a, 3)], (1.3, 4))
function("factorial", lambda f, n: [f(n)], REAL)
function("comb", lambda f, n, k: [f(n, k), f(n, k, repetition=True)], (4, 7), POSITIVE)
function("zeta", lambda f, q: [f(3, q)], (1, 4))
function("softmax", lambda f, x: [f(x), f(x, 0), f(x, (1, 0))], REAL)
function("log_softmax", lambda f, x: [f(x), f(x, -1)], REAL)
function(
    "logsumexp",
    lambda f, a, b: [f(a), f(a, 1, b, True), f(a, 0, -b, return_sign=True)[0]],
    *(REAL, POSITIVE),
)
