"""A robust Bayesian regression, written with scipy.stats' distributions.

The noise is Student's t with unknown degrees of freedom, and the instrument reads no higher than a
ceiling. Newton's method finds the posterior's peak. The Hessian there scales the steps of
Hamiltonian Monte Carlo, which follows the gradient.

In the figure, least squares is pulled off by the outliers and flattened by the ceiling, while the
posterior's band holds the true line. The table has each true value beside its 90% interval.
"""

import matplotlib.pyplot as plt
import numpy as np
from _common import parse_options, save_figure
from scipy.optimize import minimize

import autograd_nn as ag
from autograd_nn.scipy import stats

options = parse_options(__doc__)
rng = np.random.default_rng(options.seed)

TRUTH = {"intercept": 1.0, "slope": 2.0, "scale": 0.5, "df": 2.0}
CEILING, LEAPS, STEP = 3.0, 4, 0.4
x = rng.uniform(-2, 2, 80)
noise = stats.t(TRUTH["df"], scale=TRUTH["scale"]).rvs(len(x), random_state=rng)
y = np.minimum(TRUTH["intercept"] + TRUTH["slope"] * x + noise, CEILING)
is_read = y < CEILING


def energy(theta):
    """Minus the log of the posterior. The scale and df are sampled by their logarithms."""
    line, scale, df = theta[0] + theta[1] * x, np.exp(theta[2]), np.exp(theta[3])
    prior = stats.norm.logpdf(theta[:2], scale=10).sum()
    prior += stats.expon.logpdf(scale) + stats.gamma.logpdf(df, 2, scale=10) + theta[2] + theta[3]
    read = stats.t.logpdf(y[is_read], df, line[is_read], scale).sum()
    # A reading at the ceiling says only that the value was at least that.
    censored = stats.t.logsf(CEILING, df, line[~is_read], scale).sum()
    return -(prior + read + censored)


energy_and_gradient = ag.value_and_grad(energy)
peak = minimize(
    energy_and_gradient, np.zeros(4), jac=True, hess=ag.hessian(energy), method="trust-exact"
).x
# In these units the posterior is about as wide in every direction.
units = np.linalg.cholesky(np.linalg.inv(ag.hessian(energy)(peak)))

state = (peak, *energy_and_gradient(peak))
draws, accepted = [], 0
for _ in range(20 if options.quick else 1000):
    theta, value, gradient = state
    momentum = rng.normal(size=4)
    before = value + momentum @ momentum / 2
    for _ in range(LEAPS):
        momentum = momentum - STEP / 2 * gradient @ units
        theta = theta + STEP * units @ momentum
        value, gradient = energy_and_gradient(theta)
        momentum = momentum - STEP / 2 * gradient @ units
    if np.log(rng.random()) < before - value - momentum @ momentum / 2:
        state, accepted = (theta, value, gradient), accepted + 1
    draws.append([*state[0][:2], *np.exp(state[0][2:])])
draws = np.array(draws)

print(f"{len(draws)} draws, {accepted / len(draws):.0%} accepted")
print(f"{'':10}{'true':>7}{'median':>8}{'5%':>7}{'95%':>7}")
for (name, true), column in zip(TRUTH.items(), draws.T, strict=True):
    median, low, high = np.quantile(column, [0.5, 0.05, 0.95])
    print(f"{name:10}{true:7.2f}{median:8.2f}{low:7.2f}{high:7.2f}")

grid = np.linspace(-2, 2, 50)
band = np.quantile(draws[:, :1] + draws[:, 1:2] * grid, [0.05, 0.95], axis=0)
figure, axes = plt.subplots(figsize=(6, 4), layout="constrained")
axes.plot(x[is_read], y[is_read], "k.", label="readings")
axes.plot(x[~is_read], y[~is_read], "k^", markersize=4, label="at the ceiling")
axes.fill_between(grid, *band, color="C0", alpha=0.4, label="posterior, 90%")
axes.plot(grid, np.polyval(np.polyfit(x, y, 1), grid), color="C1", label="least squares")
axes.plot(grid, TRUTH["intercept"] + TRUTH["slope"] * grid, "k--", linewidth=1, label="true line")
axes.set(xlabel="x", ylabel="y", title="A line through heavy-tailed, censored data")
axes.legend()
save_figure(figure, options, "bayesian_regression")
