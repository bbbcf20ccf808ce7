"""What the engine needs to know about `compile`. Skip this file on a first reading.

Inside a compiled function `apply` hands each op to a tape, which gives it a Pending output. The
graph is built as usual, on Pending arrays. When the tape runs, it puts real arrays in their places.
"""

from __future__ import annotations

import operator
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from autograd_nn.core.switch import Switch

TAPE: ContextVar[Any] = ContextVar("autograd_nn.tape", default=None)


_NO_TAPE = Switch(lambda: {TAPE: None})


def run_pending() -> None:
    if (tape := TAPE.get()) is not None:
        tape.flush("the graph was inspected")


def eagerly(flush: bool = True) -> Switch:
    """Defer nothing inside the `with` block. With `flush`, first run what is pending."""
    if flush:
        run_pending()
    return _NO_TAPE


def _on_value(function: Any) -> Any:
    return lambda self, *args: function(self.get(), *args)


class Pending(NDArrayOperatorsMixin):
    """An array that is yet to be computed. To do more than read its shape computes it."""

    __slots__ = ("__weakref__", "dtype", "holders", "index", "shape", "size", "tape", "value")

    shape: tuple[int, ...]
    size: int
    dtype: np.dtype
    tape: Any  # None once there is a value
    index: int  # among the tape's results
    holders: list[Any]  # weak references to the Tensors that will get the value
    value: Any

    def get(self) -> Any:
        if (tape := self.tape) is not None:
            tape.flush("Python asked for a value")
        return self.value

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def copy(self, order: str = "C") -> Pending:
        return self  # Nobody can write to it.

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.get().__reduce_ex__(protocol)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.get(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return getattr(ufunc, method)(*computed(inputs), **computed(kwargs))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.shape, np.ndim) and args:
            return getattr(self, function.__name__)
        return function(*computed(args), **computed(kwargs))

    __getitem__, __iter__ = _on_value(operator.getitem), _on_value(iter)
    __bool__, __int__, __float__ = _on_value(bool), _on_value(int), _on_value(float)
    __index__, __format__ = _on_value(operator.index), _on_value(format)


# One by one, as a class with __getattr__ reads even its own slots several times more slowly.
for _name in dir(np.ndarray):
    if not (_name.startswith("_") or hasattr(Pending, _name)):
        setattr(Pending, _name, property(_on_value(operator.attrgetter(_name))))


def computed(value: Any) -> Any:
    """`value`, with real arrays in place of the Pending ones that it is or holds."""
    kind = type(value)
    if kind is Pending:
        return value.get()
    if kind is list or kind is tuple:
        return kind(map(computed, value))
    if kind is dict:
        return {key: computed(item) for key, item in value.items()}
    return value
