"""Adding up the shares of gradient that reach each node."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from autograd_nn.core.arrays import ShapeDtype
from autograd_nn.core.node import SEVERAL, Node
from autograd_nn.core.primitives import (
    HALF,
    SparseGradient,
    astype,
    real,
    reshape,
    scatter_add,
    sum_,
    widened,
)
from autograd_nn.protocols import Array


def unbroadcast(share: Array | SparseGradient, like: ShapeDtype | Array) -> Array:
    """Undo the broadcasting and the cast that an input went through, and spell out any zeros."""
    shape = like.shape
    dense: Array = share.spelled_out(shape) if isinstance(share, SparseGradient) else share
    if dense.shape != shape and not shape:
        dense = sum_(dense, axis=None, keepdims=False)
    elif dense.shape != shape:
        added = dense.ndim - len(shape)
        stretched = [i for i, n in enumerate(shape, added) if n != dense.shape[i]]
        dense = sum_(dense, axis=(*range(added), *stretched), keepdims=False)
        if stretched:
            dense = reshape(dense, shape=shape)
    if dense.dtype == like.dtype:
        return dense
    # A real input cannot move along the imaginary axis.
    is_narrowed = dense.dtype.kind == "c" and like.dtype.kind != "c"
    return astype(real(dense) if is_narrowed else dense, dtype=like.dtype)


class Totals:
    """A running sum for each node. Sparse shares wait, so that many are scattered at once."""

    def __init__(self, seeds: Iterable[tuple[Node, Array]] = ()) -> None:
        self._dense: dict[Node, Array] = {}
        self._sparse: dict[Node, list[SparseGradient]] = {}
        self._waiting: dict[Node, int] = {}  # the number of elements in a node's sparse shares
        for node, seed in seeds:
            self.add(node, seed)

    def add(self, node: Node, share: Any) -> Any:
        """Returns the share as it was added: sparse, or in the node's shape and dtype."""
        if type(share) is SparseGradient:
            self._sparse.setdefault(node, []).append(share)
            waiting = self._waiting[node] = self._waiting.get(node, 0) + share.values.size
            # Waiting longer would only hold memory.
            if waiting > 4096 and waiting > 4 * node.size and node.dtype is not SEVERAL:
                self.add(node, self._scattered(node))
            return share
        if share.shape != node.shape or share.dtype is not node.dtype:
            share = unbroadcast(share, node)
        dense = self._dense
        if node not in dense:
            dense[node] = share
        else:
            dense[node] = (
                widened(dense.pop(node)) if node.dtype is HALF else dense.pop(node)
            ) + share
        return share

    def pop(self, node: Node) -> Any:
        """The node's total, or None if it got no share. Several outputs have a tuple of those."""
        if node in self._sparse:
            if node.dtype is SEVERAL:
                return self._by_output(node)
            self.add(node, self._scattered(node))
        total = self._dense.pop(node, None)
        return total if total is None or total.dtype is node.dtype else unbroadcast(total, node)

    def _scattered(self, node: Node) -> Array:
        values, indices = zip(*self._sparse.pop(node), strict=True)
        del self._waiting[node]
        return scatter_add(*values, indices=list(indices), shape=node.shape)

    def _by_output(self, node: Node) -> tuple[Array | None, ...]:
        totals: dict[Any, Array] = {}
        for values, i in self._sparse.pop(node):
            totals[i] = totals[i] + values if i in totals else values
        return tuple(map(totals.get, range(node.size)))
