"""An array that is yet to be computed. The graph is built on these as usual."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from weakref import ref

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from autograd_nn import tree
from autograd_nn.core import Op
from autograd_nn.core.arrays import Holder, StandIn
from autograd_nn.core.mode import Backend
from autograd_nn.protocols import Shape
from autograd_nn.tracing import Slot
from autograd_nn.tracing.stand_ins import ArrayAttributes


class Layout(NamedTuple):
    shape: Shape
    dtype: np.dtype
    strides: tuple[int, ...]


class Result(NamedTuple):
    """What is known of a result before it is computed."""

    layout: Layout
    size: int
    is_view: bool
    slot: Slot


def _on_value(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: function(self.as_array(), *args)


class Pending(StandIn, NDArrayOperatorsMixin, ArrayAttributes):
    """To do more than read its shape computes it, along with all else that is pending."""

    __slots__ = ("__weakref__", "backend", "holders", "is_view", "layout", "size", "slot", "value")
    size: int

    def __init__(self, result: Result, backend: Backend | None) -> None:
        self.layout, self.size, self.is_view, self.slot = result
        self.shape, self.dtype, _ = self.layout
        self.backend = backend  # None once there is a value
        self.holders: list[ref[Holder]] = []

    def held_by(self, tensor: Holder) -> None:
        self.holders.append(ref(tensor))

    def deliver(self, value: np.ndarray) -> None:
        self.value = value if self.shape else value[()]
        self.backend = None
        for reference in self.holders:
            if (tensor := reference()) is not None:
                self.give_way(tensor, self.value)

    def as_array(self) -> Any:
        if (backend := self.backend) is not None:
            backend.flush("Python asked for a value")
        return self.value

    _array = property(as_array)

    def __apply_op__(self, op: Op, /, *inputs: object, **settings: object) -> Any:
        return op.bind(computed(inputs), settings)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.as_array(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return self.__array_function__(getattr(ufunc, method), (), inputs, kwargs)

    def __array_function__(self, function: Any, types: tuple, args: tuple, kwargs: dict) -> Any:
        if function in (np.shape, np.ndim) and args:
            return getattr(self, function.__name__)
        args, kwargs = tree.map_leaves(_computed, (args, kwargs))
        return function(*args, **kwargs)

    __getitem__, __iter__ = _on_value(operator.getitem), _on_value(iter)
    __bool__, __int__, __float__ = _on_value(bool), _on_value(int), _on_value(float)
    __index__, __format__ = _on_value(operator.index), _on_value(format)
    __reduce_ex__ = _on_value(lambda value, protocol: value.__reduce_ex__(protocol))


def _computed(value: object) -> object:
    return value.as_array() if type(value) is Pending else value


def computed(values: Sequence[Any]) -> list[Any]:
    """The values, with real arrays in place of the pending ones."""
    return list(map(_computed, values))
