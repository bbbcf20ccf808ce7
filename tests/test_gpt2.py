"""The examples' GPT-2, at a tiny size, against the same network in PyTorch's layers."""

import numpy as np
import pytest
from safetensors.numpy import save_file

import autograd_nn as ag
from examples._gpt2 import GPT2, generate, pretrained
from tests.export.running import Exported, normal

SIZES = {"vocabulary": 31, "context": 16, "width": 8, "heads": 2, "layers": 2}
TOKENS = np.random.default_rng(0).integers(31, size=(3, 9))


@pytest.fixture
def published():
    """Random weights in the published layout, where a dense layer's is (in, out)."""
    shapes = {key: x.shape for key, x in GPT2(**SIZES).state_dict().items()}
    state = {
        f"transformer.{key}": normal(*shape[:: -1 if ".c_" in key else 1], seed=seed) * 0.5
        for seed, (key, shape) in enumerate(shapes.items())
    }
    return state | {"transformer.h.0.attn.bias": np.tri(16, dtype=np.float32)[None, None]}


@pytest.fixture
def model(published, tmp_path):
    save_file(published, tmp_path / "model.safetensors")
    return pretrained(tmp_path / "model.safetensors", **SIZES)


def test_the_logits_are_those_of_pytorchs_layers(model, published, torch):
    state = {key.removeprefix("transformer."): torch.tensor(x) for key, x in published.items()}
    names = {"self_attn.in_proj_": "attn.c_attn", "self_attn.out_proj.": "attn.c_proj"}
    names |= {"linear1.": "mlp.c_fc", "linear2.": "mlp.c_proj", "norm1.": "ln_1", "norm2.": "ln_2"}
    F = torch.nn.functional
    x = state["wte.weight"][TOKENS] + state["wpe.weight"][:9]
    for i in range(2):
        block = torch.nn.TransformerEncoderLayer(
            8, 2, 32, 0, lambda x: F.gelu(x, approximate="tanh"), batch_first=True, norm_first=True
        )
        parts = [(*pair, part) for pair in names.items() for part in ("weight", "bias")]
        block.load_state_dict({a + part: state[f"h.{i}.{b}.{part}"].t() for a, b, part in parts})
        x = block(x, torch.nn.Transformer.generate_square_subsequent_mask(9))
    expected = (
        F.layer_norm(x, [8], state["ln_f.weight"], state["ln_f.bias"]) @ state["wte.weight"].T
    )
    np.testing.assert_allclose(model(TOKENS).numpy(), expected.detach(), atol=2e-5)


def test_the_cache_changes_no_logit(model):
    whole, cache = model(TOKENS).numpy(), None
    for start, stop in [(0, 4), (4, 5), (5, 8), (8, 9)]:
        logits, cache = model.step(TOKENS[:, start:stop], cache)
        np.testing.assert_allclose(logits.numpy(), whole[:, stop - 1], atol=2e-5)


def test_greedy_text_is_the_likeliest_token_each_time(model):
    text = np.concatenate([TOKENS, generate(model, TOKENS, 6)], 1)
    assert np.array_equal(model(text[:, :-1]).argmax(-1)[:, 8:], text[:, 9:])


def test_onnx_runtime_gives_the_same_at_another_batch_size(model):
    assert Exported(model, TOKENS[:1]).agrees(TOKENS)
    with ag.no_grad():
        one, three = (model.step(x[:, :8])[1] for x in (TOKENS[:1], TOKENS))
    assert Exported(model.step, TOKENS[:1, 8:], one).agrees(TOKENS[:, 8:], three)
