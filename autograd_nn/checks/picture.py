"""A failed gradient's entries beside the numerical ones, for `Report.plot`."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from autograd_nn.checks.differences.comparison import Comparison
from autograd_nn.checks.differences.problem import weights
from autograd_nn.checks.mistakes.probe import Probe
from autograd_nn.checks.report import Gradients, Report, Row

MOST_PICTURES = 4
_WORK = 30_000_000  # elements, for all the pictures of a report
_FEWEST, _MOST = 12, 1024  # entries in one


def add_pictures(report: Report, rows: Iterable[tuple[Row, Comparison]]) -> None:
    """Keep the numbers of the first failed rows now, as the function may be edited afterwards."""
    rows = [pair for pair in rows if pair[0].verdict == "fail"][:MOST_PICTURES]
    for row, comparison in rows:
        centre = row.worst.element if row.worst else None
        report.gradients[row.name] = _gradients(comparison, centre, _WORK // len(rows))


def _gradients(comparison: Comparison, centre: tuple[int, ...] | None, work: int) -> Gradients:
    lines = comparison.lines
    probe = Probe(lines.problem, lines.argument, comparison.is_coarse)
    seed = weights(probe.shape, 0) if probe.seeds[0].size > 1 else np.ones(probe.shape)
    seed = np.where(np.isfinite(lines.problem.value), seed, 0)
    has_all = lines.directions is None
    count = (
        _MOST if has_all else int(np.clip(work // (2 * lines.problem.cost), _FEWEST, _MOST // 4))
    )
    window = _window(probe.point.shape, centre or (0,) * probe.point.ndim, count)
    elements = np.arange(probe.point.size).reshape(probe.point.shape)[window]
    columns = [
        comparison.numerical[i] if has_all else probe.entry(i) for i in np.ravel(elements).tolist()
    ]
    numerical = np.array(
        [np.sum(seed.ravel() * x.ravel(), where=seed.ravel() != 0) for x in columns]
    )
    return Gradients(probe.claim(seed)[window], numerical.reshape(np.shape(elements)), window)


def _window(shape: tuple[int, ...], centre: tuple[int, ...], count: int) -> tuple[slice, ...]:
    """A block of at most `count` elements with `centre` in it. The leading axes shrink first."""
    lengths = list(shape)
    while math.prod(lengths) > count:
        leading = [i for i, length in enumerate(lengths[:-2]) if length > 1]
        axis = leading[0] if leading else int(np.argmax(lengths))
        lengths[axis] -= max(1, lengths[axis] // 4)
    starts = [
        min(max(c - n // 2, 0), size - n) for c, n, size in zip(centre, lengths, shape, strict=True)
    ]
    return tuple(slice(start, start + n) for start, n in zip(starts, lengths, strict=True))
