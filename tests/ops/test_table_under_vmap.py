"""Every row of the op table under vmap, against a Python loop."""

import sys
from unittest import mock

import numpy as np
import pytest

import autograd_nn as ag
from tests.ops.derivatives import outputs_of, weighted_sum
from tests.ops.looped import LOOPED
from tests.ops.rows import largest_cases
from tests.ops.table import ROWS


def items_of(x):
    """Near enough to stay in the row's domain, and apart enough to tell the items apart."""
    return np.stack([x * (1 - 0.003 * i) for i in range(3)])


def by_loop(function, in_axes):
    def looped(*inputs):
        items = [
            [x if axis is None else x[i] for x, axis in zip(inputs, in_axes, strict=True)]
            for i in range(3)
        ]
        return [np.stack(column) for column in zip(*[function(*xs) for xs in items], strict=True)]

    return looped


def results(case, in_axes, mapped, differentiable):
    """The values, each item's gradients, and the gradients of the whole."""
    every = tuple(range(len(in_axes)))
    inputs = [
        x if axis is None else items_of(x) for x, axis in zip(case.inputs, in_axes, strict=True)
    ]

    def function(*xs):
        return [ag.core.as_tensor(y) for y in outputs_of(case.function(*xs))]

    found = mapped(function, in_axes)(*map(ag.Tensor, inputs))
    if differentiable:
        gradient = ag.grad(lambda *xs: weighted_sum(function(*xs)), every)
        found += mapped(gradient, in_axes)(*map(ag.Tensor, inputs))
        found += ag.grad(lambda *xs: weighted_sum(mapped(function, in_axes)(*xs)), every)(*inputs)
    return [np.asarray(y) for y in found]


@pytest.mark.parametrize("name", ROWS)
def test_a_row_gives_what_a_loop_gives(name):
    row, module = ROWS[name], sys.modules[ag.vmap.__module__]
    spy = mock.patch.object(module, "_one_by_one", side_effect=module._one_by_one)
    with spy as fallback, np.errstate(all="ignore"):
        for i, case in enumerate(largest_cases(row, 12)[:3]):
            # All inputs are mapped, then the first alone, then the last alone.
            places = range(len(case.inputs))
            in_axes = tuple(0 if j in (places, [0], places[-1:])[i] else None for j in places)
            expected = results(case, in_axes, by_loop, row.differentiable)
            found = results(case, in_axes, ag.vmap, row.differentiable)
            for ours, theirs in zip(found, expected, strict=True):
                np.testing.assert_allclose(ours, theirs, 1e-7, 1e-9, strict=True)
    assert fallback.called == (name in LOOPED), "If this is meant, change tests/ops/looped.py."


def test_only_rows_of_the_table_are_listed():
    assert ROWS.keys() >= LOOPED
