"""Changes that Ctrl-C cannot leave half made: modes for a `with` block, and writes of state."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar, copy_context
from functools import lru_cache, wraps
from operator import methodcaller
from typing import TYPE_CHECKING, ParamSpec, TypeVar

P = ParamSpec("P")
Result = TypeVar("Result")


class Switch:
    """Gives context variables the values of `changes()` inside a `with` block.

    One Switch may be nested, and be in use in several threads or tasks at once.

    Python raises KeyboardInterrupt on entering a function and after a call. An `__exit__` that is
    written in Python can thus be stopped before its first line. So both ways are chains of
    built-in functions, which no signal can break into.
    """

    __slots__ = ("_changes", "_leave", "_undo")

    def __init__(self, changes: Callable[[], Mapping[ContextVar, object]]) -> None:
        self._changes = changes
        self._undo: ContextVar = ContextVar("undo")  # an iterator that resets the variables
        self._leave = map(any, iter(self._undo.get, None)).__next__

    def __enter__(self) -> None:
        changes = self._changes()
        variables = (*changes, self._undo)
        tokens: list = []
        undo = map(ContextVar.reset, variables, tokens)
        try:
            tokens.extend(map(ContextVar.set, variables, (*changes.values(), undo)))
        except BaseException:
            any(undo)
            raise

    if TYPE_CHECKING:

        def __exit__(self, *exception: object) -> None: ...

    else:
        # This is `self._leave()`. `format` reads the property, ignores the other arguments and
        # gives "", which lets an exception pass. The empty cache makes it a method.
        _left = property(methodcaller("_leave"))
        __exit__ = lru_cache(maxsize=0)("{0._left!s:.0}".format)


def all_or_nothing(writes: Sequence[Callable[[], object]]) -> None:
    """Make the writes in turn. If Ctrl-C comes in between, make the rest before it goes on.

    So each write must be safe to repeat, and whatever can fail must have been done before.
    """
    done = 0
    try:
        for write in writes:
            write()
            done += 1
    except Exception:
        raise
    except BaseException:
        all_or_nothing(writes[done:])
        raise


def isolated(function: Callable[P, Result]) -> Callable[P, Result]:
    """Run `function` in a copy of the context, so nothing that it switches outlasts it.

    This is for code that uses `np.errstate`, which Ctrl-C can leave switched.
    """
    return wraps(function)(lambda *args, **kwargs: copy_context().run(function, *args, **kwargs))
