"""The ends of a transform's graph: what it differentiates by, and what it hands back."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autograd_nn import tree
from autograd_nn.core import Op, Tensor, apply, value_of, wrap
from autograd_nn.core.arrays import as_numeric, simplest
from autograd_nn.core.node import Node
from autograd_nn.core.primitives import linear
from autograd_nn.protocols import Array
from autograd_nn.tree import Tree

identity = linear("identity", lambda x: x, lambda g, out, x: g)
_REAL = (np.ndarray, np.generic)
_argument = Op("argument", lambda: None)


def variable(array: Array, is_number: bool = False) -> Tensor:
    """A tensor to differentiate by. Unlike a leaf, it can be edited in place and gets no .grad."""
    return wrap(array, Node(array.shape, array.dtype, _argument), is_number)


def frozen(x: Tensor) -> Tensor:
    """The tensor as it is now, in its place in the graph. Edits of either leave the other alone."""
    return wrap(value_of(x), x.node, True)


def holds_tensor(values: Tree) -> bool:
    return any(isinstance(x, Tensor) for x in tree.leaves(values))


def export(template: Tree, values: Sequence[Array], as_tensors: bool, connected: bool) -> Tree:
    """`values` in containers like `template`'s: in the graph, as constant Tensors, or as arrays."""
    if connected:
        return tree.rebuild(template, [apply(identity, x) for x in values])
    arrays = [value_of(x) if as_tensors else as_numeric(value_of(x), copy=True) for x in values]
    return tree.rebuild(
        template,
        [
            x if not as_tensors and isinstance(x, _REAL) else wrap(x, computed=True)
            for x in map(simplest, arrays)
        ],
    )
