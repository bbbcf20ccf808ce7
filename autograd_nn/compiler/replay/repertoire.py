"""The scripts of one function: which to try, which to drop, and when to write another."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from autograd_nn.compiler.prefixes import Prefixes
from autograd_nn.compiler.replay.rehearsal import Rehearsed, described, rehearse
from autograd_nn.compiler.replay.script import NO_PLAN_YET, Stale

_MOST_SCRIPTS = 8
_LONGEST_WAIT = 1024  # calls between two rehearsals that come to nothing
# A replay earns its script one credit, and one that gives up after real work costs so many.
_COST_OF_GIVING_UP, _MOST_CREDIT = 4, 32
_CREDIT_OF_SUCCESS = 8  # A script that has earned this much has repaid its rehearsal.

_MONITORING = getattr(sys, "monitoring", None)  # from Python 3.12

NOT_YET = Stale("it has not yet repeated itself")


@dataclass(slots=True, eq=False)
class Entry:
    replay: Callable[[tuple, dict], Any]
    log: list[Any]
    credit: int = 0


class Repertoire:
    def __init__(self, function: Callable[..., Any], prefixes: Prefixes) -> None:
        self.entries: list[Entry] = []  # the latest to succeed first
        self.log: list[Any] = []  # of the latest replay
        self.reason = NOT_YET  # why the latest call that was not replayed was not
        self._function, self._prefixes = function, prefixes
        self._is_planned = False  # whether the latest real call ran by plans alone
        self._wait = self._patience = 0
        self._changing: set[str] = set()  # the paths of what has been seen to change
        self._needed: set[str] = set()  # those that no script can do without

    def replay(self, args: tuple, kwargs: dict) -> Any:
        """The call's result, or a `Stale`. After a success, its script is the first entry."""
        first = None
        for entry in self.entries:
            result = copy_context().run(entry.replay, args, kwargs)  # as `switch.isolated` does
            if type(result) is not Stale:
                entry.credit += entry.credit < _MOST_CREDIT
                self.log = entry.log
                if first is not None:
                    self.entries = [entry, *[x for x in self.entries if x is not entry]]
                return result
            first = first or result
            if result.is_late:
                entry.credit -= _COST_OF_GIVING_UP
                self.entries = [x for x in self.entries if x.credit >= 0]
                self._wait, self.reason = max(self._wait, 1), result
                return result
        if first is None:
            return self.reason
        if first.path and first.path not in self._needed:
            self._changing.add(first.path)
        if self.entries and self.entries[0].credit >= _CREDIT_OF_SUCCESS:
            self.entries[0].credit = self._wait = self._patience = 0
        if self.reason is NOT_YET or not self._wait:
            self.reason = first
        return first

    def rehearse(self, args: tuple, kwargs: dict) -> Rehearsed | None:
        """A script for the call that is about to be made, if one is due and can be had."""
        if self._wait or not self._is_planned:
            self._wait -= self._wait > 0
            return None
        found = rehearse(self._function, args, kwargs, self._prefixes, self._changing)
        if type(found) is Stale and self._changing:
            # It may need just what was left out. A new script for each value is the next best.
            left_out = {found.path} & self._changing or self._changing
            again = rehearse(
                self._function, args, kwargs, self._prefixes, self._changing - left_out
            )
            if type(again) is Rehearsed:
                self._needed, self._changing = self._needed | left_out, self._changing - left_out
                found = again
        self._wait, self._patience = self._patience // 2, min(2 * self._patience + 1, _LONGEST_WAIT)
        if isinstance(found, Rehearsed):
            return found
        self.reason = NOT_YET if found == NO_PLAN_YET and self._patience < 8 else found
        return None

    def note_call(self, backend: Any, rehearsed: Rehearsed | None, result: object) -> None:
        """Keep the script if the real call has borne it out."""
        self._is_planned = bool(backend.log) and not backend.missed
        if rehearsed and rehearsed[1:] == (backend.log, backend.inputs, described(result)):
            self.entries = [Entry(rehearsed.replay, rehearsed.log), *self.entries][:_MOST_SCRIPTS]
        elif rehearsed:
            self.reason = Stale("a copy of it does not act as it does")


def is_debugged() -> object:
    """Whether a debugger or a coverage tool wants to see each line."""
    return sys.gettrace() or (_MONITORING and _MONITORING.get_tool(_MONITORING.DEBUGGER_ID))
