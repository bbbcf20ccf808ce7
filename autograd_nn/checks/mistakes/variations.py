"""Other arguments for the same function, which show what the given ones would hide."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.checks.differences.problem import step_scales, weights

_PARAMETER = re.compile(
    r"(?i:[wb]([_\d]\w*|[a-z]{,2})|weights?|bias(es)?|gamma|beta|kernels?|filters?)"
)


class Batch(NamedTuple):
    """Where the samples lie: along this axis of the arguments at these positions."""

    axis: int
    positions: tuple[int, ...]
    size: int

    def taken(self, values: Sequence[Any], rows: np.ndarray) -> list[Any]:
        return [x.take(rows, self.axis) if i in self.positions else x for i, x in enumerate(values)]

    def other_rows(self, values: Sequence[Any]) -> np.ndarray:
        """So many rows as no axis has, of which the first two are the same."""
        lengths = {n for x in values if isinstance(x, np.ndarray) for n in x.shape}
        size = next(n for n in itertools.count(3) if n not in lengths)
        return np.maximum(np.arange(size) - 1, 0) % self.size


def is_parameter_name(name: str) -> bool:
    return bool(_PARAMETER.fullmatch(name))


def batches(
    values: Sequence[Any], names: Sequence[str], varied: Collection[int], axis: int
) -> Iterator[Batch]:
    """Each set of arguments that may hold the samples along an axis, the largest first."""
    arrays = [i for i, x in enumerate(values) if isinstance(x, np.ndarray) and x.ndim and x.size]
    arrays = [i for i in arrays if not is_parameter_name(names[i])]
    if not arrays or values[arrays[0]].ndim < (2 if axis else 1):
        return
    size = values[arrays[0]].shape[axis]
    others = [i for i in arrays[1:] if values[i].shape[axis] == size][:4]
    # What labels add up to 1 along is the axis of the classes.
    labels = [
        values[i] for i in others if i not in varied and values[i].ndim == values[arrays[0]].ndim
    ]
    if any(x.dtype.kind in "biuf" and np.allclose(x.sum(axis), 1) for x in labels):
        return
    for count in range(len(others), -1, -1):
        for chosen in itertools.combinations(others, count):
            yield Batch(axis, (arrays[0], *chosen), size)


def moved(x: np.ndarray, draw: int, fills_zeros: bool = False) -> np.ndarray:
    """Other values of the same signs, and nearer to 0, as those are in most functions' domains."""
    noise = weights(x.shape, 50 + draw)
    zeros = 0.1 * noise * step_scales(x) if fills_zeros else 0
    return np.asarray(np.where(x != 0, x * (0.25 + np.abs(noise) / 2.1), zeros))
