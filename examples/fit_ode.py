"""Fit the rates of a predator and its prey to noisy counts, by differentiating an ODE's solution.

Look at the table: each of the four rates and the two first counts comes out within about two
standard errors of the truth. The errors come from the Hessian, which goes through the solver too.
In the figure, the first guess (dotted) is far off, and the fit passes through the counts.
"""

import matplotlib.pyplot as plt
import numpy as np
from _common import parse_options, save_figure
from scipy.optimize import minimize

import autograd_nn as ag
from autograd_nn.scipy.integrate import odeint

options = parse_options(__doc__)

NAMES = ["prey's growth", "predation", "predators' growth", "their decline", "prey", "predators"]
TRUTH = np.array([0.55, 0.028, 0.024, 0.8, 33.0, 6.0])
GUESS = np.array([0.7, 0.04, 0.03, 0.65, 25.0, 10.0])
NOISE = 0.15  # the standard deviation of a count's logarithm


def lotka_volterra(y, t, growth, predation, conversion, decline):
    prey, predators = y
    return np.array(
        [prey * (growth - predation * predators), predators * (conversion * prey - decline)]
    )


def populations(unknowns, times):
    return odeint(lotka_volterra, unknowns[4:], times, args=tuple(unknowns[:4]))


years = np.arange(3.0 if options.quick else 21.0)
noise = np.random.default_rng(options.seed).normal(0, NOISE, (len(years), 2))
counts = populations(TRUTH, years) * np.exp(noise)


def misfit(logs):
    """Minus the log-likelihood. Its arguments are logarithms, which keeps the rates positive."""
    return np.sum(np.log(populations(np.exp(logs), years) / counts) ** 2) / (2 * NOISE**2)


result = minimize(
    ag.value_and_grad(misfit),
    np.log(GUESS),
    jac=True,
    method="L-BFGS-B",
    bounds=np.log(GUESS[:, None] * [0.2, 5]),
    options={"maxiter": 2 if options.quick else 200},
)
fitted = np.exp(result.x)
errors = fitted * np.sqrt(abs(np.diag(np.linalg.inv(ag.hessian(misfit)(result.x)))))

print(
    f"The misfit fell from {misfit(np.log(GUESS)):.1f} to {result.fun:.1f} in {result.nit} steps."
)
print(f"{'':18}{'truth':>8}{'guess':>8}{'fit':>9}{'error':>9}")
for name, truth, guess, fit, error in zip(NAMES, TRUTH, GUESS, fitted, errors, strict=True):
    print(f"{name:18}{truth:8g}{guess:8g}{fit:9.3g}{error:9.2g}")

figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
fine = np.linspace(0, years[-1], 400)
for i, name in enumerate(NAMES[4:]):
    axes.plot(years, counts[:, i], "o", color=f"C{i}")
    axes.plot(fine, populations(fitted, fine)[:, i], color=f"C{i}", label=name)
    axes.plot(fine, populations(GUESS, fine)[:, i], ":", color=f"C{i}")
axes.set(xlabel="year", ylabel="population", title="Counts, first guess (dotted) and fit")
figure.legend(loc="outside right upper")
save_figure(figure, options, "fit_ode")
