"""Ordinary functions skip their Python, and give what they would have given."""

import dataclasses
import functools
import threading
import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_nn as ag
from autograd_nn import nn, optim, viz
from autograd_nn.nn import functional as F
from tests.compiler.inside import has_replayed, without_replay

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(12, 8, 4)), rng.integers(3, size=(12, 8))
TABLE = rng.normal(size=(5, 4))


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layers = [nn.Linear(width, width), nn.BatchNorm1d(width), nn.Dropout(0.25)]
        self.scale, self.gain = 0.5, nn.Parameter(1.0)

    def forward(self, x):
        y = functools.reduce(lambda y, layer: layer(y), self.layers, x)
        return x + self.scale * self.gain * np.tanh(y)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.block1 = reversed([Block(4), nn.Linear(4, 3)])

    def forward(self, x):
        return self.head(getattr(self, f"block{1}")(x))


def train(make_step, batches=None, between=lambda i: None):
    """All that a run leaves behind, and the step."""
    ag.manual_seed(0)
    model = Net()
    optimizer = optim.Adam(model.parameters(), 0.01)
    schedule = optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    step, found = make_step(model, optimizer), []
    for x, y in batches or zip(X, Y, strict=True):
        found += ag.tree.leaves(step(x, y))
        schedule.step()
    found += [p.grad for p in model.parameters() if p.grad is not None]
    found += [*model.state_dict().values(), *ag.tree.leaves(optimizer.state_dict()["state"])]
    found.append(ag.random.generator().random())
    return [np.asarray(ag.core.constant(x)) for x in found], step


