"""Reading a NumPy index: the part that gives a view, and the arrays that pick from that view."""

from __future__ import annotations

import itertools
from bisect import bisect_left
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


class Band(NamedTuple):
    """A stretch along one axis, of which each of some views holds either all or nothing."""

    place: tuple[slice, ...]
    terms: list[tuple[int, tuple[Any, ...]]]  # a view's number, and the band's index in that view


def bands_of(views: Sequence[tuple[Any, ...]], shape: Sequence[int]) -> list[Band] | None:
    """The bands that fill an array, if the views only cut stretches from one and the same axis."""
    cuts = []
    for view in views:
        if None in view:
            return None
        at = view.index(...) if ... in view else len(view)
        axes = [i if i < at else len(shape) - len(view) + i for i in range(len(view))]
        own = [(i, x) for i, x in zip(axes, view, strict=True) if x not in (..., slice(None))]
        if len(own) != 1:
            return None
        cuts += own
    axis = cuts[0][0]
    picked = [range(shape[i])[part] for i, part in cuts]
    spans = [x if isinstance(x, range) else range(x, x + 1) for x in picked]
    if any(i != axis for i, _ in cuts) or any(span.step != 1 for span in spans):
        return None
    edges = sorted({0, shape[axis], *[x.start for x in spans], *[x.stop for x in spans]})
    lead = (slice(None),) * axis
    bands = [Band((*lead, slice(*pair)), []) for pair in itertools.pairwise(edges)]
    for k, span in enumerate(spans):
        for band in bands[bisect_left(edges, span.start) : bisect_left(edges, span.stop)]:
            start, stop = band.place[-1].start - span.start, band.place[-1].stop - span.start
            # An integer has taken the axis away.
            part = slice(start, stop) if isinstance(picked[k], range) else None
            band.terms.append((k, (*lead, part, ...)))
    return bands
