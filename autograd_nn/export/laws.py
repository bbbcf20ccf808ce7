"""Numbers and arrays that follow the lengths of the free axes, found from samples of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from autograd_nn.export.nodes import Builder

Sizes = tuple[int, ...]  # the length of each free axis
Powers = tuple[float, ...]  # one for each free axis, standing for the product of their powers
Samples = Mapping[Sizes, np.ndarray]

_MOST_NUMBERS = 64  # that are followed one by one, as those of a shape are


class Lawless(Exception):
    """The samples follow no law that a graph could compute."""


class Law(NamedTuple):
    """A sum of terms, each a factor times a product of powers of the lengths."""

    terms: tuple[tuple[float, Powers], ...]

    def at(self, sizes: Sizes) -> float:
        return sum(factor * _product(sizes, powers) for factor, powers in self.terms)


def _product(sizes: Sizes, powers: Powers) -> float:
    return math.prod(map(pow, sizes, powers))


@lru_cache(maxsize=1024)
def law_of(points: tuple[Sizes, ...], values: tuple[float, ...], tolerance: float = 0) -> Law:
    """The simplest law that gives these values. With no tolerance they are whole numbers."""
    count = len(points[0])
    one = (0,) * count
    if len(set(values)) == 1:
        return Law(((values[0], one),))
    if not np.isfinite(values).all():
        raise Lawless
    linear = [tuple(int(i == j) for j in range(count)) for i in range(count)]
    pairs = itertools.combinations_with_replacement(linear, 2)
    products: list[Powers] = [*linear, *[tuple(map(sum, zip(*x, strict=True))) for x in pairs]]
    if tolerance:
        products += [tuple(p * i for i in axis) for axis in linear for p in (-1, 0.5, -0.5)]
    bases: list[list[Powers]] = [[x] for x in products]
    bases += [[x, one] for x in products]
    bases.append([*linear, one])
    wanted = np.array(values, np.float64)
    weights = 1 / np.where(wanted == 0, 1, abs(wanted))  # so that errors are relative
    for basis in bases:
        columns = np.array([[_product(sizes, x) for x in basis] for sizes in points], np.float64)
        factors = np.linalg.lstsq(columns * weights[:, None], wanted * weights)[0].tolist()
        law = Law(tuple(zip(factors if tolerance else map(round, factors), basis, strict=True)))
        errors = [abs(law.at(sizes) - value) for sizes, value in zip(points, values, strict=True)]
        if (errors * weights <= tolerance).all():
            return law
    raise Lawless


def computed(g: Builder, samples: Samples, lengths: Sequence[str]) -> str:
    """Nodes that give each sample's array when the free axes have its sizes.

    `lengths` names the free axes' lengths in the graph, each an int64 with no axes.
    """
    first, *others = samples.values()
    if any((x.ndim, x.dtype) != (first.ndim, first.dtype) for x in others):
        raise Lawless
    if all(x is first or np.array_equal(x, first, equal_nan=True) for x in others):
        return g.name_of(first)
    axes = [i for i in range(first.ndim) if any(x.shape[i] != first.shape[i] for x in others)]
    if not axes:
        return _each_number(g, samples, lengths)

    shape = computed(g, {sizes: np.array(x.shape) for sizes, x in samples.items()}, lengths)
    samples = {sizes: x for sizes, x in samples.items() if x.size}
    corners = {sizes: _element(x, axes, [0] * len(axes)) for sizes, x in samples.items()}
    if not samples:
        return g("Expand", np.zeros((), first.dtype), shape)
    if all(_are_close(x, corners[sizes], 0) for sizes, x in samples.items()):
        return g("Expand", computed(g, corners, lengths), shape)

    def positions(axis: int) -> str:
        row = g("Range", 0, g("Gather", shape, axis), 1)
        return g("Reshape", row, [-1 if i == axis else 1 for i in range(first.ndim)])

    largest = max(samples.values(), key=np.size)
    if len(axes) == 1 and first.dtype != bool:  # as np.arange(len(x))
        step = _element(largest, axes, [1]) - _element(largest, axes, [0])
        for sizes, x in samples.items():
            ramp = corners[sizes] + _positions(x, axes[0]).astype(x.dtype) * step
            if not _are_close(x, ramp, _tolerance(x.dtype)):
                raise Lawless
        steps = g("Mul", g("Cast", positions(axes[0]), to=first.dtype), step)
        return g("Add", computed(g, corners, lengths), steps)
    if len(axes) == 2 and min(largest.shape[i] for i in axes) > 1:  # as np.eye and np.tri
        parts = np.stack([_element(largest, axes, at) for at in ([0, 0], [1, 0], [0, 1])])
        for x in samples.values():
            row, column = (_positions(x, axis) for axis in axes)
            if not _are_close(x, np.choose(np.sign(row - column), parts, mode="wrap"), 0):
                raise Lawless
        on, below, above = parts.astype(np.int32) if first.dtype == bool else parts
        rows, columns = map(positions, axes)
        others_ = g("Where", g("Greater", rows, columns), below, above)
        return g("Cast", g("Where", g("Equal", rows, columns), on, others_), to=first.dtype)
    raise Lawless


def _element(x: np.ndarray, axes: Sequence[int], places: Sequence[int]) -> np.ndarray:
    at = dict(zip(axes, places, strict=True))
    return x[tuple(slice(at[i], at[i] + 1) if i in at else slice(None) for i in range(x.ndim))]


def _positions(x: np.ndarray, axis: int) -> np.ndarray:
    return np.indices(x.shape, sparse=True)[axis]


def _tolerance(dtype: np.dtype) -> float:
    return 4 * float(np.finfo(dtype).eps) if dtype.kind == "f" else 0


def _are_close(a: np.ndarray, b: np.ndarray, tolerance: float) -> bool:
    return bool((a == b).all()) or np.allclose(a, b, tolerance, 0, equal_nan=True)


def _each_number(g: Builder, samples: Samples, lengths: Sequence[str]) -> str:
    first = next(iter(samples.values()))
    if first.size > _MOST_NUMBERS:
        raise Lawless
    tolerance = 4 * _tolerance(first.dtype)
    wide = np.dtype(np.float64 if tolerance else np.int64)

    def term(factor: float, powers: Powers) -> str:
        factors = [] if factor == 1 and any(powers) else [g.name_of(np.array(factor, wide))]
        for length, power in zip(lengths, powers, strict=True):
            if power:
                length = g("Cast", length, to=wide) if tolerance else length
                factors.append(length if power == 1 else g("Pow", length, np.array(power, wide)))
        return reduce(lambda a, b: g("Mul", a, b), factors)

    numbers: list[object] = []
    for values in zip(*[x.ravel().tolist() for x in samples.values()], strict=True):
        if len(set(values)) == 1:
            numbers.append(np.array(values[:1], wide))
        else:
            terms = itertools.starmap(term, law_of(tuple(samples), values, tolerance).terms)
            numbers.append(g("Unsqueeze", reduce(lambda a, b: g("Add", a, b), terms), [0]))
    result = g("Concat", *numbers, axis=0)
    result = result if first.ndim == 1 else g("Reshape", result, first.shape)
    return result if first.dtype == wide else g("Cast", result, to=first.dtype)
