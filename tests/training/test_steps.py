"""What a step of fit can be: accumulated, searched, scheduled and averaged."""

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F
from autograd_nn.optim import lr_scheduler, swa_utils
from autograd_nn.optim.lr_scheduler import ReduceLROnPlateau as Plateau
from tests.training.problems import blobs, network, weights

pytestmark = pytest.mark.filterwarnings("error")

X, Y = blobs(53)  # Steps of 3 batches of 7 leave a last one of 7 + 4 rows.
IGNORED = np.where((np.arange(53) % 5 == 0) | (np.arange(53) // 7 == 1), -100, Y)
W = np.where(np.arange(53) < 7, 0, np.random.default_rng(0).random(53))
WOLFE = {"line_search_fn": "strong_wolfe"}


def each(output, y):
    return F.cross_entropy(output, y, reduction="none")


class WithTerms(nn.Module):
    """It gives two terms of the loss and leaves one behind. Its rows are not always first."""

    def __init__(self):
        self.body = network(dtype=float)

    def forward(self, x):
        out = self.body(x)
        self.left = (out**2).sum()
        return out, (out**2).mean(), abs(out).sum(), out.T[None], self.body[0].bias


def penalty(model):
    return 0.1 * sum((p**2).sum() for p in model.parameters())


# Each gives the loss for a model, and the targets.
LOSSES = {
    "mean": lambda m: (F.cross_entropy, Y),
    "sum": lambda m: (nn.HuberLoss(reduction="sum", delta=0.1), np.eye(3)[Y]),
    "ignored": lambda m: (nn.CrossEntropyLoss(weight=[1.0, 5.0, 0.2]), IGNORED),
    "ignored in a function": lambda m: (lambda o, y: F.cross_entropy(2 * o, y), IGNORED),
    "by weights": lambda m: (lambda o, y, w: (w * each(o, y)).sum() / w.sum(), Y, W),
    "by rows": lambda m: (lambda o, y, w: (w * each(o, y)).mean() + penalty(m), Y, W),
    "terms": lambda m: (lambda o, y: F.cross_entropy(o, y) + (o**2).mean(), IGNORED),
    "own sum": lambda m: (lambda o, y: each(o, y).sum() / 20 + penalty(m), Y),
    "coupled": lambda m: (lambda o, y: np.sqrt(((o - y) ** 2).mean()), np.eye(3)[Y]),
    "scalars": lambda m: (lambda o, y: each(o[0], y).mean() + o[1] + o[2] / 50, Y),
    "scalars and axes": lambda m: (lambda o, y: each(o[3][0].T, y).std() + (o[4] ** 2).sum(), Y),
    "scalar left behind": lambda m: (lambda o, y: (each(o[0], y).sum() + m.left) / 50, Y),
}


def assert_close(found, expected):
    for key, value in expected.state_dict().items():
        np.testing.assert_allclose(found.state_dict()[key], value, 1e-7, 1e-9, err_msg=key)


@pytest.mark.parametrize(
    ("name", "compile"), [*[(name, False) for name in LOSSES], ("ignored", True), ("terms", True)]
)
def test_accumulated_batches_give_the_steps_of_large_ones(name, compile):
    def train(size, **options):
        model = WithTerms() if "scalar" in name else network(dtype=float)
        loss, *targets = LOSSES[name](model)
        optimizer = optim.SGD(model.parameters(), 0.02, momentum=0.9)
        options |= {"scheduler": lr_scheduler.OneCycleLR(optimizer, 0.02, 12), "shuffle": False}
        options |= {"metrics": "accuracy"} if name in ("ignored", "by weights") else {}
        return model, ag.fit(model, optimizer, loss, (X, *targets), 4, size, **options)

    for clip in (None, 0.5)[: 1 + (name == "ignored")]:
        found, expected = train(7, accumulate=3, compile=compile, clip=clip), train(21, clip=clip)
        assert_close(found[0], expected[0])
        if "behind" not in name:
            assert found[1] == {key: pytest.approx(x) for key, x in expected[1].items()}


def test_the_second_pass_of_a_joined_loss_repeats_the_first_and_moves_buffers_once():
    def train(loss):
        model = network(dtype=float, dropout=0.5, batch_norm=True)
        ag.fit(model, optim.SGD(model.parameters(), 0.1), loss, (X, Y), 2, 7, accumulate=3)
        return model

    assert_close(train(lambda o, y: each(o, y).mean()), train(F.cross_entropy))


def test_batches_of_different_lengths_are_weighted_by_their_labels():
    def train(batches, **options):
        model = network(dtype=float)
        loss = lambda o, y: F.cross_entropy(o.reshape(-1, 3), y.ravel())  # noqa: E731
        ag.fit(model, optim.SGD(model.parameters(), 0.5), loss, batches, 2, **options)
        return model

    uneven = [(X[None, :3], Y[None, :3]), (X[None, 3:], Y[None, 3:])]
    assert_close(train(uneven, accumulate=2), train([(X[None], Y[None])]))


@pytest.mark.parametrize("loss", [F.cross_entropy, lambda o, y: 2 * F.cross_entropy(o, y)])
def test_a_step_in_which_nothing_counts_is_not_taken(loss):
    model = network()
    optimizer = optim.Adam(model.parameters())
    average = swa_utils.AveragedModel(model)
    labels = np.where(np.arange(53) < 21, -100, Y)
    ag.fit(model, optimizer, loss, (X, labels), 1, 7, shuffle=False, accumulate=3, average=average)
    assert optimizer.state[model[0].weight]["step"] == average.n_averaged.item() == 2


@pytest.mark.parametrize("kind", [optim.SGD, optim.LBFGS])
def test_a_step_with_one_bad_batch_changes_nothing(kind):
    model = network(batch_norm=True)
    before, losses = weights(model), iter([0, np.nan])

    class Failing(nn.CrossEntropyLoss):
        __module__ = nn.CrossEntropyLoss.__module__

        def forward(self, output, y):
            return super().forward(output, y) + next(losses, 0)

    with pytest.raises(FloatingPointError, match="batches 1 to 3 of epoch 1"):
        ag.fit(model, kind(model.parameters()), Failing(), (X, Y), 1, 7, accumulate=3)
    assert weights(model) == before


@pytest.mark.filterwarnings("ignore:Converting a tensor")
@pytest.mark.parametrize("options", [{}, {"batch_size": 7, "accumulate": 8, "compile": True}])
def test_lbfgs_takes_pytorchs_steps_on_all_the_rows(torch, options):
    model = network(dtype=float)
    peer = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Linear(8, 3))
    model.load_state_dict(peer.double().state_dict())
    theirs = torch.optim.LBFGS(peer.parameters(), max_iter=4, **WOLFE)

    def closure():
        theirs.zero_grad()
        output = peer(torch.tensor(X).double())
        (loss := torch.nn.functional.cross_entropy(output, torch.tensor(IGNORED))).backward()
        return loss

    ours = optim.LBFGS(model.parameters(), max_iter=4, **WOLFE)
    history = ag.fit(model, ours, F.cross_entropy, (X, IGNORED), 3, **options)
    assert history["loss"] == pytest.approx([theirs.step(closure).item() for _ in range(3)])
    assert_close(model, peer)


def test_lbfgs_searches_one_function_and_counts_a_batch_once():
    model, masks = network(batch_norm=True), []

    def loss(output, y):
        masks.append(F.dropout(np.ones(64)).tolist())
        return F.cross_entropy(output, y)

    ag.fit(model, optim.LBFGS(model.parameters(), max_iter=3, **WOLFE), loss, (X, Y), 2)
    assert len(masks) > 4 and len(set(map(tuple, masks))) == model[1].num_batches_tracked == 2


@pytest.mark.parametrize(
    ("options", "watched", "mode"),
    [
        ({}, "loss", "min"),
        ({"validation": blobs(seed=1)}, "val_loss", "min"),
        ({"metrics": "accuracy", "scheduler_monitor": "accuracy"}, "accuracy", "max"),
    ],
)
def test_a_plateau_is_looked_for_in_the_history(torch, options, watched, mode):
    model, peer = network(), torch.optim.SGD([torch.zeros(1)], 2.0)
    optimizer = optim.SGD(model.parameters(), 2.0)
    ours = lr_scheduler.ReduceLROnPlateau(optimizer, mode, 0.5, 0, 0.05)
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(peer, mode, 0.5, 0, 0.05)
    history = ag.fit(model, optimizer, F.cross_entropy, (X, Y), 12, scheduler=ours, **options)
    rates = [theirs.step(value) or theirs.get_last_lr()[0] for value in history[watched]]
    assert history["lr"] == [2, *rates[:-1]] and rates[-1] < 1


def test_the_average_follows_each_step_and_returns_to_the_best_epoch():
    model, seen = network(dtype=float), []
    average = swa_utils.AveragedModel(model, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.75))
    history = ag.fit(
        *(model, optim.Adam(model.parameters(), 0.3), F.cross_entropy, (X, Y), 30, 53),
        validation=blobs(seed=1),
        average=average,
        callbacks=lambda run: seen.append(model[0].bias.numpy()),
        early_stopping=2,
    )
    expected = seen[0]
    for bias in seen[1 : history.best_epoch]:
        expected = 0.75 * expected + 0.25 * bias
    assert 1 < history.best_epoch < history.epochs
    np.testing.assert_allclose(average.module[0].bias.numpy(), expected)


