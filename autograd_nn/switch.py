"""Changes that Ctrl-C cannot leave half made: modes for a `with` block, and writes of state."""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Mapping, Sequence
from contextvars import ContextVar, copy_context
from functools import lru_cache, wraps
from operator import methodcaller
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

P = ParamSpec("P")
Result = TypeVar("Result")


class Switch:
    """Gives context variables the values of `changes()` inside a `with` block.

    One Switch may be nested, and be in use in several threads or tasks at once. It also decorates
    functions. A generator has the values whenever it runs, and its caller never does; as it may
    be in a `with` block of its own when it yields, `present()` gives the Switch to go on with.

    Python raises KeyboardInterrupt on entering a function and after a call. An `__exit__` that is
    written in Python can thus be stopped before its first line. So both ways are chains of
    built-in functions, which no signal can break into.
    """

    __slots__ = ("_changes", "_leave", "_present", "_undo")

    def __init__(
        self,
        changes: Callable[[], Mapping[ContextVar, object]],
        present: Callable[[], Switch] | None = None,
    ) -> None:
        self._changes, self._present = changes, present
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

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        present = self._present or (lambda: self)

        def call(*args: object, **kwargs: object) -> object:
            with self:
                return function(*args, **kwargs)

        async def wait(*args: object, **kwargs: object) -> object:
            with self:
                return await function(*args, **kwargs)

        def generate(*args: object, **kwargs: object) -> Generator:
            steps, switch = function(*args, **kwargs), self
            resume, sent = steps.send, None
            while True:
                with switch:
                    try:
                        item = resume(sent)
                    except StopIteration as stop:
                        return stop.value
                    switch = present()
                try:
                    resume, sent = steps.send, (yield item)
                except BaseException as error:
                    resume, sent = steps.throw, error

        async def stream(*args: object, **kwargs: object) -> AsyncGenerator:
            steps, switch = function(*args, **kwargs), self
            resume, sent = steps.asend, None
            while True:
                with switch:
                    try:
                        item = await resume(sent)
                    except StopAsyncIteration:
                        return
                    switch = present()
                try:
                    resume, sent = steps.asend, (yield item)
                except BaseException as error:
                    resume, sent = steps.athrow, error

        if inspect.isgeneratorfunction(function):
            return wraps(function)(generate)
        if inspect.isasyncgenfunction(function):
            return wraps(function)(stream)
        return wraps(function)(wait if inspect.iscoroutinefunction(function) else call)


def all_or_nothing(writes: Sequence[Callable[[], object]]) -> None:
    """Make the writes in turn. If Ctrl-C comes in between, make the rest before it goes on.

    So each write must be safe to repeat, and whatever can fail must have been done before.
    """
    done = 0
    try:
        for write in writes:
            write()
            done += 1
    except (KeyboardInterrupt, SystemExit):
        all_or_nothing(writes[done:])
        raise


def isolated(function: Callable[P, Result]) -> Callable[P, Result]:
    """Run `function` in a copy of the context, so nothing that it switches outlasts it.

    This is for code that uses `np.errstate`, which Ctrl-C can leave switched.
    """
    return wraps(function)(lambda *args, **kwargs: copy_context().run(function, *args, **kwargs))
