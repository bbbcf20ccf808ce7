"""Each row of the op table gives the same in ONNX Runtime, or is refused."""

import inspect

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn.core import Form, Op
from autograd_nn.export.forms import EXPANSIONS, FORMS
from autograd_nn.nn import functional as F
from tests.export.running import Exported, normal
from tests.ops.rows import largest_cases
from tests.ops.table import ROWS
from tests.ops.table.scipy_special import is_due

OURS = {op.name for op in FORMS.keys() | EXPANSIONS.keys() if op.form is not Form.RANDOM}
# Draws differ, and ONNX Runtime's optimizer mistakes the length 0 that a tile may have.
LEFT_OUT = {"draws", "F.dropout", "tile"}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", [name for name in filter(is_due, ROWS) if name not in LEFT_OUT])
def test_a_row_gives_the_same_or_is_refused(name, monkeypatch):
    # No row looks at the batch size, and the runs at further sizes would double the time.
    monkeypatch.setattr("autograd_nn.export.exporting.sizes_to_check", lambda *sizes: [])
    row = ROWS[name]
    for case in largest_cases(row, 4)[:1]:
        dtype = np.float32 if np.float32 in row.dtypes else row.dtypes[0]
        inputs = [np.asarray(x, dtype)[None] for x in case.inputs]
        try:
            exported = Exported(lambda *xs, f=case.function: f(*[x[0] for x in xs]), *inputs)
        except ag.ExportError as error:
            name, fault = str(error).split(" ", 1)
            assert name not in OURS or fault.startswith("has no ONNX form for complex")
            assert "batch axis" not in str(error)
        else:
            assert exported.agrees(*inputs, tolerance=1e-4)


def test_only_the_ops_that_nn_trains_with_lack_a_form():
    files = [x for x in vars(F).values() if inspect.ismodule(x)]
    of_nn = {op for file in files for op in vars(file).values() if type(op) is Op and op.is_builtin}
    lacking = {op.name for op in of_nn - FORMS.keys() - EXPANSIONS.keys()}
    assert lacking == {"blend", "conv2d_weight_gradient", "max_pick", "max_unpool", "sum_unpool"}


PLACES = np.array([2, 0])
INDICES = np.s_[
    :, -1, ::-2, -9::-1, 9:-9:-1, 3:1, None, PLACES, [[1], [0]], np.array([True, False, True])
]


@pytest.mark.parametrize("first", INDICES, ids=str)
def test_indices_read_and_write_as_numpys_do(first):
    rests = np.s_[:, 1, PLACES], np.s_[..., PLACES], np.s_[None, 0], np.s_[PLACES, 1:], (0,)

    def model(x):
        for index in [(slice(None), first, *rest) for rest in rests]:
            edited = x.copy()
            edited[index] = -x[index]
            yield from (x[index], edited)

    x = normal(4, 3, 3, 3, 3)
    for found, wanted in zip(Exported(lambda x: [*model(x)], x[:1])(x), model(x), strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, bool])
def test_integers_and_booleans_compute_as_numpys_do(dtype):
    def model(x):
        y = x[:, ::-1]
        pairs = x + y, x * y, np.maximum(x, y), np.where(x > y, x, y), x & y, x / 3, x == 1.5
        reduced = x.sum(1), x.max(1), x.argmax(1), x.cumsum(1), x.mean(1), x.any(1), np.sort(x)
        return *pairs, *reduced, ~x, x % 3, x // 3, x < 300

    x = (normal(5, 4) * 3).astype(np.int64).astype(dtype)
    for found, wanted in zip(Exported(model, x[:1])(x), model(x), strict=True):
        np.testing.assert_allclose(found, wanted, strict=True)


@pytest.mark.parametrize("function", [np.log1p, np.expm1])
def test_functions_for_small_numbers_keep_their_digits(function):
    x = np.array([1e-20, -1e-9, 1e-5, -0.4, 30], np.float32)
    np.testing.assert_allclose(Exported(function, x)(x)[0], function(x), rtol=2e-6)
