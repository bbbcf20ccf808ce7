import numpy as np
import pandas as pd
import pytest

import autograd_nn as ag
from autograd_nn import data

ROWS = np.arange(100)


def rows_of(parts):
    return [part[0].tolist() for part in parts]


def test_parts_have_their_sizes_and_share_no_row():
    parts = data.split((ROWS, -ROWS), validation=0.2, test=7)
    assert [len(x) for x, _ in parts] == [73, 20, 7]
    joined = np.concatenate([x for x, _ in parts]).tolist()
    assert joined != ROWS.tolist() == sorted(joined)
    for x, y in parts:
        np.testing.assert_array_equal(x, -y)


def test_a_seed_fixes_the_division_whatever_the_library_has_drawn():
    first = rows_of(data.split((ROWS,), 10, seed=1))
    ag.manual_seed(5)
    assert rows_of(data.split((ROWS,), 10, seed=1)) == first
    assert rows_of(data.split((ROWS,), 10, seed=2)) != first


def test_without_a_seed_it_follows_manual_seed():
    ag.manual_seed(3)
    first = rows_of(data.split((ROWS,), 10))
    assert rows_of(data.split((ROWS,), 10)) != first
    ag.manual_seed(3)
    assert rows_of(data.split((ROWS,), 10)) == first


def test_the_test_rows_stay_when_the_validation_size_changes():
    tests = [rows_of(data.split((ROWS,), size, 10, seed=0))[-1] for size in (None, 5, 0.5)]
    assert tests[0] == tests[1] == tests[2]


def test_each_array_keeps_its_type():
    frame = pd.DataFrame({"row": ROWS}, index=ROWS[::-1])
    _, (array, table, names, tensor) = data.split(
        (ROWS, frame, [str(row) for row in ROWS], ag.Tensor(ROWS)), 5
    )
    assert table["row"].tolist() == tensor.numpy().tolist() == array.tolist()
    assert names == [str(row) for row in array]


def test_unshuffled_parts_of_a_memory_map_stay_on_disk(tmp_path):
    mapped = np.memmap(tmp_path / "x", np.float32, "w+", shape=(10, 3))
    for (part,) in data.split((mapped,), 2, 3, shuffle=False):
        assert np.shares_memory(part, mapped)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ((0.5, 50), "leaves none to train on"),
        ((0.001,), "selects none"),
        ((-3,), "selects none"),
        ((1.0,), "fraction between 0 and 1"),
        ((True,), "fraction between 0 and 1"),
        ((float("nan"),), "fraction between 0 and 1"),
        ((), "needs the size of a part"),
    ],
)
def test_impossible_sizes_are_explained(sizes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        data.split((ROWS,), *sizes)


def test_mismatched_lengths_are_an_error():
    with pytest.raises(ag.ShapeError, match=r"\[100, 99\]"):
        data.split((ROWS, ROWS[1:]), 10)
