"""`scipy.special`, differentiable. Importing this also lets SciPy's own ufuncs take Tensors.

>>> import autograd_nn as ag
>>> print(ag.grad(gammaln)(1.0))
-0.5772156649015329
"""

from autograd_nn.ops.special import softplus
from autograd_nn.scipy.special import bessel, errors, incomplete  # noqa: F401 (they add the rules)
from autograd_nn.scipy.special.defining import drop_in
from autograd_nn.scipy.special.gammas import comb, factorial, multigammaln, polygamma, zeta
from autograd_nn.scipy.special.logarithms import log_softmax, logsumexp, softmax

# The gamma and beta functions
gamma = drop_in("gamma", "z", "Γ(z), which is (z - 1)! for a whole number.")
rgamma = drop_in("rgamma", "z", "`1 / Γ(z)`, which is smooth at the poles of Γ.")
gammaln = drop_in("gammaln", "x", "`log(abs(Γ(x)))`.")
loggamma = drop_in("loggamma", "z", "The principal branch of log Γ(z).")
gammasgn = drop_in("gammasgn", "x", "The sign of Γ(x). Its gradient is 0.")
psi = drop_in("psi", "z", "The derivative of log Γ(z).")
digamma = drop_in("digamma", "z", "The same as `psi`.")
beta = drop_in("beta", "a b", "`Γ(a) Γ(b) / Γ(a + b)`.")
betaln = drop_in("betaln", "a b", "`log(abs(beta(a, b)))`.")
poch = drop_in("poch", "z m", "The rising factorial, `Γ(z + m) / Γ(z)`.")
binom = drop_in("binom", "x y", "The binomial coefficient, `Γ(x + 1) / (Γ(y + 1) Γ(x - y + 1))`.")
gammainc = drop_in("gammainc", "a x", "The integral of `t**(a-1) exp(-t) / Γ(a)` from 0 to x.")
gammaincc = drop_in("gammaincc", "a x", "`1 - gammainc(a, x)`, with all its digits.")
gammaincinv = drop_in("gammaincinv", "a y", "The x at which `gammainc(a, x)` is y.")
gammainccinv = drop_in("gammainccinv", "a y", "The x at which `gammaincc(a, x)` is y.")
betainc = drop_in(
    "betainc", "a b x", "The integral of `t**(a-1) (1-t)**(b-1) / beta(a, b)` from 0 to x."
)
betaincc = drop_in("betaincc", "a b x", "`1 - betainc(a, b, x)`, with all its digits.")
betaincinv = drop_in("betaincinv", "a b y", "The x at which `betainc(a, b, x)` is y.")
betainccinv = drop_in("betainccinv", "a b y", "The x at which `betaincc(a, b, x)` is y.")
stdtr = drop_in("stdtr", "df t", "Student's distribution function.")
stdtrit = drop_in("stdtrit", "df p", "The t at which `stdtr(df, t)` is p.")

# The error function
erf = drop_in("erf", "z", "The integral of `2 / √π exp(-t²)` from 0 to z.")
erfc = drop_in("erfc", "x", "`1 - erf(x)`, with all its digits.")
erfcx = drop_in("erfcx", "x", "`exp(x²) erfc(x)`.")
erfi = drop_in("erfi", "z", "`-i erf(i z)`.")
erfinv = drop_in("erfinv", "y", "The inverse of `erf`.")
erfcinv = drop_in("erfcinv", "y", "The inverse of `erfc`.")
dawsn = drop_in("dawsn", "x", "`exp(-x²)` times the integral of `exp(t²)` from 0 to x.")
wofz = drop_in("wofz", "z", "The Faddeeva function, `exp(-z²) erfc(-i z)`.")
fresnel = drop_in(
    "fresnel", "z", "The integrals of `sin(π t² / 2)` and of `cos(π t² / 2)` from 0 to z."
)
ndtr = drop_in("ndtr", "x", "The normal distribution function.")
log_ndtr = drop_in("log_ndtr", "x", "`log(ndtr(x))`, finite even where that rounds to 0.")
ndtri = drop_in("ndtri", "y", "The inverse of `ndtr`.")
ndtri_exp = drop_in("ndtri_exp", "y", "The inverse of `log_ndtr`.")
owens_t = drop_in(
    "owens_t", "h a", "The integral of `exp(-h² (1 + t²) / 2) / (2π (1 + t²))` from 0 to a."
)

