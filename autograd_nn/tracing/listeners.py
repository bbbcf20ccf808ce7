"""Context variables through which library code reports to its caller, unseen by any trace."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

_listeners: list[ContextVar] = []


def listener(name: str) -> ContextVar[Any]:
    """A variable that is None unless somebody listens. Then no Python may be skipped."""
    _listeners.append(variable := ContextVar[Any](name, default=None))
    return variable


def is_listened_to() -> bool:
    return any(map(ContextVar.get, _listeners))


# While a gradient is checked, solvers go to the last digits: their error would pass for a rule's.
IS_CHECKED = listener("autograd_nn.is_checked")
