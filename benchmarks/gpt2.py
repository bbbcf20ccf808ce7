"""distilgpt2 with its published weights, beside Hugging Face's transformers on PyTorch.

python -m benchmarks.gpt2 [logits] [speed] [memory] [onnx]

The weights (353 MB) are downloaded on first use.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from functools import cache

import numpy as np
from huggingface_hub import hf_hub_download

from benchmarks.timing import peak_megabytes, print_head, print_row

NAME = "distilbert/distilgpt2"
TEXT = (
    "The chain rule gives the derivative of a composition of functions. A computer can apply it to "
    "each step of a program, from the last to the first, and so find how the result depends on "
    "every number that went in. "
)


def tokens(batch, length):
    from tokenizers import Tokenizer

    ids = Tokenizer.from_file(hf_hub_download(NAME, "tokenizer.json")).encode(TEXT).ids
    return np.resize(ids, (batch, length))


@cache
def ours():
    from examples._gpt2 import pretrained

    return pretrained(hf_hub_download(NAME, "model.safetensors"))


@cache
def theirs():
    from transformers import GPT2LMHeadModel, logging

    logging.disable_progress_bar()
    return GPT2LMHeadModel.from_pretrained(NAME).eval()


def our_logits(ids):
    import autograd_nn as ag

    with ag.no_grad():
        return ours()(ids).numpy()


def their_logits(ids):
    import torch

    with torch.inference_mode():
        return theirs()(torch.tensor(ids)).logits.numpy()


def our_text(ids, count):
    from examples._gpt2 import generate

    return generate(ours(), ids, count)


def their_text(ids, count):
    import torch

    ids = torch.tensor(ids)
    settings = {"do_sample": False, "eos_token_id": None, "pad_token_id": 50256}
    with torch.inference_mode():
        mask = torch.ones_like(ids)
        whole = theirs().generate(ids, attention_mask=mask, max_new_tokens=count, **settings)
    return whole[:, ids.shape[1] :].numpy()


def compare(name, found, expected):
    same = (found.argmax(-1) == expected.argmax(-1)).mean()
    print_row(
        name, f"{abs(found - expected).max():.1e}", f"{abs(expected).max():.0f}", f"{same:.0%}"
    )
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-3)


def logits():
    print_head("against PyTorch", "largest difference", "largest logit", "same likeliest token")
    for shape in [(1, 1), (3, 40), (1, 1024)]:
        compare(shape, our_logits(tokens(*shape)), their_logits(tokens(*shape)))


def speed(count=48):
    print_head("greedy tokens a second, for prompts of", "ours", "PyTorch")
    for shape in [(1, 8), (1, 256), (8, 8)]:
        ids, writers = tokens(*shape), (our_text, their_text)
        np.testing.assert_array_equal(*[write(ids, count) for write in writers])
        rounds = [[seconds(write, ids, count) for write in writers] for _ in range(3)]
        medians = map(statistics.median, zip(*rounds, strict=True))
        print_row(shape, *(f"{len(ids) * count / x:.1f}" for x in medians))


def seconds(function, *args):
    time.sleep(0.15)  # One library's idle threads keep spinning for a while.
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def copied():
    """Ours with neither `skip_init` nor `assign`: random weights, and the file's copied over."""
    import autograd_nn as ag
    from examples._gpt2 import GPT2

    model, state = GPT2(), ag.load(hf_hub_download(NAME, "model.safetensors"))
    for name in list(state):
        state[name.removeprefix("transformer.")] = (
            state.pop(name).T if ".c_" in name else state.pop(name)
        )
    assert not model.load_state_dict(state, strict=False).missing_keys
    return model


def peaks(name):
    """PyTorch maps the file and reads a weight when it is first used, so a first pass counts."""
    model = {"ours": ours, "ours, by copying": copied, "PyTorch": theirs}[name]()
    loaded, ids = peak_megabytes(), np.arange(8)[None]
    their_logits(ids) if name == "PyTorch" else model(ids)
    print_row(name, f"{loaded:.0f}", f"{peak_megabytes():.0f}")


def memory():
    print_head("peak MB of a new process", "after loading", "and a first pass")
    for name in ("ours", "ours, by copying", "PyTorch"):
        code = f"from benchmarks.gpt2 import peaks; peaks({name!r})"
        subprocess.run([sys.executable, "-c", code], check=True)


def onnx():
    import onnxruntime

    import autograd_nn as ag

    with tempfile.TemporaryDirectory() as folder:
        ag.export_onnx(ours(), (tokens(1, 40),), path := f"{folder}/gpt2.onnx")
        session = onnxruntime.InferenceSession(path)
    print_head("ONNX Runtime, exported at batch 1", "largest difference", "largest logit", "same")
    for batch in (1, 4):
        ids = tokens(batch, 40)
        compare(f"batch {batch}", session.run(None, {"tokens": ids})[0], our_logits(ids))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (logits, speed, memory, onnx)}
    for name in sys.argv[1:] or parts:
        parts[name]()
