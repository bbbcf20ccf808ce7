import numpy as np

import autograd_nn as ag


def check(function, *inputs, **options):
    return ag.gradcheck(function, inputs, raise_exception=False, **options)


def cube_with(factor):
    """A cube whose rule says `factor * x**2`."""
    return ag.primitive(lambda x: x**3, lambda g, out, x: factor * x**2 * g, name="cube")


def relu(x):
    return ag.nn.functional.relu(x)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def blamed(report):
    assert report.verdict == "fail", report
    return [culprit.op for culprit in report.culprits]
