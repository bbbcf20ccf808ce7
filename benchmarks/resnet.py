"""ResNet-18 inference on 224 × 224 images, beside PyTorch. The weights are random.

python -m benchmarks.resnet
"""

import copy
import statistics
from functools import partial

import numpy as np
import torch

import autograd_nn as ag
from autograd_nn import nn
from benchmarks.timing import median_ms, print_head, print_row
from examples._resnet import resnet18


def contenders(batch):
    theirs, ours = resnet18(torch.nn).eval(), resnet18(nn).eval()
    ours.load_state_dict(theirs.state_dict())
    x = np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)
    last = {"memory_format": torch.channels_last}
    tuned = copy.deepcopy(theirs).to(**last)
    calls = [
        partial(ag.no_grad()(ours), ag.Tensor(x)),
        partial(ag.compile(ag.no_grad()(ours), at_once=True), ag.Tensor(x)),
        partial(torch.no_grad()(theirs), torch.tensor(x)),
        partial(torch.inference_mode()(tuned), torch.tensor(x).to(**last)),
    ]
    for call in calls:
        np.testing.assert_allclose(call().numpy(), calls[2]().numpy(), atol=1e-4)
    return calls


if __name__ == "__main__":
    print_head("ms at batch", "eager", "compiled", "PyTorch", "PyTorch, channels last")
    for batch in (1, 32):
        calls = contenders(batch)
        rounds = [[median_ms(call, 0.5) for call in calls] for _ in range(3)]
        print_row(batch, *(f"{statistics.median(ms):.1f}" for ms in zip(*rounds, strict=True)))
