"""Sequences of ops that a compiled function has run, as a tree of their common beginnings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.core import Op
from autograd_nn.core.edits import shares_memory
from autograd_nn.core.switch import isolated
from autograd_nn.kernels.schedule import blank
from autograd_nn.kernels.updates import Update

# When either is passed, all is forgotten, and what is still in use is soon planned again.
_MOST_STATES = 50_000
_MOST_PLANS = 64


class Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    strides: tuple[int, ...]


class Ref(NamedTuple):
    """Where a value comes from: a "result", "array" or "number" by its index, or a "literal"."""

    kind: str
    value: Any


class Forward(NamedTuple):
    """An op. It gives the next result, unless `out` says that it has already been run."""

    op: Op
    inputs: list[Ref]
    settings: Any  # frozen
    indices: list[Ref]  # the arrays in the settings
    out: Ref


class Result(NamedTuple):
    """What is known of a result before it is computed. It begins as a Layout does."""

    shape: tuple[int, ...]
    dtype: np.dtype
    strides: tuple[int, ...]
    size: int
    place: int  # among the trace's results
    is_view: bool
    maker: Forward | None  # None for a gradient


class Backward(NamedTuple):
    """A backward pass. It gives a result for each wanted node."""

    # For each node: its shape, its dtype, how it was made, and its parents' places in this list.
    nodes: list[tuple[tuple[int, ...], np.dtype, Forward | None, list[int | None]]]
    seeds: list[tuple[int, Ref]]
    wanted: list[int]


class Step(NamedTuple):
    """An optimizer's update, in place. It is always the last entry of a trace."""

    updates: list[tuple[Update, slice, list[Ref]]]  # the slice is of the numbers
    must_be_finite: list[Ref]


class State:
    """The end of one sequence of entries. `following` leads on by the next entry's key."""

    __slots__ = (
        "arrays",
        "entry",
        "following",
        "is_differentiable",
        "numbers",
        "plans",
        "previous",
        "results",
        "shortcuts",
    )

    def __init__(self, previous: State | None = None) -> None:
        self.previous = previous
        self.following: dict[Any, State] = {}
        self.entry: Forward | Backward | Step | None = None
        self.is_differentiable = False
        self.shortcuts: dict[Any, Any] = {}  # to the states after a backward pass
        # What the entry adds.
        self.arrays: list[Layout] = []
        self.numbers: list[type] = []
        self.results: list[Result] = []
        # By which results are still held. None marks a sequence that has been seen once.
        self.plans: dict[tuple[type, ...], Any] = {}

    def path(self) -> list[State]:
        states = [self]
        while states[-1].previous is not None:
            states.append(states[-1].previous)
        return states[::-1]


class Traces:
    """All that one compiled function remembers."""

    def __init__(self, at_once: bool) -> None:
        self.at_once = at_once
        self.forget()

    def forget(self) -> None:
        self.root = State()
        self._states = self._plans = 0

    def count(self, states: int = 0, plans: int = 0) -> None:
        self._states += states
        self._plans += plans
        if self._states > _MOST_STATES or self._plans > _MOST_PLANS:
            self.forget()


class CannotFreeze(Exception):
    """A setting has no hashable form."""


_INDEX_ARRAY = ("index array",)
_PLAIN = frozenset({int, str, type(None), type(...)})


def freeze(setting: Any, arrays: list[Any], array_type: type = np.ndarray) -> Any:
    """A hashable form of a setting. Integer arrays in it are moved to `arrays`."""
    kind = type(setting)
    if kind in _PLAIN:
        return setting
    if kind is dict:
        if _PLAIN.issuperset(map(type, setting.values())):
            return dict, *setting.items()
        return dict, *[(key, freeze(item, arrays, array_type)) for key, item in setting.items()]
    if kind is tuple or kind is list:
        return kind, *[x if type(x) in _PLAIN else freeze(x, arrays, array_type) for x in setting]
    if kind is slice:
        return slice, *[freeze(n, arrays) for n in (setting.start, setting.stop, setting.step)]
    if kind is array_type and setting.dtype.kind == "i" and setting.size:
        arrays.append(setting)
        return _INDEX_ARRAY
    try:
        hash(setting)
    except TypeError:
        raise CannotFreeze from None
    # With its type, as True, 1 and 1.0 are equal but are not the same setting.
    return "value", kind, setting


def thaw(frozen: Any, arrays: Iterator[Any]) -> Any:
    if type(frozen) is not tuple:
        return frozen
    if frozen == _INDEX_ARRAY:
        return next(arrays)
    kind, *items = frozen
    if kind == "value":
        return items[1]
    if kind is dict:
        return {key: thaw(item, arrays) for key, item in items}
    items = [thaw(item, arrays) for item in items]
    return slice(*items) if kind is slice else kind(items)


def dense(like: Any) -> Layout:
    """The layout in C order of anything with a shape and a dtype."""
    return Layout(like.shape, like.dtype, np.empty(like.shape, like.dtype).strides)


def sample(like: Any) -> Any:
    """A value with the layout or the type of `like`, for finding out what an op gives."""
    if type(like) is Layout:
        return blank(*like) if like.shape else like.dtype.type(0)
    return like(1)


@lru_cache(maxsize=4096)
@isolated
def infer(op: Op, inputs: Sequence[Any], settings: Any, indices: Sequence[Layout]) -> Any:
    """(The layout of an op's output, whether it is a view), or None if it cannot be deferred."""
    samples = [sample(like) for like in inputs]
    try:
        with np.errstate(all="ignore"):
            out = op.forward(*samples, **thaw(settings, (blank(*like) for like in indices)))
    except Exception:
        return None  # Running it at once raises the error where it belongs.
    if not out.size or not all(np.size(value) for value in samples):
        return None
    is_view = op.makes_view and shares_memory(out, samples[0])
    return Layout(out.shape, out.dtype, out.strides), is_view
