"""Many rows of a Jacobian from one backward pass, whose gradients have an extra first axis.

On small arrays a pass costs little but Python's overhead, which the rows then share. Elementwise
rules broadcast over the new axis by themselves, a few others are told of it here, and any other
rule runs once for each row.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd_nn.core.backward import Route, route_to
from autograd_nn.core.dispatch import NUMPY
from autograd_nn.core.node import Node
from autograd_nn.core.op import BUILTIN_OPS
from autograd_nn.core.primitives import Piece
from autograd_nn.core.switch import isolated
from autograd_nn.core.totals import Totals, conform, spelled_out

_MAX_ELEMENTS = 1 << 16  # in a stacked gradient; beyond it, stacking saves nothing
Parents = Sequence[Node | None]


@isolated
def jacobian_rows(root: Node, targets: Sequence[Node]) -> list[np.ndarray] | None:
    """For each target, the gradients of all of `root`'s elements: shape `(root.size, *shape)`.

    Gives None where one pass for each row is the better way: if the arrays are large, or if a NaN
    arises, which tracking the unused elements may prevent.
    """
    route = route_to(set(targets), [root])
    route |= {target: () for target in targets if target not in route}  # These get zeros.
    height = _MAX_ELEMENTS // max([1, *[node.size for node in route]])
    if root not in route or min(height, root.size) < 2 or any(node.released for node in route):
        return None

    chunks = []
    with np.errstate(all="ignore"):
        for start in range(0, root.size, height):
            seeds = np.eye(min(height, root.size - start), root.size, start, root.dtype)
            chunks.append(_sweep(route, root, seeds.reshape(-1, *root.shape), targets))
    rows = [np.concatenate(parts) for parts in zip(*chunks, strict=True)]
    return None if any(np.isnan(part).any() for part in rows) else rows


def _sweep(route: Route, root: Node, seeds: Any, targets: Sequence[Node]) -> list[Any]:
    stacked = {node: Node((len(seeds), *node.shape), node.dtype) for node in route}
    totals = Totals()
    totals.add(stacked[root], seeds)
    for node, parents in route.items():
        if not parents:
            continue
        shares = _RULES.get(node.op, _row_by_row)(node, totals.pop(stacked[node]), parents)
        for parent, share in zip(parents, shares, strict=True):
            if parent is not None:
                place = stacked[parent]
                if type(share) is not Piece and (
                    share.shape != place.shape or share.dtype is not place.dtype
                ):
                    share = _conform_rows(share, parent.shape, parent.dtype)
                totals.add(place, share)
    places = [stacked[target] for target in targets]
    return [np.zeros(p.shape, p.dtype) if (g := totals.pop(p)) is None else g for p in places]


def _conform_rows(share: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    padded = (len(share), *[1] * (share.ndim - 1 - len(shape)), *shape)
    return conform(share, padded, dtype).reshape(len(share), *shape)


def _row_by_row(node: Node, g: Any, parents: Parents) -> list[Any]:
    rows = [node.shares(row, parents) for row in g]
    return [p and np.array([spelled_out(row[i], p) for row in rows]) for i, p in enumerate(parents)]


def _in_every_row(index: Any) -> tuple[Any, ...] | None:
    """None for an index of several parts with an array among them, which may reorder the axes."""
    if type(index) is not tuple:
        return (slice(None), index)
    is_basic = all(part is None or part is ... or type(part) in (int, slice) for part in index)
    return (slice(None), *index) if is_basic else None


def _getitem(node: Node, g: Any, parents: Parents) -> list[Any]:
    index = _in_every_row(node.settings["index"])
    return [Piece(g, index)] if index else _row_by_row(node, g, parents)


def _scatter_add(node: Node, g: Any, parents: Parents) -> list[Any]:
    indices = [_in_every_row(index) for index in node.settings["indices"]]
    return [g[index] for index in indices] if all(indices) else _row_by_row(node, g, parents)


def _sum(node: Node, g: Any, parents: Parents) -> list[Any]:
    shape, axis = node.inputs[0].shape, node.settings["axis"]
    kept = [1 if axis is None or i in axis else n for i, n in enumerate(shape)]
    share = np.empty((len(g), *shape), g.dtype)
    share[...] = g.reshape(len(g), *kept)
    return [share]


def _reshape(node: Node, g: Any, parents: Parents) -> list[Any]:
    return [g.reshape(len(g), *node.inputs[0].shape)]


def _transpose(node: Node, g: Any, parents: Parents) -> list[Any]:
    axes = node.settings["axes"]
    return [g.transpose(0, *[1 + axes.index(i) for i in range(len(axes))])]


def _matmul(node: Node, g: Any, parents: Parents) -> list[Any]:
    a, b = node.inputs
    if a.ndim > 2 or b.ndim > 2:
        return _row_by_row(node, g, parents)
    left = parents[0] and (g[..., None] * b if b.ndim == 1 else g @ b.T)
    if a.ndim == 1:
        return [left, parents[1] and (g[:, None] * (a if b.ndim == 1 else a[:, None]))]
    return [left, parents[1] and (g @ a if b.ndim == 1 else a.T @ g)]


_RULES: dict[Any, Callable[..., list[Any]]] = {
    **{op: Node.shares for f, op in NUMPY.items() if isinstance(f, np.ufunc) and not f.signature},
    **{BUILTIN_OPS[name]: Node.shares for name in ("astype", "broadcast_to", "where")},
    **{BUILTIN_OPS[name]: Node.shares for name in ("sigmoid", "softplus")},
    BUILTIN_OPS["getitem"]: _getitem,
    BUILTIN_OPS["scatter_add"]: _scatter_add,
    BUILTIN_OPS["sum"]: _sum,
    BUILTIN_OPS["reshape"]: _reshape,
    BUILTIN_OPS["transpose"]: _transpose,
    BUILTIN_OPS["matmul"]: _matmul,
}
