"""In a sandbox, what takes the place of an object whose state or effects cannot be watched."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NoReturn

_BINARY = "add sub mul matmul truediv floordiv mod divmod pow and or xor lshift rshift"
_OTHERS = """
    getattr setattr delattr get getitem setitem delitem contains len iter next reversed bool int
    float complex index round hash repr str format bytes dir neg pos abs invert eq ne lt le gt ge
    enter exit instancecheck subclasscheck array array_ufunc array_function fspath reduce_ex
"""


class Globals(dict[str, Any]):
    """The globals of a function in a sandbox. Each is fetched when it is first read."""

    def __init__(self, fetch: Callable[[str], object], **known: object) -> None:
        super().__init__(known)
        self._fetch = fetch

    def __missing__(self, name: str) -> object:
        return self.setdefault(name, self._fetch(name))


class Tripwire:
    """Any use of it ends the rehearsal. A function that only holds it can still be replayed."""

    __slots__ = ("_kind", "_trip")

    def __getattribute__(self, name: str) -> Any:
        # The library asks what kind of thing each attribute of a module is.
        if name == "__class__" and type(sys._getframe(1).f_globals) is not Globals:
            return object.__getattribute__(self, "_kind")
        trip(self)


def trip(wire: Tripwire, *args: object, **kwargs: object) -> NoReturn:
    object.__getattribute__(wire, "_trip")()
    raise AssertionError("A tripwire's function must raise.")


for _name in [*_OTHERS.split(), *[side + name for name in _BINARY.split() for side in ("", "r")]]:
    setattr(Tripwire, f"__{_name}__", trip)


class CallableTripwire(Tripwire):
    __slots__ = ()
    __call__ = trip


def tripwire(value: object, doubt: Callable[[], NoReturn]) -> Any:
    wire = object.__new__(CallableTripwire if callable(value) else Tripwire)
    object.__setattr__(wire, "_kind", type(value))
    object.__setattr__(wire, "_trip", doubt)
    return wire