RUNS = {
    "cycle": lambda p: (o := optim.Adam(p), lr_scheduler.OneCycleLR(o, 0.1, 12)),
    "plateau": lambda p: (o := optim.Adadelta(p), Plateau(o, "min", 0.5, 1, 0.5)),
    "search": lambda p: (optim.LBFGS(p, max_iter=3, history_size=4, **WOLFE), None),
}


@pytest.mark.parametrize(("name", "compile"), [*[(name, False) for name in RUNS], ("cycle", True)])
def test_a_run_resumes_bit_for_bit(tmp_path, name, compile):
    def run(seed, epochs, **options):
        model = network(seed, batch_norm=True, dropout=0.2)
        optimizer, scheduler = RUNS[name](model.parameters())
        average = swa_utils.AveragedModel(model, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.9))
        options |= {"scheduler": scheduler, "average": average, "accumulate": 3, "compile": compile}
        loss = LOSSES["terms" if name == "plateau" else "ignored"](model)[0]
        history = ag.fit(model, optimizer, loss, (X, IGNORED), epochs, 7, **options)
        return history, weights(model), weights(average)

    run(0, 2, checkpoint=tmp_path / "run")
    assert run(9, 4, checkpoint=tmp_path / "run", resume=True) == run(0, 4)


@pytest.mark.parametrize("name", ["ignored", "terms"])
def test_each_part_of_an_accumulated_step_is_replayed_as_one_plan(monkeypatch, name):
    compiled, compile = [], ag.compile

    def noting(function, **options):
        compiled.append(compile(function, **options))
        return compiled[-1]

    monkeypatch.setattr("autograd_nn.compiler.compile", noting)
    model = network()
    optimizer, loss = optim.Adam(model.parameters()), LOSSES[name](model)[0]
    schedule, labels = lr_scheduler.OneCycleLR(optimizer, 0.1, 40), np.where(Y[:48] == 1, -100, 0)
    options = {"accumulate": 2, "scheduler": schedule, "clip": 1.0, "compile": True}
    ag.fit(model, optimizer, loss, (X[:48], labels), 10, 12, **options)
    used = [text for f in compiled if "yet to be called" not in (text := f.explain())]
    assert len(used) == (2 if name == "ignored" else 3)
    assert all("none of its Python.\n\n1 plan took" in text for text in used)


@pytest.mark.parametrize(
    ("error", "words", "options"),
    [
        (ValueError, "accumulate must be", lambda o: {"accumulate": 0}),
        (TypeError, "must be an optim.swa_utils", lambda o: {"average": 0.999}),
        (ValueError, "Leave out clip", lambda o: {"clip": 1.0}),
        (ValueError, "for ReduceLROnPlateau alone", lambda o: {"scheduler_monitor": "loss"}),
        *[
            (ValueError, words, lambda o, m=mode, x=x: {"scheduler": Plateau(o, m), **x})
            for words, mode, x in [
                ("better loss for a worse", "max", {}),
                ("this run measures", "min", {"scheduler_monitor": "val_loss"}),
                ("after each epoch", "min", {"scheduler_interval": "step"}),
            ]
        ],
    ],
)
def test_a_mistake_is_explained(error, words, options):
    model = network()
    optimizer = optim.LBFGS(model.parameters())
    with pytest.raises(error, match=words):
        ag.fit(model, optimizer, F.cross_entropy, (X, Y), **options(optimizer))
