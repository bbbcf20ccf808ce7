"""Data sets that are read item by item, and the threads that read ahead."""

import io
import random
import sqlite3
import threading
import time
from collections import namedtuple
from contextlib import closing
from functools import partial

import numpy as np
import pandas as pd
import pytest

import autograd_nn as ag
from autograd_nn import data, nn
from autograd_nn.random import generator
from autograd_nn.tracing import State
from tests.training.problems import Items, readers

X = np.arange(20, dtype=np.float32).reshape(10, 2)
Pair = namedtuple("Pair", "x y")


def as_lists(batch):
    if isinstance(batch, dict):
        return {key: as_lists(part) for key, part in batch.items()}
    if isinstance(batch, tuple | list):
        return [as_lists(part) for part in batch]
    return batch if isinstance(batch, str) else (batch.tolist(), str(batch.numpy().dtype))


def test_batches_are_those_of_pytorchs_loader(torch):
    x = torch.tensor(X)
    for dataset in (
        torch.utils.data.TensorDataset(x, torch.arange(10)),
        torch.utils.data.Subset(torch.utils.data.TensorDataset(x), [7, 1, 2, 9, 0]),
        torch.utils.data.Subset(Items(lambda i: x[i]), [7, 1, 2, 9, 0]),
        Items(lambda i: ((X[i], x[i] > 4), i, i / 2, f"name {i}")),
        Items(lambda i: {"y": np.int32(i), "views": [x[i], x[i, :1]], "more": {"odd": i > 3}}),
        [Pair(row, True) for row in X],
    ):
        found, expected = (m.DataLoader(dataset, 4) for m in (data, torch.utils.data))
        assert list(map(as_lists, found)) == list(map(as_lists, expected))
    assert next(iter(found)).y.tolist() == [True] * 4


def test_a_list_of_numbers_is_one_array():
    x, y = data.DataLoader(Items(lambda i: ([[i, 1]], (i, 2, 3)))).gather([4, 5])
    assert (x.tolist(), y.tolist()) == ([[[4, 1]], [[5, 1]]], [[4, 2, 3], [5, 2, 3]])


def test_items_of_several_dtypes_lose_nothing():
    x, y = data.DataLoader([(np.array([1]), 1), (np.array([0.5]), 0.5)]).gather([0, 1])
    assert (x.tolist(), y.tolist()) == ([[1], [0.5]], [1, 0.5])


def test_a_data_set_may_reuse_its_buffer():
    buffer = np.empty(2)
    loader = data.DataLoader(Items(lambda i: np.add(X[i], 0, out=buffer)), 5)
    assert np.concatenate(list(loader)).tolist() == X.tolist()


def test_collate_fn_makes_the_batch():
    def pad(rows):
        return np.array([row + [0] * (len(rows[-1]) - len(row)) for row in rows]), "text"

    loader = data.DataLoader(Items(lambda i: [7] * i), 3, collate_fn=pad)
    assert as_lists(next(iter(loader))) == [([[0, 0], [7, 0], [7, 7]], "int64"), "text"]


def test_split_gives_each_item_to_one_part():
    parts = data.split(Items(lambda i: i), 2, 0.3, seed=0)
    assert [list(part) for part in parts] == [
        part.tolist() for (part,) in data.split((np.arange(10),), 2, 0.3, seed=0)
    ]


def test_a_subset_refuses_a_mask_and_a_tuple_of_arrays():
    with pytest.raises(TypeError, match="flatnonzero"):
        data.Subset(Items(abs), X[:, 0] > 4)
    with pytest.raises(TypeError, match="Of arrays"):
        data.Subset((X, X), [0, 1])


def test_later_batches_are_read_while_one_is_in_use_but_only_a_few():
    read, is_ahead = [], threading.Event()

    def item(i):
        read.append(i)
        return is_ahead.set() or i if i == 2 else i

    batches = iter(data.DataLoader(Items(item), 1))
    next(batches)
    assert is_ahead.wait(30)
    batches.close()
    assert (read, readers()) == ([0, 1, 2], [])


@pytest.mark.parametrize("source", ["library", "numpy", "python", "torch"])
def test_a_seed_gives_the_same_draws_with_any_threads_while_the_step_draws_too(torch, source):
    draw = {
        "library": lambda: generator().random(),
        "numpy": np.random.rand,
        "python": random.random,
        "torch": lambda: torch.rand(1).item(),
    }[source]

    def run(num_workers, seed=0):
        for set_seed in (ag.manual_seed, np.random.seed, random.seed, torch.manual_seed):
            set_seed(seed)
        dataset = Items(lambda i: time.sleep(i % 3 / 2000) or draw())
        loader = data.DataLoader(dataset, 1, num_workers=num_workers)
        return [x for _ in range(2) for batch in loader for x in (batch.item(), draw())]

    assert run(None) == run(0) == run(3) != run(3, seed=1)
    assert len(set(run(None))) == 40


class Jitter:
    def __call__(self, x):
        return x + self.noise()

    @staticmethod
    def noise():
        import random

        return random.gauss(0, 1)


def test_items_that_draw_only_late_keep_their_place_among_the_steps_draws(torch):
    own, frame, jitter = np.random.default_rng(), pd.DataFrame(X), [Jitter()]
    layers = torch.nn.Sequential(torch.nn.Dropout())
    for draw in (
        lambda: np.random.rand(),
        lambda: random.random(),
        partial(np.random.normal, 0),
        lambda: own.random(),
        lambda: jitter[0](0),
        lambda: frame.sample().iloc[0, 0],
        lambda: torch.randn(()),
        lambda: torch.empty(()).uniform_(),
        lambda: layers(torch.ones(())),
    ):
        order = []

        def item(i, draw=draw, order=order):
            order.append(threading.current_thread())
            return draw() if i > 5 else 0

        list(data.DataLoader(data.Subset(Items(item), range(10)), 1))
        assert order == [threading.current_thread()] * 10


