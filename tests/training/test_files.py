import errno
import os

import numpy as np
import pytest
import safetensors.numpy

import autograd_nn as ag
from autograd_nn import nn, optim
from tests.training.problems import bits, network, weights


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.safetensors"


def test_arrays_keep_their_values_whatever_their_layout(path):
    grid = np.arange(24.0).reshape(2, 3, 4)
    state = {
        "transposed": grid.T,
        "strided": grid[:, ::2, ::-1],
        "broadcast": np.broadcast_to(grid[0, 0], (3, 4)),
        "half": grid.astype(np.float16),
        "big_endian": grid.astype(">f4"),
        "flags": grid > 3,
        "no_axes": np.array(7),
        "empty": np.zeros((0, 2)),
    }
    ag.save(state, path)
    loaded = ag.load(path)
    assert list(loaded) == list(state)
    for key, value in state.items():
        assert (loaded[key].shape, loaded[key].dtype.name) == (value.shape, value.dtype.name)
        np.testing.assert_array_equal(loaded[key], value)


def test_nested_state_keeps_its_types(path):
    state = {"a": {3: (1, [2.5, None]), "3": "text", "huge": 2**100}, "b": float("inf"), "c": {}}
    ag.save(state, path)
    assert ag.load(path) == state


def test_optimizer_state_makes_the_round_trip(path):
    model = network()
    optimizer = optim.Adam(model.parameters(), 0.3)
    model(np.ones((2, 4))).sum().backward()
    optimizer.step()
    ag.save(optimizer.state_dict(), path)
    other = optim.Adam(model.parameters())
    other.load_state_dict(ag.load(path))
    np.testing.assert_equal(other.state_dict(), optimizer.state_dict())


def small_cnn(library):
    layers = [library.Conv2d(2, 3, 3), library.BatchNorm2d(3), library.Flatten()]
    return library.Sequential(*layers, library.Linear(12, 2)).eval()


def test_pytorch_reads_our_files(torch, path):
    from safetensors.torch import load_file

    ours, theirs, x = small_cnn(nn), small_cnn(torch.nn), torch.randn(5, 2, 4, 4)
    ag.save(ours.state_dict(), path)
    theirs.load_state_dict(load_file(path))
    np.testing.assert_allclose(ag.predict(ours, x.numpy()), theirs(x).detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("stored", "loaded"),
    [("float32",) * 2, ("float64",) * 2, ("float16",) * 2, ("bfloat16", "float32")],
)
def test_we_read_pytorchs_files(torch, path, stored, loaded):
    from safetensors.torch import save_file

    theirs, ours, x = small_cnn(torch.nn), small_cnn(nn), torch.randn(5, 2, 4, 4)
    save_file(theirs.to(getattr(torch, stored)).state_dict(), path, {"format": "pt"})
    state = ag.load(path)
    assert state["0.weight"].dtype == loaded
    np.testing.assert_array_equal(state["0.weight"], theirs[0].weight.detach().double())
    ours.load_state_dict(state)
    np.testing.assert_allclose(ag.predict(ours, x.numpy()), theirs.float()(x).detach(), atol=1e-5)


def test_eight_bit_floats_and_pickles_are_refused(torch, path):
    from safetensors.torch import save_file

    save_file({"w": torch.ones(2).to(torch.float8_e4m3fn)}, path)
    with pytest.raises(ValueError, match="at least 16 bits"):
        ag.load(path)
    torch.save({"w": torch.ones(2)}, path)
    with pytest.raises(ValueError, match="Pickles"):
        ag.load(path)


def test_missing_cut_and_newer_files_are_refused(path):
    with pytest.raises(FileNotFoundError):
        ag.load(path)
    ag.save({"w": np.ones(100)}, path)
    with safetensors.safe_open(path, "np") as file:
        metadata = file.metadata()
    assert metadata["autograd_nn.format_version"] == "1"
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(ValueError, match="damaged"):
        ag.load(path)
    safetensors.numpy.save_file({}, path, metadata | {"autograd_nn.format_version": "2"})
    with pytest.raises(ValueError, match=r"format version 2.*Upgrade"):
        ag.load(path)


@pytest.mark.parametrize(
    "state", [nn.ReLU(), {"layer": nn.ReLU()}, {"a/b": np.ones(1), "a": {"b": np.ones(1)}}]
)
def test_what_cannot_be_saved_leaves_no_file(path, state):
    with pytest.raises((TypeError, ValueError), match=r"state_dict|already taken"):
        ag.save(state, path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "Disk full"), KeyboardInterrupt()])
def test_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch, error):
    def fail(descriptor):
        raise error

    model = network()
    ag.save(model.state_dict(), path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        ag.save(network(1).state_dict(), path)
    assert bits(ag.load(path)) == weights(model)
    assert list(path.parent.iterdir()) == [path]
