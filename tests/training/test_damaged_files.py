import json
import zlib

import numpy as np
import pytest
import safetensors.numpy

import autograd_nn as ag
from autograd_nn import optim
from autograd_nn.nn import functional as F
from tests.training.problems import blobs, network, weights
from tests.training.version_0_1_0.write import FOLDER, train

STATE = {"w": np.arange(3, dtype=np.float32), "more": {"n": np.int32(7), "lr": 0.25}}
CHECKSUM = "autograd_nn.crc32"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.safetensors"


def header_end(content):
    return 8 + int.from_bytes(content[:8], "little")


def test_every_flipped_bit_is_an_error_that_names_the_file(path):
    ag.save(STATE, path)
    content = path.read_bytes()
    name = content.index(CHECKSUM.encode())
    for place in range(len(content)):
        for bit in range(8):
            damaged = bytearray(content)
            damaged[place] ^= 1 << bit
            path.write_bytes(damaged)
            try:
                state = ag.load(path)
            except ValueError as error:
                assert str(path) in str(error)
            else:  # It has become a sound file without a checksum.
                assert name <= place < name + len(CHECKSUM)
                np.testing.assert_equal(state, STATE)


def test_checksum_is_the_documented_one(path):
    ag.save({"b": np.array([1], ">i2"), "a": np.array([True])}, path)
    with safetensors.safe_open(path, "np") as file:
        metadata = file.metadata()
    header = ["1", metadata["autograd_nn.structure"], [["a", "bool", [1]], ["b", "int16", [1]]]]
    assert int(metadata[CHECKSUM], 16) == zlib.crc32(json.dumps(header).encode() + b"\1\1\0")


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-1] + bytes([content[-1] ^ 1]),
        lambda content: content[: header_end(content)].ljust(len(content), b"\0"),
        lambda content: content.replace(b"0.001", b"0.003"),
    ],
    ids=["flipped bit", "zeroed payload", "other rate in the header"],
)
def test_damaged_checkpoint_is_neither_resumed_nor_replaced(path, damage):
    def run(model, epochs):
        arguments = (model, optim.Adam(model.parameters()), F.cross_entropy, blobs(), epochs)
        ag.fit(*arguments, checkpoint=path, resume=True)

    run(network(), 1)
    path.write_bytes(content := damage(path.read_bytes()))
    model = network(1)
    with pytest.raises(ValueError, match=r"state.safetensors is damaged.*checksum"):
        run(model, 2)
    assert (weights(model), path.read_bytes()) == (weights(network(1)), content)


@pytest.mark.parametrize(
    "structure",
    [
        '{"dict": [["w", {"array": "v"}]]}',
        '{"dict": [["w", {"arrax": "w"}]]}',
        '{"dict": [["w", {"array": ["w"]}]]}',
        '{"dict": [[["w"], {"array": "w"}]]}',
        '{"dict": [["w"]]}',
        '{"dict": 3}',
        '{"dict": []}',
        '[{"array": "w"}]',
        '{"dict": [',
        pytest.param("[" * 100_000 + "]" * 100_000, id="too deep to parse"),
        pytest.param("[" * 700 + "]" * 700, id="too deep to join"),
    ],
)
def test_damaged_header_without_a_checksum_is_named(path, structure):
    safetensors.numpy.save_file({"w": np.ones(2)}, path, {"autograd_nn.structure": structure})
    with pytest.raises(ValueError, match=r"state.safetensors is damaged: its header"):
        ag.load(path)


@pytest.mark.parametrize(
    "key", ["parts", "states", "param_groups", "waited", "loss", "bit_generator", "python"]
)
def test_damaged_checkpoint_without_a_checksum_changes_nothing(path, key):
    content = (FOLDER / "checkpoint.safetensors").read_bytes()
    path.write_bytes(content.replace(f'[\\"{key}\\"'.encode(), f'[\\"{key[:-1]}_\\"'.encode()))
    with pytest.raises(ag.StateError):
        train(3, 6, checkpoint=path, resume=True)
    after_failure = ag.core.generator().bit_generator.state
    train(3, 0)
    assert after_failure == ag.core.generator().bit_generator.state


def test_state_that_contains_itself_is_refused(path):
    state = {}
    state["again"] = state
    with pytest.raises(ValueError, match="contains itself"):
        ag.save(state, path)