def test_what_shares_nothing_is_read_ahead(torch):
    frame = pd.DataFrame(X)
    for item in (
        lambda i: np.sqrt(X[i]) + ag.random.generator().normal(),
        lambda i: np.random.default_rng(i).random(),
        lambda i: torch.tensor(frame.iloc[i].to_numpy()),
    ):
        assert [len(readers()) for _ in data.DataLoader(Items(item), 5)] == [1, 1]


@pytest.mark.parametrize("num_workers", [None, 3])
def test_a_data_set_may_seek_in_a_file_that_it_opens_late(num_workers):
    class Records:
        file = None

        def __len__(self):
            return 10

        def __getitem__(self, i):
            self.file = self.file or io.BytesIO(bytes(range(10)))
            self.file.seek(i)
            time.sleep(0.001)
            return self.file.read(1)[0]

    records = Records()
    loader = data.DataLoader(records, 1, num_workers=num_workers)
    assert [(x.item(), records[0]) for x in loader] == [(i, 0) for i in range(10)]


def test_a_data_set_may_use_a_connection_of_the_callers_thread():
    with closing(sqlite3.connect(":memory:")) as base:
        items = Items(lambda i: base.execute("select 2 * ?", [i]).fetchone()[0])
        assert [x.item() for x in data.DataLoader(items, 1)] == [*range(0, 20, 2)]


def test_a_data_set_sees_the_weights_of_its_own_step():
    teacher = nn.Linear(1, 1)
    teacher.bias.data = [0]
    for i, x in enumerate(data.DataLoader(Items(lambda _: teacher(np.zeros(1)).item()), 1)):
        assert x.item() == i
        time.sleep(0.001)
        teacher.bias.data = [i + 1]


def test_two_loaders_never_read_one_data_set_at_once():
    buffer = np.empty(1)
    items = Items(lambda i: buffer.fill(i) or time.sleep(0.001) or buffer)
    pairs = zip(data.DataLoader(items, 1), data.DataLoader(items, 1), strict=True)
    assert [(a.item(), b.item()) for a, b in pairs] == [(i, i) for i in range(10)]


def test_a_rewind_takes_back_no_draw_that_the_loader_could_not_foresee():
    def item(i):
        time.sleep(0.002)
        return eval("np.random.rand()") if i > 1 else 0.0

    np.random.seed(0)
    seen = []
    for x in data.DataLoader(Items(item, 6), 1):
        with State():
            time.sleep(0.02)
        seen.append(x.item())
    assert seen == [0, 0, *np.random.RandomState(0).rand(4)]


def test_epochs_differ_though_only_the_data_set_draws():
    loader = data.DataLoader(Items(lambda i: generator().random()), 5)
    assert len({x for _ in range(2) for batch in loader for x in batch.tolist()}) == 20


@pytest.mark.parametrize("num_workers", [0, 1, 3])
def test_an_error_comes_in_its_turn_and_names_the_item(num_workers):
    seen = []
    with pytest.raises(ZeroDivisionError, match="raised for item 7"):
        seen += data.DataLoader(Items(lambda i: 1 / (7 - i)), 2, num_workers=num_workers)
    assert (len(seen), readers()) == (3, [])


def test_leaving_a_loop_ends_its_thread():
    for _ in data.DataLoader(Items(lambda i: i), 1):
        assert readers()
        break
    assert not readers()


@pytest.mark.parametrize(
    ("item", "words"),
    [
        (lambda i: (X[: i + 1], i), r"item\[0\] is of shape \(1, 2\) in item 0 and of shape \(2"),
        (lambda i: {"a": 1, "bc"[i > 2]: 2}, r"\['a', 'b'\] in item 0 and .*'c'\] in item 3"),
        (lambda i: (X[i], None if i == 4 else i), "a number in item 0 and one NoneType in item 4"),
    ],
)
def test_items_that_differ_are_named(item, words):
    with pytest.raises(ag.ShapeError, match=words):
        list(data.DataLoader(Items(item)))


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (pd.DataFrame({"age": [1, None], "city": ["Oslo", "Rome"]}), "'Oslo' in column 'city'"),
        (pd.DataFrame({"age": ["31", "?"]}), r"'\?' in column 'age', row 1"),
        (pd.DataFrame({"kind": pd.Categorical(["a", "b"])}), "column 'kind'"),
        (pd.DataFrame({"day": pd.to_datetime(["2020-01-01"])}), "column 'day'"),
        (pd.Series(["yes", "no"], name="sold"), "column 'sold'"),
        ([[1.5, "red"]], "'red' in column 1, row 0"),
    ],
)
def test_a_text_column_is_named(table, words):
    with pytest.raises(TypeError, match=words):
        data.DataLoader((table,))
    with pytest.raises(TypeError, match=words):
        ag.Tensor(table)
    with pytest.raises(TypeError, match=words):
        nn.Linear(2, 1)(table)


def test_a_text_column_is_named_in_records_and_in_a_row_that_is_an_item():
    table = pd.DataFrame({"age": [1, 2], "city": ["Oslo", "Rome"]})
    for source in ((table.to_records(),), Items(lambda i: (table.iloc[i], 0), 2)):
        with pytest.raises(TypeError, match=r"'Oslo' (in column|at) 'city'"):
            list(data.DataLoader(source))
