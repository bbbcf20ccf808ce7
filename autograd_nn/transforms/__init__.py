"""Functions from functions to their derivatives.

They take arrays, or nested lists, tuples and dicts of arrays, and return the same. They return
Tensors if an argument is a Tensor, or if the result depends on an outside tensor that requires
grad. That is what lets them nest.
"""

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

__all__ = ["grad", "gradients", "hessian", "hvp", "jacobian", "jvp", "value_and_grad", "vjp"]
