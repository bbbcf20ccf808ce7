"""Whether a stretch of alike blocks is really a loop: each repeat must be wired as the last is.

An input of the last repeat comes from an op in the loop, some repeats back, or from one place
outside it. Every other repeat must take that input in the same way. Only those first repeats that
have nothing so far back may take it from wherever the loop starts.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from autograd_nn.viz.graph.layout.blocks import Block
from autograd_nn.viz.graph.reading.values import Value

FEWEST_REPEATS = 3
FEWEST_BLOCKS = 5  # A shorter loop is easier to read in full,
FEWEST_BRANCHES = 5  # as are a few repeats that do not feed each other, such as q, k and v.
OUTSIDE = -1

Homes = dict[Value, Block]  # the op that stands for each value
Origin = Block | int  # an op, or a kind of leaf
# (the place of a block, which of its ops, which output), or (OUTSIDE, its origin, 0)
Source = tuple[int, Origin, int]


class Loop(NamedTuple):
    start: int
    period: int
    repeats: int

    @property
    def stop(self) -> int:
        return self.start + self.period * self.repeats


def _origin(source: Value, homes: Homes) -> Origin:
    """Leaves of one kind count as one, since each repeat may have its own weights and data."""
    return homes[source.whole or source] if source.op else source.is_constant + source.is_literal


class Wiring:
    """Where the inputs of the blocks in one box come from."""

    def __init__(self, blocks: Sequence[Block], homes: Homes) -> None:
        ops = [block.ops() for block in blocks]
        places: dict[Origin, tuple[int, int]] = {
            op: (place, i) for place, own in enumerate(ops) for i, op in enumerate(own)
        }

        def source_of(value: Value) -> Source:
            origin = _origin(value, homes)
            place = places.get(origin)
            return (*place, value.index) if place else (OUTSIDE, origin, 0)

        def inputs_of(op: Block) -> list[tuple[Source, ...]]:
            if len(op.values) == 1:
                return [(source_of(value),) for value in op.values[0].inputs]
            # An op that is already folded may take an input from several places.
            columns = zip(*(value.inputs for value in op.values), strict=True)
            return [tuple(dict.fromkeys(map(source_of, column))) for column in columns]

        self._inputs = [[sources for op in own for sources in inputs_of(op)] for own in ops]
        # For each block, how many places back the blocks that feed it are.
        self.reach = [
            [place - at for (at, _, _), *_ in inputs if OUTSIDE < at < place]
            for place, inputs in enumerate(self._inputs)
        ]

    def true_loops(self, proposed: Loop) -> Iterator[Loop]:
        """The parts of `proposed` that are loops."""
        start, period, end = proposed
        while end >= FEWEST_REPEATS:
            loop = Loop(start, period, end)
            while loop.repeats >= FEWEST_REPEATS and (dropped := self._repeats_to_drop(loop)):
                loop = Loop(loop.start + dropped * period, period, loop.repeats - dropped)
            if self._is_worth_folding(loop):
                yield loop
                end -= loop.repeats
            else:
                end -= 1

    def _is_worth_folding(self, loop: Loop) -> bool:
        if loop.repeats < FEWEST_REPEATS or loop.repeats * loop.period < FEWEST_BLOCKS:
            return False
        last = loop.stop - loop.period
        sources = (x for inputs in self._inputs[last : loop.stop] for own in inputs for x in own)
        return loop.repeats >= FEWEST_BRANCHES or any(loop.start <= x[0] < last for x in sources)

    def _repeats_to_drop(self, loop: Loop) -> int:
        """How many of the first repeats must go, for all that is known yet. 0 for a true loop."""
        start, period, repeats = loop
        last = loop.stop - period
        models = []  # (the place in the body, which input, its sources, whether each moves along)
        for place in range(last, loop.stop):
            inputs, before = self._inputs[place], self._inputs[place - period]
            if any(
                len(inputs) != len(x) for x in self._inputs[place - 2 * period : place : period]
            ):
                return repeats
            for i, (sources, earlier) in enumerate(zip(inputs, before, strict=True)):
                fixed = {source[:2] for source in earlier}
                moves = [source[:2] not in fixed for source in sources]
                for (at, _, _), is_moving in zip(sources, moves, strict=True):
                    lag = repeats - 1 - (at - start) // period
                    if is_moving and (at < start or 2 * lag >= repeats):
                        return repeats
                    if not is_moving and start <= at < loop.stop:
                        return (at - start) // period + 1
                models.append((place, i, len(inputs), list(zip(sources, moves, strict=True))))

        for back in range(1, repeats):
            shift = back * period
            for place, i, count, model in models:
                inputs = self._inputs[place - shift]
                if len(inputs) != count or not _agree(inputs[i], model, shift, loop):
                    return max(1, repeats - 1 - back)  # That repeat may yet do as the first.
        return 0


def _agree(
    sources: tuple[Source, ...], model: list[tuple[Source, bool]], shift: int, loop: Loop
) -> bool:
    """Whether an input is wired as the `model`, which is `shift` blocks later."""
    expected = [(at - shift, op, index) if moves else (at, op) for (at, op, index), moves in model]
    others = [x for x in sources if x not in expected and x[:2] not in expected]
    if any(len(source) == 3 and source[0] < loop.start for source in expected):
        # The start may also be a later block, in the last repeat of a loop around this one.
        return not any(loop.start <= at < loop.stop - shift for at, _, _ in others)
    return not others and len(sources) == len(model)


def is_wired_alike(body: list[Block], twins: dict[Block, Block], homes: Homes) -> bool:
    """Whether the ops before a loop, as `twins` of some in its `body`, are its first repeat."""
    models: dict[Origin, Origin] = {twin: model for model, twin in twins.items()}
    inside = set(body)
    for op in body:
        for i, first in enumerate(op.values[0].inputs):
            usual = {_origin(value.inputs[i], homes) for value in op.values[1:]}
            feeder = _origin(first, homes)
            is_carried = feeder not in inside and not usual.isdisjoint(inside)
            if is_carried and models.get(feeder) not in usual:
                return False
            for own in twins[op].values[0].inputs[i : i + 1] if op in twins else ():
                origin = _origin(own, homes)
                if not (is_carried or own.is_constant or models.get(origin, origin) in usual):
                    return False
    return all(
        len(twins[op].values[0].inputs) == len(op.values[0].inputs) for op in body if op in twins
    )
