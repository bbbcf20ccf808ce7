"""`scipy.special`, differentiable. Importing this also lets SciPy's own ufuncs take Tensors.

>>> import autograd_nn as ag
>>> print(ag.grad(gammaln)(1.0))
-0.5772156649015329
"""

from autograd_nn.ops.special import softplus
from autograd_nn.scipy.special import bessel, errors, incomplete  # noqa: F401 (they add the rules)
from autograd_nn.scipy.special.defining import elementwise
from autograd_nn.scipy.special.gammas import comb, factorial, multigammaln, polygamma, zeta
from autograd_nn.scipy.special.logarithms import log_softmax, logsumexp, softmax

# The gamma and beta functions
gamma = elementwise("gamma", "z", "Γ(z), which is (z - 1)! for a whole number.")
rgamma = elementwise("rgamma", "z", "`1 / Γ(z)`, which is smooth at the poles of Γ.")
gammaln = elementwise("gammaln", "x", "`log(abs(Γ(x)))`.")
loggamma = elementwise("loggamma", "z", "The principal branch of log Γ(z).")
gammasgn = elementwise("gammasgn", "x", "The sign of Γ(x). Its gradient is 0.")
psi = elementwise("psi", "z", "The derivative of log Γ(z).")
digamma = elementwise("digamma", "z", "The same as `psi`.")
beta = elementwise("beta", "a b", "`Γ(a) Γ(b) / Γ(a + b)`.")
betaln = elementwise("betaln", "a b", "`log(abs(beta(a, b)))`.")
poch = elementwise("poch", "z m", "The rising factorial, `Γ(z + m) / Γ(z)`.")
binom = elementwise(
    "binom", "x y", "The binomial coefficient, `Γ(x + 1) / (Γ(y + 1) Γ(x - y + 1))`."
)
gammainc = elementwise("gammainc", "a x", "The integral of `t**(a-1) exp(-t) / Γ(a)` from 0 to x.")
gammaincc = elementwise("gammaincc", "a x", "`1 - gammainc(a, x)`, with all its digits.")
gammaincinv = elementwise("gammaincinv", "a y", "The x at which `gammainc(a, x)` is y.")
gammainccinv = elementwise("gammainccinv", "a y", "The x at which `gammaincc(a, x)` is y.")
betainc = elementwise(
    "betainc", "a b x", "The integral of `t**(a-1) (1-t)**(b-1) / beta(a, b)` from 0 to x."
)
betaincc = elementwise("betaincc", "a b x", "`1 - betainc(a, b, x)`, with all its digits.")
betaincinv = elementwise("betaincinv", "a b y", "The x at which `betainc(a, b, x)` is y.")
betainccinv = elementwise("betainccinv", "a b y", "The x at which `betaincc(a, b, x)` is y.")
stdtr = elementwise("stdtr", "df t", "Student's distribution function.")
stdtrit = elementwise("stdtrit", "df p", "The t at which `stdtr(df, t)` is p.")

# The error function
erf = elementwise("erf", "z", "The integral of `2 / √π exp(-t²)` from 0 to z.")
erfc = elementwise("erfc", "x", "`1 - erf(x)`, with all its digits.")
erfcx = elementwise("erfcx", "x", "`exp(x²) erfc(x)`.")
erfi = elementwise("erfi", "z", "`-i erf(i z)`.")
erfinv = elementwise("erfinv", "y", "The inverse of `erf`.")
erfcinv = elementwise("erfcinv", "y", "The inverse of `erfc`.")
dawsn = elementwise("dawsn", "x", "`exp(-x²)` times the integral of `exp(t²)` from 0 to x.")
wofz = elementwise("wofz", "z", "The Faddeeva function, `exp(-z²) erfc(-i z)`.")
fresnel = elementwise(
    "fresnel", "z", "The integrals of `sin(π t² / 2)` and of `cos(π t² / 2)` from 0 to z."
)
ndtr = elementwise("ndtr", "x", "The normal distribution function.")
log_ndtr = elementwise("log_ndtr", "x", "`log(ndtr(x))`, finite even where that rounds to 0.")
ndtri = elementwise("ndtri", "y", "The inverse of `ndtr`.")
ndtri_exp = elementwise("ndtri_exp", "y", "The inverse of `log_ndtr`.")
owens_t = elementwise(
    "owens_t", "h a", "The integral of `exp(-h² (1 + t²) / 2) / (2π (1 + t²))` from 0 to a."
)

