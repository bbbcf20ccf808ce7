"""The compiled function."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from autograd_nn.compiler.explanation import describe
from autograd_nn.compiler.tape import Tape
from autograd_nn.compiler.trace import Traces
from autograd_nn.core.mode import MODE
from autograd_nn.core.pending import TAPE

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

    >>> import numpy as np, autograd_nn as ag
    >>> @ag.compile
    ... def swish(x):
    ...     return x / (1 + np.exp(-x))
    >>> swish(ag.Tensor([0.0, 50.0]))
    Tensor([ 0., 50.])
    """
    if not callable(function):
        raise TypeError(f"compile needs a function or a Module, but got {type(function).__name__}.")
    traces = Traces(at_once)
    patience = _PATIENCE
    latest: list[Any] | None = None

    @wraps(function, updated=())
    def compiled(*args: Any, **kwargs: Any) -> Any:
        nonlocal patience, latest
        if TAPE.get() is not None or MODE.get().interceptors:
            return function(*args, **kwargs)
        if patience < 1 and not at_once:
            patience += _EARNED_BY_PLAIN_CALL
            return function(*args, **kwargs)
        tape = Tape(traces)
        try:
            TAPE.set(tape)
            return function(*args, **kwargs)
        finally:
            TAPE.set(None)
            tape.close()
            latest = tape.log
            patience = min(patience + (-1 if tape.missed else _EARNED_BY_PLANNED_CALL), _PATIENCE)

    compiled.explain = lambda: describe(latest)  # type: ignore[attr-defined]
    return compiled
