"""The engine. `op`, `primitives`, `node`, `mode`, `backward` and `tensor` hold the idea."""

from autograd_nn.core.arrays import all_values, value_of
from autograd_nn.core.custom import primitive, register_ufunc
from autograd_nn.core.dispatch import implements
from autograd_nn.core.errors import GraphCutError, GraphError, ShapeError, StateError
from autograd_nn.core.mistakes import MistakeWarning
from autograd_nn.core.mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from autograd_nn.core.op import Form, Op, builtin
from autograd_nn.core.tensor import Tensor, apply, as_tensor, constant, wrap
from autograd_nn.random import generator

__all__ = [
    "Form",
    "GraphCutError",
    "GraphError",
    "MistakeWarning",
    "Op",
    "ShapeError",
    "StateError",
    "Tensor",
    "all_values",
    "apply",
    "as_tensor",
    "builtin",
    "constant",
    "enable_grad",
    "generator",
    "implements",
    "is_grad_enabled",
    "no_grad",
    "primitive",
    "register_ufunc",
    "set_grad_enabled",
    "value_of",
    "wrap",
]
