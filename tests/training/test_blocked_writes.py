"""Folders that cannot be written, and files that another program holds."""

import errno
import os
import time

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn.training.saving import atomic
from tests.training.problems import bits, network, weights
from tests.training.test_checkpoints import plain_run


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


@pytest.fixture
def pauses(monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    return pauses


def refuse(*_, **__):
    raise PermissionError(errno.EACCES, "Access is denied")


@pytest.mark.parametrize("code", [errno.EACCES, errno.EROFS, errno.ENOSPC])
def test_folder_that_takes_no_file_fails_before_any_training(path, monkeypatch, code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(atomic, "open", fail, raising=False)
    model = network()
    with pytest.raises(OSError, match=f"Cannot write .*run.safetensors .{os.strerror(code)}"):
        plain_run(model, path)
    assert weights(model) == weights(network())


@pytest.mark.parametrize("name", ["file/run", "x" * 250], ids=["under a file", "too long"])
def test_impossible_path_fails_before_any_training(tmp_path, name):
    (tmp_path / "file").touch()
    model = network()
    with pytest.raises(OSError, match="Cannot write"):
        plain_run(model, tmp_path / name)
    assert weights(model) == weights(network())


def test_file_that_is_held_for_a_moment_is_waited_for(path, monkeypatch, pauses):
    replace, model = os.replace, network()
    monkeypatch.setattr(os, "replace", lambda *to: replace(*to) if len(pauses) > 2 else refuse())
    plain_run(model, path)
    assert len(pauses) == 3
    assert bits(ag.load(path)["model"]) == weights(model)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("refused", [["replace"], ["replace", "rename", "unlink"]])
def test_finished_file_outlives_a_lasting_hold_and_the_next_run(path, monkeypatch, pauses, refused):
    plain_run(model := network(), path, 1)
    with monkeypatch.context() as patch:
        for name in refused:
            patch.setattr(os, name, refuse)
        with pytest.raises(PermissionError, match="was kept as") as caught:
            plain_run(model, path, 2, resume=True)
    assert 5 < sum(pauses) < 20
    assert len(ag.load(path)["history"]["loss"]) == 1
    plain_run(network(), path, 3, resume=True)
    (kept,) = set(path.parent.iterdir()) - {path}
    assert str(kept) in str(caught.value)
    assert bits(ag.load(kept)["model"]) == weights(model)


def test_finished_file_outlives_ctrl_c_during_the_wait(path, monkeypatch):
    def interrupt(seconds):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", refuse)
    monkeypatch.setattr(time, "sleep", interrupt)
    with pytest.raises(KeyboardInterrupt, match="was kept as"):
        ag.save({"w": np.ones(2)}, path)
    (kept,) = path.parent.glob("run.*.safetensors")
    assert ag.load(kept)["w"].tolist() == [1, 1]


def test_run_that_finds_another_writer_keeps_its_own_epoch_too(path):
    model = network()
    with pytest.raises(FileExistsError, match="was kept as"):
        plain_run(model, path, callbacks=[lambda run: ag.save({"other": 1}, path)])
    (kept,) = path.parent.glob("run.*.safetensors")
    assert bits(ag.load(kept)["model"]) == weights(model)


def test_saving_onto_a_folder_leaves_nothing(path):
    path.mkdir()
    with pytest.raises(IsADirectoryError):
        ag.save({}, path)
    assert list(path.parent.iterdir()) == [path]
