"""Turning groups of symbols into kernel calls on stand-ins."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.kernels import loops
from autograd_nn.kernels.formula import read_formula
from autograd_nn.kernels.fusing.grouping import (
    Group,
    Users,
    absorb_into_kernels,
    group_symbols,
    users_of,
)
from autograd_nn.kernels.fusing.symbols import Symbol
from autograd_nn.kernels.schedule import Schedule, address, memory_order

# Any other constant is an input of its loop. It may come from a shape, as in a mean, and each
# batch size would then need new machine code.
_LITERALS = (0, 1, -1, 2, -2, 0.5, -0.5)


class Label(NamedTuple):
    """One part of a plan."""

    how: str
    ops: list[str]
    shape: tuple[int, ...] | None
    why_not_fused: str = ""


def lower(layouts: Sequence[Any], number_count: int, needed: Sequence[Symbol]) -> Lowering:
    """Emit all that the needed symbols depend on."""
    absorb_into_kernels(users_of(needed))
    users = users_of(needed)
    lowering = Lowering(layouts, number_count, users)
    for group in group_symbols(users):
        lowering.add(group)
    return lowering


class Lowering:
    def __init__(self, arrays: Sequence[Any], number_count: int, users: Users) -> None:
        self.schedule = Schedule()
        self._arrays = [self.schedule.argument(*layout) for layout in arrays]
        self.numbers = self.schedule.argument((number_count,), np.float64, (8,))
        self._users = users
        self._stand_ins: dict[Symbol, np.ndarray] = {}

    def __getitem__(self, symbol: Symbol) -> np.ndarray:
        """The stand-in of an input, or of a symbol whose group has been added."""
        views = []
        while symbol not in self._stand_ins and symbol.kind == "view":
            views.append(symbol)
            symbol = symbol.inputs[0]
        if symbol.kind == "array":
            array = self._arrays[symbol.detail]
        elif symbol.kind == "number":
            array = self.numbers[symbol.detail, ...]
        elif symbol.kind == "constant":
            array = self.schedule.constant(symbol.detail)
        else:
            array = self._stand_ins[symbol]
        for view in reversed(views):
            array = self._stand_ins[view] = self._view(array, *view.detail)
        return array

    def _view(self, array: np.ndarray, function: Any, argument: Any) -> np.ndarray:
        if function is np.broadcast_to:
            return loops.spread(array, np.broadcast_shapes(argument))
        view = function(array, argument)
        return view if view.base is array.base else function(self.copied(array), argument)

    def copied(self, array: np.ndarray, order: Any = None) -> np.ndarray:
        label, self.schedule.label = self.schedule.label, Label("copy", [], array.shape)
        out = loops.copied(self.schedule, array, order)
        self.schedule.label = label
        return out

    def results(self, symbols: Sequence[Symbol]) -> list[np.ndarray]:
        """Stand-ins that each fill a temporary of their own, which can then be given away."""
        results, taken = [], set()
        for symbol in symbols:
            array = self[symbol]
            block = self.schedule.block_of(array)
            fills = address(array) == block.origin and array.nbytes == block.memory.size
            is_dense = array.transpose(memory_order(array)).flags.c_contiguous
            if block.kind != "temporary" or block in taken or not (fills and is_dense):
                array = self.copied(array, loops.leading_order([array]))
            taken.add(self.schedule.block_of(array))
            results.append(array)
        return results

    def add(self, group: Group) -> None:
        first = group.members[0]
        names = list(dict.fromkeys(member.label for member in group.members))
        if group.space is not None:
            self._add_loop(group, names)
        elif first.kind == "emit":
            emit, settings = first.detail
            inputs = [self[source] for source in first.inputs]
            if settings.get("gated"):
                settings = {key: item for key, item in settings.items() if key != "gated"}
                settings["gate"] = inputs.pop()
            self.schedule.label = Label("kernel", names, first.shape)
            result = emit(self.schedule, *inputs, **settings)
            results = result if type(result) is tuple else (result,)
            self._stand_ins[first] = results[0]
            for user in self._users[first]:
                if user is not None and user.kind == "output":
                    self._stand_ins[user] = results[user.detail]
        elif first.kind == "python":
            self._add_python(first, names)

    def _add_loop(self, group: Group, names: list[str]) -> None:
        assert group.space is not None
        shape, dtype = group.space
        members = set(group.members)
        sources = [x for member in group.members for x in member.inputs if x not in members]
        constants = {x: x.detail[()] for x in sources if x.kind == "constant" and not x.ndim}
        literals = {x: value for x, value in constants.items() if value in _LITERALS}
        inputs = [x for x in dict.fromkeys(sources) if x not in literals]
        outputs = [
            member
            for member in group.members
            if member.kind == "reduce" or not members.issuperset(self._users[member])
        ]

        def compute(origin: Any, *terms: Any) -> list[Any]:
            values = dict(zip(inputs, terms, strict=True))
            values |= {symbol: origin.lift(value) for symbol, value in literals.items()}
            for member in group.members:
                function = member.detail[0] if member.kind == "map" else loops.identity
                values[member] = function(*[values[source] for source in member.inputs])
            return [values[symbol] for symbol in outputs]

        arrays = [self[symbol] for symbol in inputs]
        # The last of the largest arrays sets the layout: rules put the gradient first, and its own
        # layout is an accident of the next op.
        order = (
            loops.result_order([loops.spread(x, shape) for x in arrays[::-1]]) if arrays else None
        )
        self.schedule.label = Label("loop", names, shape)
        for symbol in outputs:
            self._stand_ins[symbol] = self.schedule.temporary(symbol.shape, symbol.dtype, order)
        modes = [symbol.detail[0] if symbol.kind == "reduce" else "set" for symbol in outputs]
        formula = read_formula(compute, len(inputs), dtype, with_origin=True)
        loops.loop(self.schedule, formula, arrays, [self[x] for x in outputs], modes, dtype)

    def _add_python(self, call: Symbol, names: list[str]) -> None:
        function, why = call.detail
        outputs: Any = self._users[call]
        inputs = [self[source] for source in call.inputs]
        weak, wanted = [x.weak for x in call.inputs], [symbol.detail for symbol in outputs]
        # Python's own numbers are passed as they came, as float64 cannot hold every integer.
        numbers = [x.detail if x.kind == "number" else None for x in call.inputs]
        for symbol in outputs:
            alike = [array for array in inputs if array.shape == symbol.shape]
            order = loops.leading_order(alike) if alike else None
            self._stand_ins[symbol] = self.schedule.temporary(symbol.shape, symbol.dtype, order)

        def run(given: Sequence[Any], *arrays: np.ndarray) -> None:
            values = [
                given[number] if number is not None else kind(x) if kind else x if x.ndim else x[()]
                for x, kind, number in zip(arrays, weak, numbers, strict=False)
            ]
            with np.errstate(all="ignore"):
                results = function(*values)
                for index, out in zip(wanted, arrays[len(weak) :], strict=True):
                    out[...] = results[index]

        shape = outputs[0].shape
        self.schedule.label = Label("NumPy", names, shape, why)
        self.schedule.python(run, [*inputs, *(self[symbol] for symbol in outputs)])
