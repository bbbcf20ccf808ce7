"""Functions that NumPy runs on small arrays, and fused loops on large ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from autograd_nn.kernels.loading import LOADING
from autograd_nn.kernels.sizes import FIXED_EXPONENTS, LARGE_ARRAY, goes_native

_NO_NUMBERS = np.empty(0)


class _Unread(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def fused(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function of arrays and numbers take as few passes over large arrays as it can.

    It may give one array or a list. If it does something that has no loop, or is given anything
    else, it is simply called.
    """

    @wraps(function)
    def run(*values: Any, **settings: Any) -> Any:
        for value in values:
            if type(value) is ndarray and goes_native(value.size, LARGE_ARRAY):
                return run_fused(function, *values, **settings)
        return function(*values, **settings)

    return run


def run_fused(function: Callable[..., Any], *values: Any, **settings: Any) -> Any:
    arrays, numbers = [], []
    pattern: list[Any] = []
    for value in values:
        kind = type(value)
        if kind is ndarray or isinstance(value, np.generic):
            arrays.append(value if kind is ndarray else np.asarray(value))
            pattern.append((value.shape, value.dtype, value.strides))
        elif kind is float or kind is int:
            # A small exponent is part of the loop. Zero is not, as the cache takes -0.0 for 0.0.
            if value and value in FIXED_EXPONENTS:
                pattern.append((kind, value))
            else:
                numbers.append(value)
                pattern.append(kind)
        elif value is None or (hasattr(kind, "shape") and not hasattr(kind, "__array__")):
            # This is an array that a rule does not read.
            pattern.append(value and ((value.shape, value.dtype),))
        else:
            return function(*values, **settings)
    try:
        program, gives = _plan(function, tuple(pattern), *settings.items())
    except TypeError:  # A setting, such as an array, cannot be hashed.
        program = None
    if program is None:
        return function(*values, **settings)
    arrays.append(np.array(numbers, np.float64) if numbers else _NO_NUMBERS)
    results = program.run(arrays)
    return gives(results) if gives else results[0] if results[0].ndim else results[0][()]


@lru_cache(maxsize=1024)
def _plan(function: Any, pattern: tuple[Any, ...], *settings: Any) -> tuple[Any, type | None]:
    # Imported here, which keeps a third of the package out of `import autograd_nn`.
    with LOADING:
        from autograd_nn.kernels.fusing.grouping import users_of
        from autograd_nn.kernels.fusing.lowering import lower
        from autograd_nn.kernels.fusing.symbols import Graph, Symbol
        from autograd_nn.kernels.program import Program

    layouts = [item for item in pattern if type(item) is tuple and len(item) == 3]
    number_types = [item for item in pattern if type(item) is type]
    graph = Graph()
    arrays, numbers = map(iter, graph.arguments(layouts, number_types))

    def stand_in(item: Any) -> Any:
        if type(item) is not tuple:
            return item and next(numbers)
        return next(arrays) if len(item) == 3 else item[1] if len(item) == 2 else _Unread(*item[0])

    try:
        with np.errstate(all="ignore"):
            result = function(*map(stand_in, pattern), **dict(settings))
    except Exception:  # Code that was written for arrays can fail on symbols in any way.
        return None, None
    results = result if type(result) in (list, tuple) else [result]
    if not all(type(symbol) is Symbol for symbol in results):
        return None, None
    kinds = {symbol.kind for symbol in users_of(results)}
    if "python" in kinds or kinds.isdisjoint({"map", "reduce", "emit"}):
        return None, None
    lowering = lower(layouts, len(number_types), results)
    return Program(lowering.schedule, lowering.results(results)), type(
        result
    ) if results is result else None
