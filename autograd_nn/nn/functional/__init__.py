"""The layers as functions that are given their weights. Import it as `F`."""

from autograd_nn.nn.functional.activations import log_softmax, relu, sigmoid, softmax, tanh
from autograd_nn.nn.functional.classification import cross_entropy, nll_loss
from autograd_nn.nn.functional.convolution import conv2d
from autograd_nn.nn.functional.dense import linear
from autograd_nn.nn.functional.dropping import dropout
from autograd_nn.nn.functional.losses import mse_loss
from autograd_nn.nn.functional.normalization import batch_norm
from autograd_nn.nn.functional.pooling import avg_pool2d, max_pool2d

__all__ = [
    "avg_pool2d",
    "batch_norm",
    "conv2d",
    "cross_entropy",
    "dropout",
    "linear",
    "log_softmax",
    "max_pool2d",
    "mse_loss",
    "nll_loss",
    "relu",
    "sigmoid",
    "softmax",
    "tanh",
]