# Bessel functions
j0 = elementwise("j0", "x", "The Bessel function of the first kind, of order 0.")
j1 = elementwise("j1", "x", "The Bessel function of the first kind, of order 1.")
jv = elementwise("jv", "v z", "The Bessel function of the first kind, of a constant order.")
jn = elementwise("jn", "v z", "The same as `jv`.")
y0 = elementwise("y0", "x", "The Bessel function of the second kind, of order 0.")
y1 = elementwise("y1", "x", "The Bessel function of the second kind, of order 1.")
yn = elementwise("yn", "n x", "The Bessel function of the second kind, of a whole order.")
yv = elementwise("yv", "v z", "The Bessel function of the second kind, of a constant order.")
i0 = elementwise("i0", "x", "The modified Bessel function of the first kind, of order 0.")
i1 = elementwise("i1", "x", "The modified Bessel function of the first kind, of order 1.")
iv = elementwise(
    "iv", "v z", "The modified Bessel function of the first kind, of a constant order."
)
i0e = elementwise("i0e", "x", "`exp(-abs(x)) i0(x)`.")
i1e = elementwise("i1e", "x", "`exp(-abs(x)) i1(x)`.")
ive = elementwise("ive", "v z", "`exp(-abs(z)) iv(v, z)`, for a real z.")
k0 = elementwise("k0", "x", "The modified Bessel function of the second kind, of order 0.")
k1 = elementwise("k1", "x", "The modified Bessel function of the second kind, of order 1.")
kv = elementwise(
    "kv", "v z", "The modified Bessel function of the second kind, of a constant order."
)
k0e = elementwise("k0e", "x", "`exp(x) k0(x)`.")
k1e = elementwise("k1e", "x", "`exp(x) k1(x)`.")
kve = elementwise("kve", "v z", "`exp(z) kv(v, z)`.")

# Logarithms and entropies
expit = elementwise("expit", "x", "`1 / (1 + exp(-x))`.")
log_expit = elementwise("log_expit", "x", "`log(expit(x))`, finite even where that rounds to 0.")
logit = elementwise("logit", "x", "`log(x / (1 - x))`.")
log1p = elementwise("log1p", "x", "`log(1 + x)`.")
expm1 = elementwise("expm1", "x", "`exp(x) - 1`.")
exprel = elementwise("exprel", "x", "`(exp(x) - 1) / x`, which is 1 at 0.")
xlogy = elementwise("xlogy", "x y", "`x log(y)`, which is 0 where x is.")
xlog1py = elementwise("xlog1py", "x y", "`x log(1 + y)`, which is 0 where x is.")
entr = elementwise("entr", "x", "`-x log(x)`, which is 0 at 0 and -inf below.")
rel_entr = elementwise(
    "rel_entr", "x y", "`x log(x / y)`, which is 0 where x is, and inf for a negative x or y."
)
kl_div = elementwise("kl_div", "x y", "`rel_entr(x, y) - x + y`.")
boxcox = elementwise(
    "boxcox", "x lmbda", "`(x**lmbda - 1) / lmbda`, which is log(x) where `lmbda` is 0."
)
boxcox1p = elementwise("boxcox1p", "x lmbda", "`boxcox(1 + x, lmbda)`.")

# Integrals and series
exp1 = elementwise("exp1", "z", "The integral of `exp(-t) / t` from z to ∞.")
expi = elementwise("expi", "x", "The principal value of the integral of `exp(t) / t` from -∞ to x.")
expn = elementwise("expn", "n x", "The integral of `exp(-x t) / t**n` from 1 to ∞, for a whole n.")
sici = elementwise("sici", "x", "The sine and the cosine integral.")
spence = elementwise("spence", "z", "The integral of `log(t) / (1 - t)` from 1 to z.")
hyp0f1 = elementwise("hyp0f1", "v z", "The hypergeometric function ₀F₁, for a constant v.")
hyp1f1 = elementwise(
    "hyp1f1", "a b x", "Kummer's hypergeometric function ₁F₁, for constant a and b."
)
hyp2f1 = elementwise(
    "hyp2f1", "a b c z", "Gauss's hypergeometric function ₂F₁, for constant a, b and c."
)

__all__ = ["comb", "factorial", "log_softmax", "logsumexp", "multigammaln", "polygamma"]
__all__ += ["softmax", "softplus", "zeta"]
__all__ += [name for name, x in dict(globals()).items() if hasattr(x, "__signature__")]
