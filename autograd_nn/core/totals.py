"""Adding up the shares of gradient that reach each node."""

from __future__ import annotations

from typing import Any

from autograd_nn.core.node import Node
from autograd_nn.core.primitives import Piece, astype, reshape, scatter_add, sum_, widened


def conform(share: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    """Undo the broadcasting and the cast that an input of this shape and dtype went through."""
    if share.shape != shape and not shape:
        share = sum_(share, axis=None, keepdims=False)
    elif share.shape != shape:
        added = share.ndim - len(shape)
        stretched = [i for i, n in enumerate(shape, added) if n != share.shape[i]]
        share = sum_(share, axis=(*range(added), *stretched), keepdims=False)
        if stretched:
            share = reshape(share, shape=shape)
    return share if share.dtype == dtype else astype(share, dtype=dtype)


def spelled_out(share: Any, node: Node) -> Any:
    """One share, be it a Piece, as an array of the node's shape and dtype."""
    if type(share) is Piece:
        share = scatter_add(share.values, indices=[share.at], shape=node.shape)
    return conform(share, node.shape, node.dtype)


class Totals:
    """A running sum for each node. Pieces wait, so that many are scattered into one array.

    The sum of a float16 node is kept in float32 until it is taken.
    """

    __slots__ = ("dense", "pieces", "waiting")

    def __init__(self) -> None:
        self.dense: dict[Node, Any] = {}
        self.pieces: dict[Node, list[Piece]] = {}
        self.waiting: dict[Node, int] = {}  # the number of elements in a node's pieces

    def add(self, node: Node, share: Any) -> None:
        if type(share) is Piece:
            self.pieces.setdefault(node, []).append(share)
            self.waiting[node] = self.waiting.get(node, 0) + share.values.size
            # Waiting longer would only hold memory.
            if self.waiting[node] > 4096 and self.waiting[node] > 4 * node.size:
                self._scatter(node)
        elif node in self.dense:
            self.dense[node] = widened(self.dense.pop(node)) + share
        else:
            self.dense[node] = share

    def pop(self, node: Node) -> Any:
        if node in self.pieces:
            self._scatter(node)
        total = self.dense.pop(node, None)
        is_widened = total is not None and total.dtype != node.dtype and total.dtype.kind == "f"
        return conform(total, node.shape, node.dtype) if is_widened else total

    def _scatter(self, node: Node) -> None:
        values, indices = zip(*self.pieces.pop(node), strict=True)
        del self.waiting[node]
        self.add(node, scatter_add(*values, indices=list(indices), shape=node.shape))
