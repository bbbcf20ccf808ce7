"""Deciding which of a plan's symbols are computed in one pass over memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autograd_nn.kernels import direct_convolution, pooling, products
from autograd_nn.kernels.fusing.symbols import Symbol

_MOST_MEMBERS = 40  # of one loop. Beyond it registers run out, and compiling takes long.
_SMALL = 4096  # elements. Unrelated work on so few shares a loop, to save calls.
_ENDS_IN_RELU = (products.emit_matmul, direct_convolution.convolve)
_ENDS_IN_GATE = (products.emit_matmul, direct_convolution.input_gradient)

Users = dict[Symbol, list[Symbol | None]]  # None stands for the plan's own need of a symbol


def users_of(needed: Sequence[Symbol]) -> Users:
    """For each symbol that the needed ones depend on, in the order of making, who uses it."""
    users: Users = defaultdict(list)
    for symbol in needed:
        users[symbol].append(None)
    for symbol in reversed(needed[0].graph.symbols if needed else []):
        if symbol in users:
            for source in dict.fromkeys(symbol.inputs):
                users[source].append(symbol)
    return {symbol: users[symbol] for symbol in sorted(users, key=lambda symbol: symbol.number)}


def absorb_into_kernels(users: Users) -> None:
    """Let products and convolutions add the bias and apply ReLU, its gradient or pooling.

    An elementwise symbol turns into the kernel, so its own users need no change.
    """

    def only_for(symbol: Symbol, source: Symbol, emitters: Sequence[Any]) -> bool:
        is_kernel = source.kind == "emit" and source.detail[0] in emitters
        alike = (source.shape, source.dtype) == (symbol.shape, symbol.dtype)
        return is_kernel and alike and len(users[source]) == 1

    def become(symbol: Symbol, source: Symbol, inputs: list[Any], **settings: Any) -> None:
        symbol.kind, symbol.inputs = "emit", [*source.inputs, *inputs]
        symbol.detail = (source.detail[0], source.detail[1] | settings)
        symbol.label = ", ".join(dict.fromkeys([source.label, symbol.label]))

    for symbol in users:
        function, inputs = symbol.detail[0] if symbol.kind == "map" else None, symbol.inputs
        if function is np.add and only_for(symbol, inputs[0], [products.emit_matmul]):
            bias = inputs[1]
            is_row = bias.shape == symbol.shape[1:] and bias.dtype == symbol.dtype
            if is_row and len(inputs[0].inputs) == 2 and not inputs[0].detail[1]:
                become(symbol, inputs[0], [bias])
        elif function is np.maximum and _is_zero(inputs[1]):
            if only_for(symbol, inputs[0], _ENDS_IN_RELU) and "gated" not in inputs[0].detail[1]:
                become(symbol, inputs[0], [], relu=True)
        elif symbol.kind == "emit" and symbol.detail[0] is pooling.emit_max_pool:
            _pool_with_convolution(symbol, users)
        elif function is np.where and (gate := _gate_of(symbol)) is not None:
            source = inputs[2]
            if only_for(symbol, source, _ENDS_IN_GATE) and "gated" not in source.detail[1]:
                become(symbol, source, [gate], gated=True)
            elif only_for(symbol, source, [pooling.emit_max_unpool]) and source.inputs[1] is gate:
                become(symbol, source, [], relu=True)


def _pool_with_convolution(symbol: Symbol, users: Users) -> None:
    (source,) = symbol.inputs
    if source.kind == "emit" and source.detail[0] is direct_convolution.convolve:
        emit, settings = source.detail
        if "pool" not in settings:
            keep = len(users[source]) > 1
            source.detail = (emit, settings | {"pool": symbol.detail[1]["window"], "keep": keep})
            source.label += f", {symbol.label}"
            symbol.kind, symbol.detail = "output", 1


def _is_zero(symbol: Symbol) -> bool:
    return symbol.kind == "constant" and not symbol.ndim and symbol.detail == 0


def _gate_of(symbol: Symbol) -> Symbol | None:
    """The `gate` of where(gate <= 0, 0, g)."""
    test = symbol.inputs[0]
    if test.kind != "map" or test.detail[0] is not np.less_equal or not _is_zero(symbol.inputs[1]):
        return None
    gate = test.inputs[0]
    alike = (gate.shape, gate.dtype) == (symbol.shape, symbol.dtype)
    return gate if alike and _is_zero(test.inputs[1]) else None


@dataclass(eq=False)
class Group:
    """One loop over elements, or else a single symbol."""

    members: list[Symbol]
    space: tuple[Any, ...] | None  # the loop's shape and dtype
    axes: tuple[int, ...] | None = None  # that its reductions take away
    reads: set[Symbol] = field(default_factory=set)


def _space(symbol: Symbol) -> tuple[Any, ...] | None:
    if symbol.kind == "map":
        return symbol.shape, symbol.detail[1]
    return (symbol.inputs[0].shape, symbol.dtype) if symbol.kind == "reduce" else None


def group_symbols(users: Users) -> list[Group]:
    """Groups in an order in which they can run."""
    # A symbol with one user is computed as late as it can be, in that user's loop.
    trees: dict[Symbol, list[Symbol]] = {}
    for symbol in users:
        tree = [symbol]
        for source in dict.fromkeys(symbol.inputs):
            inlines = source.kind == "map" and len(users[source]) == 1
            alike = inlines and _space(source) == _space(symbol)
            if alike and len(tree) + len(trees[source]) <= _MOST_MEMBERS:
                tree += trees.pop(source)
        trees[symbol] = tree

    groups: list[Group] = []
    place: dict[Symbol, int] = {}  # of the group that computes a symbol, or its base if a view
    for root, tree in trees.items():
        reads = {source for member in tree for source in member.inputs} - set(tree)
        axes = root.detail[1] if root.kind == "reduce" else None
        # Only an elementwise value can be used in the very loop that computes it.
        earliest = max((place[x] + (x.kind != "map") for x in reads), default=0)
        if root.kind in ("array", "number", "constant", "view"):
            place[root] = max((place[source] for source in reads), default=-1)
            continue
        space = _space(root)
        for index in range(len(groups) - 1, max(earliest, len(groups) - 64, 0) - 1, -1):
            if space and _can_join(groups[index], space, axes, tree, reads):
                break
        else:
            index = len(groups)
            groups.append(Group([], space))
        group = groups[index]
        group.members += sorted(tree, key=lambda member: member.number)
        group.reads |= reads
        group.axes = group.axes or axes
        place.update(dict.fromkeys(tree, index))
    return groups


def _can_join(group: Group, space: Any, axes: Any, tree: list[Symbol], reads: set[Symbol]) -> bool:
    if group.space != space or (axes and group.axes and axes != group.axes):
        return False
    if len(group.members) + len(tree) > _MOST_MEMBERS:
        return False
    shared = reads & (group.reads | set(group.members))
    return any(symbol.shape == space[0] for symbol in shared) or np.prod(space[0]) <= _SMALL
