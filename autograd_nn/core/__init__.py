"""The engine. Read `op`, `primitives`, `tensor`, `node` and `backward`, in that order."""

# `tensor` must load first: it ends by importing the modules that build on it.
from autograd_nn.core.tensor import Tensor, apply, as_tensor, constant, value_of, wrap  # isort: skip
from autograd_nn.core.custom import primitive
from autograd_nn.core.dispatch import implements
from autograd_nn.core.errors import GraphCutError, GraphError, ShapeError, StateError
from autograd_nn.core.mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from autograd_nn.core.op import Op, builtin
from autograd_nn.core.random import generator, manual_seed

__all__ = [
    "GraphCutError",
    "GraphError",
    "Op",
    "ShapeError",
    "StateError",
    "Tensor",
    "apply",
    "as_tensor",
    "builtin",
    "constant",
    "enable_grad",
    "generator",
    "implements",
    "is_grad_enabled",
    "manual_seed",
    "no_grad",
    "primitive",
    "set_grad_enabled",
    "value_of",
    "wrap",
]
