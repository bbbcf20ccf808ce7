"""Special functions where their textbook derivatives cancel, overflow or divide 0 by 0."""

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nn as ag
from autograd_nn.kernels import numpy_only, pool
from autograd_nn.scipy import special
from tests.scipy.exact import check_against_mpmath

pytestmark = pytest.mark.filterwarnings("error")


def lower_gamma(a, x):
    return x**a * mp.exp(-x) / mp.gamma(a + 1) * mp.hyp1f1(1, a + 1, x)


def lower_beta(a, b, x):
    return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * mp.hyp2f1(a + b, 1, a + 1, x)


POINTS = {
    "erfcx": (lambda x: mp.exp(x * x) * mp.erfc(x), [-5, 7.9, 8.1, 1e5]),
    "dawsn": (lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x), [7.9, -8.1, 1e5]),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), [-1e6, -40, 0, 6]),
    "rgamma": (mp.rgamma, [0, -3, -2.5, 30]),
    "i1": (lambda x: mp.besseli(1, x), [0, 1e-9, 0.24, -0.26, 700]),
    "j1": (lambda x: mp.besselj(1, x), [0, 1e-9, 0.24, -0.26]),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [1e-9, 39, -41, 1e9]),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), [0, 0.2, 39, -41, 1e9]),
    "k0e": (lambda x: mp.besselk(0, x) * mp.exp(x), [100, 1e9]),
    "k1e": (lambda x: mp.besselk(1, x) * mp.exp(x), [100, 1e9]),
    "exprel": (lambda x: mp.expm1(x) / x if x else 1, [0, 1e-9, -1e4, 600]),
    "spence": (lambda z: mp.polylog(2, 1 - z), [1, 0.95, 0.6]),
    "boxcox": (lambda x, p: mp.powm1(x, p) / p if p else mp.log(x), [(3, 0), (3, 1e-9)]),
    "betaln": (lambda a, b: mp.log(mp.beta(a, b)), [(1e12, 0.5), (1001, 3), (1e-3, 2)]),
    "rel_entr": (lambda x, y: x * mp.log(x / y), [(1e-200, 1e50), (0.3, 0.31)]),
    "gammainc": (lower_gamma, [(1e-3, 0.5), (0.1, 1e-30), (5, 6), (30, 1e-3), (3000, 2990)]),
    "gammaincc": (
        lambda a, x: mp.gammainc(a, x, regularized=True),
        [(1e-3, 1.01), (0.5, 600), (5.5, 6.6), (3000.5, 3100)],
    ),
    "betainc": (
        lower_beta,
        [(1e-3, 2.5, 0.2), (0.5, 1e-3, 0.7), (2, 3.5, 1e-40), (400, 600.5, 0.41), (0.3, 2e3, 1e-3)],
    ),
    "betaincc": (lambda a, b, x: lower_beta(b, a, 1 - x), [(2.5, 50, 0.99), (40.5, 0.01, 0.9)]),
}


@pytest.mark.parametrize("name", POINTS)
def test_values_and_gradients_keep_their_digits(name):
    exact, points = POINTS[name]
    for point in points:
        check_against_mpmath(getattr(special, name), exact, np.atleast_1d(point).tolist())


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (special.log_ndtr, -1e7, -1),
        (special.log_ndtr, 50.0, 0),
        (special.i0, 0.0, 0.5),
        (special.j0, 0.0, -0.5),
    ],
)
def test_second_derivatives_at_awkward_points(function, x, expected):
    assert ag.grad(ag.grad(function))(x) == pytest.approx(expected, rel=1e-10, abs=1e-300)


def test_students_mixed_derivative_at_the_centre():
    slope = mp.diff(lambda df: mp.gamma((df + 1) / 2) / mp.gamma(df / 2) / mp.sqrt(mp.pi * df), 3)
    found = ag.hessian(lambda p: special.stdtr(*p))(np.array([3.0, 0.0]))
    assert_allclose(found, float(slope) * (1 - np.eye(2)), 1e-12)