# Bessel functions
j0 = drop_in("j0", "x", "The Bessel function of the first kind, of order 0.")
j1 = drop_in("j1", "x", "The Bessel function of the first kind, of order 1.")
jv = drop_in("jv", "v z", "The Bessel function of the first kind, of a constant order.")
jn = drop_in("jn", "v z", "The same as `jv`.")
y0 = drop_in("y0", "x", "The Bessel function of the second kind, of order 0.")
y1 = drop_in("y1", "x", "The Bessel function of the second kind, of order 1.")
yn = drop_in("yn", "n x", "The Bessel function of the second kind, of a whole order.")
yv = drop_in("yv", "v z", "The Bessel function of the second kind, of a constant order.")
i0 = drop_in("i0", "x", "The modified Bessel function of the first kind, of order 0.")
i1 = drop_in("i1", "x", "The modified Bessel function of the first kind, of order 1.")
iv = drop_in("iv", "v z", "The modified Bessel function of the first kind, of a constant order.")
i0e = drop_in("i0e", "x", "`exp(-abs(x)) i0(x)`.")
i1e = drop_in("i1e", "x", "`exp(-abs(x)) i1(x)`.")
ive = drop_in("ive", "v z", "`exp(-abs(z)) iv(v, z)`, for a real z.")
k0 = drop_in("k0", "x", "The modified Bessel function of the second kind, of order 0.")
k1 = drop_in("k1", "x", "The modified Bessel function of the second kind, of order 1.")
kv = drop_in("kv", "v z", "The modified Bessel function of the second kind, of a constant order.")
k0e = drop_in("k0e", "x", "`exp(x) k0(x)`.")
k1e = drop_in("k1e", "x", "`exp(x) k1(x)`.")
kve = drop_in("kve", "v z", "`exp(z) kv(v, z)`.")

# Logarithms and entropies
expit = drop_in("expit", "x", "`1 / (1 + exp(-x))`.")
log_expit = drop_in("log_expit", "x", "`log(expit(x))`, finite even where that rounds to 0.")
logit = drop_in("logit", "x", "`log(x / (1 - x))`.")
log1p = drop_in("log1p", "x", "`log(1 + x)`.")
expm1 = drop_in("expm1", "x", "`exp(x) - 1`.")
exprel = drop_in("exprel", "x", "`(exp(x) - 1) / x`, which is 1 at 0.")
xlogy = drop_in("xlogy", "x y", "`x log(y)`, which is 0 where x is.")
xlog1py = drop_in("xlog1py", "x y", "`x log(1 + y)`, which is 0 where x is.")
entr = drop_in("entr", "x", "`-x log(x)`, which is 0 at 0 and -inf below.")
rel_entr = drop_in(
    "rel_entr", "x y", "`x log(x / y)`, which is 0 where x is, and inf for a negative x or y."
)
kl_div = drop_in("kl_div", "x y", "`rel_entr(x, y) - x + y`.")
boxcox = drop_in(
    "boxcox", "x lmbda", "`(x**lmbda - 1) / lmbda`, which is log(x) where `lmbda` is 0."
)
boxcox1p = drop_in("boxcox1p", "x lmbda", "`boxcox(1 + x, lmbda)`.")

# Integrals and series
exp1 = drop_in("exp1", "z", "The integral of `exp(-t) / t` from z to ∞.")
expi = drop_in("expi", "x", "The principal value of the integral of `exp(t) / t` from -∞ to x.")
expn = drop_in("expn", "n x", "The integral of `exp(-x t) / t**n` from 1 to ∞, for a whole n.")
sici = drop_in("sici", "x", "The sine and the cosine integral.")
spence = drop_in("spence", "z", "The integral of `log(t) / (1 - t)` from 1 to z.")
hyp0f1 = drop_in("hyp0f1", "v z", "The hypergeometric function ₀F₁, for a constant v.")
hyp1f1 = drop_in("hyp1f1", "a b x", "Kummer's hypergeometric function ₁F₁, for constant a and b.")
hyp2f1 = drop_in(
    "hyp2f1", "a b c z", "Gauss's hypergeometric function ₂F₁, for constant a, b and c."
)

__all__ = ["comb", "factorial", "log_softmax", "logsumexp", "multigammaln", "polygamma"]
__all__ += ["softmax", "softplus", "zeta"]
__all__ += [name for name, x in dict(globals()).items() if hasattr(x, "__signature__")]
