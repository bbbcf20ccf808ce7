"""Weights as PyTorch and Hugging Face write them."""

import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import autograd_nn as ag
from autograd_nn import nn

PLACES = {"a": "one.safetensors", "b": "two.safetensors"}


@pytest.fixture
def index(tmp_path):
    save_file({"a": np.ones(2)}, tmp_path / PLACES["a"])
    save_file({"b": np.zeros(3)}, tmp_path / PLACES["b"])
    return tmp_path / "model.safetensors.index.json"


def test_hugging_faces_shards_load_through_their_index(torch, tmp_path):
    hub = pytest.importorskip("huggingface_hub")
    state = {name: torch.randn(10, 10).bfloat16() for name in "abc"}
    hub.save_torch_state_dict(state, tmp_path, max_shard_size=250)
    assert len(list(tmp_path.glob("*.safetensors"))) == 3
    loaded = ag.load(tmp_path / "model.safetensors.index.json")
    np.testing.assert_equal(loaded, {key: value.float().numpy() for key, value in state.items()})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_index_loads_as_editors_save_it(index, encoding):
    index.write_text(json.dumps({"weight_map": PLACES}, indent=2), encoding, newline="\r\n")
    np.testing.assert_equal(ag.load(index), {"a": np.ones(2), "b": np.zeros(3)})


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        ({"weight_map": PLACES | {"c": "three.safetensors"}}, FileNotFoundError, "three"),
        ({"weight_map": PLACES | {"c": PLACES["a"]}}, ValueError, "places c in one.safetensors"),
        ({"weight_map": {"a": "../one.safetensors"}}, ValueError, "no shard index"),
        ({"weight_map": {"a": 1}}, ValueError, "no shard index"),
        ({"weight_map": ["a"]}, ValueError, "no shard index"),
        ({"model_type": "gpt2"}, ValueError, "no shard index.*weight_map"),
    ],
)
def test_index_that_does_not_fit_its_shards_says_how(index, content, error, message):
    index.write_text(json.dumps(content))
    with pytest.raises(error, match=message):
        ag.load(index)


def test_our_own_file_may_have_the_name_of_an_index(index):
    ag.save({"epoch": 3}, index)
    assert ag.load(index) == {"epoch": 3}


def tied(library):
    model = library.Sequential(library.Embedding(5, 3), library.Linear(3, 5))
    model[1].weight = model[0].weight
    return model


def test_tied_weights_load_from_the_one_name_that_pytorch_keeps(torch, tmp_path):
    from safetensors.torch import save_model

    theirs, ours, tokens = tied(torch.nn), tied(nn), torch.arange(5)
    save_model(theirs, tmp_path / "tied")
    ours.load_state_dict(ag.load(tmp_path / "tied"))
    np.testing.assert_allclose(ours(tokens.numpy()).numpy(), theirs(tokens).detach(), atol=1e-5)


def test_bfloat16_state_dict_is_saved_without_loss(torch, tmp_path):
    theirs, ours = tied(torch.nn).bfloat16(), tied(nn)
    ag.save(theirs.state_dict(), tmp_path / "state")
    ours.load_state_dict(ag.load(tmp_path / "state"))
    for key, value in theirs.state_dict().items():
        np.testing.assert_array_equal(ours.state_dict()[key].numpy(), value.float())


def test_pytorchs_float16_is_saved_as_float16(torch, tmp_path):
    ag.save({"w": torch.ones(2).half()}, tmp_path / "state")
    assert ag.load(tmp_path / "state")["w"].dtype == np.float16


def test_bfloat16_array_is_saved_without_loss(tmp_path):
    ag.save({"w": np.array([1.5, 2.0**100], ml_dtypes.bfloat16)}, tmp_path / "state")
    assert ag.load(tmp_path / "state")["w"].tolist() == [1.5, 2.0**100]
