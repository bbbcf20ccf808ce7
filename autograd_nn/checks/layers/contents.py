"""All that a user's object holds, so that it can be put back in place."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator, Mapping
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np


class Contents:
    """The attributes, items and arrays that can be reached from a root, as they are now.

    A copy of the root would not do, as views, closures and globals would still see the original.
    """

    def __init__(self, root: object) -> None:
        self.paths = {id(root): ""}  # of everything found, by the shortest way
        self.holders: list[tuple[Any, dict[Any, Any]]] = []
        self.arrays: list[tuple[np.ndarray, np.ndarray]] = []
        found = [root]
        for value in found:
            if isinstance(value, np.ndarray):
                self.arrays.append((value, value.copy()))
            elif (items := items_of(value)) is not None:
                self.holders.append((value, items))
                for key, item in items.items():
                    if id(item) not in self.paths:
                        self.paths[id(item)] = path_to(self.paths[id(value)], value, key)
                        found.append(item)
        self._written = self.arrays

    def restore(self) -> None:
        for holder, items in self.holders:
            _refill(holder, items)
        for array, copy in self._written:
            if array.flags.writeable:
                array[...] = copy

    def expect_the_same_writes(self) -> None:
        """From now on, put back only the arrays that have been written to so far."""
        self._written = [(x, copy) for x, copy in self.arrays if x.tobytes() != copy.tobytes()]

    def substitute(self, new: Mapping[int, np.ndarray]) -> None:
        """Wherever an array with one of these ids is held, hold the new one until `restore`."""

        def replaced(x: Any) -> Any:
            if isinstance(x, tuple) and not all(replaced(item) is item for item in x):
                return getattr(x, "_make", tuple)(map(replaced, x))
            return new.get(id(x), x)

        for holder, items in self.holders:
            _refill(holder, {key: replaced(item) for key, item in items.items()})


def items_of(value: object) -> dict[Any, Any] | None:
    """What a container or one of the user's objects holds. None for anything else."""
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | tuple | deque):
        return dict(enumerate(value))
    package = type(value).__module__.partition(".")[0]
    is_foreign = package in sys.stdlib_module_names or package in ("numpy", "autograd_nn")
    if is_foreign and type(value) is not SimpleNamespace:
        return None
    slots = {name: getattr(value, name) for name in _slots(value) if hasattr(value, name)}
    return getattr(value, "__dict__", {}) | slots


def path_to(path: str, holder: object, key: object) -> str:
    is_item = isinstance(holder, dict | list | tuple | deque)
    return f"{path}[{key!r}]" if is_item else f"{path}.{key}".lstrip(".")


def put(holder: Any, key: Any, value: object) -> None:
    if isinstance(holder, dict | list | deque):
        holder[key] = value
    else:
        object.__setattr__(holder, key, value)


def _slots(value: object) -> Iterator[str]:
    for kind in type(value).__mro__:
        if "__slots__" in vars(kind):
            yield from (name for name, x in vars(kind).items() if type(x) is MemberDescriptorType)


def _refill(holder: Any, items: dict[Any, Any]) -> None:
    if isinstance(holder, list | deque):
        holder.clear()
        holder.extend(items.values())
    elif not isinstance(holder, tuple):
        for key in (items_of(holder) or {}).keys() - items.keys():
            (type(holder).__delitem__ if isinstance(holder, dict) else object.__delattr__)(
                holder, key
            )
        for key, item in items.items():
            put(holder, key, item)
