"""Every layer, loss and optimizer as a step in both libraries, for the width benchmark."""

import numpy as np
import torch

import autograd_nn as ag
from autograd_nn import nn, optim

ACTIVATIONS = ["ReLU", "ReLU6", "LeakyReLU", "PReLU", "ELU", "SELU", "GELU", "SiLU", "Mish"]
ACTIVATIONS += ["Sigmoid", "LogSigmoid", "Softplus", "Tanh"]
LOSSES = ["MSELoss", "L1Loss", "HuberLoss", "BCELoss", "BCEWithLogitsLoss"]
OPTIMIZERS = ["SGD", "Adagrad", "RMSprop", "Adam", "AdamW"]


def cases(large):
    """For each name: a function from `nn` to the layer, and its inputs."""
    rng = np.random.default_rng(0)
    rows, width, batch, channels, side, steps = (
        (512, 1024, 32, 48, 28, 40) if large else (8, 16, 2, 4, 8, 5)
    )
    hidden = width // 8 if large else width

    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    def layer(name, *args, **kwargs):
        return lambda nn: getattr(nn, name)(*args, **kwargs)

    flat, images = normal(rows, width), normal(batch, channels, side, side)
    sequences, heads = normal(steps, batch, hidden), normal(3, batch, 4, 2 * steps, hidden // 4)
    chances = rng.uniform(0.05, 0.95, (2, rows, width)).astype(np.float32)
    labels = rng.integers(width, size=rows)
    return {
        **{name: (layer(name), flat) for name in ACTIVATIONS},
        **{name: (layer(name, -1), flat) for name in ("Softmax", "LogSoftmax")},
        **{name: (layer(name, width), flat) for name in ("BatchNorm1d", "LayerNorm")},
        **{name: (layer(name, hidden, hidden), sequences) for name in ("RNN", "LSTM", "GRU")},
        **{name: (layer(name), *chances) for name in LOSSES},
        **{name: (layer(name), flat, labels) for name in ("CrossEntropyLoss", "NLLLoss")},
        **{name: (layer(name, 2), images) for name in ("MaxPool2d", "AvgPool2d")},
        **{
            f"Conv2d {k}x{k}": (layer("Conv2d", channels, channels, k, 1, k // 2), images)
            for k in (1, 3, 7)
        },
        "Conv2d stride 2": (layer("Conv2d", channels, channels, 3, 2), images),
        "Conv2d depthwise": (layer("Conv2d", channels, channels, 3, groups=channels), images),
        "Conv1d": (layer("Conv1d", channels, channels, 5), images.reshape(batch, channels, -1)),
        "ConvTranspose2d": (layer("ConvTranspose2d", channels, channels, 4, 2, 1), images),
        "AdaptiveAvgPool2d": (layer("AdaptiveAvgPool2d", 1), images),
        "BatchNorm2d": (layer("BatchNorm2d", channels), images),
        "Linear": (layer("Linear", width, width), flat),
        "Dropout": (layer("Dropout"), flat),
        "Embedding": (
            layer("Embedding", 5 * width, hidden),
            rng.integers(5 * width, size=(rows, 8)),
        ),
        "attention": (lambda nn: nn.functional.scaled_dot_product_attention, *heads),
    }


def _step(layer, tensor, arrays):
    """Forward and backward. The target of a loss needs no gradient."""
    is_loss = "Loss" in type(layer).__name__
    inputs = [
        tensor(x, requires_grad=x.dtype.kind == "f" and not (is_loss and i))
        for i, x in enumerate(arrays)
    ]
    leaves = [x for x in (*inputs, *getattr(layer, "parameters", list)()) if x.requires_grad]

    def forward():
        out = layer(*inputs)
        return out[0] if isinstance(out, tuple) else out

    seed = tensor(np.random.default_rng(1).standard_normal(tuple(forward().shape), np.float32))

    def step():
        for leaf in leaves:
            leaf.grad = None
        out = forward()
        out.backward(seed)
        return out, leaves[0].grad

    return step


def layer_steps(name, build, *arrays):
    """Our step and PyTorch's, which have been seen to agree."""
    ours, theirs = build(nn), build(torch.nn)
    if isinstance(ours, nn.Module):
        ours.load_state_dict(theirs.state_dict())
    steps = _step(ours, ag.Tensor, arrays), _step(theirs, torch.tensor, arrays)
    for mine, other in zip(*(step() for step in steps), strict=True) if name != "Dropout" else ():
        other = other.detach().numpy()
        np.testing.assert_allclose(mine.numpy(), other, atol=1e-3 * abs(other).max(), err_msg=name)
    return steps


def optimizer_steps(name, large):
    """Our step, and PyTorch's in each of its forms."""
    values = np.random.default_rng(0).standard_normal((2, 6, 200_000 if large else 50), np.float32)

    def make(library, tensor, **options):
        parameters = [tensor(x, requires_grad=True) for x in values[0]]
        for parameter, grad in zip(parameters, values[1], strict=True):
            parameter.grad = tensor(grad)
        return getattr(library, name)(parameters, lr=1e-3, **options).step

    forms = [{}, {"foreach": True}] + [{"fused": True}] * (name != "RMSprop")
    return make(optim, ag.Tensor), *(make(torch.optim, torch.tensor, **form) for form in forms)
