"""Running a function that was written for NumPy as fused loops, planned once for each layout."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from autograd_nn import tree
from autograd_nn.kernels.fusing.grouping import users_of
from autograd_nn.kernels.fusing.lowering import lower
from autograd_nn.kernels.fusing.steps import Argument, Emit, Map, Python, Reduce
from autograd_nn.kernels.fusing.symbols import Graph, Symbol, Untraceable
from autograd_nn.kernels.loading import LOADING
from autograd_nn.kernels.program import Program
from autograd_nn.kernels.sizes import FIXED_EXPONENTS, LARGE_ARRAY
from autograd_nn.protocols import Settings

_NO_NUMBERS = np.empty(0)


def run_native(
    function: Callable[..., Any],
    values: Sequence[object],
    settings: Settings,
    least_passes: int = 0,
) -> Any:
    """`function(*values, **settings)`, in as few passes over memory as it can take, or else None.

    The values are arrays, numbers, None, or tuples of those. The function gives an array, or a
    tuple or list of arrays and None. It is left to NumPy if it does something that has no loop, if
    it would make fewer than `least_passes` over large arrays there, or if a kernel stops.
    """
    arrays: list[ndarray] = []
    numbers: list[float] = []
    try:
        plan = _plan(function, _describe(values, arrays, numbers), _Key(settings) or None)
    except TypeError:  # A value has no symbol, or a setting is an array.
        return None
    if plan is None or plan.passes < least_passes:
        return None
    arrays.append(np.array(numbers, np.float64) if numbers else _NO_NUMBERS)
    return plan.run(arrays)


class _Key(dict):
    """Settings as a key of the cache. Lists and slices have no hash, so those go by their text."""

    def __hash__(self) -> int:  # type: ignore[override]
        try:
            return hash(tuple(self.items()))
        except TypeError:
            if any(hasattr(leaf, "__array__") for leaf in tree.leaves(dict(self))):
                raise
            return hash(repr(self))


def _describe(values: Iterable[Any], arrays: list[ndarray], numbers: list[float]) -> tuple:
    """For each value, the method of `_Plan` that makes its stand-in, and that one's arguments.

    What the plan is to be given when it runs is added to `arrays` and `numbers`.
    """
    pattern: list[tuple] = []
    for value in values:
        kind = type(value)
        if kind is ndarray or isinstance(value, np.generic):
            arrays.append(value if kind is ndarray else np.asarray(value))
            pattern.append((_Plan.array, value.shape, value.dtype, value.strides))
        elif kind is float or kind is int:
            # A small exponent is part of the loop. Zero is not, as the cache takes -0.0 for 0.0.
            if value and value in FIXED_EXPONENTS:
                pattern.append((_Plan.fixed, value, kind))
            else:
                numbers.append(value)
                pattern.append((_Plan.number, kind))
        elif value is None:
            pattern.append((_Plan.fixed, None, kind))
        elif kind is tuple:
            pattern.append((_Plan.stand_ins, _describe(value, arrays, numbers)))
        elif hasattr(kind, "shape") and not hasattr(kind, "__array__"):
            pattern.append((_Plan.unread, value.shape, value.dtype))
        else:
            raise TypeError(f"no symbol stands for a {kind.__name__}")
    return tuple(pattern)


class _Unread(NamedTuple):
    """An array of which a rule is given only the shape and the dtype."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class _Plan:
    """One run of a function on symbols. Numba is not loaded before the first `run`."""

    def __init__(self, function: Callable[..., Any], pattern: tuple, settings: dict) -> None:
        self._graph = Graph()
        self._layouts: list[tuple] = []
        self._number_count = 0
        with np.errstate(all="ignore"):
            result = function(*self.stand_ins(pattern), **settings)
        self._container = type(result) if type(result) in (list, tuple) else None
        results = result if self._container else [result]
        self._is_given = [item is not None for item in results]
        self._results = [item for item in results if item is not None]
        self.passes = _count_passes(self._results)

    def stand_ins(self, pattern: tuple) -> tuple:
        return tuple([make(self, *arguments) for make, *arguments in pattern])

    def array(self, shape: tuple[int, ...], dtype: np.dtype, strides: tuple[int, ...]) -> Symbol:
        self._layouts.append((shape, dtype, strides))
        return self._graph.add(Argument(len(self._layouts) - 1), [], shape, dtype)

    def number(self, kind: type) -> Symbol:
        self._number_count += 1
        return self._graph.number(self._number_count - 1, kind)

    def fixed(self, value: float | None, kind: type) -> float | None:
        """`kind` keeps 2 and 2.0 apart in the cache."""
        return value

    def unread(self, shape: tuple[int, ...], dtype: np.dtype) -> _Unread:
        return _Unread(shape, dtype)

    @cached_property
    def _program(self) -> Program:
        with LOADING:  # Lowering rewrites the symbols, so two threads must not do it at once.
            lowering = lower(self._layouts, self._number_count, self._results)
            return Program(lowering.schedule, lowering.results(self._results))

    def run(self, arrays: Sequence[ndarray]) -> Any:
        if (results := self._program.run(arrays)) is None:
            return None
        results = [x if x.ndim else x[()] for x in results]
        if self._container is None:
            return results[0]
        return self._container([results.pop(0) if given else None for given in self._is_given])


def _count_passes(results: Sequence[Symbol]) -> int:
    """How often NumPy would go over a large array to compute the results."""
    if not results or any(type(symbol) is not Symbol for symbol in results):
        raise Untraceable("it gives something other than arrays")
    symbols = users_of(results)
    if any(type(symbol.step) is Python for symbol in symbols):
        raise Untraceable("a part of it has no loop")
    computed = [symbol for symbol in symbols if isinstance(symbol.step, Map | Reduce | Emit)]
    return sum(any(x.size >= LARGE_ARRAY for x in (symbol, *symbol.inputs)) for symbol in computed)


@lru_cache(maxsize=1024)
def _plan(function: Callable[..., Any], pattern: tuple, settings: _Key | None) -> _Plan | None:
    try:
        return _Plan(function, pattern, settings or {})
    except Exception:  # Code that was written for arrays can fail on symbols in any way.
        return None
