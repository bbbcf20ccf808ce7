"""Two interceptors: one lifts every op to float64, and one also writes each call down."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.checks.problem import FLOAT64
from autograd_nn.core import Op, Tensor, primitives, value_of
from autograd_nn.core.arrays import snapshot
from autograd_nn.core.mode import MODE, Interceptor
from autograd_nn.core.node import Node
from autograd_nn.tracing import Source, State, calling_line


class Call(NamedTuple):
    """One op on its real inputs. A node keeps only what its rules read, which is too little."""

    op: Op
    inputs: list[Any]  # arrays and numbers
    settings: dict[str, Any]
    out: Any
    node: Node | None
    source: Source


def _is_narrow(value: Any) -> bool:
    dtype = getattr(value, "dtype", FLOAT64)
    return dtype is not FLOAT64 and getattr(dtype, "kind", "") == "f" and dtype.itemsize < 8


class InFloat64(Interceptor):
    """Widens the floats that a function closes over, and undoes its casts to narrower ones."""

    needed = False

    def widen(self, proceed: Callable[..., Tensor], op: Op, inputs: Any, settings: dict) -> Any:
        if op is primitives.astype:
            if _is_narrow(np.empty(0, settings["dtype"])):
                self.needed, settings["dtype"] = True, FLOAT64
        elif not op.makes_view and any(map(_is_narrow, inputs)):  # A view must keep its base.
            self.needed = True
            return [
                proceed(primitives.astype, x, dtype=FLOAT64) if _is_narrow(x) else x for x in inputs
            ]
        return inputs

    def forward(
        self, proceed: Callable[..., Tensor], op: Op, inputs: tuple[Any, ...], settings: dict
    ) -> Tensor:
        return proceed(op, *self.widen(proceed, op, inputs, settings), **settings)


class Tape(InFloat64):
    """Records the calls, and hands to `state` each tensor and module from outside that it meets."""

    def __init__(self, state: State, leaves: list[Tensor]) -> None:
        self.calls: list[Call] = []
        self._state = state
        self._own = {id(tensor): tensor for tensor in leaves}

    def forward(
        self, proceed: Callable[..., Tensor], op: Op, inputs: tuple[Any, ...], settings: dict
    ) -> Tensor:
        scope = MODE.get().scope
        while scope is not None:
            scope, module = scope
            keep_module(self._state, module)
        for x in inputs:
            if isinstance(x, Tensor) and id(x) not in self._own:
                self._state.keep(x)

        inputs = self.widen(proceed, op, inputs, settings)
        result = proceed(op, *inputs, **settings)
        self._own[id(result)] = result
        values = [value_of(x) if isinstance(x, Tensor) else _frozen(x) for x in inputs]
        settings = settings and snapshot(settings)
        self.calls.append(Call(op, values, settings, value_of(result), result.node, calling_line()))
        return result


def keep_module(state: State, module: Any) -> None:
    if state.keep_attributes(module):
        for tensor in (*module.parameters(), *module.buffers()):
            state.keep(tensor)


def _frozen(value: Any) -> Any:
    return value if isinstance(value, int | float | np.generic) else np.array(value)
