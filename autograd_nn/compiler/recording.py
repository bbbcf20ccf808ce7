"""The trace of what one call has put off, and the values that it is to be run on.

Each op, backward pass or optimizer step is boiled down to a key, which holds all that a plan may
depend on: the op, its settings, and for each input its slot or, if it is new, its layout. Values
are never in a key. Only a key that is new at this point of the trace is turned into a `Call`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any, Protocol
from weakref import ref

import numpy as np

from autograd_nn.compiler.backward_call import BackwardPass, Vertex
from autograd_nn.compiler.inference import (
    CannotFreeze,
    Like,
    Outputs,
    dense,
    freeze,
    infer,
    with_indices,
)
from autograd_nn.compiler.pending import Layout, Pending, Result
from autograd_nn.compiler.prefixes import Prefix, Prefixes, Updates
from autograd_nn.core import Op, primitives
from autograd_nn.core.arrays import ShapeDtype, StandIn
from autograd_nn.core.mode import Backend, Route, Seeds
from autograd_nn.core.node import Node
from autograd_nn.kernels.sizes import FIXED_EXPONENTS
from autograd_nn.kernels.updates import Operands
from autograd_nn.ops.binary import power
from autograd_nn.protocols import Settings, Shape
from autograd_nn.tracing import Call, Slot

LONGEST = 4000  # calls and nodes. A longer trace runs in parts, which bounds a plan's size.
NUMBERS = frozenset({float, int, bool})
_FLOATS = (np.float32, np.float64)
_LITERAL = "literal"


class Learner(Backend, Protocol):
    def learns(self, prefix: Prefix, key: Hashable, outputs: Outputs) -> bool:
        """Whether an op that is new after `prefix` is to wait all the same."""


class Recording:
    def __init__(self, backend: Learner, prefixes: Prefixes) -> None:
        self.backend, self.prefixes, self.prefix = backend, prefixes, prefixes.root
        self.room = LONGEST
        self.values: list[Any] = []  # by slot. A result has a weak reference to its Pending array.
        self.pending: list[ref[Pending]] = []  # those references alone
        self.known: dict[int, int] = {}  # the arrays' slots, by id
        self._scalars: list[np.floating] = []  # kept, so that no other value gets the id of one
        self.nodes: dict[Node, Prefix] = {}  # of the results, each with the end of its call
        self.let_go: list[ref[Node]] = []  # the nodes, once they are not held here
        self.attempt: Any = None  # the numbers and the outputs of a plan that was started

    def add_op(self, op: Op, values: list[Any], settings: Settings) -> list[Pending]:
        """The op's results, or none if it cannot wait or is not worth learning yet."""
        key, indices = self._key_of_call(op, values, settings)
        if key is None:
            return []
        prefix = self.prefix.following.get(key)
        if prefix is None:
            outputs = infer(op, list(map(_like, values)), settings) or []
            # Integers gain nothing in a plan, and are often read at once. So they wait only to
            # spare a split, and never in a power, which fails on a negative exponent.
            must_wait = op is not power and any(type(x) is Pending and x.backend for x in values)
            is_worthwhile = must_wait or any(layout.dtype.kind in "fb" for layout, _ in outputs)
            prefix, slots = self._learn(key[2:], outputs if is_worthwhile else [])
            if not self.backend.learns(self.prefix, key, outputs):
                self.mend()
                return []
            prefix.call = _call(op, slots, settings, indices, [x.slot for x in prefix.results])
        return self._advance(key, prefix)

    def add_backward(self, route: Route, seeds: Seeds, wanted: set[Node]) -> dict | None:
        """The pending gradients, or None if the pass cannot wait."""
        places: dict[Any, Any] = dict(zip(route, itertools.count()))
        seeds = [(node, seed) for node, seed in seeds if node in places]
        if not _are_plain([seed for _, seed in seeds]):
            return None
        place_of = places.get
        graph: list[tuple[Any, ...]] = []
        for node, parents in route.items():
            if not parents:
                graph.append((None, node.shape, node.dtype))
            elif node.released or node.recompute:
                return None
            elif made := self.nodes.get(node) or self._add_finished(node):
                graph.append((made, node.shape, node.dtype, *map(place_of, parents)))
            else:
                return None
        targets = [node for node in route if node in wanted]
        ends = [places[node] for node, _ in seeds], [places[node] for node in targets]
        key = (tuple(graph), *map(tuple, ends), *self._keys([seed for _, seed in seeds]))
        prefix = self.prefix.following.get(key)
        if prefix is None:
            prefix, slots = self._learn(key[3:], [(dense(node), False) for node in targets])
            vertices = [Vertex(ShapeDtype(*v[1:3]), v[0] and v[0].call, v[3:]) for v in graph]
            run = BackwardPass(vertices, list(zip(ends[0], slots, strict=True)), ends[1])
            outputs = tuple([result.slot for result in prefix.results])
            prefix.call = Call(Op("backward", run, outputs=len(outputs)), run.slots, {}, outputs)
            self.prefixes.count(calls=len(route))
        self.room -= len(route)
        return dict(zip(targets, self._advance(key, prefix), strict=True))

    def add_updates(self, updates: Sequence[Operands], guard: Sequence[object]) -> None:
        """With a value in `guard`, nothing is updated unless it and the gradients are finite."""
        values, sizes = list(guard), []
        for update, numbers, arrays, grads, kept in updates:
            values += [*numbers, *arrays, *grads, *kept]
            sizes.append((update, len(numbers), len(arrays)))
        key = (tuple(sizes), len(guard), *self._keys(values))
        prefix = self.prefix.following.get(key)
        if prefix is None:
            prefix, slots = self._learn(key[2:], [])
            take = iter(slots).__next__
            effect = prefix.effect = Updates([], [take() for _ in guard])
            for update, count, length in sizes:
                settings = [take() for _ in range(count)]
                operands = [take() for _ in range(length * (2 + len(update.state)))]
                effect.updates.append((update, settings, operands))
                effect.must_be_finite.extend(operands[length : 2 * length] if guard else [])
        self._advance(key, prefix)

    def mend(self) -> None:
        """Make the values fit the prefix again after an exception, as Ctrl-C can come at any line.

        A plan that got more or fewer arrays than it was made for would write to the wrong ones.
        """
        if self.prefix.effect and self.prefix.previous:
            self.prefix = self.prefix.previous
        size = self.prefix.size
        del self.values[size:]
        self.known = {array: slot for array, slot in self.known.items() if slot < size}
        self.pending = [value for value in self.values if type(value) is ref]
        self.room = -1

    def take_back(self) -> None:
        """Forget the last entry."""
        self.prefix = self.prefix.previous or self.prefix
        self.mend()

    def _add_finished(self, node: Node) -> Prefix | None:
        """Add an op that has already run, for the sake of its rules."""
        op, outs = node.op, node.out if type(node.out) is tuple else (node.out,)
        if op is None or not _are_plain([*node.inputs, *outs]):
            return None
        key, indices = self._key_of_call(op, node.inputs, node.settings)
        if key is None:
            return None
        key = (len(outs), *key, *self._keys(outs))
        prefix = self.prefix.following.get(key)
        if prefix is None:
            prefix, slots = self._learn(key[3:], [])
            prefix.call = _call(
                op, slots[: -len(outs)], node.settings, indices, slots[-len(outs) :]
            )
        self._advance(key, prefix)
        return self.prefix

    def _key_of_call(self, op: Op, values: list[Any], settings: Settings) -> tuple[Any, list]:
        """The key, or None if there can be none, and the arrays in the settings."""
        indices: list[np.ndarray] = []
        try:
            frozen = freeze(settings, indices) if settings else None
        except CannotFreeze:
            return None, []
        if indices:
            if op is primitives.scatter_add:
                for index in settings["indices"]:
                    self._check_index(settings["shape"], index)
            elif op is primitives.getitem or op is primitives.setitem:
                self._check_index(np.shape(values[0]), settings["index"])
            else:
                return None, []
        if op is power and type(exponent := values[1]) in NUMBERS and exponent in FIXED_EXPONENTS:
            key = (op, frozen, *self._keys(values[:1]), (_LITERAL, type(exponent), exponent))
            self.values.append(exponent)
            return key, []
        return (op, frozen, *self._keys([*values, *indices] if indices else values)), indices

    @staticmethod
    def _check_index(shape: Shape, index: Any) -> None:
        """An index out of bounds must be refused now, not when the plan runs."""
        np.broadcast_to(False, shape)[index]

    def _keys(self, values: Sequence[Any]) -> list[object]:
        """For each value its slot or, if it gets a new one, what a plan may know of it."""
        keys: list[object] = []
        slots, known = self.values, self.known
        for value in values:
            kind = type(value)
            if kind is Pending:
                if value.backend is self.backend:
                    keys.append(value.slot)
                    continue
                value = value.as_array()
                kind = type(value)
            if kind is np.ndarray or kind in _FLOATS:
                if (slot := known.get(identity := id(value))) is not None:
                    keys.append(slot)
                    continue
                known[identity] = len(slots)
                if kind is not np.ndarray:
                    self._scalars.append(value)
                    value = np.asarray(value)
                keys.append((value.shape, value.dtype, value.strides))
            elif kind in NUMBERS:
                keys.append(kind)
            elif value is None or kind is ShapeDtype:  # an array that no rule reads
                keys.append((_LITERAL, value and (value.shape, value.dtype)))
            else:
                value = np.asarray(value)
                keys.append(((), value.dtype, ()))
            slots.append(value)
        return keys

    def _learn(self, keys: Sequence[Any], outputs: Outputs) -> tuple[Prefix, list[Slot]]:
        """The prefix that goes on with these keys and outputs, and the keys' slots."""
        new = itertools.count(self.prefix.size).__next__
        slots = [Slot(key if isinstance(key, int) else new()) for key in keys]
        results = [Result(like, math.prod(like.shape), view, Slot(new())) for like, view in outputs]
        pairs = zip(slots, keys, strict=True)
        literals = [slot for slot, key in pairs if type(key) is tuple and key[0] is _LITERAL]
        self.prefixes.count(calls=1)
        return Prefix(self.prefix, new(), None, results, literals), slots

    def _advance(self, key: Hashable, prefix: Prefix) -> list[Pending]:
        results = []
        for result in prefix.results:
            results.append(pending := Pending(result, self.backend))
            self.values.append(reference := ref(pending))
            self.pending.append(reference)
        if not prefix.is_linked:
            prefix = self.prefix.following.setdefault(key, prefix)
            prefix.is_linked = True
        self.prefix = prefix
        self.room -= 1
        return results


def _call(
    op: Op, slots: list[Slot], settings: Settings, indices: list, outputs: list[Slot]
) -> Call:
    count = len(slots) - len(indices)
    settings = with_indices(settings, indices, slots[count:])
    return Call(op, tuple(slots[:count]), settings, tuple(outputs), tuple(slots[count:]))


def _like(value: Any) -> Like:
    if type(value) is Pending and value.backend:
        return value.layout
    if type(value) in NUMBERS:
        return type(value)
    array = np.asarray(value)
    return Layout(array.shape, array.dtype, array.strides)


def _are_plain(values: Sequence[object]) -> bool:
    """Whether each is pending or passes for a real value. Those under `vmap` do not."""
    others = [x for x in values if isinstance(x, StandIn) and type(x) is not Pending]
    return all(isinstance(x, np.ndarray | np.generic | float | int) for x in others)
