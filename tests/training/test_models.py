"""Models and losses beyond a plain stack of layers."""

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(24, 4)), RNG.integers(3, size=24)


def losses(model, loss=F.cross_entropy, data=(X, Y), **options):
    ag.manual_seed(1)
    optimizer = optim.SGD(model.parameters(), 0.1)
    history = ag.fit(model, optimizer, loss, data, 2, 12, validation=data, **options)
    return history["loss"] + history["val_loss"]


@pytest.mark.parametrize("compile", [False, True])
def test_a_checkpointed_model_trains_as_the_plain_one(compile):
    def network():
        ag.manual_seed(0)
        layers = nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Tanh(), nn.Linear(8, 3)
        return nn.Sequential(*layers).astype(float)

    found = losses(ag.checkpoint(network()), compile=compile)
    np.testing.assert_allclose(found, losses(network(), compile=False), rtol=1e-10)


@pytest.mark.parametrize("compile", [False, True])
def test_a_model_that_maps_over_rows_trains_as_the_batched_one(compile):
    class ByRow(nn.Linear):
        def forward(self, x):
            return ag.vmap(super().forward)(x)

    by_row, batched = ByRow(4, 3, dtype=float), nn.Linear(4, 3, dtype=float)
    batched.load_state_dict(by_row.state_dict())
    np.testing.assert_allclose(losses(by_row, compile=compile), losses(batched), rtol=1e-10)


def test_a_group_that_a_callback_adds_is_clipped():
    model, counts = nn.MLP([4, 5, 3]), []
    optimizer = optim.SGD(model[2].parameters(), 0.1)

    def thaw(run):
        if run.epoch == 1:
            optimizer.add_param_group({"params": model[0].parameters()})

    options = {"callbacks": thaw, "clip": lambda parameters: counts.append(len(parameters))}
    ag.fit(model, optimizer, F.cross_entropy, (X, Y), 2, **options)
    assert counts == [2, 4]


def test_early_stopping_restores_a_parameter_of_the_loss_also_after_a_resume(tmp_path):
    for epochs in (3, 9):
        # The shift goes 0.5, 0.75, 0.875, and so moves away from the validation data's 0.75.
        shift = nn.Parameter(np.zeros(1))
        ag.fit(
            nn.Identity(),
            optim.SGD([shift], 0.25),
            lambda output, y, shift=shift: F.mse_loss(output + shift, y),
            ([0.0], [1.0]),
            epochs,
            validation=([0.0], [0.75]),
            early_stopping=2,
            checkpoint=tmp_path / "run.safetensors",
            resume=True,
        )
        assert shift.item() == 0.75


def test_looking_for_sample_weights_leaves_no_trace_in_a_loss_with_state():
    class Counting(nn.Module):
        def __init__(self):
            self.calls, self.total, self.draws = 0, ag.Tensor(0.0), ag.Tensor(0.0)

        def forward(self, output, y, w):
            self.calls += 1
            self.total += 1
            self.draws += np.random.random()
            return (w * F.cross_entropy(output, y, reduction="none")).mean()

    np.random.seed(0)
    loss = Counting()
    ag.evaluate(nn.Linear(4, 3), loss, (X, Y, np.ones(24)), 12)
    assert (loss.calls, loss.total.item()) == (2, 2)
    assert loss.draws.item() == pytest.approx(np.random.RandomState(0).random(2).sum())


@pytest.mark.parametrize(("rows", "steps"), [(8, 4), (8, 8), (6, 4), (8, 3)])
def test_predict_refuses_an_output_with_time_first(rows, steps):
    class TimeFirst(nn.Module):
        def forward(self, x):
            return x.swapaxes(0, 1)

    with pytest.raises(ag.ShapeError, match="a row for each sample"):
        ag.predict(TimeFirst(), np.zeros((rows, steps, 2)), 4)


def test_predict_takes_outputs_that_are_as_wide_as_the_batch():
    np.testing.assert_array_equal(ag.predict(nn.Identity(), X, 4), X)


def test_predict_joins_a_dict_of_outputs_by_key():
    class Unordered(nn.Module):
        def forward(self, x):
            return {"a": x, "b": -x} if len(x) == 2 else {"b": -x, "a": x}

    found = ag.predict(Unordered(), np.ones(3), 2)
    np.testing.assert_equal(found, {"a": [1, 1, 1], "b": [-1, -1, -1]})


def test_ctrl_c_leaves_numpys_error_handling_as_it_was():
    def interrupted(output, y):
        np.errstate(all="ignore").__enter__()  # as when the signal comes just before `__exit__`
        raise KeyboardInterrupt

    before = np.geterr()
    with pytest.raises(KeyboardInterrupt):
        losses(nn.Linear(4, 3), interrupted)
    with pytest.raises(KeyboardInterrupt):
        ag.evaluate(nn.Linear(4, 3), interrupted, (X, Y))
    assert np.geterr() == before
