"""State dicts with tied weights, and with floats that NumPy lacks."""

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn


def tied(library=nn):
    model = library.Sequential(library.Embedding(3, 2), library.Linear(2, 3, bias=False))
    model[1].weight = model[0].weight
    return model


@pytest.mark.parametrize("strict", [True, False])
def test_two_values_for_a_tied_weight_are_refused(strict):
    model = tied()
    before = model[0].weight.tolist()
    with pytest.raises(ag.StateError, match=r"0\.weight and 1\.weight differ"):
        model.load_state_dict({"0.weight": np.ones((3, 2)), "1.weight": np.zeros((3, 2))}, strict)
    assert model[0].weight.tolist() == before
    model.load_state_dict(dict.fromkeys(["0.weight", "1.weight"], np.full((3, 2), np.nan)))
    assert np.isnan(model[0].weight).all()


@pytest.mark.parametrize("key", ["0.weight", "1.weight"])
def test_one_key_is_enough_for_a_tied_weight(key):
    model = tied()
    assert model.load_state_dict({key: np.ones((3, 2))}) == ([], [])
    assert model[0].weight.tolist() == model[1].weight.tolist() == [[1, 1]] * 3
    assert model.load_state_dict({}, strict=False).missing_keys == ["0.weight", "1.weight"]


def test_what_safetensors_saves_of_a_tied_model_loads(tmp_path):
    torch = pytest.importorskip("torch")
    peer, model, path = tied(torch.nn), tied(), tmp_path / "tied.safetensors"
    pytest.importorskip("safetensors.torch").save_model(peer, str(path))
    model.load_state_dict(ag.load(path))
    assert model[1].weight.tolist() == peer[1].weight.tolist()


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float16", "float32"])
@pytest.mark.parametrize("keep_vars", [False, True])
def test_pytorchs_floats_load_exactly(dtype, keep_vars):
    torch = pytest.importorskip("torch")
    peer, model = torch.nn.Linear(3, 2).to(getattr(torch, dtype)), nn.Linear(3, 2)
    model.load_state_dict(peer.state_dict(keep_vars=keep_vars))
    assert model.weight.tolist() == peer.weight.double().tolist()


def test_numpys_extension_for_bfloat16_loads():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    model = nn.Linear(2, 1, bias=False)
    model.load_state_dict({"weight": np.array([[1.5, 2.0**100]], bfloat16)})
    assert model.weight.tolist() == [[1.5, 2.0**100]]
