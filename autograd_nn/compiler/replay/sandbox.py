"""Copies of all that a function can reach, and guards that the originals are still the same.

A rehearsal runs on the copies, so whatever the function does there, the real program is left alone.
`copying_data` and `copying_code` know each kind of thing. No bytecode is looked at.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.compiler.replay.given import Given, Steps
from autograd_nn.compiler.replay.purity import is_atom, is_pure
from autograd_nn.compiler.replay.script import Stale
from autograd_nn.compiler.replay.tensors import Tensors
from autograd_nn.compiler.replay.tripwire import Tripwire, tripwire
from autograd_nn.core.dispatch import NUMPY, REGISTERED

MISSING = object()
_CONVERTERS = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray)


class Place(NamedTuple):
    """Where a value was found."""

    code: str  # that gets it in the script
    path: str  # for people
    is_argument: bool = False  # Then a container may be a new one in each call.

    def at(self, code: str, path: str) -> Place:
        return Place(code, self.path + path, self.is_argument)

    @property
    def changed(self) -> Stale:
        """With the path, so that the next script may do without this value."""
        return self.differs._replace(path=self.path)

    @property
    def differs(self) -> Stale:
        return Stale(f"{self.path} has changed")


Copier = Callable[["Sandbox", Any, Place], Any]


def same_atom(a: object, b: object) -> bool:
    """Unlike ==, this tells 1 from 1.0 and True, and 0.0 from -0.0."""
    return type(a) is type(b) and bool(a == b) and (type(a) in (int, str) or repr(a) == repr(b))


def contents(entries: Mapping[Any, Any]) -> list[Any]:
    return [*entries, *entries.values()]


class Sandbox:
    def __init__(
        self, steps: Steps, copiers: Sequence[tuple[Any, Copier]], changing: Collection[str]
    ) -> None:
        """Numbers at the `changing` paths become inputs, and other values there tripwires."""
        self.steps, self.script, self.tensors = steps, steps.script, Tensors(steps)
        self.copies: dict[int, tuple[Any, str]] = {}  # by the id of the original, with its name
        self.originals: dict[int, tuple[Any, str]] = {}  # by the id of the copy
        self.fixed: set[int] = set()  # the ids of the originals that are known by identity
        self.live_keys: set[tuple[int, str]] = set()  # of an optimizer's `_live_entries`
        self.live_arrays: set[int] = set()  # beside those. Only its updates change them.
        self.live: dict[tuple[int, str], object] = {}  # what the copies hold for those entries
        self.attribute_names: dict[str, list[str]] = {}  # by the name of an object's dict
        self.library: dict[int, dict[str, object]] = {}  # the dicts of its classes and modules
        self.later: list[Callable[[], None]] = []  # to do when the present copy is whole
        self._copiers, self._changing = copiers, changing
        self._snapshots: list[tuple[Any, Callable[[], list[Any]], list[Any]]] = []
        self._distinct: list[str] = []  # the names of objects that are known only by their kind
        self._depth = 0

    def copy(self, value: Any, place: Place) -> Any:
        """The sandbox's `value`. The script gets guards that the one at `place` is like it."""
        self._depth += 1
        result = self._copy(value, place)
        while self._depth == 1 and self.later:
            self.later.pop()()
        self._depth -= 1
        return result

    def copy_fixed(self, value: Any, path: str) -> Any:
        """For a value that its owner cannot exchange for another."""
        return self.copy(value, Place(self.script.constant(value), path))

    def _copy(self, value: Any, place: Place) -> Any:
        kind, is_changing = type(value), place.path in self._changing
        is_number = kind in (int, float) or issubclass(kind, np.number)
        if is_changing and is_number:
            return self.given(value, self.by_kind(value, place, is_distinct=False))
        if is_atom(value):
            # For a flag or a word that changes, the best is a script for each value.
            self._require_equal(value, place.code, place.changed if is_number else place.differs)
            return value
        if id(value) in self.copies:
            copy, name = self.copies[id(value)]
            if place.code != name:
                self.script.check(f"{place.code} is {name}", place.differs)
            return copy
        if is_changing:
            return self.tripwire(value, place, "keeps changing")
        if any(value is convert for convert in _CONVERTERS):
            return self.note(value, self.steps.converting(value), self.by_identity(value, place))
        if is_pure(value):
            name = self.by_identity(value, place)
            if kind is np.ufunc and value not in NUMPY:  # `register_ufunc` may change its rules.
                c = self.script.constant
                same = f"{c(REGISTERED)}.get({name}) is {c(REGISTERED.get(value))}"
                self.script.check(same, Stale(f"{place.path} has new rules"))
            return value
        copier = next(copier for kinds, copier in self._copiers if issubclass(kind, kinds))
        return copier(self, value, place)

    def _require_equal(self, atom: object, code: str, stale: Stale) -> None:
        name = self.script.constant(atom)
        if atom is None or type(atom) is bool:
            self.script.check(f"{code} is {name}", stale)
        elif code != name:
            same = f"(x := {code}) is {name} or {self.script.constant(same_atom)}(x, {name})"
            self.script.check(same, stale)

    # For the copiers

    def by_identity(self, value: object, place: Place) -> str:
        """A name for `value`, which must still be at `place` in a later call."""
        name = self.script.constant(value)
        self.fixed.add(id(value))
        if place.code != name:
            self.script.check(f"{place.code} is {name}", place.changed)
        return name

    def by_kind(self, value: object, place: Place, is_distinct: bool = True) -> str:
        """A name for whatever is at `place` in a later call, which must have the same type."""
        stale = Stale(f"{place.path} has another type")
        name = self.script.load(place.code, stale)
        self.script.check(f"type({name}) is {self.script.constant(type(value))}", stale)
        self._distinct += [name] * is_distinct
        return name

    def by_place(self, value: object, place: Place) -> str:
        return (self.by_kind if place.is_argument else self.by_identity)(value, place)

    def given(self, value: object, name: str) -> Given:
        return self.steps.given(name, value, is_early=True)

    def note(self, value: object, copy: Any, name: str) -> Any:
        self.copies[id(value)], self.originals[id(copy)] = (copy, name), (value, name)
        return copy

    def tripwire(self, value: object, place: Place, why: str = "") -> Any:
        reason = (
            f"it uses {place.path}, which {why or 'has state or effects that nobody can watch'}"
        )
        wire = tripwire(value, lambda: self.script.doubt(reason, place.path))
        return self.note(value, wire, self.by_kind(value, place))

    def snapshot(self, path: str | Callable[[], str], read: Callable[[], list[Any]]) -> None:
        """The rehearsal must leave what `read()` lists as it is now."""
        self._snapshots.append((path, read, read()))

    # For the rehearsal

    def name_of(self, copy: object) -> str:
        """The script's name for the original."""
        return self.originals[id(copy)][1]

    def original(self, copy: object) -> Any:
        """What `copy` is a copy of, or itself if it was made in the sandbox."""
        return self.originals.get(id(copy), [copy])[0]

    def let_go(self) -> None:
        """Drop the real arrays now. The sandbox has cycles, and so may linger."""
        self.originals.clear()
        self.steps.let_go()

    def require_unchanged(self) -> None:
        for path, read, saved in self._snapshots:
            found = read()
            pairs = [(a, b) for a, b in zip(found, saved, strict=False) if a is not b]
            if len(found) != len(saved) or not all(
                is_atom(a) and same_atom(a, b) for a, b in pairs
            ):
                self.script.doubt(
                    f"it changes {path() if callable(path) else path}", has_line=False
                )

    def write_last_guards(self) -> None:
        """Those that are quicker for all objects together."""
        script, c = self.script, self.script.constant
        self.tensors.write_guards()
        if self.attribute_names:
            found = ", ".join(f"*{name}" for name in self.attribute_names)
            keys = [key for own in self.attribute_names.values() for key in own]
            script.check(f"[{found}] == {c(keys)}", Stale("an object has other attributes"))
        if self._distinct:
            ids = ", ".join(f"id({name})" for name in self._distinct)
            apart = f"len(ids := {{{ids}}}) == {len(self._distinct)}"
            stale = Stale("two of its values have become one object")
            script.check(f"{apart} and {c(self.fixed)}.isdisjoint(ids)", stale)
        if dicts := tuple(self.library.values()):
            members = f"{c(gc.get_referents)}(*{c(dicts)}) == {c(gc.get_referents(*dicts))}"
            script.check(members, Stale("a class or function of the library has been patched"))


def is_tripwire(value: object) -> bool:
    return issubclass(type(value), Tripwire)
