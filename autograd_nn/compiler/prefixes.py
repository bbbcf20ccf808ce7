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


class Updates(NamedTuple):
    """An optimizer's step, in place. It is the effect with which a trace may end."""

    # Each with the slots of its numbers, and of its parameters, gradients and state.
    updates: list[tuple[Update, list[Slot], list[Slot]]]
    must_be_finite: list[Slot]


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
        self.forget()

    def forget(self) -> None:
        self.root = Prefix()
        self._calls = self._plans = 0

    def count(self, calls: int = 0, plans: int = 0) -> None:
        self._calls += calls
        self._plans += plans
        if self._calls > _MOST_CALLS or self._plans > _MOST_PLANS:
            self.forget()
