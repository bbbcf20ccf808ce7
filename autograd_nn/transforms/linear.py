"""The derivative of a recorded computation: a linear map, which can be applied either way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_nn.core import GraphCutError, Tensor, wrap
from autograd_nn.core.arrays import ShapeDtype, simplest
from autograd_nn.core.backward import Shares, route_to
from autograd_nn.core.mode import MODE, intercept
from autograd_nn.core.node import Node
from autograd_nn.core.tensor import backpropagate, seed_for
from autograd_nn.core.totals import unbroadcast
from autograd_nn.protocols import Array
from autograd_nn.transforms.batched import Batch, Batched, NeedsOneItem
from autograd_nn.transforms.variables import variable

_COST_OF_TRANSPOSING = 3  # A recorded backward pass takes about as long as this many plain ones.
_FEW_ROWS = 3  # A pass for many rows takes about as long as this many for one.
_LARGEST_CHUNK = 1 << 18  # elements in any gradient of a pass that takes many rows at once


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

    def pull(self, seeds: Sequence[Array | None], shares_of: Shares = Node.shares) -> list[Any]:
        """`seeds @ J`, from one backward pass."""
        seeded = [
            (y.node, seed)
            for y, seed in zip(self.outputs, seeds, strict=True)
            if y.node is not None and seed is not None
        ]
        targets: list[Any] = [x.node for x in self.inputs]
        grads = backpropagate(seeded, targets, self.create_graph, None, shares_of)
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

    def _blocks_of(self, y: Tensor) -> list[Array]:
        alone = LinearMap(self.inputs, [y], self.create_graph)
        if not y.ndim:
            return alone.pull([seed_for(y, None, self.create_graph)])
        if not (y.size and y.node):
            return [self._constant(np.zeros(y.shape + x.shape, x.dtype)) for x in self.inputs]
        route = route_to({x.node for x in self.inputs if x.node}, [y.node])
        height = max(1, _LARGEST_CHUNK // max([y.size, *[node.size for node in route]]))
        chunks = []
        for start in range(0, y.size, height):
            seeds = np.eye(min(height, y.size - start), y.size, start, y.dtype)
            chunks.append(alone._pull_each(seeds.reshape(-1, *y.shape)))
        columns = [np.concatenate(x) if x[1:] else x[0] for x in zip(*chunks, strict=True)]
        return [c.reshape(y.shape + x.shape) for c, x in zip(columns, self.inputs, strict=True)]

    def _pull_each(self, seeds: np.ndarray) -> list[Array]:
        """`vmap` of `pull`, for one output. The pass changes nothing, so no state is kept."""
        batch = Batch(len(seeds))
        batch.reads_values = True  # The pass cannot wait, so neither should anything in it.
        if len(seeds) > _FEW_ROWS and not any(x.reads_values for x in MODE.get().interceptors):
            try:
                with intercept(batch):
                    return list(
                        map(
                            batch.stacked,
                            self.pull([self._constant(Batched(batch, seeds))], batch.shares),
                        )
                    )
            except NeedsOneItem as need:
                if need.batch is not batch:
                    raise
        rows = [self.pull([self._constant(seed)]) for seed in seeds]
        return [np.stack(column) for column in zip(*rows, strict=True)]

    def _constant(self, array: Array) -> Array:
        return wrap(simplest(array)) if self.create_graph else simplest(array)


def float_type(x: Array) -> np.dtype:
    """The dtype that derivatives by `x`, or of `x`, have."""
    return x.dtype if x.dtype.kind == "f" else np.dtype(np.float64)


def _flip(block: Array, x: Tensor) -> Array:
    """Move the axes of the input `x` from the front to the back."""
    block = block.transpose((*range(x.ndim, block.ndim), *range(x.ndim)))
    return unbroadcast(block, ShapeDtype(block.shape, x.dtype))
