"""NumPy's functions for Tensors, one family to a file. Importing this fills the table."""

from autograd_nn.ops import constants, elementwise, products, reductions, selection, shapes

__all__ = ["constants", "elementwise", "products", "reductions", "selection", "shapes"]
