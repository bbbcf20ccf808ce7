import random
import subprocess
import sys

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import data, nn, optim
from autograd_nn.nn import functional as F
from tests.training.problems import bits, blobs, network, weights


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


def jitter(x):
    return x + np.float32(0.1 * np.random.rand() + 0.1 * random.random())


def full_run(seed, epochs, **options):
    """A run with every kind of state."""
    np.random.seed(seed)
    random.seed(seed)
    model = network(seed, batch_norm=True, dropout=0.2)
    temperature = ag.Tensor(np.float32(1), requires_grad=True)
    optimizer = optim.AdamW([*model.parameters(), temperature], 0.05)
    history = ag.fit(
        model,
        optimizer,
        lambda output, y: F.cross_entropy(output * temperature, y),
        data.DataLoader(blobs(), 16, shuffle=True, transform=jitter),
        epochs,
        validation=blobs(seed=1),
        metrics="accuracy",
        clip=1.0,
        scheduler=optim.lr_scheduler.CosineAnnealingLR(optimizer, 40),
        scheduler_interval="step",
        **options,
    )
    return history, weights(model), temperature.item()


def plain_run(model, path, epochs=2, kind=optim.Adam, **options):
    optimizer = kind(model.parameters())
    return ag.fit(model, optimizer, F.cross_entropy, blobs(), epochs, checkpoint=path, **options)


@pytest.mark.parametrize("compile", [False, True])
def test_resumed_run_is_the_unbroken_one_bit_for_bit(path, compile):
    full_run(0, 2, checkpoint=path, resume=True, compile=compile)
    resumed = full_run(99, 5, checkpoint=path, resume=True, compile=compile)
    assert resumed == full_run(0, 5, compile=compile)
    assert resumed[0].epochs == 5


def test_early_stopping_survives_ctrl_c_and_stays_stopped(path):
    unbroken = full_run(0, 60, early_stopping=3)
    assert unbroken[0].epochs < 60

    def interrupt(run):
        if run.epoch == unbroken[0].epochs - 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        full_run(0, 60, early_stopping=3, checkpoint=path, callbacks=[interrupt])
    for _ in range(2):
        assert full_run(99, 60, early_stopping=3, checkpoint=path, resume=True) == unbroken


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
@pytest.mark.parametrize(
    ("mishap", "sign"),
    [
        ("os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)", "-9"),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))", "File too large"),
    ],
)
def test_death_in_mid_write_leaves_the_last_checkpoint_whole(path, mishap, sign, pytestconfig):
    script = f"""
import os, resource, signal
from tests.training.test_checkpoints import full_run
def strike(run):
    if run.epoch == 3:
        {mishap}
full_run(0, 5, checkpoint={str(path)!r}, callbacks=[strike])
"""
    child = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=pytestconfig.rootpath
    )
    assert sign in f"{child.returncode} {child.stderr}"
    assert len(ag.load(path)["history"]["loss"]) == 2
    assert full_run(99, 5, checkpoint=path, resume=True) == full_run(0, 5)
    assert list(path.parent.iterdir()) == [path]


def test_fresh_run_replaces_a_checkpoint_only_when_asked(path):
    plain_run(network(), path)
    content, model = path.read_bytes(), network(1)
    with pytest.raises(FileExistsError, match="resume=True"):
        plain_run(model, path)
    assert path.read_bytes() == content
    plain_run(model, path, 1, overwrite=True)
    assert bits(ag.load(path)["model"]) == weights(model)


def test_file_that_another_run_wrote_meanwhile_is_left_alone(path):
    with pytest.raises(FileExistsError, match="Something else wrote"):
        plain_run(network(), path, callbacks=[lambda run: ag.save({"other": 1}, path)])
    assert ag.load(path) == {"other": 1}


def test_checkpoint_of_another_model_lists_the_faults_and_changes_nothing(path):
    plain_run(network(), path)
    content, model = path.read_bytes(), nn.MLP([4, 9, 5, 3])
    before, state = weights(model), ag.core.generator().bit_generator.state
    with pytest.raises(ag.StateError, match=r"(?s)0.weight has shape \(8, 4\).*\(9, 4\).*4.bias"):
        plain_run(model, path, resume=True)
    assert (weights(model), path.read_bytes()) == (before, content)
    assert ag.core.generator().bit_generator.state == state


def test_checkpoint_of_another_optimizer_changes_nothing(path):
    def in_two_groups(parameters):
        first, *rest = parameters
        return optim.Adam([{"params": [first]}, {"params": rest}])

    plain_run(network(), path)
    model = network(1)
    before = weights(model)
    for kind, message in (
        (optim.SGD, "with Adam, but this run has SGD"),
        (in_two_groups, "groups"),
    ):
        with pytest.raises(ag.StateError, match=message):
            plain_run(model, path, kind=kind, resume=True)
        assert weights(model) == before


def test_plain_weights_are_no_checkpoint(path):
    ag.save(network().state_dict(), path)
    with pytest.raises(ag.StateError, match="not a checkpoint"):
        plain_run(network(), path, resume=True)


def test_series_that_begins_after_a_resume_lines_up_with_the_epochs(path):
    plain_run(network(), path)
    history = plain_run(network(), path, 3, resume=True, metrics="accuracy")
    assert np.isnan(history["accuracy"]).tolist() == [True, True, False]
