"""Turning groups of symbols into kernel calls on stand-ins."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.kernels import loops
from autograd_nn.kernels.formula import Term, read_formula
from autograd_nn.kernels.fusing.grouping import (
    Group,
    Users,
    absorb_into_kernels,
    group_symbols,
    users_of,
)
from autograd_nn.kernels.fusing.steps import (
    Argument,
    Constant,
    Emit,
    Map,
    Number,
    Output,
    Python,
    Reduce,
    ViewOf,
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


def lower(layouts: Sequence[tuple], number_count: int, needed: Sequence[Symbol]) -> Lowering:
    """Emit all that the needed symbols depend on."""
    absorb_into_kernels(users_of(needed))
    users = users_of(needed)
    lowering = Lowering(layouts, number_count, users)
    for group in group_symbols(users):
        lowering.add(group)
    return lowering


class Lowering:
    def __init__(self, arrays: Sequence[tuple], number_count: int, users: Users) -> None:
        self.schedule = Schedule()
        self._arrays = [self.schedule.argument(*layout) for layout in arrays]
        self.numbers = self.schedule.argument((number_count,), np.float64, (8,))
        self._users = users
        self._stand_ins: dict[Symbol, np.ndarray] = {}
        self._computed: set[Symbol | None] = set()

    def __getitem__(self, symbol: Symbol) -> np.ndarray:
        """The stand-in of an input, or of a symbol whose group has been added."""
        views = []
        while symbol not in self._stand_ins and type(symbol.step) is ViewOf:
            views.append((symbol, symbol.step))
            symbol = symbol.inputs[0]
        match symbol.step:
            case Argument(position):
                array = self._arrays[position]
            case Number(position):
                array = self.numbers[position, ...]
            case Constant(values):
                array = self.schedule.constant(values)
            case _:
                array = self._stand_ins[symbol]
        for view, step in reversed(views):
            array = self._stand_ins[view] = self._view(array, step)
        return array

    def _view(self, array: np.ndarray, step: ViewOf) -> np.ndarray:
        function, argument = step
        if function is np.broadcast_to:
            return loops.spread(array, np.broadcast_shapes(argument))
        view = function(array, argument)
        return view if view.base is array.base else function(self.copied(array), argument)

    def copied(self, array: np.ndarray, order: Sequence[int] | None = None) -> np.ndarray:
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
        elif type(first.step) is Emit:
            self._add_kernel(first, first.step, names)
        elif type(first.step) is Python:
            self._add_python(first, first.step, names)
        # A later loop may read a repeated member's inputs again.
        self._computed.update(set(group.members) - group.repeated)

    def _is_last_use(self, symbol: Symbol) -> bool:
        """Whether its first input has memory of its own, which nothing else is yet to read."""
        source, *others = symbol.inputs
        is_own = type(source.step) is Map or (type(source.step) is Emit and source.step.edits)
        if not is_own or source in set(others):
            return False
        readers = [user for user in self._users[source] if user is not symbol]
        for reader in readers:
            if reader is not None and type(reader.step) is ViewOf:
                readers += self._users[reader]
            elif reader not in self._computed:
                return False
        return True

    def _outputs(self, symbol: Symbol) -> dict[Symbol, int]:
        """Those of its several results that are needed, with their positions."""
        users = [user for user in self._users[symbol] if user is not None]
        return {user: user.step.position for user in users if type(user.step) is Output}

    def _add_kernel(self, symbol: Symbol, step: Emit, names: list[str]) -> None:
        inputs = [self[source] for source in symbol.inputs]
        gate = {"gate": inputs.pop()} if step.gated else {}
        self.schedule.label = Label("kernel", names, symbol.shape)
        if step.edits and not self._is_last_use(symbol):
            inputs[0] = loops.copied(self.schedule, inputs[0], loops.leading_order(inputs[:1]))
        result = step.emitter(self.schedule, *inputs, **step.settings, **gate)
        results = result if type(result) is tuple else (result,)
        self._stand_ins[symbol] = results[0]
        for output, position in self._outputs(symbol).items():
            self._stand_ins[output] = results[position]

    def _add_loop(self, group: Group, names: list[str]) -> None:
        assert group.space is not None
        shape, dtype = group.space
        members = set(group.members)
        sources = [x for member in group.members for x in member.inputs if x not in members]
        literals = {x: x.literal for x in sources if x.literal in _LITERALS}
        inputs = [x for x in dict.fromkeys(sources) if x not in literals]

        def is_read_later(symbol: Symbol) -> bool:
            return any(
                user not in members or (user in group.repeated and is_read_later(user))
                for user in self._users[symbol]
            )

        outputs = [
            member
            for member in group.members
            if type(member.step) is Reduce
            or (member not in group.repeated and is_read_later(member))
        ]

        def compute(origin: Term, *terms: Term) -> list[Term]:
            values = dict(zip(inputs, terms, strict=True))
            values |= {symbol: origin.lift(value) for symbol, value in literals.items()}
            for member in group.members:
                function = member.step.function if type(member.step) is Map else loops.identity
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
        modes = [x.step.mode if type(x.step) is Reduce else "set" for x in outputs]
        formula = read_formula(compute, len(inputs), dtype, with_origin=True)
        loops.loop(self.schedule, formula, arrays, [self[x] for x in outputs], modes, dtype)

    def _add_python(self, call: Symbol, step: Python, names: list[str]) -> None:
        function, outputs = step.function, self._outputs(call)
        inputs = [self[source] for source in call.inputs]
        weak, wanted = [x.weak for x in call.inputs], list(outputs.values())
        # Python's own numbers are passed as they came, as float64 cannot hold every integer.
        numbers = [x.step.position if type(x.step) is Number else None for x in call.inputs]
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

        self.schedule.label = Label("NumPy", names, next(iter(outputs)).shape, step.why)
        self.schedule.python(run, [*inputs, *(self[symbol] for symbol in outputs)])
