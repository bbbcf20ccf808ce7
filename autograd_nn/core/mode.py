"""What surrounds an op: whether it is recorded, who intercepts it, and which module runs it."""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from contextvars import ContextVar
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, NamedTuple

from autograd_nn.core.pending import TAPE, run_pending
from autograd_nn.core.switch import Switch

if TYPE_CHECKING:
    from autograd_nn.core.node import Node
    from autograd_nn.core.op import Op
    from autograd_nn.core.tensor import Tensor

# One call of a module, as (the enclosing call or None, the module). Two calls of one module are
# equal but not identical, so `is` tells them apart.
Scope = tuple["Scope | None", Any]


class Interceptor:
    """Sees every op inside `with intercept(...)`. Subclasses override either method."""

    def forward(
        self, proceed: Callable[..., Tensor], op: Op, inputs: tuple[Any, ...], settings: dict
    ) -> Tensor:
        """Run one op. Ops that this method applies itself reach only the outer interceptors."""
        return proceed(op, *inputs, **settings)

    def backward(self, node: Node, g: Any, shares: Sequence[Any]) -> None:
        """See a node's gradient `g`, and the share of it that each input gets (None for none).

        A share has its input's shape, or is a `Piece` if the node indexes its input.
        """


class Mode(NamedTuple):
    recording: bool = True
    interceptors: tuple[Interceptor, ...] = ()
    scope: Scope | None = None


new_mode = partial(tuple.__new__, Mode)  # Mode(...) itself costs as much as a small op.
MODE: ContextVar[Mode] = ContextVar("autograd_nn.mode", default=Mode())  # noqa: B039 (immutable)


def is_grad_enabled() -> bool:
    """Whether ops are being recorded in this thread or task."""
    return MODE.get().recording


class set_grad_enabled(Switch):
    """Switch recording on or off inside a `with` block, or for a decorated function.

    A decorated generator has the mode whenever it runs, and its caller never does.
    """

    __slots__ = ("_recording",)

    def __init__(self, recording: bool) -> None:
        self._recording = recording
        Switch.__init__(self, lambda: {MODE: new_mode((recording, *MODE.get()[1:]))})

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        async def wait(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator:
            steps, recording = function(*args, **kwargs), self._recording
            resume, sent = steps.send, None
            while True:
                with set_grad_enabled(recording):
                    try:
                        item = resume(sent)
                    except StopIteration as stop:
                        return stop.value
                    recording = is_grad_enabled()  # It may be in a `with` block of its own.
                try:
                    resume, sent = steps.send, (yield item)
                except BaseException as error:
                    resume, sent = steps.throw, error

        async def stream(*args: Any, **kwargs: Any) -> AsyncGenerator:
            steps, recording = function(*args, **kwargs), self._recording
            resume, sent = steps.asend, None
            while True:
                with set_grad_enabled(recording):
                    try:
                        item = await resume(sent)
                    except StopAsyncIteration:
                        return
                    recording = is_grad_enabled()
                try:
                    resume, sent = steps.asend, (yield item)
                except BaseException as error:
                    resume, sent = steps.athrow, error

        if inspect.isgeneratorfunction(function):
            return wraps(function)(generate)
        if inspect.isasyncgenfunction(function):
            return wraps(function)(stream)
        return wraps(function)(wait if inspect.iscoroutinefunction(function) else call)


def no_grad() -> set_grad_enabled:
    """Record nothing inside a `with` block, or in a decorated function.

    >>> import autograd_nn as ag
    >>> with ag.no_grad():
    ...     (ag.Tensor(1.0, requires_grad=True) * 2).requires_grad
    False
    """
    return set_grad_enabled(False)


def enable_grad() -> set_grad_enabled:
    """Record again inside `no_grad`."""
    return set_grad_enabled(True)


def changed_mode(**changes: Any) -> Switch:
    """Replace some fields of the `Mode` inside a `with` block."""
    return Switch(lambda: {MODE: MODE.get()._replace(**changes)})


def intercept(interceptor: Interceptor) -> Switch:
    """Send every op inside a `with` block through `interceptor`, which sees real values."""

    def changes() -> dict[ContextVar, object]:
        run_pending()
        mode = MODE.get()
        return {TAPE: None, MODE: mode._replace(interceptors=(*mode.interceptors, interceptor))}

    return Switch(changes)
