"""Data sets, mini-batches and augmentation."""

from autograd_nn.data.datasets import fashion_mnist, mnist
from autograd_nn.data.loader import DataLoader
from autograd_nn.data.splitting import split

__all__ = ["DataLoader", "fashion_mnist", "mnist", "split"]
