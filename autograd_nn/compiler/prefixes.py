"""The traces that a compiled function has run, as a tree of their common beginnings."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from autograd_nn.compiler.pending import Result
from autograd_nn.kernels.updates import Update
from autograd_nn.tracing import Call, Slot

# When either is passed, all is forgotten, and what is still in use is soon planned again.
_MOST_CALLS = 50_000
_MOST_PLANS = 64
# A plan costs as much as dozens of plain calls. So once a function has taken this many ways, as it
# does if its lengths vary, a new way must be met as often as there are ways.
_FEW_WAYS = 8


class Updates(NamedTuple):
    """An optimizer's step, in place. It is the effect with which a trace may end."""

    # Each with the slots of its numbers, and of its parameters, gradients and state.
    updates: list[tuple[Update, list[Slot], list[Slot]]]
    must_be_finite: list[Slot]


@dataclass(slots=True)
class Sighting:
    """A way on from a prefix that calls have taken, each running its ops at once from there."""

    count: int = 0
    lengths: set[int] = field(default_factory=set)  # of the axes of those ops' results


@dataclass(slots=True, eq=False)
class Prefix:
    """A trace so far. `following` leads on by the next entry's key."""

    previous: Prefix | None = None
    size: int = 0  # the number of slots
    # What the last entry adds. A call with no results has run, and is here for its rules.
    call: Call | None = None
    results: list[Result] = field(default_factory=list)
    literals: list[Slot] = field(default_factory=list)  # whose values are part of the key
    effect: Updates | None = None
    following: dict[Hashable, Prefix] = field(default_factory=dict)
    sightings: dict[Hashable, Sighting] = field(default_factory=dict)  # by keys that are not there
    is_linked: bool = False  # whether `previous` leads here yet
    # By which results are still held. None marks a trace that has been seen once.
    plans: dict[tuple[type, ...], Any] = field(default_factory=dict)

    def path(self) -> list[Prefix]:
        prefixes = [self]
        while prefixes[-1].previous is not None:
            prefixes.append(prefixes[-1].previous)
        return prefixes[::-1]


class Prefixes:
    """All that one compiled function remembers."""

    def __init__(self, at_once: bool) -> None:
        self.at_once = at_once
        self._ways = 0
        self.forget()

    def sight(self, prefix: Prefix, key: Hashable) -> tuple[Sighting, bool]:
        """Note that a call leaves the known prefixes here. Says if that way is due its plans."""
        if (sighting := prefix.sightings.get(key)) is None:
            sighting = prefix.sightings[key] = Sighting()
            self.count(calls=1)
        is_due = sighting.count >= (1 if self._ways < _FEW_WAYS else self._ways)
        sighting.count += 1
        self._ways += is_due
        return sighting, is_due

    def forget(self) -> None:
        self.root = Prefix()
        self._calls = self._plans = 0

    def count(self, calls: int = 0, plans: int = 0) -> None:
        self._calls += calls
        self._plans += plans
        if self._calls > _MOST_CALLS or self._plans > _MOST_PLANS:
            self.forget()
