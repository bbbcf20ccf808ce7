"""What surrounds an op: whether it is recorded, who intercepts it, and which module runs it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, NamedTuple

from autograd_nn.core.pending import eagerly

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


class set_grad_enabled:
    """Switch recording on or off inside a `with` block, or for a decorated function."""

    __slots__ = ("_recording", "_tokens")

    def __init__(self, recording: bool) -> None:
        self._recording = recording
        self._tokens: list[Any] = []

    def __enter__(self) -> None:
        _, interceptors, scope = MODE.get()
        self._tokens.append(MODE.set(new_mode((self._recording, interceptors, scope))))

    def __exit__(self, *exception: object) -> None:
        MODE.reset(self._tokens.pop())

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def switched(*args: Any, **kwargs: Any) -> Any:
            with set_grad_enabled(self._recording):
                return function(*args, **kwargs)

        return switched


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


@contextmanager
def changed_mode(**changes: Any) -> Iterator[None]:
    """Replace some fields of the `Mode` inside a `with` block."""
    token = MODE.set(MODE.get()._replace(**changes))
    try:
        yield
    finally:
        MODE.reset(token)


@contextmanager
def intercept(interceptor: Interceptor) -> Iterator[None]:
    """Send every op inside a `with` block through `interceptor`, which sees real values."""
    with eagerly(), changed_mode(interceptors=(*MODE.get().interceptors, interceptor)):
        yield
