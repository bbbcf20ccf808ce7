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
    signals, tokens = images.reshape(batch, channels, -1), normal(2, 2 * steps, batch, hidden)
    padding = np.arange(2 * steps) >= rng.integers(steps, 2 * steps + 1, size=(batch, 1))
    block = (hidden, 4, 4 * hidden, 0.0)

    def function(name, *args, **kwargs):
        return lambda nn: lambda x: getattr(nn.functional, name)(x, *args, **kwargs)

    def called(build, call):
        """The layer that `build` gives, to be run as `call(layer, *inputs)`."""

        def wrapped(nn):
            class Called(nn.Module):
                def forward(self, *inputs):
                    return call(self.layer, *inputs)

            module = Called()
            module.layer = build(nn)
            return module

        return wrapped

    def stack(kind):
        return lambda nn: getattr(nn, kind)(getattr(nn, f"{kind}Layer")(*block), 2)

    def self_attention(**how):
        attention = layer("MultiheadAttention", hidden, 4)
        return called(attention, lambda f, x, *padding: f(x, x, x, *padding, **how))

    def in_place(name):
        return called(layer(name, inplace=True), lambda f, x: f(x * 2))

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
        "Conv1d": (layer("Conv1d", channels, channels, 5), signals),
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
        "MultiheadAttention": (self_attention(), tokens[0]),
        "MultiheadAttention, no weights": (self_attention(need_weights=False), tokens[0]),
        "MultiheadAttention, padded": (self_attention(), tokens[0], padding),
        "MultiheadAttention, padded, no weights": (
            self_attention(need_weights=False),
            tokens[0],
            padding,
        ),
        "TransformerEncoderLayer": (layer("TransformerEncoderLayer", *block), tokens[0]),
        "TransformerDecoderLayer": (layer("TransformerDecoderLayer", *block), *tokens),
        "TransformerEncoder": (stack("TransformerEncoder"), tokens[0]),
        "TransformerDecoder": (stack("TransformerDecoder"), *tokens),
        "Transformer": (layer("Transformer", hidden, 4, 1, 1, *block[2:]), *tokens),
        "GroupNorm": (layer("GroupNorm", channels // 4, channels), images),
        "InstanceNorm1d": (layer("InstanceNorm1d", channels), signals),
        "InstanceNorm2d": (layer("InstanceNorm2d", channels, affine=True), images),
        "RMSNorm": (layer("RMSNorm", width), flat),
        **{
            name: (layer(name, width, 2 * hidden), flat)
            for name in ("RNNCell", "LSTMCell", "GRUCell")
        },
        **{
            f"Upsample {mode} x{factor}": (layer("Upsample", None, factor, mode), images)
            for mode in ("nearest", "bilinear")
            for factor in (2, 0.75)
        },
        "Upsample linear": (layer("Upsample", None, 2, "linear", True), signals),
        **{name: (layer(name, 2), images) for name in ("ZeroPad2d", "ReflectionPad2d")},
        **{f"pad {m}": (function("pad", (2,) * 4, m), images) for m in ("replicate", "circular")},
        "PixelShuffle": (layer("PixelShuffle", 2), images),
        **{name: (layer(name, 2), signals) for name in ("MaxPool1d", "AvgPool1d")},
        **{
            f"{name} to {size}": (layer(name, size), signals)
            for name in ("AdaptiveAvgPool1d", "AdaptiveMaxPool1d")
            for size in (1, 30)
        },
        "ConvTranspose1d": (layer("ConvTranspose1d", channels, channels, 4, 2, 1), signals),
        "Dropout2d": (layer("Dropout2d"), images),
        "KLDivLoss": (layer("KLDivLoss", reduction="batchmean"), np.log(chances[0]), chances[1]),
        "CosineSimilarity": (layer("CosineSimilarity"), flat, chances[0]),
        "normalize": (function("normalize"), flat),
        "ReLU in place": (in_place("ReLU"), flat),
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
    # With some weights, rounding puts a ReLU on either side of its kink, and the gradients differ.
    torch.manual_seed(0)
    ours, theirs = build(nn), build(torch.nn)
    if isinstance(ours, nn.Module):
        ours.load_state_dict(theirs.state_dict())
    steps = _step(ours, ag.Tensor, arrays), _step(theirs, torch.tensor, arrays)
    for mine, other in () if "Dropout" in name else zip(*(step() for step in steps), strict=True):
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
