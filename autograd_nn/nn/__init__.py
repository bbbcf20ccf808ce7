"""Layers and losses, with PyTorch's names, defaults and weight layouts."""

from autograd_nn.nn import functional
from autograd_nn.nn.activations import LogSoftmax, ReLU, Sigmoid, Softmax, Tanh
from autograd_nn.nn.containers import ModuleDict, ModuleList, Sequential
from autograd_nn.nn.convolution import Conv2d
from autograd_nn.nn.dense import Dropout, Flatten, Identity, Linear
from autograd_nn.nn.losses import CrossEntropyLoss, MSELoss
from autograd_nn.nn.module import Module
from autograd_nn.nn.normalization import BatchNorm1d, BatchNorm2d
from autograd_nn.nn.parameter import Parameter
from autograd_nn.nn.pooling import AvgPool2d, MaxPool2d

__all__ = [
    "AvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv2d",
    "CrossEntropyLoss",
    "Dropout",
    "Flatten",
    "Identity",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "MaxPool2d",
    "Module",
    "ModuleDict",
    "ModuleList",
    "Parameter",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "functional",
]
