"""The compiled function."""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper, wraps
from types import FunctionType
from typing import Any, SupportsIndex

from autograd_nn.compiler.explanation import describe
from autograd_nn.compiler.tape import Tape
from autograd_nn.compiler.trace import Traces
from autograd_nn.core.mode import MODE
from autograd_nn.core.pending import TAPE
from autograd_nn.kernels.sizes import goes_native
from autograd_nn.nn.module import Module

# A call that cannot use a plan costs about twice a plain one. Each spends a unit of patience, and
# with none left the function runs plain until it has earned some back.
_PATIENCE = 4.0
_EARNED_BY_PLAIN_CALL = 1 / 16
_EARNED_BY_PLANNED_CALL = 1 / 2


def compile(function: Callable[..., Any], at_once: bool = False) -> Any:
    """A faster `function` with the same results, up to rounding.

    Its Python runs on every call, so branches, counters and learning rates stay live. Its ops
    wait until the function returns, an optimizer steps or a value is needed, and then run as one
    fused plan. A sequence of ops gets its plan the second time that it is seen, or with `at_once`
    the first, which makes every call round alike. `.explain()` describes the latest call.

    A Module gives a Module that shares all its attributes, and so its parameters, keys and mode.

    >>> import numpy as np, autograd_nn as ag
    >>> @ag.compile
    ... def swish(x):
    ...     return x / (1 + np.exp(-x))
    >>> swish(ag.Tensor([0.0, 50.0]))
    Tensor([ 0., 50.])
    """
    if not callable(function):
        raise TypeError(f"compile needs a function or a Module, but got {type(function).__name__}.")
    if isinstance(function, Module):
        return _compiled_module(function, at_once)
    if isinstance(function, FunctionType):
        return _compiled(function, at_once)
    return _CompiledObject(function, at_once)


def _compiled_module(module: Module, at_once: bool) -> Module:
    """A second object on `module`'s own attribute dict, of a subclass whose calls are compiled."""
    kind: Any = type(module)

    class Compiled(kind):
        __call__ = _compiled(kind.__call__, at_once)
        if not hasattr(kind, "explain"):
            explain = staticmethod(__call__.explain)

        def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
            is_twin = vars(self) is vars(module)
            return (compile, (module, at_once)) if is_twin else super().__reduce_ex__(protocol)

    Compiled.__name__ = kind.__name__
    twin = object.__new__(Compiled)
    object.__setattr__(twin, "__dict__", vars(module))
    return twin


class _CompiledObject:
    """A bound method or other callable that holds state, which a copy or pickle takes along."""

    def __init__(self, function: Callable[..., Any], at_once: bool) -> None:
        update_wrapper(self, function, updated=())
        self._arguments = function, at_once
        self._call = _compiled(function, at_once)
        self.explain = self._call.explain

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return compile, self._arguments


def _compiled(function: Callable[..., Any], at_once: bool) -> Any:
    traces = Traces(at_once)
    patience = _PATIENCE
    latest: list[Any] | None = None

    @wraps(function, updated=())
    def compiled(*args: Any, **kwargs: Any) -> Any:
        nonlocal patience, latest
        if TAPE.get() is not None or MODE.get().interceptors or not goes_native():
            return function(*args, **kwargs)
        if patience < 1 and not at_once:
            patience += _EARNED_BY_PLAIN_CALL
            return function(*args, **kwargs)
        tape = Tape(traces)
        try:
            TAPE.set(tape)
            return function(*args, **kwargs)
        except KeyboardInterrupt:
            tape.is_open = False  # Nobody wants to wait for the pending ops. They run if needed.
            raise
        finally:
            TAPE.set(None)
            tape.close()
            latest = tape.log
            patience = min(patience + (-1 if tape.missed else _EARNED_BY_PLANNED_CALL), _PATIENCE)

    compiled.explain = lambda: describe(latest)  # type: ignore[attr-defined]
    return compiled
