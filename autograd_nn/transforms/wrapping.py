"""Wrapping a function, a bound method or a Module, so that it stays the kind of thing it was."""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper
from types import FunctionType
from typing import Any, SupportsIndex

Function = Callable[..., Any]
Recipe = tuple[
    Function, tuple[object, ...]
]  # the call that makes a wrapper, for copies and pickles


def require_function(f: object, who: str) -> None:
    if not callable(f):
        raise TypeError(f"{who} needs a function or a Module, but got {type(f).__name__}.")


def wrapped(target: Function, decorate: Callable[[Function], Function], recipe: Recipe) -> Any:
    """`target`, called through `decorate`. The attributes that `decorate` sets come along."""
    require_function(target, recipe[0].__name__)
    if hasattr(type(target), "named_parameters"):
        return _twin(target, decorate, recipe)
    if isinstance(target, FunctionType):
        return update_wrapper(decorate(target), target, updated=())
    return _WrappedObject(target, decorate(target), recipe)


def _twin(module: Function, decorate: Callable[[Function], Function], recipe: Recipe) -> Any:
    """A second object on a module's own attribute dict: it has the same parameters and mode."""
    kind: Any = type(module)
    call = decorate(kind.__call__)

    class Twin(kind):
        __call__ = call

        def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple:
            return recipe if vars(self) is vars(module) else super().__reduce_ex__(protocol)

    Twin.__name__ = kind.__name__
    for name, value in vars(call).items():
        if not hasattr(kind, name):
            setattr(Twin, name, staticmethod(value))
    twin = object.__new__(Twin)
    object.__setattr__(twin, "__dict__", vars(module))
    return twin


class _WrappedObject:
    """A bound method or other callable that holds state, which a copy or pickle takes along."""

    def __init__(self, target: Function, call: Function, recipe: Recipe) -> None:
        update_wrapper(self, target, updated=())
        vars(self).update(vars(call), _call=call, _recipe=recipe)

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return vars(self)["_call"](*args, **kwargs)

    def __reduce__(self) -> Recipe:
        return vars(self)["_recipe"]
