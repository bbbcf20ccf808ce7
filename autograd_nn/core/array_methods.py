"""The face of an ndarray: attributes, operators and methods that only pass the call on."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from autograd_nn.core.dispatch import NUMPY, call_function, call_ufunc, has_own_rules, operate


def _method(function: Any) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if args and has_own_rules(type(args[0]), "__array_function__"):
            return function(self, *args, **kwargs)
        if function in NUMPY and "out" not in kwargs:
            return NUMPY[function](self, *args, **kwargs)
        return call_function(function, (self, *args), kwargs)

    method.__name__ = function.__name__
    method.__doc__ = f"The same as `np.{function.__name__}(self, ...)`."
    return method


def operators(
    ufunc: np.ufunc, function: Callable[..., Any] | None = None
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """An operator's method and its reflected one. `function` is a shortcut for the ufunc."""
    function = function or (lambda *inputs: call_ufunc(ufunc, "__call__", inputs, {}))

    def direct(self: Any, other: Any) -> Any:
        return operate(ufunc, self, other) if has_own_rules(type(other)) else function(self, other)

    def reflected(self: Any, other: Any) -> Any:
        return operate(ufunc, other, self) if has_own_rules(type(other)) else function(other, self)

    return direct, reflected


def _in_place(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda self, other: (
        ufunc(self, other, out=self) if has_own_rules(type(other)) else self._update(ufunc, other)
    )


def _equality(ufunc: np.ufunc) -> Callable[..., Any]:
    compare, _ = operators(ufunc)
    # `tensor == None` and `tensor in ["auto", ...]` are questions about objects, not numbers.
    return lambda self, other: (
        NotImplemented if other is None or isinstance(other, str) else compare(self, other)
    )


def _gathered(args: tuple[Any, ...]) -> Any:
    """`x.reshape(2, 3)` and `x.reshape((2, 3))` mean the same."""
    return args[0] if len(args) == 1 else args


class Operand:
    """A value that decides how an op is applied to it: a Tensor, or a symbol of the compiler."""

    __slots__ = ()
    _apply: ClassVar[Any]  # (op, *inputs, **settings)


class ArrayMethods:
    """The part of Tensor that knows nothing about graphs."""

    __slots__ = ()
    _array: Any
    __getitem__: Callable[..., Any]
    __setitem__: Callable[..., Any]

    # With this, `series * tensor` is left to the tensor, which explains why it refuses.
    __pandas_priority__ = 5000

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        for operand in (*inputs, *kwargs.get("out", ())) if kwargs else inputs:
            if has_own_rules(type(operand)):
                return NotImplemented
        if method == "__call__" and not kwargs and ufunc in NUMPY:
            return NUMPY[ufunc](*inputs)
        return call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        for kind in types:
            if has_own_rules(kind, "__array_function__"):
                return NotImplemented
        return call_function(function, args, kwargs)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        # SciPy wants one namespace for all arguments, and has a wrapper of its own for arrays'.
        return sys.modules.get("scipy._lib.array_api_compat.numpy", np)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def dtype(self) -> np.dtype:
        return self._array.dtype

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def size(self) -> int:
        return self._array.size

    @property
    def itemsize(self) -> int:
        return self._array.itemsize

    @property
    def nbytes(self) -> int:
        return self._array.nbytes

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("A tensor with no axes has no length, and cannot be iterated over.")
        return len(self._array)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __bool__(self) -> bool:
        return bool(self._array)

    def __int__(self) -> int:
        return int(self._array.item())

    def __index__(self) -> int:
        return operator.index(self._array)

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._array.item()) if ndigits is None else self.round(ndigits)

    def reshape(self, *shape: Any, **kwargs: Any) -> Any:
        return NUMPY[np.reshape](self, _gathered(shape), **kwargs)

    def transpose(self, *axes: Any) -> Any:
        return NUMPY[np.transpose](self, _gathered(axes) if axes else None)

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def copy(self, order: str = "C") -> Any:
        return NUMPY[np.copy](self, order)

    def clip(self, min: Any = None, max: Any = None, **kwargs: Any) -> Any:
        return call_function(np.clip, (self, min, max), kwargs)

    def compress(self, condition: Any, axis: int | None = None) -> Any:
        return call_function(np.compress, (condition, self, axis), {})

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: int = -1, **kwargs: Any) -> None:
        self[...] = call_function(np.sort, (self, axis), kwargs)

    def partition(self, kth: Any, axis: int = -1, **kwargs: Any) -> None:
        self[...] = call_function(np.partition, (self, kth, axis), kwargs)

    T = property(_method(np.transpose))
    mT = property(_method(np.matrix_transpose))
    real = property(_method(np.real))
    imag = property(_method(np.imag))

    __hash__ = object.__hash__
    __eq__, __ne__ = _equality(np.equal), _equality(np.not_equal)
    __lt__, __gt__ = operators(np.less)[0], operators(np.greater)[0]
    __le__, __ge__ = operators(np.less_equal)[0], operators(np.greater_equal)[0]
    __pos__, __abs__, __invert__ = _method(np.positive), _method(np.absolute), _method(np.invert)
    __pow__, __rpow__ = operators(np.power)
    __matmul__, __rmatmul__ = operators(np.matmul)
    __floordiv__, __rfloordiv__ = operators(np.floor_divide)
    __mod__, __rmod__ = operators(np.remainder)
    __divmod__, __rdivmod__ = operators(np.divmod)
    __and__, __rand__ = operators(np.bitwise_and)
    __or__, __ror__ = operators(np.bitwise_or)
    __xor__, __rxor__ = operators(np.bitwise_xor)
    __iadd__, __isub__ = _in_place(np.add), _in_place(np.subtract)
    __imul__, __itruediv__ = _in_place(np.multiply), _in_place(np.divide)
    __ipow__, __imatmul__ = _in_place(np.power), _in_place(np.matmul)
    __ifloordiv__, __imod__ = _in_place(np.floor_divide), _in_place(np.remainder)
    __iand__, __ior__ = _in_place(np.bitwise_and), _in_place(np.bitwise_or)
    __ixor__ = _in_place(np.bitwise_xor)

    all, any, nonzero = _method(np.all), _method(np.any), _method(np.nonzero)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    sum, prod, mean = _method(np.sum), _method(np.prod), _method(np.mean)
    max, min, var, std = _method(np.max), _method(np.min), _method(np.var), _method(np.std)
    cumsum, cumprod = _method(np.cumsum), _method(np.cumprod)
    astype, __copy__ = _method(np.astype), _method(np.copy)
    ravel, squeeze, swapaxes = _method(np.ravel), _method(np.squeeze), _method(np.swapaxes)
    take, repeat, diagonal = _method(np.take), _method(np.repeat), _method(np.diagonal)
    dot, trace, round = _method(np.dot), _method(np.trace), _method(np.round)
    put, choose = _method(np.put), _method(np.choose)
    searchsorted, argpartition = _method(np.searchsorted), _method(np.argpartition)
    conj = conjugate = _method(np.conjugate)
