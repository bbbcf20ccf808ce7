"""Values and derivatives by mpmath, with so many digits that none of ours depends on them."""

import mpmath as mp
import numpy as np
import pytest

import autograd_nn as ag


def check_against_mpmath(ours, exact, point, by=None, rel=1e-9, digits=50):
    """The value at `point`, and the derivatives by the arguments at the places `by`."""
    by = tuple(range(len(point)) if by is None else by)
    value, grads = ag.value_and_grad(ours, by)(*map(np.float64, point))
    with mp.workdps(digits):
        at = [mp.mpf(x) for x in point]
        expected = [exact(*at)]
        for i in by:
            step = (abs(at[i]) or 1) * mp.mpf(10) ** -18
            ends = [exact(*at[:i], at[i] + side * step, *at[i + 1 :]) for side in (-1, 1)]
            expected.append((ends[1] - ends[0]) / (2 * step))
    assert [value, *grads] == pytest.approx(list(map(float, expected)), rel=rel, abs=1e-300)
