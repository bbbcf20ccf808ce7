"""Finding loops: stretches in which the same ops, wired the same way, run again and again.

Each block of a box becomes an integer that says what it does, so a loop is a periodic stretch of a
sequence. That only proposes loops: `Wiring` keeps the repeats that are wired as the last one is.
The longest are folded first, and then their bodies are searched in turn.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, pairwise
from operator import attrgetter

import numpy as np

from autograd_nn.viz.graph.layout.blocks import Block
from autograd_nn.viz.graph.layout.wiring import (
    FEWEST_BLOCKS,
    FEWEST_REPEATS,
    Homes,
    Loop,
    Wiring,
    is_wired_alike,
)

NEAR = 3  # Inputs from this many blocks back count as wiring; others may come from outside a loop.
PERIODS_TRIED = 4  # for each length of pattern


def fold_loops(graph: Block, exact: bool) -> None:
    """Fold in place. Unless `exact`, repeats may differ in shapes and in inner loops' lengths."""
    homes = {value: op for op in graph.ops() for value in op.values}
    for box in graph.walk():  # The walk reads a box's children after they are folded.
        while len(box.children) >= FEWEST_BLOCKS and _fold_once(box, homes, exact):
            pass


def _fold_once(box: Block, homes: Homes, exact: bool) -> bool:
    blocks = box.children
    kinds = _numbered([_kind(block, exact) for block in blocks])
    if np.bincount(kinds).max() < FEWEST_REPEATS:  # as in the body of most loops
        return False
    wiring = Wiring(blocks, homes)
    reach = wiring.reach
    near = [tuple([back for back in backs if back <= NEAR]) for backs in reach]
    wired = _numbered(list(zip(kinds.tolist(), near, strict=True)))

    stretches = [found for period in _likely_periods(wired) for found in _periodic(wired, period)]
    stretches.sort(key=lambda found: found[0] + found[2] - found[1])  # most blocks saved first
    taken = np.zeros(len(blocks), bool)
    loops = []
    for start, stop, period in stretches:
        # Neighbouring loops may both claim the blocks at their border.
        free = np.flatnonzero(~taken[start:stop])
        if not len(free) or free[-1] - free[0] >= len(free):
            continue
        start, stop = start + int(free[0]), start + int(free[-1]) + 1
        # The first repeat is fed from outside the loop, so its wiring may differ.
        earliest = max(0, start - max(period, NEAR))
        while earliest < start < stop - period and not taken[start - 1]:
            if kinds[start - 1] != kinds[start - 1 + period]:
                break
            start -= 1
        repeats = (stop - start) // period
        if repeats >= FEWEST_REPEATS and repeats * period >= FEWEST_BLOCKS:
            proposed = Loop(_best_start(blocks, reach, start, stop, period), period, repeats)
            for loop in wiring.true_loops(proposed):
                taken[loop.start : loop.stop] = True
                loops.append(loop)

    children: list[Block] = []
    done = 0
    for start, period, repeats in sorted(loops):
        stop = start + period * repeats
        each = [blocks[at : at + period] for at in range(start, stop, period)]
        body = [_merge(blocks[start + i : stop : period]) for i in range(period)]
        homes.update((value, op) for block in body for op in block.ops() for value in op.values)
        if taken_in := _take_in_first_repeat(blocks[done:start], body, homes, exact):
            each.insert(0, blocks[start - taken_in : start])
        children += [*blocks[done : start - taken_in], Block("loop", body, runs=_runs(box, each))]
        done = stop
    box.children = [*children, *blocks[done:]]
    return bool(loops)


def _runs(box: Block, repeats: list[Sequence[Block]]) -> list[list[int]]:
    """Where each of a loop's repeats starts, for each time that the box around it ran."""
    if len(box.starts) == 1:
        return [[repeat[0].ops()[0].values[0].order for repeat in repeats]]
    orders = [
        sorted(value.order for block in repeat for op in block.ops() for value in op.values)
        for repeat in repeats
    ]
    runs = [
        [at for own in orders for at in own[bisect_left(own, start) : bisect_left(own, stop)][:1]]
        for start, stop in pairwise([*box.starts, np.inf])
    ]
    return list(filter(None, runs))


