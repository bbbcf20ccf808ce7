import os
import time

import joblib
import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F
from autograd_nn.training import LogUniform
from tests.training.problems import blobs

ROWS = (np.arange(20),)


def search(**options):
    def train(training, validation, lr, width):
        model = nn.MLP([4, width, 3])
        optimizer = optim.SGD(model.parameters(), lr)
        return ag.fit(model, optimizer, F.cross_entropy, training, 5, validation=validation)

    space = {"lr": LogUniform(1e-5, 1), "width": [4, 16]}
    return ag.random_search(train, space, blobs(100), 8, seed=0, **options)


def test_trials_are_ranked_by_their_last_validation_loss():
    result = search()
    scores = [trial.history["val_loss"][-1] for trial in result.trials]
    assert [trial.score for trial in result.trials] == scores == sorted(scores)
    assert result.best.params["lr"] > 0.01
    assert len(str(result).splitlines()) == 8


def test_the_score_is_that_of_the_epoch_that_early_stopping_restored():
    def train(training, validation):
        # The weight goes 0.5, 0.75, 0.875, and so moves away from the validation data's 0.75.
        model = nn.Linear(1, 1, bias=False)
        model.weight.data = [[0.0]]
        optimizer = optim.SGD(model.parameters(), 0.25)
        return ag.fit(
            model, optimizer, F.mse_loss, training, 9, validation=validation, early_stopping=2
        )

    best = ag.random_search(train, {}, ([[1.0]], [[1.0]]), 1, validation=([[1.0]], [[0.75]])).best
    assert (best.score, best.history.best_epoch, best.history.epochs) == (0, 2, 4)


def test_each_decade_and_each_choice_is_equally_likely():
    space = {"lr": LogUniform(1e-4, 1), "kind": ["a", "b"]}
    result = ag.random_search(lambda *_, lr, kind: lr, space, ROWS, 1000, mode="max")
    rates = [trial.score for trial in result.trials]
    assert rates == sorted(rates, reverse=True)
    np.testing.assert_allclose(np.histogram(np.log10(rates), range(-4, 1))[0], 250, atol=50)
    assert 440 < sum(trial.params["kind"] == "a" for trial in result.trials) < 560


def test_all_trials_share_one_split_without_overlap():
    splits = []
    ag.random_search(lambda a, b: splits.append((set(a[0]), set(b[0]))) or 0, {}, ROWS, 3)
    training, validation = splits[0]
    assert (len(training), len(validation), len(training | validation)) == (16, 4, 20)
    assert splits == [splits[0]] * 3


def test_seed_of_a_trial_repeats_it():
    def train(*_):
        return nn.Linear(1, 1).weight.item()

    best = ag.random_search(train, {}, ROWS, 3).best
    ag.manual_seed(best.seed)
    assert train() == best.score


def test_failed_trials_lose_no_others():
    def train(*_, n):
        return float("nan") if n == 1 else 1 / n

    with pytest.warns(UserWarning, match="of 20 trials failed"):
        result = ag.random_search(train, {"n": range(4)}, ROWS, 20)
    assert result.best.params == {"n": 3}
    assert {trial.params["n"] for trial in result.failed} == {0, 1}
    assert result.trials[-len(result.failed) :] == result.failed
    assert any("ZeroDivisionError" in trial.error for trial in result.failed)


@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_worker_that_dies_loses_only_its_own_trial(backend):
    def train(*_, n):
        return os._exit(1) if n == fatal else n

    space = {"n": range(1000)}
    fatal = ag.random_search(lambda *_, n: n, space, ROWS, 4, seed=0).trials[1].params["n"]
    with pytest.warns(UserWarning, match="1 of 4 trials failed"), joblib.parallel_config(backend):
        result = ag.random_search(train, space, ROWS, 4, n_jobs=2, seed=0)
    assert [trial.params["n"] for trial in result.failed] == [fatal]


def test_search_in_which_all_fail_shows_why():
    with pytest.raises(RuntimeError, match=r"(?s)All 2 trials failed.*ZeroDivisionError"):
        ag.random_search(lambda *_: 1 / 0, {}, ROWS, 2)


def test_unclear_ranges_are_refused():
    with pytest.raises(ValueError, match="0 < low < high"):
        LogUniform(0, 1)
    with pytest.raises(ValueError, match="lr must be LogUniform"):
        ag.random_search(print, {"lr": (1e-4, 1e-1)}, ROWS)


def test_threads_give_the_serial_result():
    with joblib.parallel_config("threading"):
        assert search(n_jobs=4) == search(n_jobs=1)


def test_multiprocessing_runs_trials_side_by_side(tmp_path):
    def wait_for_the_other(*_):
        (tmp_path / str(os.getpid())).touch()
        deadline = time.monotonic() + 20
        while len(os.listdir(tmp_path)) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        return len(os.listdir(tmp_path))

    with joblib.parallel_config("multiprocessing"):
        result = ag.random_search(wait_for_the_other, {}, ROWS, 2, n_jobs=2)
    assert [trial.score for trial in result.trials] == [2, 2]


def test_multiprocessing_gives_the_serial_result():
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        result = search()
    assert result == search()


def test_dask_cluster_gives_the_serial_result():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config("dask"),
    ):
        result = search()
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(executed.values()) > 0
    assert result == search()
