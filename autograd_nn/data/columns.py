"""Several arrays whose rows belong together, such as images and their labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np

from autograd_nn.core import ShapeError, Tensor
from autograd_nn.core.tables import refuse_text
from autograd_nn.ops.arguments import as_saved


@dataclass(frozen=True)
class Nesting:
    """How a data set begins: with one array, or with a tuple or dict of a model's inputs."""

    inputs: int = 1
    keys: tuple[str, ...] | None = None
    grouped: bool = False

    def nest(self, arrays: Sequence[Any]) -> tuple[Any, ...]:
        """The inverse of `unnest`."""
        if not self.grouped:
            return tuple(arrays)
        first = tuple(arrays[: self.inputs])
        group = dict(zip(self.keys, first, strict=True)) if self.keys else first
        return (group, *arrays[self.inputs :])


def unnest(data: object) -> tuple[tuple[Any, ...], Nesting]:
    """The arrays of `(x, y)`, `((a, b), y)` or `({"a": a, "b": b}, y)`, and which form that was."""
    # A list could be one array's rows or several arrays, so only a tuple will do.
    if not isinstance(data, tuple) or not data:
        found = "an empty tuple" if isinstance(data, tuple) else f"a {type(data).__name__}"
        raise TypeError(f"Expected a tuple of arrays, such as (x, y) or (x,), but got {found}.")
    first, *others = data
    if isinstance(first, Mapping):
        if not first or not all(isinstance(key, str) for key in first):
            raise TypeError(f"A dict of inputs needs the model's keywords, but has {list(first)}.")
        return (*first.values(), *others), Nesting(len(first), tuple(first), grouped=True)
    if isinstance(first, tuple) and first and all(map(has_rows, first)):
        # `x, y = zip(*samples)` makes a tuple too, of one array's rows.
        rows = len(others[0]) if others and has_rows(others[0]) else None
        if len(first) != rows or all(len(array) == rows for array in first):
            return (*first, *others), Nesting(len(first), grouped=True)
    return data, Nesting()


@dataclass(frozen=True)
class ColumnNames:
    """Those of a DataFrame. Unlike a tuple, a Module does not search it for parameters."""

    names: tuple[Any, ...]


def column_names(arrays: Sequence[Any], nesting: Nesting) -> dict[int | str, ColumnNames]:
    """For each DataFrame among `arrays`, by its keyword or else its place."""
    places = [*(nesting.keys or ()), *range(len(nesting.keys or ()), len(arrays))]
    return {
        place: ColumnNames(tuple(array.columns))
        for place, array in zip(places, arrays, strict=True)
        if hasattr(array, "columns")
    }


def has_rows(array: object) -> TypeGuard[Sized]:
    return hasattr(array, "__len__") and getattr(array, "ndim", 1) != 0


def count_rows(arrays: Sequence[Any]) -> int:
    """The length that all of `arrays` share."""
    lengths = []
    for position, array in enumerate(arrays):
        if not has_rows(array):
            raise ShapeError(
                f"Array {position} must have one row for each sample, but got {array!r}."
            )
        lengths.append(len(array))
    if min(lengths) != max(lengths):
        raise ShapeError(
            f"The arrays must have one row for each sample, but their lengths are {lengths}: "
            f"row {min(lengths)} is missing from array {lengths.index(min(lengths))}."
        )
    return lengths[0]


def as_numbers(array: Any, name: str) -> Tensor | np.ndarray:
    """A Tensor as it is, and anything else as an array. Arrays and memory maps are not copied."""
    if isinstance(array, Tensor):
        return array
    try:
        return as_saved(array)
    except (TypeError, ValueError) as error:
        subject = name[0].upper() + name[1:]
        refuse_text(array, subject)
        if hasattr(array, "isna") and len(missing := np.argwhere(np.asarray(array.isna()))):
            raise ValueError(
                f"Row {missing[0][0]} of {name} has a missing value. "
                "Drop that row, or fill in the value."
            ) from error
        kind = TypeError if isinstance(error, TypeError) else ShapeError
        raise kind(f"{subject} must hold numbers, in rows of one shape. {error}") from error