@pytest.mark.parametrize(
    ("name", "point", "expected"),
    [
        ("gammainc", (2, 0), (0, 0)),
        ("gammainc", (1, 0), (0, 1)),
        ("gammaincc", (2, np.inf), (0, 0)),
        ("betainc", (2, 3, 0), (0, 0, 0)),
        ("betainc", (2, 1, 1), (0, 0, 2)),
        ("stdtr", (3, -np.inf), (0, 0)),
        ("xlog1py", (0, -1), (0, 0)),
        ("entr", (0,), (0,)),
        ("entr", (-1,), (0,)),
        ("rel_entr", (0, 0), (0, 0)),
        ("rel_entr", (1, 0), (0, 0)),
        ("kl_div", (0, 2), (0, 1)),
        ("boxcox", (0, 2), (0, 0.25)),
        ("erfcx", (np.inf,), (0,)),
        ("i0e", (np.inf,), (0,)),
        ("exprel", (1e15,), (np.inf,)),
    ],
)
def test_gradients_at_the_ends_of_a_domain(name, point, expected):
    every = tuple(range(len(point)))
    assert_allclose(ag.grad(getattr(special, name), every)(*map(float, point)), expected)


@pytest.mark.parametrize(
    ("name", "reach", "dtype"),
    [
        *[(name, 12, np.float64) for name in ("erfcx", "ndtr", "log_ndtr", "psi", "gammaln")],
        *[("i0e", 80, np.float64), ("i1", 80, np.float64), ("logit", 1, np.float64)],
        *[("erf", 7, np.float64), ("erfinv", 1, np.float64), ("erfinv", 1, np.float32)],
        *[("erfc", 9, np.float32), ("i1e", 80, np.float32), ("entr", 9, np.float32)],
    ],
)
def test_large_arrays_give_what_scipy_gives(name, reach, dtype):
    half = np.r_[np.linspace(0, reach, 4001), np.geomspace(1e-15, 1e15, 150), np.inf, np.nan]
    x = np.r_[half, -half].astype(dtype)

    def run(x):
        leaf = ag.Tensor(x, requires_grad=True)
        out = getattr(special, name)(leaf)
        out.backward(np.ones_like(x))
        return out.numpy(), leaf.grad.numpy()

    value, slope = run(x)
    with numpy_only(), np.errstate(all="ignore"):
        exact = getattr(scipy.special, name)(x.astype(float)).astype(dtype)
        expected = run(x.astype(float))[1].astype(dtype)
        # Rounding the argument alone moves the result by its condition number.
        condition = np.nan_to_num(abs(x.astype(float) * expected / exact), posinf=0)
    limits, is_number = np.finfo(dtype), np.isfinite(x) & np.isfinite(exact)
    assert_array_equal(value[np.isfinite(x) & ~is_number], exact[np.isfinite(x) & ~is_number])
    assert np.isnan(value[-1])
    # Until a series takes over, these slopes are differences of terms as large as 1.
    terms = (abs(x) <= 40) * (name in ("entr", "erfcx", "i0e", "i1e"))
    terms = np.log(2 + abs(x)) if name == "gammaln" else terms  # This one has roots all along.
    condition = np.maximum(condition, np.roll(condition, len(half)))  # erfc's slope is even.
    for ours, theirs, floor in ((value, exact, 0), (slope, expected, terms)):
        assert ours.dtype == dtype
        with np.errstate(all="ignore"):
            bound = limits.eps * ((20 + 2 * condition) * abs(theirs) + 20 * floor) + limits.tiny
            is_right = (ours == theirs) | (abs(ours - theirs) <= bound)
        assert x[is_number & ~is_right].tolist() == []


@pytest.mark.parametrize("shape", [(1 << 16,), (2, 1 << 15)])
def test_threads_share_a_large_array_out(shape, monkeypatch):
    monkeypatch.setattr(pool, "thread_count", lambda: 3)
    x, y = np.random.default_rng(0).uniform(0, 1, (2, *shape))
    assert_array_equal(special.xlog1py(ag.Tensor(x), y[0]), scipy.special.xlog1py(x, y[0]))
    assert_array_equal(np.stack(special.sici(ag.Tensor(x))), scipy.special.sici(x))


