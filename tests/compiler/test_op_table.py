"""Every row of the op table, compiled: its values, its gradients, and whether it ran as a plan."""

import itertools
import zlib

import numpy as np
import pytest

from tests.compiler.comparing import THOROUGH, check_value_and_gradients
from tests.compiler.unplanned import FALL_BACK, NO_PLAN, SOMETIMES_WHOLE, SPLIT
from tests.ops.rows import largest_cases
from tests.ops.table import ROWS
from tests.ops.table.scipy_special import is_due

# Every new loop has to be compiled, so a quick run takes every fourth row, and one case of it
# where one is enough.
DUE = [name for name in ROWS if is_due(name) and (THOROUGH or zlib.crc32(name.encode()) % 4 == 0)]
FEWEST_CASES = 4 if THOROUGH else 1


def ways(splits, falls_back, has_no_plan, is_whole):
    names = ("splits", "falls back", "has no plan", "runs as one plan")
    return set(itertools.compress(names, (splits, falls_back, has_no_plan, is_whole)))


@pytest.mark.parametrize("name", DUE)
def test_a_row_gives_the_same_results_and_runs_as_listed(name):
    row = ROWS[name]
    is_whole = name in SOMETIMES_WHOLE or name not in SPLIT | FALL_BACK
    expected = ways(name in SPLIT, name in FALL_BACK, name in NO_PLAN, is_whole)
    floats = [dtype for dtype in row.dtypes if np.dtype(dtype).kind == "f"]
    calls, found = [], set()
    cases = (case for count in (12, 100) for case in largest_cases(row, count))
    for i, case in enumerate(cases):
        dtype = floats[(zlib.crc32(name.encode()) + i) % len(floats)]
        call = check_value_and_gradients(
            # Only an input that is still pending shows that the op reads its values.
            lambda *leaves, case=case: case.function(*(x * 1 for x in leaves)),
            [x.astype(dtype) for x in case.inputs],
            1e-9 if dtype == np.float64 else 1e-3,
            row.differentiable,
        )
        calls.append(call)
        found |= ways(call.splits, call.fallbacks, not call.plans, call.is_whole)
        if found - expected or (found == expected and len(calls) >= FEWEST_CASES):
            break
    assert found == expected, f"If this is meant, change tests/compiler/unplanned.py. {calls[-3:]}"


def test_only_rows_of_the_table_are_listed():
    assert SOMETIMES_WHOLE <= SPLIT | FALL_BACK <= ROWS.keys()
    assert NO_PLAN <= FALL_BACK
