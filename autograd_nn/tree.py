"""Trees: nested lists, tuples, dicts and dataclasses. None is an empty place; the rest are leaves.

Where a function takes `is_leaf`, a container for which that is true counts as a leaf.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from types import NoneType
from typing import Any, TypeAlias

Tree: TypeAlias = Any  # A type cannot say "any dataclass".
Test: TypeAlias = Callable[[Tree], bool] | None


def children(tree: Tree, is_leaf: Test = None) -> dict[Any, Tree] | None:
    """What a container holds, by key, position or field. None for a leaf."""
    if not _is_container(type(tree)) or (is_leaf and is_leaf(tree)):
        return None
    if isinstance(tree, dict):
        return tree
    if tree is None or isinstance(tree, (list, tuple)):
        return dict(enumerate(tree or ()))
    return {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}


_is_container: Callable[[type], bool] = lru_cache(maxsize=256)(
    lambda kind: issubclass(kind, (list, tuple, dict, NoneType)) or dataclasses.is_dataclass(kind)
)


def leaves(tree: Tree, is_leaf: Test = None) -> list[Any]:
    if not _is_container(type(tree)) or (is_leaf and is_leaf(tree)):
        return [tree]
    found = []
    for item in tree if isinstance(tree, (list, tuple)) else (children(tree) or {}).values():
        found += leaves(item, is_leaf)
    return found


def named_leaves(tree: Tree, name: str, is_leaf: Test = None) -> Iterator[tuple[str, Any]]:
    """Each leaf with a name such as `p['w']`, where the whole is called `name`."""
    items = children(tree, is_leaf)
    if items is None:
        yield name, tree
    for key, item in (items or {}).items():
        yield from named_leaves(item, _name_of(tree, name, key), is_leaf)


def map_leaves(function: Callable[[Any], Any], tree: Tree, is_leaf: Test = None) -> Tree:
    """Containers like `tree`'s, with `function` of each leaf."""
    items = children(tree, is_leaf)
    if items is None or tree is None:
        return None if tree is None else function(tree)
    mapped = [map_leaves(function, item, is_leaf) for item in items.values()]
    if isinstance(tree, (list, tuple)):
        return tree._make(mapped) if hasattr(tree, "_make") else type(tree)(mapped)
    tree = copy.copy(tree)
    store = type(tree).__setitem__ if isinstance(tree, dict) else object.__setattr__
    for key, item in zip(items, mapped, strict=True):
        store(tree, key, item)
    return tree


def rebuild(template: Tree, values: Iterable[Any], is_leaf: Test = None) -> Tree:
    """Containers like `template`'s, with `values` as their leaves."""
    remaining = iter(values)
    if not _is_container(type(template)):
        return next(remaining)
    return map_leaves(lambda _: next(remaining), template, is_leaf)


def leaves_like(template: Tree, tree: Tree, name: str, is_leaf: Test = None) -> list[Any]:
    """What `tree` holds at each leaf of `template`. Errors call it `name`."""
    expected = children(template, is_leaf)
    if expected is None or template is None:
        return [] if template is None else [tree]
    found = None if tree is None else children(tree)
    if found is None or found.keys() != expected.keys():
        raise ValueError(f"Expected {describe(template)} as {name}, but got {describe(tree)}.")
    return [
        leaf
        for key, item in expected.items()
        for leaf in leaves_like(item, found[key], _name_of(template, name, key), is_leaf)
    ]


def broadcast_prefix(prefix: Tree, tree: Tree, name: str) -> list[Any]:
    """For each leaf of `tree`, what `prefix` has there or further up. Here None is a leaf of it."""
    items, found = None if prefix is None else children(prefix), children(tree)
    if items is None:
        return [prefix] * len(leaves(tree))
    if found is None or found.keys() != items.keys():
        raise ValueError(f"{name} is {describe(prefix)}, which does not fit {describe(tree)}.")
    return [
        leaf
        for key, item in found.items()
        for leaf in broadcast_prefix(items[key], item, _name_of(prefix, name, key))
    ]


def describe(tree: Tree) -> str:
    kind = type(tree).__name__
    if isinstance(tree, dict):
        return f"a {kind} with the keys {list(tree)}"
    return f"a {kind} of length {len(tree)}" if isinstance(tree, (list, tuple)) else f"one {kind}"


def _name_of(container: Tree, name: str, key: object) -> str:
    return f"{name}[{key!r}]" if isinstance(container, (list, tuple, dict)) else f"{name}.{key}"
