"""Optimizers, with PyTorch's names, defaults and formulas."""

from autograd_nn.optim import lr_scheduler, swa_utils
from autograd_nn.optim.adadelta import Adadelta
from autograd_nn.optim.adagrad import Adagrad
from autograd_nn.optim.adam import Adam, AdamW
from autograd_nn.optim.lbfgs import LBFGS
from autograd_nn.optim.optimizer import Optimizer
from autograd_nn.optim.rmsprop import RMSprop
from autograd_nn.optim.sgd import SGD

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Optimizer",
    "RMSprop",
    "lr_scheduler",
    "swa_utils",
]
