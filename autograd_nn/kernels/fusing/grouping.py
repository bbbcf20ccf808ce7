"""Deciding which of a plan's symbols are computed in one pass over memory."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from autograd_nn.kernels import direct_convolution, pooling, products
from autograd_nn.kernels.fusing.steps import (
    Argument,
    Constant,
    Emit,
    Map,
    Number,
    Output,
    Reduce,
    ViewOf,
)
from autograd_nn.kernels.fusing.symbols import Symbol
from autograd_nn.kernels.sizes import HUGE_ARRAY

_MOST_MEMBERS = 40  # of one loop. Beyond it registers run out, and compiling takes long.
_MOST_REPEATED = 5  # cheap steps in a row that each loop takes again, where storing them costs more
_CHEAP = (np.add, np.subtract, np.multiply)
_SMALL = 4096  # elements. Unrelated work on so few shares a loop, to save calls.
_ENDS_IN_RELU = (products.emit_matmul, direct_convolution.convolve)
_ENDS_IN_GATE = (products.emit_matmul, direct_convolution.input_gradient)

Space = tuple[tuple[int, ...], np.dtype]  # a loop's shape and dtype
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

    def kernel_for(symbol: Symbol, source: Symbol, *emitters: object) -> Emit | None:
        """The source's step, if it is one of these kernels, and nothing else needs its result."""
        step, alike = source.step, (source.shape, source.dtype) == (symbol.shape, symbol.dtype)
        is_free = alike and len(users[source]) == 1
        return step if type(step) is Emit and step.emitter in emitters and is_free else None

    def become(symbol: Symbol, source: Symbol, step: Emit, *inputs: Symbol) -> None:
        symbol.step, symbol.inputs = step, [*source.inputs, *inputs]
        symbol.label = ", ".join(dict.fromkeys([source.label, symbol.label]))

    for symbol in users:
        match symbol.step, symbol.inputs:
            case Map(np.add), [source, bias]:
                step = kernel_for(symbol, source, products.emit_matmul)
                is_row = bias.shape == symbol.shape[1:] and bias.dtype == symbol.dtype
                if step and is_row and len(source.inputs) == 2 and not step.settings:
                    become(symbol, source, step, bias)
            case Map(np.maximum), [source, floor] if floor.literal == 0:
                if (step := kernel_for(symbol, source, *_ENDS_IN_RELU)) and not step.gated:
                    become(symbol, source, _with(step, relu=True))
            case Emit(pooling.emit_max_pool, settings), [source]:
                _pool_with_convolution(symbol, source, settings["window"], len(users[source]) > 1)
            case Map(np.where), [_, _, source] if (gate := _gate_of(symbol)) is not None:
                if (step := kernel_for(symbol, source, *_ENDS_IN_GATE)) and not step.gated:
                    become(symbol, source, step._replace(gated=True), gate)
                elif (
                    step := kernel_for(symbol, source, pooling.emit_max_unpool)
                ) and source.inputs[1] is gate:
                    become(symbol, source, _with(step, relu=True))


def _with(step: Emit, **settings: object) -> Emit:
    return step._replace(settings=step.settings | settings)


def _pool_with_convolution(symbol: Symbol, source: Symbol, window: object, keep: bool) -> None:
    match source.step:
        case Emit(direct_convolution.convolve, settings) as step if "pool" not in settings:
            source.step = _with(step, pool=window, keep=keep)
            source.label += f", {symbol.label}"
            symbol.step = Output(1)


def _gate_of(symbol: Symbol) -> Symbol | None:
    """The `gate` of where(gate <= 0, 0, g)."""
    test, chosen, _ = symbol.inputs
    match test.step, test.inputs:
        case Map(np.less_equal), [gate, bound] if bound.literal == 0 and chosen.literal == 0:
            return gate if (gate.shape, gate.dtype) == (symbol.shape, symbol.dtype) else None
    return None


@dataclass(eq=False)
class Group:
    """One loop over elements, or else a single symbol."""

    members: list[Symbol]
    space: Space | None
    axes: tuple[int, ...] | None = None  # that its reductions take away
    reads: set[Symbol] = field(default_factory=set)
    repeated: set[Symbol] = field(default_factory=set)  # members that no loop stores


def _space(symbol: Symbol) -> Space | None:
    if type(symbol.step) is Map:
        return symbol.shape, symbol.step.dtype
    return (symbol.inputs[0].shape, symbol.dtype) if type(symbol.step) is Reduce else None


def _repeated(users: Users) -> dict[Symbol, list[Symbol]]:
    """The large symbols that each user had better compute for itself, with the steps to take.

    They shift or scale one array that is stored anyway, as (x - mean) * scale does. To read that
    array costs a loop no more than to read theirs, which then need not be written.
    """
    chains: dict[Symbol, list[Symbol]] = {}
    for symbol, own in users.items():
        is_cheap = type(symbol.step) is Map and symbol.step.function in _CHEAP
        if not is_cheap or symbol.size < HUGE_ARRAY:
            continue
        large = [x for x in dict.fromkeys(symbol.inputs) if 4 * x.size > symbol.size]
        if len(large) != 1 or any(user is None or _space(user) != _space(symbol) for user in own):
            continue
        if (source := large[0]) in chains:
            if len(chains[source]) < _MOST_REPEATED:
                chains[symbol] = [*chains[source], symbol]
        elif type(source.step) is not Map or len(users[source]) > 1:
            chains[symbol] = [symbol]
    return chains


def group_symbols(users: Users) -> list[Group]:
    """Groups in an order in which they can run."""
    # A symbol with one user is computed as late as it can be, in that user's loop.
    trees: dict[Symbol, list[Symbol]] = {}
    chains = _repeated(users)
    for symbol in users:
        if symbol in chains:
            continue
        tree = [symbol]
        for source in dict.fromkeys(symbol.inputs):
            if source in chains:
                tree += chains[source]
                continue
            inlines = type(source.step) is Map and len(users[source]) == 1
            alike = inlines and _space(source) == _space(symbol)
            if alike and len(tree) + len(trees[source]) <= _MOST_MEMBERS:
                tree += trees.pop(source)
        trees[symbol] = list(dict.fromkeys(tree))

    groups: list[Group] = []
    place: dict[Symbol, int] = {}  # of the group that computes a symbol, or its base if a view
    for root, tree in trees.items():
        reads = {source for member in tree for source in member.inputs} - set(tree)
        axes = root.step.axes if type(root.step) is Reduce else None
        # Only an elementwise value can be used in the very loop that computes it.
        earliest = max((place[x] + (type(x.step) is not Map) for x in reads), default=0)
        if isinstance(root.step, Argument | Number | Constant | ViewOf):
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
        group.members += sorted(set(tree) - group.repeated, key=lambda member: member.number)
        group.repeated |= chains.keys() & tree
        group.reads |= reads
        group.axes = group.axes or axes
        place.update(dict.fromkeys(tree, index))
    return groups


def _can_join(
    group: Group, space: Space, axes: tuple[int, ...] | None, tree: list[Symbol], reads: set[Symbol]
) -> bool:
    if group.space != space or (axes and group.axes and axes != group.axes):
        return False
    if len(group.members) + len(tree) > _MOST_MEMBERS:
        return False
    shared = reads & (group.reads | set(group.members))
    return any(symbol.shape == space[0] for symbol in shared) or math.prod(space[0]) <= _SMALL