def _take_in_first_repeat(
    before: Sequence[Block], body: list[Block], homes: Homes, exact: bool
) -> int:
    """Add the last blocks `before` a loop to its `body` if they are a repeat too. Gives how many.

    A loop that starts from a constant state has ops that its first repeat did not record.
    """
    pairs: dict[Block, Block] = {}
    count = _align(before, body, pairs, exact)
    models = [op for block in body for op in block.ops()]
    missing = {op.values[0] for op in models if op not in pairs}
    stand_ins = [
        own
        for op in models
        if op in pairs
        for own, usual in zip(pairs[op].values[0].inputs, op.values[0].inputs, strict=False)
        if usual.origin in missing
    ]
    would_be_recorded = any(
        source.op is None and not source.is_constant for value in missing for source in value.inputs
    )
    if would_be_recorded or 2 * len(missing) > len(models):
        return 0
    if not stand_ins or not all(source.is_constant for source in stand_ins):
        return 0
    if not is_wired_alike(models, pairs, homes):
        return 0
    for model, block in pairs.items():
        model.values = sorted([*block.values, *model.values], key=attrgetter("order"))
        model.calls = sorted([*block.calls, *model.calls])
        model.runs = sorted([*block.runs, *model.runs])
        homes.update(dict.fromkeys(block.values, model))
    return count


def _align(
    blocks: Sequence[Block], models: Sequence[Block], pairs: dict[Block, Block], exact: bool
) -> int:
    """Pair the last of `blocks` with `models`, some of which may be left out. Gives how many."""
    count = 0
    for model in reversed(models):
        if count == len(blocks):
            break
        block = blocks[-1 - count]
        inner: dict[Block, Block] = {}
        alike = _own_kind(block, exact) == _own_kind(model, exact)
        if alike and _align(block.children, model.children, inner, exact) == len(block.children):
            pairs |= {model: block, **inner}
            count += 1
    return count


def _kind(block: Block, exact: bool) -> Hashable:
    """What must be equal in two blocks for one to stand for both."""
    if not block.children:
        return _own_kind(block, exact)
    return tuple((_own_kind(inner, exact), len(inner.children)) for inner in block.walk())


def _own_kind(block: Block, exact: bool) -> Hashable:
    if block.children:
        return block.title, exact and (*[call.extra for call in block.calls[:1]], *{*block.counts})
    value = block.values[0]
    # Trouble is part of the kind, so that no loop hides the repeat in which it starts.
    shape = exact and value.results[0].shape
    return value.op, shape, value.alarm, value.reads_alarm, value.spoils


def _numbered(keys: list[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _likely_periods(sequence: np.ndarray) -> list[int]:
    """The commonest gaps at which patterns of 1, 2, 4, ... blocks come again."""
    periods: set[int] = set()
    patterns, length = sequence, 1
    while len(patterns) > length:
        order = np.argsort(patterns, kind="stable")
        gaps = np.diff(order)[np.diff(patterns[order]) == 0]
        if not len(gaps):
            break
        gaps, counts = np.unique(gaps, return_counts=True)
        periods.update(gaps[np.argsort(-counts, kind="stable")[:PERIODS_TRIED]].tolist())
        pairs = patterns[:-length] * len(sequence) + patterns[length:]
        patterns, length = np.unique(pairs, return_inverse=True)[1], 2 * length
    return sorted(periods)


def _periodic(sequence: np.ndarray, period: int) -> Iterator[tuple[int, int, int]]:
    """(start, stop, period) of each stretch that may be a loop, once its first repeat is added."""
    same = sequence[:-period] == sequence[period:]
    starts, stops = np.flatnonzero(np.diff(same, prepend=False, append=False)).reshape(-1, 2).T
    long = stops - starts >= period * (FEWEST_REPEATS - 2)
    for start, stop in zip(starts[long].tolist(), stops[long].tolist(), strict=True):
        yield start, stop + period, period


def _best_start(
    blocks: Sequence[Block], reach: list[list[int]], start: int, stop: int, period: int
) -> int:
    """Where there is slack, begin the body where the fewest edges lead from repeat to repeat."""
    slack = (stop - start) % period
    change = np.zeros(2 * period + 1, int)
    for place in range(period, 2 * period):
        for back in reach[start + period + place]:
            if back <= period:
                change[place - back + 1] += 1
                change[place + 1] -= 1
    crossing = np.cumsum(change)[:-1].reshape(2, period).sum(0)

    def cost(shift: int) -> tuple[int, int]:
        if slack > max(2, period / 2):  # So much slack is likely a short first repeat.
            return crossing[shift], -shift
        # A layer reads better with its weights first and its activation last.
        inputs = blocks[start + shift].ops()[0].values[0].inputs
        return crossing[shift], all(source.op or source.is_literal for source in inputs)

    return start + min(range(slack + 1), key=cost)


def _merge(repeats: Sequence[Block]) -> Block:
    """One block that stands for `repeats`, which are all of one kind."""
    if not repeats[0].children:
        values = chain.from_iterable(block.values for block in repeats)
        return Block("op", values=sorted(values, key=attrgetter("order")))
    children = zip(*(block.children for block in repeats), strict=True)
    return Block(
        repeats[0].kind,
        [_merge(alike) for alike in children],
        title=repeats[0].title,
        calls=sorted(call for block in repeats for call in block.calls),
        runs=sorted(run for block in repeats for run in block.runs),
    )
