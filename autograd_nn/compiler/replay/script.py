"""A script: straight-line Python that checks that nothing has changed, and then repeats a call."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from autograd_nn.random import generator
from autograd_nn.tracing.source import calling_line

_VARIABLE = re.compile(r"\bv\d+\b")
_MOST_LINES = 50_000


class Doubt(BaseException):
    """The call cannot be proved to repeat. It is no Exception, so that little catches it."""


class Stale(NamedTuple):
    """What a script gives in place of a result. It has then changed nothing."""

    reason: str
    path: str = ""  # of the value that has changed, if the next script might do without it
    is_late: bool = False  # so that real work was done in vain


NO_PLAN_YET = Stale("this sequence of ops has no plan yet")


class Line(NamedTuple):
    code: str
    stale: Stale  # if it raises
    defines: tuple[str, ...] = ()  # If there are any, it is needed only for their sake.


class Script:
    """The lines come in four parts. Until the last, any of them may give up.

    Attributes:
        checks: Load the arguments and the state, and compare them with the rehearsal's.
        prelude: Steps and guards that need only what was loaded.
        body: Draws, plans and what depends on them, up to the first update of weights.
        rest: All that follows.
    """

    def __init__(self) -> None:
        self.checks: list[Line] = []
        self.prelude: list[Line] = []
        self.body: list[Line] = []
        self.rest: list[Line] = []
        self.undo: list[str] = []  # for when the first update is not made
        self.copies: dict[str, str] = {}  # of a plan's results, each with its source
        self.has_updated = self.has_drawn = False
        self.doubt_found: Stale | None = None
        self._names: dict[int, str] = {}
        self._globals: dict[str, Any] = {"generator": generator}
        self._numbers = itertools.count()

    def doubt(self, reason: str, path: str = "", has_line: bool = True) -> NoReturn:
        """End the rehearsal. It stays ended, even if the function catches the exception."""
        self.doubt_found = self.doubt_found or Stale(at_line(reason) if has_line else reason, path)
        raise Doubt

    def lacks_plan(self) -> NoReturn:
        """End a rehearsal that has left the ways that real calls have planned."""
        self.doubt(NO_PLAN_YET.reason, has_line=False)

    def constant(self, value: object) -> str:
        """The name under which the script has this very object."""
        if value is None or type(value) is bool:
            return repr(value)
        if id(value) not in self._names:
            name = self._names[id(value)] = f"c{len(self._names)}"
            self._globals[name] = value
        return self._names[id(value)]

    def variable(self) -> str:
        if (number := next(self._numbers)) > _MOST_LINES:
            self.doubt("it takes too many steps")
        return f"v{number}"

    def load(self, expression: str, stale: Stale) -> str:
        """A variable for a part of the state."""
        if expression.isidentifier():
            return expression
        self.checks.append(Line(f"{(name := self.variable())} = {expression}", stale, (name,)))
        return name

    def check(self, condition: str, stale: Stale) -> None:
        self.checks.append(Line(f"if not ({condition}): raise LookupError", stale))

    def add(self, code: str, reason: str, is_early: bool, defines: tuple[str, ...] = ()) -> None:
        part = self.prelude if is_early else self.rest if self.has_updated else self.body
        part.append(Line(code, Stale(reason, "", not is_early), defines))

    def guard(self, condition: str, reason: str, is_early: bool) -> None:
        if self.has_updated and not is_early:
            self.doubt("it reads a value after the optimizer's step")
        self.add(f"if not ({condition}): raise LookupError", at_line(reason), is_early)

    def end(self, code: str) -> None:
        """Add a line that hands something out, or changes what is real."""
        self.rest.append(Line(code, Stale("")))

    def before_draw(self) -> None:
        if not (self.has_drawn or self.has_updated):
            self.add("stream = generator().bit_generator; before = stream.state", "", False)
            self.has_drawn = True

    def finish(self, result: str) -> Callable[[tuple, dict], Any]:
        """The function of `(args, kwargs)`."""
        needed: set[str] = set()
        rest = _without_dead_lines([*self.rest, Line(f"return {result}", Stale(""))], needed)
        lines = _without_dead_lines([*self.checks, *self.prelude, *self.body], needed)
        # A result is new in each call, so it can take the place of its only copy.
        mentions = Counter(_VARIABLE.findall(" ".join(line.code for line in lines + rest)))
        moved = {(name,): source for name, source in self.copies.items() if mentions[source] == 2}
        for part in (lines, rest):
            part[:] = [
                x._replace(code=f"{x.defines[0]} = {moved[x.defines]}") if x.defines in moved else x
                for x in part
            ]
        rows = [(row, line.stale) for line in lines for row in line.code.splitlines()]
        head = ["def replay(args, kwargs):", " before = has_begun = None", " try:"]
        self._globals["stale_at"] = dict(enumerate([stale for _, stale in rows], len(head) + 1))
        source = [
            *head,
            *[f"  {row}" for row, _ in rows],
            " except Exception as error:",
            "  if before: stream.state = before",
            *[f"  if has_begun: {row}" for row in self.undo],
            "  return stale_at[error.__traceback__.tb_lineno]",
            *[f" {row}" for line in rest for row in line.code.splitlines()],
        ]
        # The text has only names that were made here, and attributes that are identifiers.
        exec(compile("\n".join(source), f"{__file__} (generated)", "exec"), self._globals)
        return self._globals.pop("replay")


def at_line(reason: str) -> str:
    source = calling_line()
    return f"{reason}\n    at {source}\n        {source.code}".rstrip()


def _without_dead_lines(lines: list[Line], needed: set[str]) -> list[Line]:
    kept = []
    for line in reversed(lines):
        if not line.defines or not needed.isdisjoint(line.defines):
            kept.append(line)
            needed.update(_VARIABLE.findall(line.code))
    return kept[::-1]