def test_the_gamma_function_of_complex_numbers_on_both_sides():
    z = np.array([-30.3 + 0.2j, -2 + 300j, 1e-3j, 40 - 5j])
    found = ag.jvp(special.psi, (z,), (np.ones_like(z),))[1]
    assert_allclose(found, [complex(mp.psi(1, x)) for x in z], 1e-13)


def test_logsumexp_with_weights_of_zero_and_of_either_sign():
    a, b = np.array([1.0, 2.0, 1e4, -np.inf]), np.array([1.0, -3.0, 0.0, 2.0])
    value, sign = special.logsumexp(ag.Tensor(a), b=b, return_sign=True)
    total = np.e - 3 * np.e**2
    assert (value.item(), sign.item()) == pytest.approx((np.log(-total), -1))
    by_a, by_b = ag.grad(lambda *x: special.logsumexp(x[0], None, x[1], False, True)[0], (0, 1))(
        a, b
    )
    assert_allclose(by_a, np.array([np.e, -3 * np.e**2, 0, 0]) / total)
    assert_allclose(by_b[[0, 1, 3]], np.array([np.e, np.e**2, 0]) / total)
    assert special.logsumexp(ag.Tensor([-np.inf]), return_sign=True)[1] == 0


def test_plain_arguments_give_what_scipy_gives():
    assert_array_equal(special.gamma([1, 5, 0.5j]), scipy.special.gamma([1, 5, 0.5j]), strict=True)
    assert special.comb(50, 25, exact=True) == 126410606437752
    assert type(special.jn(2, 1.0)) is np.float64


def test_lists_and_arrays_of_tensors_stay_in_the_graph():
    for gather in (list, np.array):
        found = ag.grad(lambda x, f=gather: special.gammaln(f([x, 2 * x])).sum())(1.0)
        assert found == pytest.approx(2 - 3 * np.euler_gamma)


@pytest.mark.parametrize(
    "function",
    [
        lambda v: special.jv(v, 1.0),
        lambda a: special.hyp1f1(a, 2.0, 1.0),
        lambda n: special.polygamma(n, 1.0),
        lambda x: special.zeta(x, 1.0),
        special.zeta,
        lambda n: special.factorial(n, exact=True),
    ],
)
def test_a_missing_derivative_is_an_error(function):
    with pytest.raises(ag.GraphError, match=r"no (derivative|gradient)"):
        ag.grad(function)(2.0)


def test_every_function_of_hips_autograd_is_there():
    names = """beta betainc betaln digamma erf erfc erfcinv erfinv expit gamma gammainc gammaincc
        gammaln gammasgn i0 i1 iv ive j0 j1 jn logit logsumexp multigammaln polygamma psi rgamma
        y0 y1 yn"""
    assert set(names.split()) <= set(special.__all__) <= {*scipy.special.__all__, "softplus"}


@pytest.mark.parametrize("name", ["expn", "yn"])
@pytest.mark.parametrize("order", [0.5, 1.5])
def test_an_order_that_scipy_truncates_has_the_slope_of_its_values(name, order):
    slope = ag.grad(getattr(special, name), 1)
    with pytest.warns(RuntimeWarning, match="truncated"):
        assert_allclose(slope(order, 1.3), slope(int(order), 1.3))


def test_ratios_of_gammas_have_slopes_at_their_zeros():
    # poch(z, 2) = z (z + 1), and binom(n, 2) = n (n - 1) / 2.
    x = np.array([-3.0, -1.0, 0.0, 1.0, 2.5])
    assert_allclose(ag.grad(lambda z: special.poch(z, 2.0).sum())(x), 2 * x + 1)
    assert_allclose(ag.grad(lambda n: special.binom(n, 2.0).sum())(x[2:]), x[2:] - 0.5)
    by_k = mp.diff(lambda k: mp.binomial(0, k), 2)
    assert_allclose(ag.grad(lambda k: special.binom(0.0, k))(2.0), float(by_k))
