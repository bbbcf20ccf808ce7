"""The ops of one call that have yet to run.

Each op, backward pass or optimizer step is boiled down to a key, which holds all that a plan may
depend on: the op, its settings, and for each input where it comes from or else its layout. Values
are never in a key. They are gathered here, and given to the plan when it runs.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy import ndarray

from autograd_nn.compiler.interpreter import interpret
from autograd_nn.compiler.plan import Plan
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
from autograd_nn.compiler.tracing import is_deferrable
from autograd_nn.core import Op, backward, primitives, value_of
from autograd_nn.core.node import Node
from autograd_nn.core.pending import Pending, computed, eagerly
from autograd_nn.kernels.formula import FIXED_EXPONENTS
from autograd_nn.kernels.fusing.symbols import Untraceable
from autograd_nn.ops.binary import power
from autograd_nn.optim.optimizer import Optimizer, Updates

_LONGEST = 4000  # entries and nodes. A longer sequence runs in parts, which bounds a plan's size.
_NUMBERS = frozenset({float, int, bool})
_NO_SETTINGS = (dict,)
_new = object.__new__
_ref = weakref.ref


class Tape:
    def __init__(self, traces: Traces) -> None:
        self.traces = traces
        self.log: list[Any] = []  # for `explain`: (why it ran, its plan or why it had none)
        self.missed = False  # whether a sequence had to run without a plan
        self._is_open = True
        self._lock = threading.RLock()  # Another thread may ask for a pending value.
        self._start()

    def _start(self) -> None:
        self._state = self.traces.root
        self._room = _LONGEST
        self._arrays: list[np.ndarray] = []
        self._array_keys: dict[int, int] = {}  # by id
        self._numbers: list[Any] = []
        self._results: list[Any] = []  # weak references to the Pending arrays
        self._outlines: list[Result] = []
        self._recorded: dict[Node, int] = {}  # the nodes of the results, with their indices

    # Forward

    def run(self, op: Op, values: list[Any], settings: dict[str, Any], needs_grad: bool) -> Any:
        """The op's output: pending if possible."""
        with self._lock:
            if self._room < 0:
                self.flush("the sequence was long")
            waits = needs_grad or type(values[0]) is Pending or _is_real_work(op, values)
            if waits and self._is_open and is_deferrable(op):
                if settings or op is power:
                    key = self._key_of_op(op, values, settings)
                else:
                    key = (op, _NO_SETTINGS, *self._keys(values))
                if key is not None:
                    state = self._state.following.get(key) or self._learn_op(key, len(values), None)
                    self._state = state
                    self._room -= 1
                    if state.results:
                        return self._pending(state.results[0])
            if any(type(value) is Pending for value in values):
                self.flush(f"{op.name} cannot wait")
                values[:] = computed(values)
        with eagerly(flush=False):  # A user's primitive may use Tensors itself.
            return op.forward(*values, **settings)

    def _key_of_op(self, op: Op, values: Sequence[Any], settings: dict[str, Any]) -> Any:
        frozen: Any = _NO_SETTINGS
        if settings:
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
                values = [*values, *indices]
        if op is power and type(values[1]) in _NUMBERS and values[1] in FIXED_EXPONENTS:
            literal = ("literal", type(values[1]), values[1])
            return (op, frozen, *self._keys(values[:1]), literal)
        return (op, frozen, *self._keys(values))

    def _keys(self, values: Sequence[Any]) -> list[Any]:
        """For each value: a result's index, ~ an array's index, or what is known of a new input."""
        keys: list[Any] = []
        arrays, known = self._arrays, self._array_keys
        for value in values:
            kind = type(value)
            if kind is ndarray:
                new = ~len(arrays)
                key = known.setdefault(id(value), new)
                if key == new:
                    arrays.append(value)
                    key = (value.shape, value.dtype, value.strides)
            elif kind is Pending:
                key = value.index if value.tape is self else self._keys([value.get()])[0]
            elif kind in _NUMBERS:
                self._numbers.append(value)
                key = kind
            elif value is None or kind is Node:  # an array that no rule reads
                key = ("outline", value and (value.shape, value.dtype))
            else:
                arrays.append(np.asarray(value))
                key = ((), value.dtype, ())
            keys.append(key)
        return keys

    def _pending(self, result: Result) -> Pending:
        pending = _new(Pending)
        pending.shape, pending.dtype, _, pending.size, pending.index, pending.is_view, _ = result
        pending.tape = self
        pending.holders = []
        pending.recorded = self._recorded
        self._results.append(_ref(pending))
        self._outlines.append(result)
        return pending

    # Learning: turning a key that is new here into the entry that a plan is made from

    def _learn(self, keys: Sequence[Any]) -> tuple[State, list[Ref]]:
        """A new state, and what each of the keys that `_keys` has just given refers to."""
        state = State(self._state)
        new_arrays = [key for key in keys if type(key) is tuple and type(key[0]) is tuple]
        state.arrays = [Layout(*key) for key in new_arrays]
        state.numbers = [key for key in keys if type(key) is type]
        arrays = iter(range(len(self._arrays) - len(state.arrays), len(self._arrays)))
        numbers = iter(range(len(self._numbers) - len(state.numbers), len(self._numbers)))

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
        return self._state.following.setdefault(key, state)

    def _learn_op(self, key: Any, count: int, node: Node | None) -> State:
        """With a node, the op has already been run, and the key's last part is its output."""
        op, frozen, *keys = key[node is not None :]
        state, refs = self._learn(keys)
        if node is not None:
            state.entry = Forward(op, refs[:count], frozen, refs[count:-1], refs[-1])
            return self._remember(key, state)
        likes = tuple(map(self._like, refs))
        inferred = infer(op, likes[:count], frozen, likes[count:])
        # Integer arithmetic can fail on values, and gains nothing here.
        if inferred is not None and inferred[0].dtype.kind in "fb":
            (layout, is_view), index = inferred, len(self._results)
            state.entry = Forward(op, refs[:count], frozen, refs[count:], Ref("result", index))
            state.results = [Result(*layout, prod(layout.shape), index, is_view, state.entry)]
        return self._remember(key, state)

    def _like(self, ref: Ref) -> Any:
        if ref.kind == "result":
            return Layout(*self._outlines[ref.value][:3])
        if ref.kind == "array":
            array = self._arrays[ref.value]
            return Layout(array.shape, array.dtype, array.strides)
        return type(self._numbers[ref.value] if ref.kind == "number" else ref.value)

    # Backward

    def differentiate(self, route: backward.Route, seeds: Any, wanted: Any, watchers: Any) -> Any:
        """As `backward.differentiate`, with pending gradients if possible."""
        with self._lock:
            if self._room < 0:
                self.flush("the sequence was long")
            if self._is_open and not watchers and 1 < len(route) <= _LONGEST:
                grads = self._defer_backward(route, seeds, wanted)
                if grads is not None:
                    return grads
        self.flush("a backward pass could not wait")
        with eagerly():
            return backward.differentiate(route, seeds, wanted, False, watchers)

    def _defer_backward(self, route: backward.Route, seeds: Any, wanted: Any) -> Any:
        recorded = self._recorded
        places: dict[Any, Any] = dict(zip(route, range(len(route)), strict=True))
        places[None] = None
        recalled = {}
        structure: list[Any] = []
        targets = []
        for node, parents in route.items():
            if node.retains_grad if wanted is None else node in wanted:
                targets.append(node)
            if not parents:
                structure.append((node.shape, node.dtype))
                continue
            if node.released:
                return None
            index = recorded.get(node)
            if index is None:
                recalled[node] = self._recall(node)
                if recalled[node] is None:
                    return None
            structure.append((index, *map(places.__getitem__, parents)))

        seeds = [(places[node], seed) for node, seed in seeds if node in places]
        keys = self._keys([seed for _, seed in seeds])
        chosen = tuple(map(places.__getitem__, targets))
        key = (tuple(structure), chosen, tuple([place for place, _ in seeds]), *keys)
        state = self._state.following.get(key)
        if state is None:
            state, refs = self._learn(keys)
            nodes: Any = [
                (
                    node.shape,
                    node.dtype,
                    (recalled.get(node) or self._outlines[recorded[node]].maker)
                    if parents
                    else None,
                    [places[parent] for parent in parents],
                )
                for node, parents in route.items()
            ]
            state.entry = Backward(nodes, list(zip(key[2], refs, strict=True)), list(chosen))
            state.results = [
                Result(*dense(node), node.size, index, False, None)
                for index, node in enumerate(targets, len(self._results))
            ]
            state = self._remember(key, state, len(route))
        self._state = state
        self._room -= len(route)
        return dict(zip(targets, map(self._pending, state.results), strict=True))

    def _recall(self, node: Node) -> Any:
        """Put an op that has already been run on the tape, for the sake of its rules."""
        assert node.op is not None
        key = is_deferrable(node.op) and self._key_of_op(node.op, node.inputs, node.settings)
        if not key:
            return None
        key = ("recall", *key, *self._keys([node.out]))
        self._state = self._state.following.get(key) or self._learn_op(key, len(node.inputs), node)
        return self._state.entry

    # The optimizer's step

    def update(self, optimizer: Optimizer, updates: Updates, must_be_finite: Any) -> bool:
        """Run what is pending and, if they can be part of the plan, the updates. Says if so."""
        with self._lock:
            values = [] if must_be_finite is None else [value_of(must_be_finite)]
            outline = []
            for update, numbers, parameters in updates:
                operands = self._results and optimizer.operands(
                    update, parameters, self._array_keys
                )
                if len(operands) < len(parameters) * (2 + len(update.state)):
                    break
                values += map(float, numbers)
                values += operands
                outline.append((update, len(numbers), len(parameters)))
            if not outline or len(outline) < len(updates):
                self.flush("the optimizer stepped")
                return False
            keys = self._keys(values)
            key = ("step", tuple(outline), *keys)
            self._state = self._state.following.get(key) or self._learn_step(key, must_be_finite)
            return self.flush("the optimizer stepped")

    def _learn_step(self, key: Any, must_be_finite: Any) -> State:
        state, refs = self._learn(key[2:])
        checked = [] if must_be_finite is None else [refs.pop(0)]
        updates = []
        for update, numbers, parameters in key[1]:
            width = 2 + len(update.state)
            stop = numbers + parameters * width
            first = refs[0].value if numbers else 0
            updates.append((update, slice(first, first + numbers), refs[numbers:stop]))
            checked += refs[numbers + 1 : stop : width] if checked else []
            del refs[:stop]
        state.entry = Step(updates, checked)
        return self._remember(key, state)

    # Running

    def flush(self, reason: str) -> bool:
        """Give a value to each pending array that is still held. Says if a plan ran to its end."""
        with self._lock:
            if not self._results:
                if self._arrays:
                    self._start()
                return False
            nodes = self._let_go_of_nodes()
            pending = [reference() for reference in self._results]
            held = tuple([item is not None for item in pending])
            plan = self._plan(held)
            values = plan.run(self._arrays, self._numbers) if isinstance(plan, Plan) else None
            completed = values is not None
            if values is None:  # There is no plan yet, or it met an inf or NaN and stopped.
                values = interpret(self._state.path(), self._arrays, self._numbers, held)
            self.log.append((reason, plan))
            _deliver([item for item in pending if item is not None], values, nodes)
            self._start()
            return completed

    def _let_go_of_nodes(self) -> list[Any]:
        for node in self._recorded:
            if not node.released:
                node.keep_what_rules_read()
        nodes = list(map(_ref, self._recorded))
        self._recorded.clear()
        return nodes

    def _plan(self, held: tuple[bool, ...]) -> Plan | str:
        """The plan for the sequence on the tape, or why there is none."""
        plans = self._state.plans
        plan = plans.get(held)
        if plan is None:
            if held in plans or self.traces.at_once:
                try:
                    plan = Plan(self._state.path(), held)
                except Untraceable as error:
                    plan = f"it holds {error}"
            self.traces.count(states=1, plans=plan is not None)
            plans[held] = plan
        self.missed |= type(plan) is not Plan
        return plan or "this sequence had not been seen before"

    def close(self) -> None:
        self._is_open = False
        self.flush("the function returned")


def _deliver(pending: list[Pending], values: Sequence[Any], nodes: list[Any]) -> None:
    for item, value in zip(pending, values, strict=True):
        item.value = value = value if value.ndim else value[()]
        item.tape = None
        for reference in item.holders:
            tensor = reference()
            if tensor is not None and tensor._array is item:
                tensor._array = value
    for reference in nodes:
        node = reference()
        if node is not None:
            if Pending in map(type, node.inputs):
                node.inputs = computed(node.inputs)
            if type(node.out) is Pending:
                node.out = node.out.get()


def _is_real_work(op: Op, values: list[Any]) -> bool:
    """Views of real constants, and counting, are done sooner than they are recorded."""
    return not (op.makes_view or (isinstance(values[0], np.integer) and type(values[-1]) is int))
