"""Symbols stand for arrays while a plan is made. The ops' own NumPy code runs on them.

A symbol has a shape and a dtype but no values, so code that needs values raises `Untraceable`
instead of freezing one into the plan. That code is then kept whole, and called when the plan runs.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from autograd_nn.kernels import products, rows
from autograd_nn.kernels.formula import NotElementwise, read_formula
from autograd_nn.kernels.fusing.steps import (
    Argument,
    Constant,
    Emit,
    Map,
    Number,
    Output,
    Python,
    Reduce,
    Step,
    ViewOf,
)
from autograd_nn.kernels.indices import basic_index, picks_of
from autograd_nn.kernels.loops import READABLE, emit_concatenate, identity
from autograd_nn.kernels.sizes import FLOATS, Kernel
from autograd_nn.protocols import AxisLike, Index

_IDENTITIES: dict[np.ufunc, float] = {np.add: 0, np.maximum: -math.inf, np.minimum: math.inf}
_REDUCTIONS: dict[np.ufunc, str] = {np.add: "sum", np.maximum: "max", np.minimum: "min"}


class Untraceable(TypeError):
    """Code needs the values of a symbol, or does something that a plan has no step for."""


class Graph:
    """The symbols of one plan, in the order that they were made."""

    def __init__(self) -> None:
        self.symbols: list[Symbol] = []
        self.label = ""  # the op that is being traced
        self._known: dict[object, Symbol] = {}

    def arguments(
        self, layouts: Sequence[tuple], number_types: Sequence[type]
    ) -> tuple[list[Symbol], list[Symbol]]:
        """Symbols for the arrays and for the Python numbers that the plan will be given."""
        arrays = [self.add(Argument(i), [], *layout[:2]) for i, layout in enumerate(layouts)]
        return arrays, [self.number(i, kind) for i, kind in enumerate(number_types)]

    def number(self, position: int, kind: type) -> Symbol:
        symbol = self.add(Number(position), [], (), np.float64)
        symbol.weak = kind
        return symbol

    def apply_op(self, op: Any, inputs: Sequence[object], settings: dict[str, Any]) -> Any:
        """An op's results, by its tuned kernel if it has one, and otherwise by its own code."""
        if type(op.kernel) is Kernel:
            return op.kernel.emit(*map(self.lift, inputs), **settings)
        return op.forward(*inputs, **settings)

    def add(
        self,
        step: Step,
        inputs: Sequence[object],
        shape: Sequence[int],
        dtype: DTypeLike,
        key: object = None,
    ) -> Symbol:
        """A new symbol, or with a `key` for the step, an earlier one that is the same."""
        if 0 in shape and type(step) is not Argument:
            raise Untraceable("an empty array")
        symbols = [self.lift(value) for value in inputs]
        key = key and (type(step), key, np.dtype(dtype), *[symbol.number for symbol in symbols])
        if key in self._known:
            return self._known[key]
        symbol = Symbol(self, step, symbols, tuple(shape), np.dtype(dtype))
        if key:
            self._known[key] = symbol
        return symbol

    def lift(self, value: object) -> Symbol:
        """A symbol for a constant that the traced code made from shapes and settings."""
        if isinstance(value, Symbol):
            return value
        array = np.asarray(value)
        weak = type(value) if type(value) in (int, float, bool) else None
        key = (weak, array.shape, array.tobytes())
        symbol = self.add(Constant(array), [], array.shape, array.dtype, key)
        symbol.weak = weak
        return symbol

    def python(
        self,
        function: Callable[..., list],
        inputs: Sequence[Symbol],
        likes: Sequence[Any],
        why: str,
    ) -> list[Symbol]:
        """Symbols for the list that `function(*inputs)` gives when the plan runs."""
        call = self.add(Python(function, why), inputs, (), bool)
        return [self.add(Output(i), [call], like.shape, like.dtype) for i, like in enumerate(likes)]


