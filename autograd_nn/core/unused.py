"""Elements that the result never used contribute zero, even where their derivative is inf or NaN.

In `where(x > 0, sqrt(x), 0)` a negative x gets the gradient 0 from `where`, and `sqrt` would turn
that into 0 * NaN. So a mask of the used elements travels beside each gradient. Masks come from
selection and from the zeros of a constant seed, never from a computed zero: that one may stand
for a tiny number, which an infinite factor would have made large.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_nn.core.node import Node
from autograd_nn.core.primitives import Piece, where
from autograd_nn.core.tensor import value_of
from autograd_nn.core.totals import Totals, conform


class UsedElements:
    """The masks of one backward pass. A mask of None means that every element is used."""

    def __init__(self, seeds: Sequence[tuple[Node, Any]]) -> None:
        self._masks = Totals()  # The sum of booleans is their OR.
        self._wholly_used: set[Node | None] = set()
        for node, seed in seeds:
            mask = None if getattr(seed, "requires_grad", False) else value_of(seed) != 0
            self._send(node, None if mask is None or (not mask.ndim and mask) else mask)

    def shares(
        self, node: Node, g: Any, parents: Sequence[Node | None], values: list[Any] | None
    ) -> list[Any]:
        """`node.shares`, with zeros for the unused elements. The parents are sent their masks."""
        if node.op is None or not parents:
            return []
        flow = node.op.flow
        mask = self._pop(node)
        masks: list[Any] | None = None
        if mask is not None and node.op.reach and mask.any():
            masks = node.op.reach(mask, *node.inputs, **node.settings)
            masks = [_fitted(m, x.shape) for m, x in zip(masks, node.inputs, strict=True)]
            values = _without_unused(values or [node.out, *node.inputs], masks)
        shares = node.shares(g, parents, values)

        # Indexing a leaf gives a Piece, which has no unused elements, and the mask ends there.
        ends_here = type(shares[0]) is Piece and not node.parents[0].parents  # type: ignore[union-attr]
        if ends_here or (mask is None and flow != "selecting"):
            self._wholly_used.update(parents)
            return shares

        if flow == "elementwise":
            masks = [mask] * len(parents)
        elif flow == "mixing":
            masks = masks or [None if mask.any() else np.False_] * len(parents)
        else:
            # Such a rule only moves its gradient about, so it moves the mask the same way.
            ones = np.ones(node.shape, np.float32) if mask is None else mask.astype(np.float32)
            masks = node.shares(ones, parents)

        for i, parent in enumerate(parents):
            if parent is None:
                continue
            mask = masks[i]
            if type(mask) is Piece:
                mask = Piece(mask.values != 0, mask.at)
            elif mask is not None:
                mask = np.broadcast_to(mask != 0, shares[i].shape)
                if mask.all():
                    mask = None
                elif flow != "routing":
                    shares[i] = where(mask, shares[i], 0)
            self._send(parent, mask)
        return shares

    def _send(self, node: Node, mask: Any) -> None:
        if mask is None:
            self._wholly_used.add(node)
        elif node.op is not None and node not in self._wholly_used:
            self._masks.add(node, mask if type(mask) is Piece else conform(mask, node.shape, bool))

    def _pop(self, node: Node) -> Any:
        if node in self._wholly_used:
            self._masks.dense.pop(node, None)
            return None
        mask = self._masks.pop(node)
        return None if mask.all() else mask


def _without_unused(values: list[Any], masks: list[Any]) -> list[Any]:
    """The output and the inputs, but no inf or NaN that is unused: a rule would spread it."""
    out, *inputs = values
    for i, (x, mask) in enumerate(zip(inputs, masks, strict=True)):
        if type(x) is not Node and not mask.all() and not np.isfinite(value_of(x)).all():
            inputs[i] = where(mask, x, 0)
    return [out, *inputs]


def _fitted(mask: Any, shape: tuple[int, ...]) -> Any:
    """The mask of an input of `shape`, which the op may have broadcast."""
    return conform(np.broadcast_to(mask, np.broadcast_shapes(mask.shape, shape)), shape, bool)
