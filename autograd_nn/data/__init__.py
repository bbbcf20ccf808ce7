"""Data sets, mini-batches and augmentation."""

from autograd_nn.data.augmentation import (
    Compose,
    RandomCrop,
    RandomHorizontalFlip,
    RandomRotation,
    RandomShift,
    RandomVerticalFlip,
)
from autograd_nn.data.datasets import fashion_mnist, mnist
from autograd_nn.data.loader import DataLoader
from autograd_nn.data.splitting import split

__all__ = [
    "Compose",
    "DataLoader",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomRotation",
    "RandomShift",
    "RandomVerticalFlip",
    "fashion_mnist",
    "mnist",
    "split",
]
