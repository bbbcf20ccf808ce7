"""How every check calls a user's function: its arguments, and the mode that it runs in."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass

import numpy as np

from autograd_nn import tree
from autograd_nn.core import Tensor
from autograd_nn.core.mode import MODE, changed_mode
from autograd_nn.tracing import State
from autograd_nn.tracing.listeners import IS_CHECKED
from autograd_nn.tree import Tree


@contextmanager
def plain_mode() -> Iterator[State]:
    """Record ops, run them at once and warn of nothing. The state is put back afterwards.

    Callers are `isolated`, which ends `IS_CHECKED`, and as Ctrl-C can leave `np.errstate` switched.
    """
    if backend := MODE.get().backend:
        backend.flush("a gradient was checked")
    plain = changed_mode(recording=True, interceptors=(), backend=None)
    IS_CHECKED.set(True)
    with State() as state, plain, np.errstate(all="ignore"):
        yield state


def is_one_value(value: object) -> bool:
    """The leaves that only look like trees: a list of numbers is one array, and a Module is one."""
    if not isinstance(value, list):
        return hasattr(value, "named_parameters")
    kinds = Tensor | dict | tuple
    return not any(getattr(x, "ndim", 0) or isinstance(x, kinds) or is_dataclass(x) for x in value)


def named_arguments(function: object, inputs: tuple[Tree, ...]) -> list[tuple[int, str, object]]:
    """Each leaf of the inputs, with the position of its argument and a name such as `p['w']`."""
    function = getattr(function, "forward", None) if hasattr(function, "modules") else function
    code = getattr(function, "__code__", None)
    names = code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
    found: list[tuple[int, str, object]] = []
    for i, argument in enumerate(inputs):
        label = names[i] if i < len(names) else f"input {i}"
        for name, value in tree.named_leaves(argument, label, is_one_value):
            found.append((i, value.name or name if isinstance(value, Tensor) else name, value))
    return found
