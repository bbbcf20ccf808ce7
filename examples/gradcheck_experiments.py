"""Why no one step or tolerance can check every gradient.

Look for: a V for each formula, with rounding on its left arm and truncation on its right, and a
far higher floor in float32; then a Taylor remainder that falls as h² when the gradient is right,
and bends to h when it is only 0.1% off.
"""

import matplotlib.pyplot as plt
import numpy as np
from _common import parse_options, save_figure

import autograd_nn as ag

options = parse_options(__doc__)

sweep = ag.step_sweep(np.sin, 1.0)
print(sweep)
save_figure(sweep.plot().figure, options, "gradcheck_sweep")


def rosenbrock(p):
    return 100 * (p[1] - p[0] ** 2) ** 2 + (1 - p[0]) ** 2


def gradient(p):
    valley = 200 * (p[1] - p[0] ** 2)
    return np.array([-2 * p[0] * valley - 2 * (1 - p[0]), valley])


start = np.array([-1.2, 1.0])
print("By differences:", ag.numerical_gradient(rosenbrock, start), "By hand:", gradient(start))
print(ag.check_gradient(rosenbrock, gradient, start))

figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
for ax, (title, factor) in zip(axes, [("Right", 1), ("0.1% off", 1.001)], strict=True):
    test = ag.taylor_test(rosenbrock, start, factor * gradient(start))
    print(f"{title}. {test}")
    test.plot(ax).set_title(title)
save_figure(figure, options, "gradcheck_taylor")
