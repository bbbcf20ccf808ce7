"""`scipy.sparse`. Its own matrices multiply Tensors with `@`, so only solvers are here."""

from autograd_nn.scipy.sparse import linalg

__all__ = ["linalg"]
