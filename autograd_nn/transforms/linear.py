"""The derivative of a recorded computation: a linear map, which can be applied either way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_nn.core import GraphCutError, Tensor, all_values, enable_grad, wrap
from autograd_nn.core.arrays import ShapeDtype, is_complex, simplest
from autograd_nn.core.backward import Shares, differentiate, has_builtin_rules, route_to
from autograd_nn.core.hooks import has_hooks
from autograd_nn.core.mode import MODE, intercept
from autograd_nn.core.node import Node
from autograd_nn.core.primitives import conj
from autograd_nn.core.tensor import saved_as_tensors, seed_for
from autograd_nn.core.totals import unbroadcast
from autograd_nn.ops.complex_parts import from_parts
from autograd_nn.protocols import Array
from autograd_nn.transforms.batched import Batch, Batched, NeedsOneItem
from autograd_nn.transforms.variables import variable

Ends = tuple[Sequence[Tensor], Sequence[Tensor]]  # the inputs and the outputs of a linear map

_COST_OF_TRANSPOSING = 3  # A recorded backward pass takes about as long as this many plain ones.
_FEW_ROWS = 3  # A pass for many rows takes about as long as this many for one.
_LARGEST_CHUNK = 1 << 18  # elements in any gradient of a pass that takes many rows at once


class LinearMap:
    """The Jacobian J of `outputs` by `inputs`.

    Vectors are lists with an entry for each input or output. An entry is a Tensor under
    `create_graph` and otherwise an array that must not be written. Under `compile` the blocks are
    Tensors, so that they can be put together without their values.
    """

    def __init__(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], create_graph: bool
    ) -> None:
        self.inputs, self.outputs, self.create_graph = inputs, outputs, create_graph
        self._targets: list[Any] = [x.node for x in inputs]
        self._roots = [y.node for y in outputs]
        self._wanted = set(self._targets)
        self._route = route_to(self._wanted, list(filter(None, self._roots)))

    def pull(
        self, seeds: Sequence[Array], shares_of: Shares = Node.shares, with_hooks: bool = True
    ) -> list[Any]:
        """`seeds @ J`, from one backward pass."""
        seeded = [(root, seed) for root, seed in zip(self._roots, seeds, strict=True) if root]
        as_tensors = saved_as_tensors if self.create_graph else None
        grads = differentiate(
            self._route, seeded, self._wanted, as_tensors, (), (), shares_of, with_hooks
        )
        return [
            grads[node] if node in grads else self._constant(np.zeros(node.shape, node.dtype))
            for node in self._targets
        ]

    def blocks(self) -> list[list[Any]]:
        """J itself: `blocks[i][j]` has the axes of output i and then those of input j."""
        if any(map(is_complex, self.outputs)):
            return self._blocks_by_parts()
        if any(map(is_complex, self.inputs)):  # One pass gives the slopes along both their axes.
            return self._blocks_by_rows()
        columns, rows = sum([x.size for x in self.inputs]), sum([y.size for y in self.outputs])
        # Forward mode would pass hooks by, and a result must not depend on the mode.
        if columns + _COST_OF_TRANSPOSING >= rows or has_hooks(self._route):
            return self._blocks_by_rows()
        try:
            flipped = LinearMap(
                *transposed(self.inputs, self.outputs), self.create_graph
            )._blocks_by_rows()
        except GraphCutError:  # A user's rule works on arrays alone, which allows reverse mode.
            return self._blocks_by_rows()
        return [
            [_flip(row[i], x) for x, row in zip(self.inputs, flipped, strict=True)]
            for i in range(len(self.outputs))
        ]

    def _blocks_by_parts(self) -> list[list[Any]]:
        with enable_grad():
            parts = [x for y in self.outputs for x in ((y.real, y.imag) if is_complex(y) else [y])]
        rows = iter(LinearMap(self.inputs, parts, self.create_graph).blocks())
        return [
            list(map(of_complex_output, next(rows), next(rows))) if is_complex(y) else next(rows)
            for y in self.outputs
        ]

    def _blocks_by_rows(self) -> list[list[Any]]:
        if len(self.outputs) == 1:
            return [self._rows(self.outputs[0])]
        return [LinearMap(self.inputs, [y], self.create_graph)._rows(y) for y in self.outputs]

    def _rows(self, y: Tensor) -> list[Array]:
        """The blocks of the only output."""
        if not y.ndim:
            return list(map(_for_ops, self.pull([seed_for(y, None, self.create_graph)])))
        if not (y.size and y.node):
            return [self._constant(np.zeros(y.shape + x.shape, x.dtype)) for x in self.inputs]
        shapes = {y.shape, *[node.shape for node in self._route]}
        height = max(1, _LARGEST_CHUNK // max(map(math.prod, shapes)))
        chunks = []
        for start in range(0, y.size, height):
            seeds = np.eye(min(height, y.size - start), y.size, start, y.dtype)
            chunks.append(self._pull_each(seeds.reshape(-1, *y.shape)))
        columns = [np.concatenate(x) if x[1:] else x[0] for x in zip(*chunks, strict=True)]
        return [c.reshape(y.shape + x.shape) for c, x in zip(columns, self.inputs, strict=True)]

    def _pull_each(self, seeds: np.ndarray) -> list[Array]:
        """`vmap` of `pull`. The pass changes nothing, so there is no state to keep."""
        is_watched = any(x.reads_values for x in MODE.get().interceptors) or has_hooks(self._route)
        if len(seeds) > _FEW_ROWS and not is_watched:
            batch = Batch(len(seeds))
            batch.reads_values = not has_builtin_rules(self._route)
            try:
                with intercept(batch):
                    grads = self.pull([self._constant(Batched(batch, seeds))], batch.shares)
                    grads = list(map(_for_ops, grads))
                return list(map(batch.stacked, grads))
            except NeedsOneItem as need:
                if need.batch is not batch:
                    raise
        rows = [map(_for_ops, self.pull([self._constant(seed)])) for seed in seeds]
        return [np.stack(column) for column in zip(*rows, strict=True)]

    def _constant(self, array: Array) -> Array:
        return wrap(simplest(array)) if self.create_graph else simplest(array)


def transposed(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Ends:
    """The ends of the map whose `pull(tangents)` is `J @ tangents`. This is forward mode.

    `seeds @ J` is linear in the seeds, so its Jacobian by them is Jᵀ whatever their values.
    A hook need not be linear, and has no use for the gradients of made-up seeds.
    """
    seeds = [variable(simplest(np.ones(y.shape, float_type(y)))) for y in outputs]
    return seeds, LinearMap(inputs, outputs, create_graph=True).pull(seeds, with_hooks=False)


def float_type(x: Array) -> np.dtype:
    """The dtype that derivatives by `x`, or of `x`, have."""
    return x.dtype if x.dtype.kind in "fc" else np.dtype(np.float64)


def of_complex_output(of_real: Array, of_imag: Array, tolerance: float = 0) -> Array:
    """∂f/∂x for a real x, or f′(z), from the gradients of the real and the imaginary part of f."""
    if not is_complex(of_real):
        return from_parts(of_real, of_imag)
    by_z, by_conjugate = conj(of_real + of_imag * -1j) / 2, (of_real + of_imag * 1j) / 2
    tolerance = tolerance or np.finfo(by_z.dtype).eps ** 0.6
    if (abs(all_values(by_conjugate)) > tolerance * abs(all_values(by_z)).max(initial=0)).any():
        raise TypeError(
            "This complex function of complex numbers is not holomorphic, so no complex matrix "
            "holds its derivative. Pass the real and the imaginary part as two arguments, or use "
            "ag.jvp, ag.vjp or ag.hvp."
        )
    return by_z


def _for_ops(x: Array) -> Array:
    """An op on a bare pending array would compute it."""
    return wrap(x) if MODE.get().backend and not isinstance(x, Tensor) else x


def _flip(block: Array, x: Tensor) -> Array:
    """Move the axes of the input `x` from the front to the back."""
    block = block.transpose((*range(x.ndim, block.ndim), *range(x.ndim)))
    return unbroadcast(block, ShapeDtype(block.shape, x.dtype))
