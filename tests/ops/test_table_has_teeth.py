"""The table tests itself: rows run what they claim to, and a wrong rule cannot get past them."""

import functools

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import autograd_nn as ag
import autograd_nn.nn  # Loading it defines the layers' ops.
from autograd_nn.core import value_of, wrap
from autograd_nn.core.dispatch import NUMPY
from autograd_nn.core.mode import Interceptor, intercept
from autograd_nn.core.op import BUILTIN_OPS
from autograd_nn.core.primitives import SparseGradient
from autograd_nn.ops.steps import no_share
from tests.ops.derivatives import (
    check_first_derivative,
    check_second_derivative,
    check_third_derivative,
    gradients,
)
from tests.ops.rows import other_rules
from tests.ops.table import ROWS


@functools.cache
def drawn(name, count):
    cases = []

    @settings(max_examples=count, derandomize=True, phases=[Phase.generate])
    @given(ROWS[name].cases)
    def collect(case):
        cases.append(case)

    collect()
    return cases


def cases_of(*names):
    """The rows' cases. Drawing is slow, so more are drawn only if the first few don't do."""
    for count in (4, 20, 150):
        for name in names:
            yield from drawn(name, count)


def rows_covering(op):
    keys = {op.name, *(key for key, function in NUMPY.items() if function is op)}
    return [name for name, row in ROWS.items() if row.differentiable and keys & set(row.covers)]


class OpNames(Interceptor):
    def __init__(self, seen):
        self.seen = seen

    def forward(self, proceed, op, inputs, settings):
        self.seen.add(op.name)
        return proceed(op, *inputs, **settings)


@pytest.mark.parametrize("name", ROWS)
def test_a_row_runs_what_it_claims_to_cover(name, monkeypatch):
    row, seen = ROWS[name], set()

    def spy(key, function, *args, **kwargs):
        seen.add(key)
        return function(*args, **kwargs)

    for key in set(row.covers) & set(NUMPY):
        monkeypatch.setitem(NUMPY, key, functools.partial(spy, key, NUMPY[key]))
    for case in cases_of(name):
        with intercept(OpNames(seen)), np.errstate(all="ignore"):
            if row.differentiable:  # Some ops run only inside the rules of others.
                gradients(case, case.inputs, create_graph=True)
            else:
                case.function(*(ag.Tensor(x, dtype=row.dtypes[0]) for x in case.inputs))
        if seen >= set(row.covers):
            break
    assert set(row.covers) - seen == set()


def slightly_off(share):
    return share * 1.001


def not_quite_zero(share):
    return share + 0.001


def cut_from_the_graph(share):
    """Right at first order, as a rule that leaves the graph by mistake is."""
    return wrap(value_of(share)) if isinstance(share, ag.Tensor) else share


def corrupted(rule, corrupt):
    def change(share):
        if isinstance(share, SparseGradient):
            return share._replace(values=corrupt(share.values))
        if isinstance(share, list | tuple):
            return [change(part) for part in share]
        return share if share is None else corrupt(share)

    return lambda *args, **kwargs: change(rule(*args, **kwargs))


def is_wrong(case):
    try:
        check_first_derivative(case)
        check_second_derivative(case)
        check_third_derivative(case)
    except AssertionError:
        return True
    return False


MUTANTS = [
    pytest.param(op, i, corrupt, id=f"{op.name}-{i}-{corrupt.__name__}")
    for op in BUILTIN_OPS
    for i, rule in enumerate(op.rules)
    if not rule.__qualname__.startswith("missing_rule")
    for corrupt in ([not_quite_zero] if rule is no_share else [slightly_off, cut_from_the_graph])
]


@pytest.mark.parametrize(("op", "position", "corrupt"), MUTANTS)
def test_the_table_catches_a_corrupted_rule(op, position, corrupt):
    rules = list(op.rules)
    rules[position] = corrupted(rules[position], corrupt)
    with other_rules(op, rules):
        witness = next(filter(is_wrong, cases_of(*rows_covering(op))), None)
    assert witness is not None
    assert not is_wrong(witness)
