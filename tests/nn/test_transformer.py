"""Multi-head attention and the Transformer, against PyTorch's and where that gives NaN."""

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F
from tests.nn.peer import assert_same_module, normal

pytestmark = pytest.mark.filterwarnings(
    "ignore:Support for mismatched", "ignore:enable_nested_tensor"
)

N, L, S, E, HEADS = 2, 3, 4, 6, 3
PADDING = np.array([[False, False, True, False], [False, True, True, True]])
LATER = ~np.tri(L, S, dtype=bool)
MASKS = {
    "none": {},
    "booleans": {"attn_mask": LATER},
    "floats for each head": {"attn_mask": normal(N * HEADS, L, S)},
    "padding": {"key_padding_mask": PADDING},
    "both as booleans": {"attn_mask": LATER, "key_padding_mask": PADDING},
    "both as floats": {"attn_mask": normal(L, S), "key_padding_mask": normal(N, S)},
    "one of each": {"attn_mask": LATER, "key_padding_mask": normal(N, S)},
}


def with_masks(masks, **options):
    """The masks go in as inputs, so that the gradients of float ones are compared too."""

    def call(layer, *inputs):
        count = len(inputs) - len(masks)
        out = layer(*inputs[:count], **dict(zip(masks, inputs[count:], strict=True)), **options)
        return out[0] if options.get("need_weights") is False else out

    return call


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize("name", MASKS)
def test_masks_match_pytorch(torch, name, need_weights):
    inputs = normal(L, N, E), normal(S, N, E), normal(S, N, E, seed=1), *MASKS[name].values()
    call = with_masks(MASKS[name], need_weights=need_weights)
    assert_same_module(torch, lambda nn: nn.MultiheadAttention(E, HEADS), *inputs, call=call)


@pytest.mark.parametrize("batch", [(), (N,)])
@pytest.mark.parametrize(
    "options",
    [{"bias": False}, {"kdim": 2, "vdim": 5}, {"add_bias_kv": True, "add_zero_attn": True}],
    ids=str,
)
def test_options_match_pytorch(torch, options, batch):
    masks = {"attn_mask": LATER, "key_padding_mask": PADDING if batch else PADDING[0]}
    assert_same_module(
        torch,
        lambda nn: nn.MultiheadAttention(E, HEADS, batch_first=True, **options),
        normal(*batch, L, E),
        normal(*batch, S, options.get("kdim", E)),
        normal(*batch, S, options.get("vdim", E), seed=1),
        *masks.values(),
        call=with_masks(masks, average_attn_weights=False),
    )


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize("add_bias_kv", [True, False])
def test_is_causal_needs_no_mask(torch, add_bias_kv, need_weights):
    def call(layer, query, memory):
        how = (
            {"is_causal": True} if type(query) is ag.Tensor else {"attn_mask": torch.tensor(LATER)}
        )
        return layer(query, memory, memory, need_weights=need_weights, **how)[: 1 + need_weights]

    def build(nn):
        return nn.MultiheadAttention(E, HEADS, add_bias_kv=add_bias_kv)

    assert_same_module(torch, build, normal(L, N, E), normal(S, N, E), call=call)


@pytest.mark.parametrize("need_weights", [True, False])
def test_a_sequence_that_is_all_padding_adds_nothing_and_no_nan(need_weights):
    layer = nn.MultiheadAttention(E, HEADS, batch_first=True, dtype=np.float64)
    query, memory, hidden = normal(N, L, E), normal(N, S, E), np.array([[False] * S, [True] * S])
    memory[1] = np.nan
    out, weights = layer(query, memory, memory, hidden, need_weights)
    alone, _ = layer(query[0], memory[0], memory[0])
    assert (out[1] == layer.out_proj.bias).all()
    assert weights is None or (weights[1] == 0).all()
    found, expected = (ag.gradients((y**2).sum(), list(layer.parameters())) for y in (out, alone))
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), atol=1e-12, equal_nan=False)


def test_the_weights_are_those_after_dropout():
    layer, x = nn.MultiheadAttention(2, 1, 0.5, bias=False, dtype=np.float64), normal(20, 2)
    layer.in_proj_weight.data, layer.out_proj.weight.data = np.tile(np.eye(2), (3, 1)), np.eye(2)
    out, weights = (part.numpy() for part in layer(x, x, x))
    whole = layer.eval()(x, x, x)[1].numpy()
    assert (weights == 0).mean() == pytest.approx(0.5, abs=0.1)
    np.testing.assert_allclose(weights, np.where(weights == 0, 0, 2 * whole))
    np.testing.assert_allclose(out, weights @ x)


def test_causal_dropout_takes_more_keys_than_queries():
    query, key = normal(2, 3), normal(5, 3)
    out = F.scaled_dot_product_attention(query, key, np.eye(5), None, 1e-9, True)
    assert (out.numpy() > 0).tolist() == np.tri(2, 5, dtype=bool).tolist()


@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu", "bias": False}])
def test_a_transformer_matches_pytorch_with_every_mask(torch, options):
    masks = {
        "src_mask": normal(S, S),
        "tgt_mask": nn.Transformer.generate_square_subsequent_mask(L).numpy() < 0,
        "memory_mask": LATER,
        "src_key_padding_mask": PADDING,
        "tgt_key_padding_mask": PADDING[:, :L],
        "memory_key_padding_mask": PADDING[::-1].copy(),
    }
    assert_same_module(
        torch,
        lambda nn: nn.Transformer(E, HEADS, 2, 2, 5, 0.0, **options),
        normal(S, N, E),
        normal(L, N, E),
        *masks.values(),
        call=with_masks(masks),
    )


@pytest.mark.parametrize(("side", "keys"), [("src", (S, S)), ("tgt", (L, L)), ("memory", (L, S))])
def test_a_transformers_causal_flag_acts_as_its_mask(side, keys):
    model = nn.Transformer(E, HEADS, 1, 1, 5, 0.0, dtype=np.float64)
    inputs = normal(S, N, E), normal(L, N, E)
    expected = model(*inputs, **{f"{side}_mask": ~np.tri(*keys, dtype=bool)})
    found = model(*inputs, **{f"{side}_is_causal": True})
    np.testing.assert_allclose(found.numpy(), expected.numpy())


@pytest.mark.parametrize(
    "build",
    [
        lambda nn: nn.MultiheadAttention(256, 2, add_bias_kv=True, kdim=64),
        lambda nn: nn.TransformerDecoderLayer(256, 2, 128),
        lambda nn: nn.Transformer(256, 2, 1, 1, 128),
        lambda nn: nn.LSTMCell(64, 128),
        lambda nn: nn.ConvTranspose1d(16, 256, 3),
    ],
)
def test_weights_start_with_pytorchs_spread(torch, build):
    torch.manual_seed(0)
    theirs = build(torch.nn).state_dict()
    for name, ours in build(nn).state_dict().items():
        found, expected = (np.sqrt(np.mean(x.numpy() ** 2)) for x in (ours, theirs[name]))
        assert found == pytest.approx(expected, rel=2.5 / np.sqrt(ours.size)), name


def test_masked_attention_has_second_derivatives():
    layer, hidden = nn.MultiheadAttention(2, 2, dtype=np.float64), ~np.tri(3, k=-1, dtype=bool)
    assert ag.gradcheck(lambda x: layer(x, x, x, attn_mask=hidden), (normal(3, 2),), order=2)
