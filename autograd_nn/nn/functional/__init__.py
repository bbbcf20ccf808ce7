"""The layers as functions that are given their weights. Import it as `F`."""

from autograd_nn.nn.functional.activations import log_softmax, sigmoid, softmax, tanh
from autograd_nn.nn.functional.adaptive_pooling import adaptive_avg_pool2d
from autograd_nn.nn.functional.attention import scaled_dot_product_attention
from autograd_nn.nn.functional.binary import binary_cross_entropy, binary_cross_entropy_with_logits
from autograd_nn.nn.functional.classification import cross_entropy, nll_loss
from autograd_nn.nn.functional.convolution import conv2d
from autograd_nn.nn.functional.convolution_forms import conv1d, conv_transpose2d
from autograd_nn.nn.functional.dense import linear
from autograd_nn.nn.functional.dropping import dropout
from autograd_nn.nn.functional.layer_normalization import layer_norm
from autograd_nn.nn.functional.lookup import embedding, one_hot
from autograd_nn.nn.functional.losses import (
    half_sum_of_squares,
    huber_loss,
    l1_loss,
    mse_loss,
    smooth_l1_loss,
)
from autograd_nn.nn.functional.normalization import batch_norm
from autograd_nn.nn.functional.patches import col2im, fold, im2col, unfold
from autograd_nn.nn.functional.pooling import avg_pool2d, max_pool2d
from autograd_nn.nn.functional.rectifiers import (
    elu,
    gelu,
    leaky_relu,
    logsigmoid,
    mish,
    prelu,
    relu,
    relu6,
    selu,
    silu,
    softplus,
    step,
)

__all__ = [
    "adaptive_avg_pool2d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "col2im",
    "conv1d",
    "conv2d",
    "conv_transpose2d",
    "cross_entropy",
    "dropout",
    "elu",
    "embedding",
    "fold",
    "gelu",
    "half_sum_of_squares",
    "huber_loss",
    "im2col",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "max_pool2d",
    "mish",
    "mse_loss",
    "nll_loss",
    "one_hot",
    "prelu",
    "relu",
    "relu6",
    "scaled_dot_product_attention",
    "selu",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
    "step",
    "tanh",
    "unfold",
]
