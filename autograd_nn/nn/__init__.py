"""Layers and losses, with PyTorch's names, defaults and weight layouts."""

from autograd_nn.nn import functional, init, utils
from autograd_nn.nn.activations import (
    ELU,
    GELU,
    SELU,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    Mish,
    PReLU,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Step,
    Tanh,
)
from autograd_nn.nn.containers import ModuleDict, ModuleList, Sequential
from autograd_nn.nn.convolution import Conv1d, Conv2d, ConvTranspose2d
from autograd_nn.nn.dense import Dropout, Flatten, Identity, Linear
from autograd_nn.nn.embedding import Embedding
from autograd_nn.nn.losses import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    HuberLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
    SmoothL1Loss,
)
from autograd_nn.nn.models import MLP, Ensemble, Lambda
from autograd_nn.nn.module import Module
from autograd_nn.nn.normalization import BatchNorm1d, BatchNorm2d, LayerNorm
from autograd_nn.nn.parameter import Parameter
from autograd_nn.nn.penalties import l1_penalty, l2_penalty, linf_penalty
from autograd_nn.nn.pooling import AdaptiveAvgPool2d, AvgPool2d, MaxPool2d
from autograd_nn.nn.recurrent import GRU, LSTM, RNN
from autograd_nn.nn.substitution import functional_call

__all__ = [
    "ELU",
    "GELU",
    "GRU",
    "LSTM",
    "MLP",
    "RNN",
    "SELU",
    "AdaptiveAvgPool2d",
    "AvgPool2d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv1d",
    "Conv2d",
    "ConvTranspose2d",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "Ensemble",
    "Flatten",
    "HuberLoss",
    "Identity",
    "L1Loss",
    "Lambda",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSigmoid",
    "LogSoftmax",
    "MSELoss",
    "MaxPool2d",
    "Mish",
    "Module",
    "ModuleDict",
    "ModuleList",
    "NLLLoss",
    "PReLU",
    "Parameter",
    "ReLU",
    "ReLU6",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "SmoothL1Loss",
    "Softmax",
    "Softplus",
    "Step",
    "Tanh",
    "functional",
    "functional_call",
    "init",
    "l1_penalty",
    "l2_penalty",
    "linf_penalty",
    "utils",
]