class Symbol(NDArrayOperatorsMixin):
    """An array that a plan will compute, by one `step` from its `inputs`."""

    def __init__(
        self,
        graph: Graph,
        step: Step,
        inputs: list[Symbol],
        shape: tuple[int, ...],
        dtype: np.dtype,
    ) -> None:
        self.graph = graph
        self.step = step
        self.inputs = inputs
        self.shape = shape
        self.dtype = dtype
        self.ndim = len(shape)
        self.size = math.prod(shape)
        self.weak: type | None = None  # the type of a Python number, which has no say in dtypes
        self.label = graph.label
        self.number = len(graph.symbols)
        self._is_aliased = type(step) is ViewOf
        graph.symbols.append(self)

    __hash__ = object.__hash__

    def __apply_op__(self, op: object, /, *inputs: object, **settings: object) -> Any:
        return self.graph.apply_op(op, inputs, settings)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def literal(self) -> np.ndarray | np.generic | None:
        """Its value, if it is a constant with no axes."""
        return self.step.array[()] if type(self.step) is Constant and not self.ndim else None

    def __len__(self) -> int:
        return self.shape[0]

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise Untraceable("it reads or edits values")

    __array__ = __bool__ = __float__ = __index__ = __setitem__ = _refuse

    # Elementwise functions and reductions

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "reduce" and ufunc in _REDUCTIONS:
            return self._reduce(ufunc, *inputs[1:], **{"axis": 0, **kwargs})
        (out,) = kwargs.pop("out", (None,))
        # `total += x` only rebinds the name, which is right unless a view should see it too.
        is_rebinding = out is None or (out is inputs[0] is self and not self._is_aliased)
        if method != "__call__" or kwargs or ufunc.nout != 1 or not is_rebinding:
            raise Untraceable(f"it uses {ufunc.__name__} in a special way")
        if ufunc is np.matmul:
            return product(*map(self.graph.lift, inputs))
        if ufunc.signature:
            raise Untraceable(f"it uses {ufunc.__name__}")
        result = self._map(ufunc, inputs)
        return result if out is None else result.astype(self.dtype)

    def _map(self, function: Callable[..., Any], values: Sequence[object]) -> Symbol:
        inputs = [self.graph.lift(value) for value in values]
        shape = np.broadcast_shapes(*(symbol.shape for symbol in inputs))
        samples = [x.weak(1) if x.weak else np.ones(1, x.dtype) for x in inputs]
        dtype = function(*samples).dtype
        compute = _loop_dtype(function, samples, dtype)
        formula = function
        if function is np.power and (literal := inputs[1].literal) is not None:
            exponent = literal.item()
            formula = lambda x, _: x**exponent  # noqa: E731
        if (
            compute
            and all(x.dtype in READABLE for x in inputs)
            and _fuses(formula, inputs, compute)
        ):
            result = self.graph.add(Map(formula, compute), inputs, shape, dtype, function)
        else:
            why = f"there is no vector form of {function.__name__} for {dtype}"
            like = np.broadcast_to(dtype.type(0), shape)
            (result,) = self.graph.python(lambda *xs: [function(*xs)], inputs, [like], why)
        if all(symbol.weak for symbol in inputs) and function is not np.where:
            result.weak = type(dtype.type(0).item())
        return result

    def astype(self, dtype: DTypeLike, order: str = "K", copy: bool = True) -> Symbol:
        dtype = np.dtype(dtype)
        if dtype == self.dtype and not self.weak:
            return self
        # Loops compute in floats, and float64 holds any integer that is narrower than itself.
        is_whole = dtype == np.int64 and (self.dtype in FLOATS or self.itemsize < 8)
        if not (dtype in FLOATS or is_whole) or self.dtype not in READABLE:
            raise Untraceable(f"it casts {self.dtype} to {dtype}")
        step = Map(_whole_part, FLOATS[1]) if is_whole else Map(identity, dtype)
        return self.graph.add(step, [self], self.shape, dtype, step.function)

    def copy(self, order: str = "C") -> Symbol:
        return self

    def _reduce(
        self, ufunc: np.ufunc, axis: AxisLike = None, keepdims: bool = False, **rest: object
    ) -> Symbol:
        if rest.get("initial") == _IDENTITIES[ufunc]:
            del rest["initial"]
        if any(value is not None for value in rest.values()):
            raise Untraceable("it reduces with options")
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        x = self.astype(np.float64) if self.dtype == bool and ufunc is np.add else self
        if x.dtype not in FLOATS:
            raise Untraceable(f"it reduces {self.dtype}")
        kept = [1 if i in axes else n for i, n in enumerate(self.shape)]
        long_axes = tuple(i for i in sorted(axes) if self.shape[i] > 1)
        if long_axes:
            step = Reduce(_REDUCTIONS[ufunc], long_axes)
            x = self.graph.add(step, [x], kept, x.dtype, step)
        if self.dtype == bool:
            x = self.graph.add(Map(identity, x.dtype), [x], kept, np.int64, identity)
        return x if keepdims else x.reshape([n for i, n in enumerate(kept) if i not in axes])

    def sum(self, axis: AxisLike = None, **options: Any) -> Symbol:
        return self._reduce(np.add, axis, **options)

    def mean(self, axis: AxisLike = None, **options: Any) -> Symbol:
        total = self.sum(axis, **options)
        return total / (self.size // total.size)

    def clip(self, low: float, high: float) -> Any:
        return np.minimum(np.maximum(self, low), high)

    def max(self, axis: AxisLike = None, **options: Any) -> Symbol:
        return self._reduce(np.maximum, axis, **options)

    def min(self, axis: AxisLike = None, **options: Any) -> Symbol:
        return self._reduce(np.minimum, axis, **options)

    # Views

    def _viewed(self, function: Callable[..., Any], argument: tuple) -> Symbol:
        shape = function(np.broadcast_to(False, self.shape), argument).shape
        self._is_aliased = True
        key = (function, repr(argument))
        return self.graph.add(ViewOf(function, argument), [self], shape, self.dtype, key)

    def reshape(self, *shape: Any) -> Symbol:
        shape = np.broadcast_to(False, self.shape).reshape(*shape).shape
        if type(self.step) is ViewOf and self.step.function is np.reshape:
            return self.inputs[0].reshape(shape)
        return self if shape == self.shape else self._viewed(np.reshape, shape)

    def ravel(self) -> Symbol:
        return self.reshape(-1)

    def transpose(self, *axes: Any) -> Symbol:
        order = axes[0] if len(axes) == 1 else axes or range(self.ndim)[::-1]
        return self._viewed(np.transpose, normalize_axis_tuple(order, self.ndim))

    @property
    def T(self) -> Symbol:
        return self.transpose()

    @property
    def mT(self) -> Symbol:
        return self.transpose(*range(self.ndim - 2), -1, -2)

    def _flipped(self, axis: AxisLike = None) -> Symbol:
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        return self[tuple([slice(None, None, -1 if i in axes else 1) for i in range(self.ndim)])]

    def __getitem__(self, index: Index) -> Symbol:
        if (basic := basic_index(index)) is not None:
            return self._viewed(operator.getitem, basic)
        picked = Picked(self.graph, self.shape, index)
        stack, _, width = (table := picked.table_of(self)).shape
        shape = (stack, picked.rows.size, width)
        taken = emitted(rows.emit_take_rows, [table], shape, index=picked.rows.astype(np.int64))
        return taken.reshape(picked.shape)

    def __array_function__(
        self, function: Callable[..., object], types: object, args: tuple, kwargs: dict
    ) -> Any:
        if function is np.where and len(args) == 3:
            condition = self.graph.lift(args[0])
            return self._map(
                np.where, [condition if condition.dtype == bool else condition != 0, *args[1:]]
            )
        if function is np.broadcast_to and len(args) == 2:
            return self._viewed(np.broadcast_to, args[1])
        if function is np.flip:
            return self._flipped(*args[1:], **kwargs)
        if function in (np.concatenate, np.stack):
            return self._join(function, *args, **kwargs)
        if function in (np.shape, np.ndim, np.size) and len(args) == 1 and not kwargs:
            return getattr(self, function.__name__)
        if function in (np.sum, np.max, np.min, np.reshape, np.transpose) and args[0] is self:
            return getattr(self, function.__name__)(*args[1:], **kwargs)
        raise Untraceable(f"it uses {function.__name__}")

    def _join(self, function: object, parts: Sequence[object], axis: int = 0) -> Symbol:
        symbols = [self.graph.lift(part) for part in parts]
        if self.dtype not in FLOATS or any(part.dtype != self.dtype for part in symbols):
            raise Untraceable("it joins different dtypes")
        axis = normalize_axis_index(axis, self.ndim + (function is np.stack))
        if function is np.stack:
            symbols = [part[(slice(None),) * axis + (None,)] for part in symbols]
        shape = list(symbols[0].shape)
        shape[axis] = sum(part.shape[axis] for part in symbols)
        return emitted(emit_concatenate, symbols, shape, axis=axis)


class Picked:
    """An index that holds arrays, as a choice of rows from each of a stack of matrices.

    Whoever gave the index has seen to it that it is in range.

    Attributes:
        view: The index of the part of the array that the matrices are made of.
        rows: The rows' numbers, as a vector of float64.
        shape: That of the indexed array.
    """

    def __init__(self, graph: Graph, shape: tuple[int, ...], index: Index) -> None:
        picks = picks_of(index if type(index) is tuple else (index,), len(shape))
        places = list(map(graph.lift, picks.places))
        if any(x.dtype.kind not in "iu" for x in places):
            raise Untraceable("it indexes with a mask")
        self.view = picks.view
        lengths = np.broadcast_to(False, shape)[picks.view].shape
        numbers: Any = None
        for x, axis in zip(places, picks.axes, strict=True):
            x = x.astype(np.float64)
            place = np.where(x < 0, x + lengths[axis], x)
            numbers = place if numbers is None else numbers * lengths[axis] + place
        self.rows = numbers.ravel()
        others = [axis for axis in range(len(lengths)) if axis not in picks.axes]
        groups = others[: picks.first], picks.axes, others[picks.first :]
        before, picked, after = ([lengths[axis] for axis in group] for group in groups)
        self.shape = (*before, *numbers.shape, *after)
        self.table_shape = (math.prod(before), math.prod(picked), math.prod(after))
        self.order = (*groups[0], *groups[1], *groups[2])
        self._ordered_shape = (*before, *picked, *after)

    def table_of(self, x: Symbol) -> Symbol:
        return x[self.view].transpose(self.order).reshape(self.table_shape)

    def view_from(self, table: Symbol) -> Symbol:
        return table.reshape(self._ordered_shape).transpose(np.argsort(self.order).tolist())

    def as_rows(self, values: Symbol) -> Symbol:
        """Values for the indexed elements, as a stack of matrices."""
        spread: Any = np.broadcast_to(values, self.shape)
        return spread.reshape(self.table_shape[0], -1, self.table_shape[2])


def emitted(
    emitter: Callable[..., object],
    inputs: Sequence[Symbol],
    shape: Sequence[int],
    /,
    index: Symbol | None = None,
    edits: bool = False,
    **settings: object,
) -> Symbol:
    """The result of an emitter, which takes floats of one dtype, and then perhaps an `index`."""
    dtype = inputs[0].dtype
    is_alike = dtype in FLOATS and all(x.dtype == dtype for x in inputs)
    if not is_alike or (index is not None and index.dtype != np.int64):
        raise Untraceable("no kernel suits its dtypes or settings")
    every = inputs if index is None else [*inputs, index]
    return inputs[0].graph.add(Emit(emitter, settings, edits=edits), every, shape, dtype)


def product(a: Symbol, b: Symbol, *bias: Symbol) -> Symbol:
    """a @ b, plus a bias if b is a matrix."""
    if a.dtype not in FLOATS or a.dtype != b.dtype:
        raise Untraceable(f"there is no kernel for a product of {a.dtype} and {b.dtype}")
    if a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise Untraceable("the shapes of a product do not fit")
    if b.ndim == 1:
        return (a * b).sum(-1)
    if a.ndim == 1 and b.ndim > 2:
        return product(a[None], b)[..., 0, :]
    shape = (*a.shape[:-1], b.shape[-1])
    if b.ndim == 2:
        left = a.reshape(-1, len(b))
        if b.shape[1] == 1:
            return sum(bias, (left * b[:, 0]).sum(-1)).reshape(shape)
        out = emitted(products.emit_matmul, [left, b, *bias], (len(left), b.shape[1]))
        return out.reshape(shape)
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    pair = [x._viewed(np.broadcast_to, stack + x.shape[-2:]) for x in (a, b)]
    return emitted(products.emit_stacked_matmul, pair, stack + shape[-2:])


def _whole_part(x: Any) -> Any:
    """What a cast to int64 gives. LLVM leaves undefined what does not fit, and 0 has no sign."""
    return np.where(abs(x) < 2.0**63, np.trunc(x) + 0, -(2.0**63))


def _loop_dtype(
    function: Callable[..., object], samples: list[Any], result: np.dtype
) -> np.dtype | None:
    """The float dtype in which a loop gives just what NumPy gives, if there is one."""
    if result in FLOATS:
        return result
    if result.kind != "b" or function is np.where:
        return None
    common = np.result_type(*samples)
    if common.kind == "b":
        is_logic = function.__name__.startswith(("logical", "bitwise", "invert"))
        return FLOATS[0] if is_logic else None
    return common if common in FLOATS else None


def _fuses(function: Callable[..., object], inputs: list[Symbol], dtype: np.dtype) -> bool:
    try:
        read_formula(function, len(inputs), dtype)
    except NotElementwise:
        return False
    return True
