"""The forms that data may take: several inputs, lists of samples, and DataFrames."""

import pickle

import numpy as np
import pandas as pd
import pytest

import autograd_nn as ag
from autograd_nn import data, nn, optim
from autograd_nn.nn import functional as F
from tests.training.problems import blobs, network, weights

X, Y = blobs(64)
MASK = np.random.default_rng(1).random(X.shape) > 0.3
FRAME = pd.DataFrame(X, columns=list("abcd"))
both_ways = pytest.mark.parametrize("compile", [False, True])


class Masked(nn.Module):
    def __init__(self, **options):
        self.body = network(**options)

    def forward(self, x, mask=True):
        return self.body(x * mask)


def train(model, arrays, loss=F.cross_entropy, **options):
    optimizer = optim.SGD(model.parameters(), 0.1)
    history = ag.fit(model, optimizer, loss, arrays, shuffle=False, **options)
    return history, next(iter(optimizer.state.values()))["step"]


@both_ways
@pytest.mark.parametrize("inputs", [(X, MASK), {"mask": MASK, "x": X}], ids=["tuple", "dict"])
def test_several_inputs_act_as_their_product_does(inputs, compile):
    plain = network()
    expected, _ = train(plain, (X * MASK, Y), validation=(X * MASK, Y))
    loader = data.DataLoader((inputs, Y))
    for source in ((inputs, Y), loader, list(loader)):
        model = Masked()
        history, _ = train(model, source, validation=source, compile=compile)
        assert history == {name: pytest.approx(v, rel=1e-5) for name, v in expected.items()}
    result = ag.evaluate(model, F.cross_entropy, (inputs, Y), 7, compile=compile)
    assert result["loss"] == pytest.approx(expected["val_loss"][0], rel=1e-5)
    for source in (inputs, (inputs,), loader):
        output = ag.predict(model, source, 7, compile=compile)
        np.testing.assert_allclose(output, plain(X * MASK).numpy(), atol=1e-5)


def test_split_keeps_several_inputs_together():
    (first, y), _ = data.split(({"a": np.arange(9), "b": -np.arange(9)}, np.arange(9)), 3)
    assert first["a"].tolist() == (-first["b"]).tolist() == y.tolist()


def test_last_row_of_several_inputs_joins_the_batch_before_it():
    loader = data.DataLoader(((X, MASK), Y), 21)
    for source in (loader, list(loader)):
        assert train(Masked(batch_norm=True), source)[1] == 3


def test_faults_in_several_inputs_are_named():
    with pytest.raises(ValueError, match=r"Row 3 .* NaN in its input 1"):
        train(Masked(), ((X, np.where(np.arange(64)[:, None] == 3, np.nan, MASK)), Y))
    with pytest.raises(ValueError, match="Row 40 of the training data has the label 7"):
        train(Masked(), ((X, MASK), np.where(np.arange(64) == 40, 7, Y)))
    with pytest.raises(ValueError, match=r"\[64, 60, 64\]"):
        train(Masked(), ((X, MASK[:60]), Y))
    with pytest.raises(TypeError, match="leave the targets out"):
        ag.predict(network(), (X, Y))
    with pytest.raises(TypeError, match="Leave out the targets"):
        ag.predict(Masked(), ((X, MASK), Y))


def test_tuple_of_rows_is_still_one_input():
    assert train(network(), (tuple(X), tuple(Y))) == train(network(), (X, Y))


@both_ways
@pytest.mark.parametrize(
    ("y", "loss"), [(Y, F.cross_entropy), (np.eye(3)[Y], F.mse_loss)], ids=["labels", "rows"]
)
@pytest.mark.parametrize("size", [{}, {"batch_size": 32}])
def test_list_of_samples_is_cut_into_batches(y, loss, size, compile):
    samples = list(zip(X, y, strict=True))
    found = train(network(), samples, loss, validation=samples, compile=compile, **size)
    assert found == train(network(), (X, y), loss, validation=(X, y), compile=compile)
    assert found[1] == 2


def test_samples_may_be_tensors_or_have_several_inputs():
    expected = train(Masked(), ((X, MASK), Y))
    for inputs in (
        zip(X, MASK, strict=True),
        ({"x": x, "mask": mask} for x, mask in zip(X, MASK, strict=True)),
        ag.Tensor(X * MASK),
    ):
        assert train(Masked(), list(zip(inputs, Y, strict=True))) == expected


def test_list_that_could_be_samples_or_batches_must_agree_with_the_batch_size():
    for size in (32, 4):
        with pytest.raises(ValueError, match="could be samples or batches"):
            train(nn.Linear(4, 4), list(zip(X, X, strict=True)), F.mse_loss, batch_size=size)
    batches = list(data.DataLoader((X, Y), 20))
    with pytest.raises(ValueError, match="could be samples or batches"):
        ag.evaluate(network(), F.cross_entropy, batches, 32)
    assert train(network(), batches)[1] == train(network(), batches, batch_size=20)[1] == 4


def test_iterator_of_samples_is_refused():
    with pytest.raises(ag.ShapeError, match="If it is one sample"):
        train(network(), zip(X, Y, strict=True))


@pytest.mark.parametrize(
    "form",
    [lambda x: (x, Y), lambda x: data.DataLoader((x, Y)), lambda x: [(x, Y)]],
    ids=["arrays", "loader", "batches"],
)
def test_columns_in_another_order_are_refused(form):
    model, moved = network(), FRAME[list("bacd")]
    train(model, form(FRAME))
    model = pickle.loads(pickle.dumps(model))
    before = weights(model)
    for call in (
        lambda: ag.predict(model, moved),
        lambda: ag.predict(model, moved, compile=True),
        lambda: ag.evaluate(model, F.cross_entropy, form(moved)),
        lambda: train(model, form(moved)),
        lambda: train(network(), form(FRAME), validation=form(moved)),
    ):
        with pytest.raises(ValueError, match=r"\['b', 'a', 'c', 'd'\].* on \['a', 'b', 'c', 'd'\]"):
            call()
    assert weights(model) == before
    for unnamed in (X, pd.DataFrame(X)):
        np.testing.assert_array_equal(ag.predict(model, unnamed), ag.predict(model, FRAME))


def test_other_columns_are_refused_until_the_model_is_fitted_on_them():
    model, renamed = network(), FRAME.rename(columns={"d": "e"})
    train(model, (FRAME, Y))
    with pytest.raises(ValueError, match=r"has \['e'\] and lacks \['d'\]"):
        ag.predict(model, renamed)
    train(model, (renamed, Y))
    assert ag.predict(model, renamed).shape == (64, 3)


def test_columns_of_each_input_and_target_are_checked():
    model, mask, y = Masked(), pd.DataFrame(MASK), FRAME[list("abc")]
    train(model, ((FRAME, mask), y), F.mse_loss)
    with pytest.raises(ValueError, match="input at position 1"):
        ag.predict(model, {"mask": mask[[1, 0, 2, 3]], "x": FRAME})
    with pytest.raises(ValueError, match="The target of the data"):
        ag.evaluate(model, F.mse_loss, (FRAME, y[list("cba")]))
