"""Reading a NumPy index: the part that gives a view, and the arrays that pick from that view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.protocols import Index


class Picks(NamedTuple):
    """`x[index]` takes `x[view]`, and from that the `places` along its `axes`."""

    view: tuple[Any, ...]
    places: list[Any]
    axes: list[int]
    first: int  # where the places' own axes begin in the result


def _is_span(part: object) -> bool:
    return part is None or part is ... or type(part) is slice


def basic_index(index: Index) -> tuple[Any, ...] | None:
    """The index in a form that always gives a view, or None if it holds an array."""
    parts = index if type(index) is tuple else (index,)
    if not all(_is_span(x) or type(x) is int or isinstance(x, np.integer) for x in parts):
        return None
    return parts if ... in parts else (*parts, ...)


def picks_of(parts: Sequence[Any], ndim: int) -> Picks:
    """For an index that holds arrays of integers. Beside those, an integer counts as one."""
    picking = [i for i, part in enumerate(parts) if not _is_span(part)]
    view = tuple([slice(None) if i in picking else part for i, part in enumerate(parts)])
    # Each part but the ellipsis now gives one axis.
    ellipsis = view.index(...) if ... in view else len(view)
    axes = [i if i < ellipsis else ndim + view.count(None) - len(view) + i for i in picking]
    # NumPy leaves the picked axes in place if the arrays stand together, and else puts them first.
    first = axes[0] if picking[-1] - picking[0] < len(picking) else 0
    return Picks(view, [parts[i] for i in picking], axes, first)
