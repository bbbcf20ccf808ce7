import tracemalloc

import numpy as np
import pandas as pd
import pytest

import autograd_nn as ag
from autograd_nn import data
from autograd_nn.core import value_of
from autograd_nn.random import generator

X = np.arange(20, dtype=np.float32).reshape(10, 2)
Y = np.arange(10)


def labels_of(loader):
    return [y.tolist() for _, y in loader]


@pytest.mark.parametrize(
    ("size", "drop_last", "expected"),
    [
        (4, False, [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]),
        (4, True, [[0, 1, 2, 3], [4, 5, 6, 7]]),
        (5, True, [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]),
        (11, False, [list(range(10))]),
    ],
)
def test_batches_come_in_order_and_len_counts_them(size, drop_last, expected):
    loader = data.DataLoader((X, Y), size, drop_last=drop_last)
    assert labels_of(loader) == expected
    assert len(loader) == len(expected)
    assert [rows.tolist() for rows in loader.index_batches()] == expected


def test_each_shuffled_epoch_has_every_row_once_beside_its_label():
    loader = data.DataLoader((X, Y), 3, shuffle=True)
    orders = []
    for _ in range(2):
        x, y = (np.concatenate(column).numpy() for column in zip(*loader, strict=True))
        assert sorted(y) == list(range(10))
        np.testing.assert_array_equal(x, X[y])
        orders.append(y.tolist())
    assert orders[0] != orders[1]


def test_restoring_the_generator_resumes_order_and_augmentation_in_a_new_loader():
    images = np.random.default_rng(0).random((10, 1, 6, 6))

    def new_loader():
        moves = [data.RandomRotation(20), data.RandomShift(1), data.RandomHorizontalFlip()]
        return data.DataLoader((images, Y), 4, shuffle=True, transform=data.Compose(moves))

    loader = new_loader()
    list(loader)
    state = generator().bit_generator.state
    expected = [x.tolist() for x, _ in loader]
    generator().bit_generator.state = state
    assert [x.tolist() for x, _ in new_loader()] == expected


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        ag.Tensor,
        np.asfortranarray,
        lambda x: x.astype(">f4"),
        lambda x: pd.DataFrame(x, index=Y[::-1]),
        lambda x: pd.DataFrame(x).astype({0: "Int64"}),
    ],
)
def test_rows_are_taken_by_position_from_every_kind_of_array(convert):
    x, y = data.DataLoader((convert(X), pd.Series(Y, index=Y[::-1]))).gather([7, 0, 7])
    assert type(x) is type(y) is ag.Tensor
    assert x.dtype.isnative
    assert x.tolist() == [[14, 15], [0, 1], [14, 15]]
    assert y.tolist() == [7, 0, 7]


@pytest.mark.parametrize("columns", [slice(None), slice(1, None)], ids=["whole", "strided"])
def test_a_memory_map_is_read_a_batch_at_a_time(tmp_path, columns):
    mapped = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (4000, 2000))
    mapped[:, 1] = 1
    tracemalloc.start()
    try:
        total = sum(x.numpy().sum() for (x,) in data.DataLoader((mapped[:, columns],), 20, True))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert total == 4000
    assert peak < mapped.nbytes / 20


def test_a_batch_and_its_source_do_not_share_memory():
    source = X.copy()
    (batch,) = next(iter(data.DataLoader((source,), 10)))
    source[0] = -1
    batch[1] = -2
    assert batch[0].tolist() == [0, 1]
    assert source[1].tolist() == [2, 3]


def test_gradients_reach_a_source_that_requires_them():
    source = ag.Tensor([1.0, 2.0, 3.0], requires_grad=True)
    (batch,) = data.DataLoader((source,), transform=lambda x: 3 * x).gather([2, 2, 0])
    batch.sum().backward()
    assert source.grad.tolist() == [3, 0, 6]


def test_a_transform_may_edit_its_batch_and_sees_only_the_first_array():
    def negate(x):
        x *= -1
        return x

    source = X.copy()
    x, y = data.DataLoader((source, Y), transform=negate).gather([1])
    assert (x.tolist(), y.tolist()) == ([[-2, -3]], [1])
    np.testing.assert_array_equal(source, X)


def test_a_fresh_result_of_a_transform_is_not_copied():
    addresses = []

    def double(x):
        result = 2 * x
        addresses.append(result.ctypes.data)
        return result

    (x,) = data.DataLoader((X,), transform=double).gather([1, 2])
    assert [value_of(x).ctypes.data] == addresses


def test_a_transform_that_reuses_its_buffer_cannot_change_an_earlier_batch():
    buffer = np.empty(5, int)
    loader = data.DataLoader((Y,), 5, transform=lambda y: np.add(y, 1, out=buffer))
    assert [y.tolist() for (y,) in list(loader)] == [[1, 2, 3, 4, 5], [6, 7, 8, 9, 10]]


@pytest.mark.parametrize(
    ("arrays", "settings", "error", "message"),
    [
        ((X, Y[:8]), {}, ag.ShapeError, r"\[10, 8\]: row 8 is missing from array 1"),
        (X, {}, TypeError, "tuple of arrays"),
        ([X, Y], {}, TypeError, "but got a list"),
        ((), {}, TypeError, "empty tuple"),
        ((X, 3), {}, ag.ShapeError, "Array 1 must have one row for each sample"),
        ((X, list("abcdefghij")), {}, TypeError, "Array 1 must hold numbers"),
        (([[1], [2, 3]],), {}, ag.ShapeError, "rows of one shape"),
        ((X[:0],), {}, ValueError, "no rows"),
        ((X,), {"batch_size": 0}, ValueError, "batch_size"),
        ((X,), {"batch_size": 2.5}, ValueError, "batch_size"),
        ((X,), {"batch_size": 11, "drop_last": True}, ValueError, "drop all 10 rows"),
        ((X,), {"transform": [np.abs]}, TypeError, "data.Compose"),
        ((X,), {"transform": lambda x: x[1:]}, ag.ShapeError, "10 rows into shape"),
        ((X,), {"transform": lambda x: None}, TypeError, "must return the new batch"),
    ],
)
def test_bad_input_is_explained(arrays, settings, error, message):
    with pytest.raises(error, match=message):
        list(data.DataLoader(arrays, **settings))


def test_gather_refuses_a_mask_in_place_of_row_numbers():
    with pytest.raises(TypeError, match="row numbers"):
        data.DataLoader((X,)).gather(Y > 4)
