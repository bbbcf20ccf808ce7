"""Arguments and results that hold several arrays, in tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from autograd_nn.core import Tensor


def is_nest(value: Any) -> bool:
    """A list of numbers is one array, but a list of arrays holds several."""
    if isinstance(value, list):
        return any(
            getattr(item, "ndim", 0) or isinstance(item, Tensor | dict | tuple) for item in value
        )
    return isinstance(value, tuple | dict)


def branches(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """What a nest of tuples, lists and dicts holds, each item with a name such as `p['w']`."""
    if not is_nest(value):
        yield getattr(value, "_name", None) or name, value
        return
    for key, item in _items(value):
        yield from branches(item, f"{name}[{key!r}]")


def counterparts(value: Any, other: Any) -> list[Any]:
    """What `other` holds at the places of `value`'s branches. LookupError if the two differ."""
    if not is_nest(value):
        return [other]
    if not isinstance(other, dict if isinstance(value, dict) else tuple | list | np.ndarray):
        raise LookupError
    if len(other) != len(value):
        raise LookupError
    return [part for key, item in _items(value) for part in counterparts(item, other[key])]


def _items(container: Any) -> Any:
    return container.items() if isinstance(container, dict) else enumerate(container)


def rebuilt(like: Any, items: Iterator[Any]) -> Any:
    """A nest shaped as `like`, holding `items`."""
    if not is_nest(like):
        return next(items)
    if isinstance(like, dict):
        return {key: rebuilt(item, items) for key, item in like.items()}
    parts: Sequence[Any] = [rebuilt(item, items) for item in like]
    return like._make(parts) if hasattr(like, "_make") else type(like)(parts)
