"""The derivative of a recorded computation: a linear map, which can be applied either way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_nn.core import GraphCutError, Op, Tensor, wrap
from autograd_nn.core.arrays import simplest
from autograd_nn.core.backward import backpropagate, seed_for
from autograd_nn.core.mode import MODE
from autograd_nn.core.node import Node
from autograd_nn.core.pending import eagerly
from autograd_nn.core.totals import conform
from autograd_nn.transforms.stacked import jacobian_rows

identity = Op("identity", lambda x: x, (lambda g, out, x: g,), "elementwise", "shapes")
_argument = Op("argument", lambda: None, ())


def variable(array: Any, is_number: bool = False) -> Tensor:
    """A tensor to differentiate by. Unlike a leaf, it can be edited in place and gets no .grad."""
    return wrap(array, Node(array.shape, array.dtype, _argument, settings={}), is_number)


class LinearMap:
    """The Jacobian J of `outputs` by `inputs`.

    Vectors are lists with an entry for each input or output. An entry is a Tensor under
    `create_graph` and otherwise an array that must not be written. A given None stands for zeros.
    """

    __slots__ = ("create_graph", "inputs", "outputs")

    def __init__(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], create_graph: bool
    ) -> None:
        self.inputs = inputs
        self.outputs = outputs
        self.create_graph = create_graph

    def pull(self, seeds: Sequence[Any]) -> list[Any]:
        """`seeds @ J`, from one backward pass."""
        seeded = [
            (y._node, seed)
            for y, seed in zip(self.outputs, seeds, strict=True)
            if y._node is not None and seed is not None
        ]
        targets: list[Any] = [x._node for x in self.inputs]
        grads = backpropagate(seeded, targets, self.create_graph)
        return [
            grads[node] if node in grads else self._constant(np.zeros(node.shape, node.dtype))
            for node in targets
        ]

    def transposed(self) -> LinearMap:
        """The map whose `pull(tangents)` is `J @ tangents`. This is forward mode.

        `seeds @ J` is linear in the seeds, so its Jacobian by them is Jᵀ whatever their values.
        """
        seeds = [variable(simplest(np.ones(y.shape, float_type(y)))) for y in self.outputs]
        pulled = LinearMap(self.inputs, self.outputs, create_graph=True).pull(seeds)
        return LinearMap(seeds, pulled, self.create_graph)

    def blocks(self) -> list[list[Any]]:
        """J itself: `blocks[i][j]` has the axes of output i and then those of input j."""
        columns, rows = sum([x.size for x in self.inputs]), sum([y.size for y in self.outputs])
        if columns + _COST_OF_TRANSPOSING >= rows:
            return self._blocks_by_rows()
        try:
            flipped = self.transposed()._blocks_by_rows()
        except GraphCutError:  # A user's rule works on arrays alone, which allows reverse mode.
            return self._blocks_by_rows()
        return [
            [_flip(row[i], x) for x, row in zip(self.inputs, flipped, strict=True)]
            for i in range(len(self.outputs))
        ]

    def _blocks_by_rows(self) -> list[list[Any]]:
        return [self._blocks_of(y) for y in self.outputs]

    def _blocks_of(self, y: Tensor) -> list[Any]:
        alone = LinearMap(self.inputs, [y], self.create_graph)
        if not y.ndim:
            return alone.pull([seed_for(y, None, self.create_graph)])
        targets: list[Any] = [x._node for x in self.inputs]
        stacks = None
        # Interceptors are promised ordinary passes.
        if targets and y._node and not (self.create_graph or MODE.get().interceptors):
            with eagerly():
                stacks = jacobian_rows(y._node, targets)
        if stacks is None:
            rows = [alone.pull([self._unit(y, k)]) for k in range(y.size)]
            stacks = [self._stack([row[j] for row in rows], x) for j, x in enumerate(self.inputs)]
        return [s.reshape(y.shape + x.shape) for s, x in zip(stacks, self.inputs, strict=True)]

    def _unit(self, y: Tensor, position: int) -> Any:
        seed = np.zeros(y.shape, y.dtype)
        seed.flat[position] = 1
        return self._constant(seed)

    def _stack(self, rows: list[Any], x: Tensor) -> Any:
        if self.create_graph and rows:
            return np.stack(rows)
        return self._constant(np.array(rows, x.dtype))

    def _constant(self, array: np.ndarray) -> Any:
        return wrap(simplest(array)) if self.create_graph else simplest(array)


_COST_OF_TRANSPOSING = 3  # A recorded backward pass takes about as long as this many plain ones.


def float_type(x: Any) -> np.dtype:
    """The dtype that derivatives by `x`, or of `x`, have."""
    return x.dtype if x.dtype.kind == "f" else np.dtype(np.float64)


def _flip(block: Any, x: Tensor) -> Any:
    """Move the axes of the input `x` from the front to the back."""
    block = block.transpose((*range(x.ndim, block.ndim), *range(x.ndim)))
    return conform(block, block.shape, x.dtype)