def as_in_the_manual(model, optimizer):
    @ag.compile
    def step(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        return loss

    return step


def with_numbers_for_results(model, optimizer):
    @ag.compile
    def step(x, y):
        model.train()
        logits = model(x.reshape(len(x), -1).astype(np.float32) / 2)
        loss = F.cross_entropy(logits, y, label_smoothing=0.1)
        model.zero_grad()
        loss.backward()
        optimizer.step()
        return {"loss": loss.item() * len(x), "logits": logits}

    return step


def with_the_optimizer_outside(model, optimizer):
    @ag.compile
    def gradients(x, y):
        F.cross_entropy(model(x), y).backward()

    @functools.wraps(gradients)
    def step(x, y):
        optimizer.zero_grad()
        gradients(x, y)
        optimizer.step()

    return step


def with_two_steps(model, optimizer):
    @ag.compile
    def step(x, y):
        for labels in (y, 2 - y):
            optimizer.zero_grad()
            (loss := F.cross_entropy(model(x), labels)).backward()
            optimizer.step()
        return loss

    return step


def with_a_branch_on_the_loss(model, optimizer):
    @ag.compile
    def step(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        (loss if loss < 100 else loss / 2).backward()
        optimizer.step()

    return step


def with_a_look_before_the_update(model, optimizer):
    @ag.compile
    def step(x, y):
        optimizer.zero_grad()
        (loss := F.cross_entropy(model(x), y)).backward()
        if np.isfinite(value := loss.item()):
            optimizer.step()
        return value

    return step


def as_a_method(model, optimizer):
    class Trainer:
        def __init__(self):
            self.model, self.optimizer, self.history, self.calls = model, optimizer, [], 0

        def update(self, x, y):
            self.optimizer.zero_grad()
            loss = F.cross_entropy(self.model(x), y) * self.optimizer.param_groups[0]["lr"]
            loss.backward()
            self.optimizer.step()
            return loss

    trainer = Trainer()
    update = ag.compile(trainer.update)

    def step(x, y):
        trainer.history.append(loss := update(x, y))
        return loss

    step.explain = update.explain
    return step


STEPS = [
    as_in_the_manual,
    with_numbers_for_results,
    with_the_optimizer_outside,
    with_two_steps,
    with_a_branch_on_the_loss,
    with_a_look_before_the_update,
    as_a_method,
]


@pytest.mark.parametrize("make_step", STEPS)
def test_a_training_step_is_replayed_to_the_last_bit(make_step):
    found, step = train(make_step)
    assert has_replayed(step), step.explain()
    with without_replay():
        expected, step = train(make_step)
    assert not has_replayed(step)
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("make_step", [as_in_the_manual, with_two_steps])
def test_a_replay_that_meets_a_nan_or_a_short_batch_does_what_the_function_would(make_step):
    batches = [
        (x, y) if i % 4 < 3 else (x[:5], y[:5]) for i, (x, y) in enumerate(zip(X, Y, strict=True))
    ] * 2
    batches.append((X[0] * [1, 1, 1, np.nan], Y[0]))
    found, _ = train(make_step, batches)
    with without_replay():
        expected, _ = train(make_step, batches)
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs, strict=True)


def test_a_second_step_whose_plan_stops_is_still_taken():
    def run():
        a, b = nn.Parameter(np.ones(3)), nn.Parameter([4.0, 1.0, 9.0])
        first, second = optim.SGD([a], 0.1), optim.SGD([b], 0.01, momentum=0.5)

        @ag.compile
        def step(shift):
            for optimizer, loss in ((first, lambda: a * a), (second, lambda: root(b + shift))):
                optimizer.zero_grad()
                loss().sum().backward()
                optimizer.step()

        for shift in [0] * 6 + [-2]:
            step(np.full(3, shift, np.float32))
        return np.concatenate([a.numpy(), b.numpy(), b.grad]), has_replayed(step)

    def root(x):
        return np.where(x > 0, np.sqrt(x), 0)

    found, replayed = run()
    with without_replay():
        assert_allclose(found, run()[0], 1e-6)
    assert replayed and found[-2] == 0


def test_a_scalar_that_a_rule_reads_is_updated_in_a_replay():
    w, temperature = nn.Parameter(np.ones(2)), nn.Parameter(2.0)
    optimizer, expected = optim.SGD([temperature], 0.1), 2.0

    @ag.compile
    def step():
        optimizer.zero_grad()
        (w / temperature).sum().backward()
        optimizer.step()

    for _ in range(7):
        step()
        expected += 0.2 / expected**2
    assert has_replayed(step) and temperature.item() == pytest.approx(expected)


def test_a_bad_label_is_refused_and_nothing_changes():
    model = nn.Linear(4, 3)
    step = as_in_the_manual(model, optim.SGD(model.parameters(), 0.1))
    for x, y in zip(X, Y, strict=True):
        step(x, y)
    before = model.weight.numpy()
    with pytest.raises(ValueError, match="has the label 3"):
        step(X[0], np.full(8, 3))
    assert_array_equal(model.weight.numpy(), before)


def energy(w, scale=1.0):
    return np.sum(np.tanh(TABLE @ w) ** 2) * scale + np.sum(w**2) / TABLE.std()


@pytest.mark.parametrize(
    "function",
    [
        ag.grad(energy),
        ag.value_and_grad(energy),
        ag.hessian(energy),
        ag.jacobian(lambda w: np.tanh(TABLE @ w)),
        lambda w: ag.hvp(energy, w, w * 2),
        lambda w: ag.jvp(energy, (w,), (w,)),
        lambda w: ag.vmap(ag.grad(energy))(np.stack([w, -w])),
        ag.grad(ag.checkpoint(energy)),
        ag.grad(lambda w: np.linalg.solve(np.eye(4) * 9 + w, w).sum()),
    ],
)
def test_a_transform_is_replayed(function):
    compiled = ag.compile(function)
    for w in X[:7, 0]:
        for ours, theirs in zip(*map(ag.tree.leaves, (compiled(w), function(w))), strict=True):
            assert type(ours) is type(theirs)
            assert_allclose(ours, theirs, 1e-10, 1e-12, strict=True)
    assert has_replayed(compiled), compiled.explain()


def test_each_array_that_is_handed_out_is_its_own():
    @ag.compile
    def function(w):
        gradient = ag.grad(energy)(ag.Tensor(w))
        return np.array(ag.grad(energy)(w)), gradient, ag.grad(energy)(w)

    results = [function(w) for w in X[:6, 0]]
    for w, (first, second, third) in zip(X[:, 0], results, strict=False):
        first += 1
        assert_allclose([first - 1, second, third], [ag.grad(energy)(w)] * 3, 1e-9, 1e-12)
    assert has_replayed(function)


def test_a_number_that_keeps_changing_becomes_an_input():
    gradient = ag.compile(ag.grad(energy, (0, 1)))
    w = X[0, 0].astype(np.float32)
    for scale in np.linspace(1, 2, 9).tolist():
        for ours, theirs in zip(gradient(w, scale), ag.grad(energy, (0, 1))(w, scale), strict=True):
            assert_allclose(ours, theirs, 1e-6, strict=True)
    assert has_replayed(gradient), gradient.explain()


class Pair(NamedTuple):
    low: object
    high: object


@dataclasses.dataclass
class Record:
    pair: Pair
    note: str


def test_containers_go_in_and_come_out_as_they_are():
    @ag.compile
    def function(record, *, extra):
        low = record.pair.low * 2
        return Record(Pair(low, low), record.note), [extra["x"], np.zeros(2)]

    for i in range(6):
        x = ag.Tensor([i, 1.0])
        record, (same, zeros) = function(Record(Pair(x, None), "a"), extra={"x": x})
        assert (type(record), type(record.pair), record.note) == (Record, Pair, "a")
        assert record.pair.low is record.pair.high and record.pair.low.tolist() == [2 * i, 2]
        assert same is x and zeros.tolist() == [0, 0]
        zeros += 1
    assert has_replayed(function)


def test_a_module_is_replayed_in_each_of_its_modes():
    model = Net()
    compiled = ag.compile(model)
    with ag.no_grad():
        for i, x in enumerate([*X, *X]):
            model.train(i % 2 == 0)
            ag.manual_seed(i)
            found = compiled(x)
            ag.manual_seed(i)
            assert_allclose(found, model(x), 1e-4, 1e-5)
        assert has_replayed(compiled)
        assert_allclose(
            ag.predict(nn.Sequential(compiled.train()), X[0]), model.eval()(X[0]), 1e-4, 1e-5
        )


def test_a_result_that_has_a_live_graph_can_be_differentiated():
    layer = nn.Linear(4, 1)
    forward = ag.compile(layer)
    for x in X[:6]:
        layer.zero_grad()
        forward(x).sum().backward()
        assert_allclose(layer.weight.grad[0], x.sum(0), 1e-5)
    assert "can still be differentiated" in forward.explain()


def test_a_replayed_loss_is_drawn_as_the_plain_one_is():
    def drawing():
        ag.manual_seed(0)
        model = nn.MLP([4, 3, 1])
        optimizer = optim.SGD(model.parameters(), 0.1)

        @ag.compile
        def step(x):
            optimizer.zero_grad()
            (loss := (model(x) ** 2).mean() * 3).backward()
            optimizer.step()
            return loss

        losses = [step(x) for x in X]
        with pytest.raises(ag.GraphError, match="released"):
            losses[-1].backward()
        return viz.draw(losses[-3] + losses[-2]).dot, has_replayed(step)

    found = drawing()
    with without_replay():
        assert found == (drawing()[0], True)


def test_what_somebody_holds_is_not_overwritten():
    model = nn.Linear(4, 3)
    step = as_in_the_manual(model, optim.SGD(model.parameters(), 0.1))
    for x, y in zip(X, Y, strict=True):
        step(x, y)
    held = [model.weight.detach(), model.weight.grad]
    values = [x.numpy() for x in held]
    for _ in range(3):
        step(X[0], Y[0])
        assert has_replayed(step)
    assert_array_equal(held, values)
    assert not np.array_equal(model.weight.numpy(), values[0])


def test_threads_share_a_replayed_function():
    gradient, wrong = ag.compile(ag.grad(energy)), []

    def work(ws):
        wrong.extend(w for w in [*ws] * 5 if not np.allclose(gradient(w), ag.grad(energy)(w)))

    threads = [threading.Thread(target=work, args=(ws,)) for ws in X[:3]]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong and has_replayed(gradient)


def test_a_replay_frees_the_old_gradients_before_it_makes_new_ones():
    model = nn.Linear(600, 600)
    step = as_in_the_manual(model, optim.SGD(model.parameters(), 0.1))
    x, y = np.ones((2, 600), np.float32), np.array([0, 1])
    for _ in range(3):
        step(x, y)
    tracemalloc.start()
    for _ in range(3):
        step(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert has_replayed(step) and peak < model.weight.nbytes / 2


def test_fit_evaluate_and_predict_are_replayed(calls):
    model, x, y = Net(), X.reshape(-1, 4), Y.ravel()
    optimizer = optim.Adam(model.parameters())
    settings = {"batch_size": 10, "compile": True, "metrics": "accuracy"}
    for run in (
        lambda: ag.fit(
            model, optimizer, F.cross_entropy, (x, y), 4, clip=1.0, progress=False, **settings
        ),
        lambda: ag.evaluate(
            model, F.cross_entropy, (np.tile(x, (4, 1)), np.tile(y, 4)), **settings
        ),
        lambda: ag.predict(model, np.tile(x, (4, 1)), 10, compile=True),
    ):
        calls.clear()
        run()
        assert sum(call.is_replayed for call in calls) > 0.7 * len(calls) > 25
