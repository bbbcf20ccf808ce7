"""Tracing a model so that no value which depends on its input can reach Python unseen."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, SupportsIndex

import numpy as np

from autograd_nn import tree
from autograd_nn.core import Form, Op, Tensor, apply, primitives, value_of, wrap
from autograd_nn.core.array_methods import ArrayMethods
from autograd_nn.core.arrays import StandIn, as_numeric, simplest
from autograd_nn.core.backward import Gradients, Route, Seeds, masked_sweep
from autograd_nn.core.hooks import has_hooks
from autograd_nn.core.mode import MODE, Mode, with_recording
from autograd_nn.core.node import Node
from autograd_nn.core.ownership import shares_memory
from autograd_nn.export.errors import ExportError, refusal
from autograd_nn.export.forms import EXPANSIONS, FORMS
from autograd_nn.export.nodes import Builder, Value
from autograd_nn.export.sizes import numbers_at_hand
from autograd_nn.protocols import Settings
from autograd_nn.tracing import Call, Slot, Trace, calling_line
from autograd_nn.tracing.stand_ins import ArrayAttributes
from autograd_nn.transforms.variables import identity

_READING = (
    "Python reads a value that depends on the input, which the file would keep fixed",
    "Choose with np.where in place of `if`, leave out .item() and .numpy(), join with np.stack, "
    "and make a Tensor of an array that you index.",
)


class Traced(StandIn, ArrayMethods, ArrayAttributes):
    """An array that depends on the input, or on a draw. Only ops and checks get its values."""

    __slots__ = ("example", "is_view", "name", "recorder", "slot")
    is_example = True
    name: str  # in the graph
    slot: Slot

    def __init__(self, recorder: Recorder, example: Any, is_view: bool = False) -> None:
        super().__init__(example.shape, example.dtype)
        self.recorder, self.example, self.is_view = recorder, example, is_view

    def __apply_op__(self, op: Op, /, *inputs: Any, **settings: object) -> Any:
        if self.as_array() is not self:
            return op.bind([x.example if type(x) is Traced else x for x in inputs], settings)
        if any(isinstance(x, Tensor) for x in inputs):
            return apply(op, *inputs, **settings)
        mode = Mode(False, (), MODE.get().scope, self._present_recorder())
        return tree.map_leaves(value_of, mode.run(apply, op, *map(_tensor, inputs), **settings))

    def __array_function__(self, function: Any, types: tuple, args: tuple, kwargs: dict) -> Any:
        # A function that comes back with the same arguments wants NumPy's own, and so the values.
        if (key := (function, *map(id, args))) in self.recorder.dispatching:
            self.recorder.refuse(*_READING)
        self.recorder.dispatching.add(key)
        try:
            return super().__array_function__(function, types, args, kwargs)
        finally:
            self.recorder.dispatching.remove(key)

    @property
    def _array(self) -> Any:
        if (array := self.as_array()) is self:
            self._present_recorder().refuse(*_READING)
        return array

    def _present_recorder(self) -> Recorder:
        """Its own, also in a thread that the model starts, unless it is from an earlier run."""
        return backend if isinstance(backend := MODE.get().backend, Recorder) else self.recorder

    def through(self, function: Callable[[Any], Any]) -> Any:
        # `np.array` is how an index is kept safe from later edits, and nobody can edit this one.
        return self if function is np.array and self.recorder.is_open else function(self._array)

    def as_array(self) -> Any:
        is_tracing = self.recorder.is_open or isinstance(MODE.get().backend, Recorder)
        return self if is_tracing else self.example

    def all_values(self) -> np.ndarray:
        self.recorder.trace.values[self.slot].example = self.example  # A dry run will ask too.
        return self.example

    flags = property(lambda self: self.all_values().flags)
    detach = __deepcopy__ = StandIn.copy

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return self._array.__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"<traced, of shape {self.shape}>" if self.recorder.is_open else repr(self.example)


def _tensor(x: object) -> object:
    return wrap(x, None, True) if isinstance(x, Traced | np.ndarray) else x


def _is_complex(x: object) -> bool:
    return type(x) is complex or getattr(getattr(x, "dtype", x), "kind", "") == "c"


class Step(NamedTuple):
    """A call of the trace, with the nodes that compute it."""

    call: Call
    graph: Builder
    names: Sequence[str]  # of its results in the graph


class Recorder:
    """The back end for one run of a model. Its trace has a step for each call.

    Results that the weights and the sizes settle are real arrays, and all others are Traced.
    """

    def __init__(self, weights: Mapping[int, str], parts: Collection[int]) -> None:
        self.trace = Trace()
        self.steps: list[Step] = []
        self.is_open = True
        self.dispatching: set[object] = set()  # the NumPy calls that are at work on stand-ins
        self.error: ExportError | None = None  # kept, as the model may catch it
        self.numbers: set[int] | None = None  # if wanted, those that the model's code names
        self._weights = weights  # their names, by the ids of their arrays
        self._parts = parts  # the ids of the attribute dicts of the model's own modules
        self._known: dict[int, tuple[Slot, str]] = {}  # by the id of a real array in the trace

    def refuse(self, fault: str, advice: str) -> NoReturn:
        self.error = self.error or refusal(fault, advice, calling_line(), MODE.get().scope)
        raise self.error

    def add_input(self, name: str, example: np.ndarray, shape: tuple[int, ...]) -> Tensor:
        traced = Traced(self, simplest(example))
        traced.shape = shape
        self.trace.inputs[name] = self._add(traced, name)
        return wrap(traced, None, True)

    def operand(self, value: object) -> Any:
        return as_numeric(value, copy=True)

    keep = staticmethod(Node.keep_what_rules_read)

    def differentiate(self, route: Route, seeds: Seeds, wanted: set[Node]) -> Gradients | None:
        """A pass inside the model is traced rule by rule. Its hooks' Tensors need this back end."""
        if not has_hooks(route):
            return None
        return with_recording(False).run(masked_sweep, route, seeds, wanted, None)

    def flush(self, reason: str) -> None:
        """Nothing is put off."""

    def forward(self, op: Op, values: list[Any], settings: Settings, is_recorded: bool) -> Any:
        indices = [x for x in tree.leaves(settings) if type(x) is Traced]
        traced = [x for x in values if type(x) is Traced] + indices
        varies = bool(traced) or op.form is Form.RANDOM
        self._check(op, traced)
        if self.numbers is not None:
            self.numbers |= numbers_at_hand()
        if indices and op.form is not Form.INDEXING:
            self.refuse(*_READING)
        is_complex = any(map(_is_complex, (*values, settings.get("dtype"))))
        if not is_complex:
            if any(x.dtype == bool for x in indices):
                return self._by_mask(op, values, settings)
            if varies and op in EXPANSIONS:
                mode = Mode(False, (), MODE.get().scope, self)
                out = mode.run(EXPANSIONS[op], *map(_tensor, values), **settings)
                return tree.map_leaves(value_of, out)
            if op in FORMS:
                return self._record(op, values, settings, varies)
        if varies or op is identity:  # The outputs go through that one.
            self.refuse(
                f"{op.name} has no ONNX form{' for complex numbers' * is_complex}",
                "Write it with other functions, or export only the part before or after it.",
            )
        return self._compute(op, values, settings, False)  # To the file it is a constant.

    def _check(self, op: Op, traced: Sequence[Traced]) -> None:
        if any(x.recorder is not self for x in traced):
            self.refuse(
                "The model uses a value that it kept from an earlier call, and a file keeps none",
                "Take the state as an input, and return the new state.",
            )
        scope = MODE.get().scope
        is_foreign = scope and scope[1].training and id(vars(scope[1])) not in self._parts
        # A Module may build a layer such as nn.ReLU() as it goes, which then is in training mode.
        if is_foreign and (not self._parts or op.form is Form.RANDOM):
            self.refuse(
                "The model calls a module that it does not hold, and which is in training mode",
                "Call its .eval() first, or export a Module that holds it.",
            )

    def _by_mask(self, op: Op, values: list[Any], settings: Settings) -> Any:
        """`x[:, mask] = number` as a choice for each element."""
        index = settings.get("index")
        parts = index if type(index) is tuple else (index,)
        masks = [x for x in parts if not (x is ... or (type(x) is slice and x == slice(None)))]
        if op is not primitives.setitem or masks[1:] or np.ndim(values[1]):
            self.refuse(
                "How many elements this mask picks depends on the input's values",
                "Use np.where(mask, a, b), which keeps the shape.",
            )
        (x, value), (mask,) = values, masks
        at = list(map(id, parts)).index(id(mask))
        after = len(parts) - at - 1 if ... in parts[:at] else x.ndim - at - mask.ndim
        value = wrap(value if type(value) is Traced else np.asarray(value)).astype(x.dtype)
        return value_of(apply(primitives.where, mask[(..., *[None] * after)], value, _tensor(x)))

    def _compute(self, op: Op, values: list[Any], settings: Settings, varies: bool) -> Any:
        def real(x: object) -> object:
            return x.example if varies and type(x) is Traced else x

        arrays = list(map(real, values))
        out = Mode().run(op.compute, op.forward, arrays, tree.map_leaves(real, settings))
        if not varies:
            return tree.map_leaves(simplest, out)
        is_view = op.makes_view and shares_memory(out, arrays[0])
        return tree.map_leaves(lambda x: Traced(self, simplest(x), is_view), out)

    def _record(self, op: Op, values: list[Any], settings: Settings, varies: bool) -> Any:
        out = self._compute(op, values, settings, varies)
        dtype = tree.leaves(out)[0].dtype
        self._add_step(self._lower(len(self.steps), op, values, settings, dtype), out)
        return out

    def _lower(
        self, number: int, op: Op, values: list[Any], settings: Settings, dtype: np.dtype
    ) -> Step:
        slots = tuple(map(self._slot_of, values))
        call = Call(op, slots, settings, (), (), MODE.get().scope, calling_line())
        graph = Builder(f"{op.name}_{number}", dtype)
        named = tree.map_leaves(lambda x: self._value(x) if type(x) is Traced else x, settings)
        try:
            names = FORMS[op](graph, *map(self._value, values), **named)
        except NotImplementedError as case:
            self.refuse(f"{op.name} has no ONNX form {case}", "Write it with other functions.")
        results = names if type(names) is tuple else [names]
        return Step(call, graph, list(map(graph.name_of, results)))

    def _add_step(self, step: Step, out: object) -> None:
        call = step.call._replace(outputs=tuple(map(self._add, tree.leaves(out), step.names)))
        self.trace.calls.append(call)
        self.steps.append(step._replace(call=call))

    def _add(self, value: Any, name: str | None = None) -> Slot:
        self.trace.values[slot := Slot(len(self.trace.values))] = value
        if name and type(value) is Traced:
            value.slot, value.name = slot, name
            # With every activation in it, the trace would take many times the memory of a pass.
            blank = np.broadcast_to(value.dtype.type(0), value.shape)
            self.trace.values[slot] = Traced(self, blank, value.is_view)
        # NumPy has just one True and one False, and an op may hand back a weight itself.
        elif name and not isinstance(value, np.bool_) and id(value) not in self._weights:
            self._known[id(value)] = slot, name
        return slot

    def _slot_of(self, x: object) -> Slot:
        if type(x) is Traced:
            return x.slot
        if id(x) in self._known:
            return self._known[id(x)][0]
        self.trace.captured[slot := self._add(x)] = None
        return slot

    def _value(self, x: Any) -> Value:
        if type(x) is Traced:
            return Value(x.name, x)
        name = self._known[id(x)][1] if id(x) in self._known else self._weights.get(id(x), "")
        return Value(name, np.asarray(x), x)
