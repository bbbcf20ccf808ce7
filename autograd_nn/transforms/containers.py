"""Nested lists, tuples and dicts. None is an empty place, and anything else is a leaf."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from typing import Any

_CONTAINERS = (list, tuple, dict)


def leaves(tree: Any) -> list[Any]:
    if not isinstance(tree, _CONTAINERS):
        return [] if tree is None else [tree]
    found = []
    for item in tree.values() if isinstance(tree, dict) else tree:
        if isinstance(item, _CONTAINERS):
            found += leaves(item)
        elif item is not None:
            found.append(item)
    return found


def rebuild(template: Any, values: Iterable[Any]) -> Any:
    """Containers like `template`'s, with `values` as their leaves."""
    return _fill(template, iter(values))


def _fill(template: Any, values: Iterator[Any]) -> Any:
    if not isinstance(template, _CONTAINERS):
        return None if template is None else next(values)
    if isinstance(template, dict):
        filled = copy.copy(template)
        for key, item in template.items():
            filled[key] = _fill(item, values)
        return filled
    items = [_fill(item, values) for item in template]
    return template._make(items) if hasattr(template, "_make") else type(template)(items)


def leaves_like(template: Any, tree: Any, name: str) -> list[Any]:
    """What `tree` holds at each leaf of `template`. Errors call it `name`."""
    if not isinstance(template, _CONTAINERS):
        return [] if template is None else [tree]
    if _layout(tree) != _layout(template):
        raise ValueError(f"Expected {_describe(template)} as {name}, but got {_describe(tree)}.")
    keys = template if isinstance(template, dict) else range(len(template))
    return [x for key in keys for x in leaves_like(template[key], tree[key], f"{name}[{key!r}]")]


def _layout(tree: Any) -> Any:
    if isinstance(tree, dict):
        return set(tree)
    return len(tree) if isinstance(tree, _CONTAINERS) else None


def _describe(tree: Any) -> str:
    kind = type(tree).__name__
    if isinstance(tree, dict):
        return f"a {kind} with the keys {list(tree)}"
    return f"a {kind} of length {len(tree)}" if isinstance(tree, _CONTAINERS) else f"one {kind}"
