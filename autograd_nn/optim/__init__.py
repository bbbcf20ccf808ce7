"""Optimizers, with PyTorch's names, defaults and formulas."""

from autograd_nn.optim.adam import Adam, AdamW
from autograd_nn.optim.optimizer import Optimizer
from autograd_nn.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]
