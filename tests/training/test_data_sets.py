"""Objects with `__len__` and `__getitem__` in fit, evaluate and predict."""

import time
from collections import deque

import numpy as np
import pandas as pd
import pytest

import autograd_nn as ag
from autograd_nn import data, nn, optim
from autograd_nn.nn import functional as F
from autograd_nn.random import generator
from tests.training.problems import Items, blobs, network, readers, weights

X, Y = blobs(33)


class Sum(nn.Module):
    def __init__(self):
        self.body = network(dropout=0.2, batch_norm=True)

    def forward(self, a, b=0):
        return self.body(a + b)


def train(source, epochs=2, batch_size=8, loss=F.cross_entropy, **options):
    model = Sum()
    optimizer = optim.Adam(model.parameters(), 0.01)
    history = ag.fit(
        model, optimizer, loss, source, epochs, batch_size, validation=source, **options
    )
    return model, (history, weights(model))


class Listed(Items):
    def __iter__(self):
        return map(self.item, range(self.length))


@pytest.mark.parametrize(
    "dataset",
    [
        Items(lambda i: (X[i], Y[i]), 33),
        Listed(lambda i: [X[i], int(Y[i])], 33),
        Items(lambda i: ((X[i] / 2, X[i] / 2), Y[i]), 33),
        Items(lambda i: ({"b": X[i] / 2, "a": X[i] / 2}, Y[i]), 33),
        Items(lambda i: {"kind": Y[i], "a": X[i]}, 33),
        [{"label": y, "image": x} for x, y in zip(X, Y, strict=True)],
        [[x, y] for x, y in zip(X, Y, strict=True)],
    ],
    ids=["tuple", "iterable", "two inputs", "keywords", "by forward", "by target", "lists"],
)
def test_a_data_set_gives_the_bits_of_its_arrays(dataset):
    model, found = train(dataset)
    assert found == train((X, Y))[1]
    assert ag.evaluate(model, F.cross_entropy, dataset) == {"loss": found[0]["val_loss"][-1]}
    np.testing.assert_array_equal(ag.predict(model, dataset, 5), ag.predict(model, X, 5))


def test_pytorchs_data_sets_and_loaders_are_taken(torch):
    tools, x = torch.utils.data, torch.tensor(X)
    dataset = tools.TensorDataset(x, torch.tensor(Y))
    assert train(dataset, compile=True)[1] == train((X, Y), compile=True)[1]

    class Stream(tools.IterableDataset):
        def __len__(self):
            return 5

        def __iter__(self):
            return iter(tools.DataLoader(dataset, 8))

    halves = Items(lambda i: ((x[i] / 2, x[i] / 2), Y[i]), 33)
    named = Items(lambda i: {"a": x[i], "y": Y[i]}, 33)
    batches = data.DataLoader((X, Y), 8)
    for source in (Stream(), deque(batches), *(tools.DataLoader(d, 8) for d in (halves, named))):
        assert train(source, batch_size=None)[1] == train(batches, batch_size=None)[1]


def test_what_loops_over_batches_is_not_read_by_its_index():
    class Loader(Items):
        def __iter__(self):
            return ((X[i : i + 11], Y[i : i + 11]) for i in range(0, 33, 11))

    batches = data.DataLoader((X, Y), 11)
    assert train(Loader(lambda i: (X[i], Y[i]), 3))[1] == train(batches)[1]
    with pytest.raises(ValueError, match="samples or batches"):
        train(deque(batches))
    found = ag.predict(network(), deque(data.DataLoader((X,), 11)))
    np.testing.assert_array_equal(found, ag.predict(network(), X, 11))


def test_predict_needs_no_usable_target():
    for item in (lambda i: X[i], lambda i: (X[i], "a name", np.nan)):
        found = ag.predict(network(), Items(item, 33))
        np.testing.assert_array_equal(found, ag.predict(network(), X))
    assert ag.predict(nn.Identity(), [(1.0, 2.0)]).tolist() == [[1, 2]]


@pytest.mark.parametrize("source", ["library", "numpy", "torch"])
def test_a_run_on_random_items_resumes_exactly(torch, tmp_path, source):
    draw = {"library": lambda: generator().random(), "numpy": np.random.rand}.get(
        source, lambda: torch.rand(1).item()
    )

    def run(seed, epochs, **options):
        np.random.seed(seed)
        torch.manual_seed(seed)
        return train(Items(lambda i: (X[i] + draw(), Y[i]), 33), epochs, **options)[1]

    run(0, 1, checkpoint=tmp_path / "run")
    assert run(1, 3, checkpoint=tmp_path / "run", resume=True) == run(0, 3)


@pytest.mark.parametrize(
    ("error", "words", "item"),
    [
        (KeyError, "item 20", lambda i: {}[i] if i == 20 else (X[i], Y[i])),
        (ValueError, "Row 20 of the training .* NaN", lambda i: (X[i] + [0, np.nan][i == 20], 0)),
        (TypeError, "Array 1 of the training data .* 'cat'", lambda i: (X[i], "cat")),
        (TypeError, "tell the inputs from the targets", lambda i: {"p": X[i], "q": Y[i]}),
        (ValueError, "label", lambda i: (X[i], 7)),
    ],
)
def test_a_fault_is_named_and_leaves_no_thread(error, words, item):
    with pytest.raises(error, match=words) as caught:
        train(Items(item, 33), batch_size=2)
    assert caught.traceback  # It holds on to fit's frames.
    assert not readers()


def test_a_text_column_is_named_in_a_batch_too():
    table = pd.DataFrame({"age": [1, 2], "city": ["Oslo", "Rome"]})
    for source in ((table, [0, 1]), iter([(table, [0, 1])])):
        with pytest.raises(TypeError, match="column 'city'"):
            ag.evaluate(network(), F.cross_entropy, source)


def test_a_step_that_rewinds_the_generators_takes_back_no_draw_of_a_reader():
    def item(i):
        time.sleep(0.001)
        return X[i] + (eval("np.random.rand()") if i >= 12 else 0), Y[i]

    def slow_loss(output, y):
        time.sleep(0.005)
        return 2 * F.cross_entropy(output, y)

    def run(num_workers):
        np.random.seed(0)
        loader = data.DataLoader(Items(item, 24), 4, num_workers=num_workers)
        return train(loader, 1, loss=slow_loss, accumulate=2)[1]

    assert run(1) == run(0)
