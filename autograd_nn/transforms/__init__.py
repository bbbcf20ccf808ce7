"""Functions from functions to functions: their derivatives, `vmap` and `checkpoint`.

They take arrays, or nested lists, tuples, dicts and dataclasses of arrays, and return the same.
They return Tensors if an argument is a Tensor, or if the result depends on an outside tensor that
requires grad. That is what lets them nest.
"""

from autograd_nn.transforms.checkpoint import checkpoint
from autograd_nn.transforms.derivatives import (
    grad,
    gradients,
    hessian,
    hvp,
    jacobian,
    jvp,
    value_and_grad,
    vjp,
)
from autograd_nn.transforms.vmap import vmap

__all__ = [
    "checkpoint",
    "grad",
    "gradients",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "value_and_grad",
    "vjp",
    "vmap",
]
