"""A small transformer learns to predict the next character of Python's language reference.

Look for the validation loss to fall below the dashed line, which is what the previous character
alone can tell, and for the printed sample to have the text's words and layout, if not its sense.
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import matplotlib.pyplot as plt
import numpy as np
from _common import parse_options, save_figure

import autograd_nn as ag
from autograd_nn import nn, optim
from autograd_nn.nn import functional as F
from autograd_nn.optim import lr_scheduler

CONTEXT, WIDTH, HEADS, BATCH = 32, 64, 4, 32

parser = argparse.ArgumentParser()
parser.add_argument("--text", type=Path, metavar="FILE", help="a UTF-8 text to learn instead")
options = parse_options(__doc__, parser)
steps = 20 if options.quick else 1500
rng = np.random.default_rng(options.seed)

if options.text:
    text = options.text.read_text(encoding="utf-8")
else:
    # The topics repeat one another, which would put validation text among the training text.
    text = "\n\n".join(dict.fromkeys("\n\n".join(topics.values()).split("\n\n")))
if len(text) < 20 * CONTEXT:
    parser.error(f"The text has {len(text)} characters; it needs at least {20 * CONTEXT}.")
alphabet = sorted(set(text))
code_of = {character: code for code, character in enumerate(alphabet)}
codes = np.array([code_of[character] for character in text])
training, validation = np.split(codes, [len(codes) * 9 // 10])


class LanguageModel(nn.Module):
    """From (N, L) characters to (N, L, alphabet) logits for the character after each."""

    def __init__(self):
        self.characters = nn.Embedding(len(alphabet), WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        block = nn.TransformerEncoderLayer(
            WIDTH, HEADS, 4 * WIDTH, 0.0, F.silu, batch_first=True, norm_first=True
        )
        self.blocks = nn.TransformerEncoder(block, 2, nn.LayerNorm(WIDTH))
        self.head = nn.Linear(WIDTH, len(alphabet))

    def forward(self, x):
        x = self.characters(x) + self.positions(np.arange(x.shape[1]))
        return self.head(self.blocks(x, is_causal=True))  # No position sees a later one.


def passages(codes, count):
    return codes[rng.integers(len(codes) - CONTEXT, size=(count, 1)) + np.arange(CONTEXT + 1)]


def loss_on(batch):
    return F.cross_entropy(model(batch[:, :-1]).reshape(-1, len(alphabet)), batch[:, 1:].ravel())


model = LanguageModel()
optimizer = optim.AdamW(model.parameters(), lr=5e-3)
warm_up = steps // 20
phases = [
    lr_scheduler.LinearLR(optimizer, 0.05, total_iters=warm_up),
    lr_scheduler.CosineAnnealingLR(optimizer, steps - warm_up),
]
schedule = lr_scheduler.SequentialLR(optimizer, phases, milestones=[warm_up])

held_out = passages(validation, BATCH if options.quick else 8 * BATCH)
losses, validation_losses = [], {}
for step in range(1, steps + 1):
    optimizer.zero_grad()
    loss = loss_on(passages(training, BATCH))
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    schedule.step()
    losses.append(loss.item())
    if step % (steps // 10) == 0:
        with ag.no_grad():
            validation_losses[step] = loss_on(held_out).item()
        print(f"step {step:4}: validation loss {validation_losses[step]:.3f}")

# The baseline counts which character follows which.
pairs = np.full((len(alphabet), len(alphabet)), 0.1)
np.add.at(pairs, (training[:-1], training[1:]), 1)
baseline = -np.log(pairs / pairs.sum(1, keepdims=True))[held_out[:, :-1], held_out[:, 1:]].mean()
print(f"Counting pairs of characters gives {baseline:.3f}.\n")

# Adding Gumbel noise to the logits and taking the largest draws from their softmax.
written = list(training[:CONTEXT])
with ag.no_grad():
    for _ in range(40 if options.quick else 400):
        logits = model(np.array([written[-CONTEXT:]]))[0, -1].numpy()
        written.append(np.argmax(logits / 0.7 + rng.gumbel(size=len(alphabet))))
print("".join(alphabet[code] for code in written))

figure, ax = plt.subplots()
ax.plot(range(1, steps + 1), losses, linewidth=0.6, label="training batches")
ax.plot(list(validation_losses), list(validation_losses.values()), "o-", label="validation")
ax.axhline(baseline, color="grey", linestyle="--", label="pair counts")
ax.set(xlabel="step", ylabel="cross-entropy per character (nats)")
ax.legend()
save_figure(figure, options, "char_language_model")
