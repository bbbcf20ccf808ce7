"""Give scipy.optimize.minimize exact derivatives of a plain NumPy function.

Twelve charges repel each other on a sphere. Look at the table: every method finds the icosahedron,
whose energy is 49.165253, but with a gradient it takes a small fraction of the evaluations.
In the figure, Newton's method drops steeply once it is close.
"""

import matplotlib.pyplot as plt
import numpy as np
from _common import parse_options, save_figure
from scipy.optimize import minimize

import autograd_nn as ag

options = parse_options(__doc__)

CHARGES = 12
PAIRS = np.triu_indices(CHARGES, k=1)


def energy(coordinates):
    points = coordinates.reshape(CHARGES, 3)
    radii = np.linalg.norm(points, axis=1, keepdims=True)
    points = points / radii
    # Each charge is at distance 0 from itself, but the index drops that and its infinite slope.
    distances = np.linalg.norm(points[:, None] - points, axis=-1)[PAIRS]
    return np.sum(1 / distances) + np.sum((radii - 1) ** 2)


methods = {
    "BFGS, finite differences": {"fun": energy, "method": "BFGS"},
    "BFGS, ag.value_and_grad": {"fun": ag.value_and_grad(energy), "jac": True, "method": "BFGS"},
    "Newton, ag.hvp": {
        "fun": ag.value_and_grad(energy),
        "jac": True,
        "hessp": lambda x, v: ag.hvp(energy, (x,), (v,)),
        "method": "trust-ncg",
    },
}
start = np.random.default_rng(options.seed).normal(size=3 * CHARGES)
limits = {"gtol": 1e-6, "maxiter": 10 if options.quick else 500}

figure, axes = plt.subplots(figsize=(6, 4), layout="constrained")
print(f"{'method':26}{'energy':>11}{'iterations':>12}{'evaluations':>13}{'products':>10}")
for name, settings in methods.items():
    path = [start]
    result = minimize(x0=start, callback=path.append, options=limits, **settings)
    print(f"{name:26}{result.fun:11.6f}{result.nit:12}{result.nfev:13}{result.get('nhev', 0):10}")
    axes.semilogy([np.linalg.norm(ag.grad(energy)(x)) for x in path], label=name)

axes.set(xlabel="iteration", ylabel="length of the gradient", title="Twelve charges on a sphere")
axes.lines[0].set(linewidth=5, alpha=0.4)  # The second curve would hide it.
axes.legend()
save_figure(figure, options, "minimize")
