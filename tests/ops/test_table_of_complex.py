"""Every row of the op table on complex inputs: it is right, or it refuses them."""

import functools
import warnings
import zlib

import numpy as np
import pytest
from numpy.exceptions import ComplexWarning

import autograd_nn as ag
from autograd_nn.core.arrays import is_complex
from autograd_nn.core.mode import Interceptor, intercept
from autograd_nn.core.op import BUILTIN_OPS
from tests.compiler.comparing import THOROUGH
from tests.ops.derivatives import (
    check_first_derivative,
    check_forward_against_reverse,
    check_second_derivative,
    gradients,
    outputs_of,
)
from tests.ops.rows import largest_cases, op_named, with_complex_inputs
from tests.ops.table import ROWS
from tests.ops.test_table_under_vmap import by_loop, results

pytestmark = pytest.mark.filterwarnings("error::numpy.exceptions.ComplexWarning")


def is_taken_by_reference(case):
    with warnings.catch_warnings(action="error", category=ComplexWarning):
        try:
            case.reference(*(x.copy() for x in case.inputs))
        except (TypeError, ValueError, ComplexWarning):
            return False
    return True


@functools.cache
def accepted_cases(name):
    """With all inputs complex, and then with only the first or the last, as real ones mix in."""
    row, accepted = ROWS[name], []
    count = 40 if THOROUGH else 3 if name.startswith("linalg") else 1
    for i, real in enumerate(largest_cases(row, 3 * count + 1)[:count]):
        every = range(len(real.inputs))
        ends = [every[:1], every[-1:]][:: 1 - 2 * ((zlib.crc32(name.encode()) + i) % 2)]
        enough = len(accepted) + 2
        for places in [every, *ends] if every[1:] else [every]:
            if len(accepted) == enough:
                break
            case = with_complex_inputs(real, places)
            is_taken = is_taken_by_reference(case)
            try:
                case.function(*[ag.Tensor(x, requires_grad=True) for x in case.inputs])
            except TypeError:
                if row.takes_complex and is_taken:
                    raise
            else:
                # NumPy refuses some mixes only because it multiplies in place.
                assert is_taken or places != every, "It must refuse what its reference refuses."
                accepted += [case] * is_taken
    return accepted


def check_values(case, single):
    narrow = {"f": np.float32, "c": np.complex64}
    inputs = [x.astype(narrow[x.dtype.kind]) if single else x for x in case.inputs]
    found = outputs_of(case.function(*[ag.Tensor(x, requires_grad=True) for x in inputs]))
    expected = outputs_of(case.reference(*(x.copy() for x in inputs)))
    tolerance = 1e-4 if single else 1e-10
    for ours, theirs in zip(found, expected, strict=True):
        ours = ours.numpy() if isinstance(ours, ag.Tensor) else ours
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)


def check_derivatives(case):
    check_first_derivative(case)
    check_forward_against_reverse(case)
    check_second_derivative(case)


def check_under_vmap(case, differentiable):
    in_axes = (0,) * len(case.inputs)
    found, expected = (results(case, in_axes, way, differentiable) for way in (ag.vmap, by_loop))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-7, 1e-9, strict=True)


@pytest.mark.parametrize("name", ROWS)
def test_a_row_is_right_or_refuses(name):
    row = ROWS[name]
    with np.errstate(all="ignore"):
        for i, case in enumerate(accepted_cases(name)):
            check_values(case, single=False)
            if np.float32 in row.dtypes:
                check_values(case, single=True)
            if row.differentiable:
                check_derivatives(case)
            if THOROUGH or not i:
                check_under_vmap(case, row.differentiable)


class ComplexOps(Interceptor):
    def __init__(self):
        self.seen = set()

    def forward(self, proceed, op, inputs, settings):
        out = proceed(op, *inputs, **settings)
        if any(map(is_complex, (*inputs, *outputs_of(out)))):
            self.seen.add(op)
        return out


def test_every_op_whose_rules_take_complex_numbers_meets_them_in_a_row():
    spy = ComplexOps()
    for name, row in ROWS.items():
        with np.errstate(all="ignore"):
            for case in accepted_cases(name) if row.differentiable else ():
                with intercept(spy):
                    gradients(case, case.inputs, create_graph=True)
    assert [op for op in BUILTIN_OPS if op.rules and op.on_complex and op not in spy.seen] == []


@pytest.mark.parametrize(
    ("name", "row", "claim"),
    [
        ("exp", "exp", "direct"),
        ("matmul", "matmul", "direct"),
        ("direction", "sign", "holomorphic"),
    ],
)
def test_a_false_claim_is_caught(name, row, claim):
    op, case = op_named(name), accepted_cases(row)[0]
    own = op.on_complex
    object.__setattr__(op, "on_complex", claim)
    try:
        with pytest.raises(AssertionError):
            check_derivatives(case)
    finally:
        object.__setattr__(op, "on_complex", own)
