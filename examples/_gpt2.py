"""GPT-2 (Radford and others, 2019), with the state-dict keys of Hugging Face's GPT2LMHeadModel."""

import numpy as np

import autograd_nn as ag
from autograd_nn import nn
from autograd_nn.nn import functional as F


class Attention(nn.Module):
    def __init__(self, width, heads):
        self.heads = heads
        self.c_attn, self.c_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x, past):
        """The result, and the keys and values of all positions so far: two (N, heads, L, depth)."""
        parts = self.c_attn(x).reshape(*x.shape[:2], 3, self.heads, -1)
        query, key, value = parts.transpose(2, 0, 3, 1, 4)
        if past is None:
            gathered = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        else:
            key, value = np.concatenate([past[0], key], 2), np.concatenate([past[1], value], 2)
            # Each new position sees all the old ones, and the new ones up to itself.
            new, every = query.shape[2], key.shape[2]
            visible = np.tri(new, every, every - new, bool) if new > 1 else None
            gathered = F.scaled_dot_product_attention(query, key, value, visible)
        return self.c_proj(gathered.swapaxes(1, 2).reshape(x.shape)), (key, value)


class FeedForward(nn.Module):
    def __init__(self, width):
        self.c_fc, self.c_proj = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        return self.c_proj(F.gelu(self.c_fc(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self, width, heads):
        self.ln_1, self.attn = nn.LayerNorm(width), Attention(width, heads)
        self.ln_2, self.mlp = nn.LayerNorm(width), FeedForward(width)

    def forward(self, x, past):
        gathered, present = self.attn(self.ln_1(x), past)
        x = x + gathered
        return x + self.mlp(self.ln_2(x)), present


class GPT2(nn.Module):
    """From (N, L) tokens to (N, L, vocabulary) logits for the token after each.

    The default sizes are distilgpt2's. It has no dropout.
    """

    def __init__(self, vocabulary=50257, context=1024, width=768, heads=12, layers=6):
        self.wte, self.wpe = nn.Embedding(vocabulary, width), nn.Embedding(context, width)
        self.h = [Block(width, heads) for _ in range(layers)]
        self.ln_f = nn.LayerNorm(width)

    def forward(self, tokens):
        return F.linear(self.features(tokens)[0], self.wte.weight)

    def step(self, tokens, cache=None):
        """The logits after the last of `tokens`, which follow those in `cache`; and a new cache."""
        features, cache = self.features(tokens, cache)
        return F.linear(features[:, -1], self.wte.weight), cache

    def features(self, tokens, cache=None):
        start = cache[0][0].shape[2] if cache else 0
        x = self.wte(tokens) + self.wpe(start + np.arange(tokens.shape[1]))
        new_cache = []
        for block, past in zip(self.h, cache or [None] * len(self.h), strict=True):
            x, present = block(x, past)
            new_cache.append(present)
        return self.ln_f(x), new_cache


def pretrained(path, **sizes):
    """The model with the weights in a published model.safetensors."""
    state = {}
    for key, array in ag.load(path).items():
        # The file also has each block's causal mask, and its dense weights are (in, out).
        if not key.endswith(".attn.bias"):
            state[key.removeprefix("transformer.")] = array.T if ".c_" in key else array
    model = nn.utils.skip_init(GPT2, **sizes)
    model.load_state_dict(state, assign=True)
    return model.eval()


@ag.no_grad()
def generate(model, prompts, count, temperature=0.0):
    """`count` more tokens for each of the (N, L) prompts. At temperature 0, the likeliest ones."""
    tokens, cache, written = np.asarray(prompts), None, []
    for _ in range(count):
        logits, cache = model.step(tokens, cache)
        if temperature:
            tokens = ag.multinomial(F.softmax(logits / temperature), 1)
        else:
            tokens = logits.argmax(-1, keepdims=True)
        written.append(tokens.numpy())
    return np.concatenate(written, 1)
