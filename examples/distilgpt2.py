"""A pretrained distilgpt2 writes with a key/value cache, and learns a new style with LoRA.

Look for the time of a token to stay level with the cache, while without it it grows with the text,
and for the validation loss to fall although under 1% of the weights train. The weights are
distilbert/distilgpt2 (Hugging Face); with --quick they are tiny and random, and mean nothing.
"""

import argparse
import time
from pathlib import Path
from pydoc_data.topics import topics

import matplotlib.pyplot as plt
import numpy as np
from _common import parse_options, save_figure
from _gpt2 import GPT2, generate, pretrained
from huggingface_hub import hf_hub_download
from tokenizers import ByteLevelBPETokenizer, Tokenizer, pre_tokenizers

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F

parser = argparse.ArgumentParser()
parser.add_argument("--weights", type=Path, metavar="DIR", help="has the model's published files")
parser.add_argument("--prompt", default="The value of a function is")
parser.add_argument("--text", type=Path, metavar="FILE", help="by default Python's reference")
options = parse_options(__doc__, parser)
length, passages, epochs = (16, 4, 2) if options.quick else (64, 96, 3)


def published(name):
    return (
        options.weights / name
        if options.weights
        else hf_hub_download("distilbert/distilgpt2", name)
    )


if options.quick:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = ByteLevelBPETokenizer({byte: i for i, byte in enumerate(alphabet)}, [])
    model = GPT2(vocabulary=256, width=16, heads=2, layers=1)
else:
    tokenizer = Tokenizer.from_file(str(published("tokenizer.json")))
    model = pretrained(published("model.safetensors"))
prompt = tokenizer.encode(options.prompt).ids


def write(title):
    (tokens,) = generate(model, [prompt], length, temperature=0.8)
    print(f"--- {title}\n{tokenizer.decode(prompt + tokens.tolist())}\n")


write("As published")

# The cache holds the keys and values of all earlier tokens, so a step computes only its own.
if options.text:
    text = options.text.read_text(encoding="utf-8")
else:
    # The topics repeat one another, which would put validation text among the training text.
    text = " ".join(" ".join(dict.fromkeys("\n\n".join(topics.values()).split("\n\n"))).split())
needed = (passages + passages // 4) * (length + 1)
tokens = np.array(tokenizer.encode(text[: 20 * needed]).ids)
if len(tokens) < needed:
    parser.error(f"The text has {len(tokens)} tokens; it needs at least {needed}.")


def milliseconds(*arguments):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        model.step(*arguments)
        times.append(1e3 * (time.perf_counter() - start))
    return min(times)


positions, cached, uncached = [length // 4, length, 2 * length, 4 * length], [], []
with ag.no_grad():
    for position in positions:
        _, cache = model.step(tokens[None, :position])
        cached.append(milliseconds(tokens[None, position : position + 1], cache))
        uncached.append(milliseconds(tokens[None, : position + 1]))


class LoRA(nn.Module):
    """A frozen layer plus a product of two thin matrices (Hu and others, 2021)."""

    def __init__(self, layer, rank=8):
        self.layer = layer
        self.down = nn.Linear(layer.in_features, rank, bias=False)
        self.up = nn.Linear(rank, layer.out_features, bias=False)
        nn.init.zeros_(self.up.weight)  # so that training starts from the published model

    def forward(self, x):
        return self.layer(x) + self.up(self.down(x))

    @ag.no_grad()
    def merged(self):
        """The layer with the product added to its weight, so that it costs nothing more."""
        self.layer.weight += self.up.weight @ self.down.weight
        return self.layer


model.requires_grad_(False)
for block in model.h:
    block.attn.c_attn = LoRA(block.attn.c_attn)
trained = [weight for weight in model.parameters() if weight.requires_grad]
print(f"Training {sum(x.size for x in trained):,} of {sum(x.size for x in model.parameters()):,}.")


def next_token_loss(logits, targets):
    return F.cross_entropy(logits.reshape(targets.size, -1), targets.ravel())


rows = np.random.default_rng(options.seed).permutation(tokens[:needed].reshape(-1, length + 1))
training, validation = ((part[:, :-1], part[:, 1:]) for part in np.split(rows, [passages]))
before = ag.evaluate(model, next_token_loss, validation, batch_size=4)["loss"]
optimizer = optim.AdamW(trained, lr=2e-3)
history = ag.fit(model, optimizer, next_token_loss, training, epochs, 4, validation=validation)

for block in model.h:
    block.attn.c_attn = block.attn.c_attn.merged()
after = ag.evaluate(model, next_token_loss, validation, batch_size=4)["loss"]
print(f"The validation perplexity went from {np.exp(before):.1f} to {np.exp(after):.1f}.\n")
write("Fine-tuned")

figure, (speed, curves) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
speed.plot(positions, uncached, "o-", label="the whole text again")
speed.plot(positions, cached, "o-", label="with the cache")
speed.set(title="One more token", xlabel="tokens so far", ylabel="ms", ylim=0)
curves.plot(range(1, epochs + 1), history["loss"], "o-", label="training")
curves.plot([before, *history["val_loss"]], "o-", label="validation")
curves.set(title="LoRA", xlabel="epoch", ylabel="cross-entropy per token", xticks=range(epochs + 1))
for ax in (speed, curves):
    ax.legend()
save_figure(figure, options, "distilgpt2")
