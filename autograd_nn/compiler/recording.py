"""The ops of one call that have yet to run.

Each op, backward pass or optimizer step is boiled down to a key, which holds all that a plan may
depend on: the op, its settings, and for each input where it comes from or else its layout. Values
are never in a key. They are gathered here, and given to the plan when it runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any
from weakref import ref

import numpy as np
from numpy import ndarray

from autograd_nn.compiler.trace import (
    Backward,
    CannotFreeze,
    Forward,
    Layout,
    Ref,
    Result,
    State,
    Step,
    Traces,
    dense,
    freeze,
    infer,
)
from autograd_nn.core import Op, Tensor, primitives
from autograd_nn.core.backward import Route
from autograd_nn.core.node import Node
from autograd_nn.core.pending import Pending
from autograd_nn.kernels.sizes import FIXED_EXPONENTS
from autograd_nn.ops.binary import power

LONGEST = 4000  # entries and nodes. A longer sequence runs in parts, which bounds a plan's size.
NUMBERS = frozenset({float, int, bool})
NO_SETTINGS = (dict,)
_new = object.__new__


class Recording:
    """One sequence of entries, and the values that it is to be run on."""

    __slots__ = (
        "arrays",
        "attempt",
        "known",
        "leaves",
        "let_go",
        "nodes",
        "numbers",
        "pending",
        "results",
        "room",
        "state",
        "tape",
        "traces",
    )

    def __init__(self, tape: Any, traces: Traces) -> None:
        self.tape = tape
        self.traces = traces
        self.state = traces.root
        self.room = LONGEST
        self.arrays: list[np.ndarray] = []
        self.known: dict[int, int] = {}  # the arrays' keys, by id
        self.numbers: list[Any] = []
        self.results: list[Result] = []
        self.pending: list[Any] = []  # for each result, a weak reference to its Pending array
        self.nodes: dict[Node, int] = {}  # of the results, with their indices
        self.leaves: dict[Node, int] = {}  # that the results depend on, with their keys
        self.let_go: list[Any] = []  # weak references to the nodes, once they are not held here
        self.attempt: Any = None  # the numbers and the outputs of a plan that was started

    def keys(self, values: Sequence[Any]) -> list[Any]:
        """For each value: a result's index, ~ an array's index, or what is known of a new input."""
        keys: list[Any] = []
        arrays = self.arrays
        for value in values:
            kind = type(value)
            if kind is Pending:
                key = value.index if value.tape is self.tape else self.keys([value.get()])[0]
            elif kind is ndarray:
                new = ~len(arrays)
                key = self.known.setdefault(id(value), new)
                if key == new:
                    arrays.append(value)
                    key = (value.shape, value.dtype, value.strides)
            elif kind in NUMBERS:
                self.numbers.append(value)
                key = kind
            elif value is None or kind is Node:  # an array that no rule reads
                key = ("outline", value and (value.shape, value.dtype))
            else:
                arrays.append(np.asarray(value))
                key = ((), value.dtype, ())
            keys.append(key)
        return keys

    def keys_with_settings(self, op: Op, values: Sequence[Any], settings: dict[str, Any]) -> Any:
        """The frozen settings and the keys of an op's inputs, or None if it cannot have a key."""
        indices: list[Any] = []
        try:
            frozen = freeze(settings, indices)
        except CannotFreeze:
            return None
        if indices:
            if op is not primitives.getitem:
                return None
            # An index out of bounds must be refused now, not when the plan runs.
            np.broadcast_to(False, values[0].shape)[settings["index"]]
        if op is power and type(values[1]) in NUMBERS and values[1] in FIXED_EXPONENTS:
            return frozen, *self.keys(values[:1]), ("literal", type(values[1]), values[1])
        return frozen, *self.keys([*values, *indices])

    def tensor_for(self, result: Result) -> Tensor:
        """A Tensor on a new Pending array. It is `wrap`, without a call for each part."""
        tensor, pending = _new(Tensor), _new(Pending)
        tensor._array = pending
        tensor._node = tensor._name = tensor._view = tensor._views = None
        pending.shape, pending.dtype, _, pending.size, pending.index, _, maker = result
        tensor._computed = maker is not None
        pending.tape = self.tape
        pending.holders = [ref(tensor)]
        self.pending.append(ref(pending))
        self.results.append(result)
        return tensor

    def mend(self) -> None:
        """Make the values fit the state again after an exception, as Ctrl-C can come at any line.

        A plan that got more or fewer arrays than it was made for would write to the wrong ones.
        """
        if isinstance(self.state.entry, Step):
            self.state = self.state.previous  # type: ignore[assignment]
        states = self.state.path()
        del self.arrays[sum(len(state.arrays) for state in states) :]
        del self.numbers[sum(len(state.numbers) for state in states) :]
        self.known = {array: key for array, key in self.known.items() if ~key < len(self.arrays)}
        self.results = [result for state in states for result in state.results]
        self.pending += [lambda: None] * (len(self.results) - len(self.pending))
        self.room = -1

    # Learning: turning a key that is new here into the entry that a plan is made from

    def learn_op(self, key: Any, count: int, has_run: bool = False) -> State:
        """If the op has run, it is only there for its rules, and the key ends with its output."""
        op, _, frozen, *keys = key
        state, refs = self._learn(keys)
        if has_run:
            state.entry = Forward(op, refs[:count], frozen, refs[count:-1], refs[-1])
            return self._remember(key, state)
        likes = tuple(map(self._like, refs))
        inferred = infer(op, likes[:count], frozen, likes[count:])
        # Integer arithmetic can fail on values, and gains nothing here.
        if inferred is not None and inferred[0].dtype.kind in "fb":
            (layout, is_view), index = inferred, len(self.results)
            state.entry = Forward(op, refs[:count], frozen, refs[count:], Ref("result", index))
            shape, dtype, strides = layout
            state.results = [
                Result(shape, dtype, strides, prod(shape), index, is_view, state.entry)
            ]
            state.is_differentiable = layout.dtype.kind == "f" and bool(op.rules)
        return self._remember(key, state)

    def learn_backward(self, key: Any, route: Route, recalled: dict[Node, Any]) -> State:
        _, wanted, seeded, *keys = key
        state, refs = self._learn(keys)
        places: dict[Any, Any] = {None: None} | {node: i for i, node in enumerate(route)}
        nodes = [
            (
                node.shape,
                node.dtype,
                recalled.get(node) or self.results[self.nodes[node]].maker if parents else None,
                [places[parent] for parent in parents],
            )
            for node, parents in route.items()
        ]
        state.entry = Backward(nodes, list(zip(seeded, refs, strict=True)), list(wanted))
        targets = list(map(list(route).__getitem__, wanted))
        state.results = [
            Result(node.shape, node.dtype, dense(node).strides, node.size, index, False, None)
            for index, node in enumerate(targets, len(self.results))
        ]
        return self._remember(key, state, len(route))

    def learn_step(self, key: Any) -> State:
        outline, is_guarded, *keys = key
        state, refs = self._learn(keys)
        checked = [refs.pop(0)] if is_guarded else []
        updates = []
        for update, numbers, count in outline:
            stop = numbers + count * (2 + len(update.state))
            first = refs[0].value if numbers else 0
            updates.append((update, slice(first, first + numbers), refs[numbers:stop]))
            checked += refs[numbers + count : numbers + 2 * count] if is_guarded else []
            del refs[:stop]
        state.entry = Step(updates, checked)
        return self._remember(key, state)

    def _learn(self, keys: Sequence[Any]) -> tuple[State, list[Ref]]:
        """A new state, and what each of the keys that were last given out refers to."""
        state = State(self.state)
        state.arrays = [Layout(*k) for k in keys if type(k) is tuple and type(k[0]) is tuple]
        state.numbers = [key for key in keys if type(key) is type]
        arrays = iter(range(len(self.arrays) - len(state.arrays), len(self.arrays)))
        numbers = iter(range(len(self.numbers) - len(state.numbers), len(self.numbers)))

        def refer(key: Any) -> Ref:
            if type(key) is int:
                return Ref("result", key) if key >= 0 else Ref("array", ~key)
            if type(key) is type:
                return Ref("number", next(numbers))
            if key[0] == "outline":
                return Ref("literal", key[1] and Node(*key[1]))
            return Ref("literal", key[2]) if key[0] == "literal" else Ref("array", next(arrays))

        return state, list(map(refer, keys))

    def _remember(self, key: Any, state: State, size: int = 1) -> State:
        self.traces.count(states=size)
        return self.state.following.setdefault(key, state)

    def _like(self, ref: Ref) -> Any:
        if ref.kind == "result":
            return Layout(*self.results[ref.value][:3])
        if ref.kind == "array":
            array = self.arrays[ref.value]
            return Layout(array.shape, array.dtype, array.strides)
        return type(self.numbers[ref.value] if ref.kind == "number" else ref.value)
