"""Several arrays whose rows belong together, such as images and their labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.core import ShapeError, Tensor
from autograd_nn.core.arrays import as_real


def count_rows(arrays: Any) -> int:
    """The length that all of `arrays` share."""
    # A list could be one array's rows or several arrays, so only a tuple will do.
    if not isinstance(arrays, tuple) or not arrays:
        found = "an empty tuple" if isinstance(arrays, tuple) else f"a {type(arrays).__name__}"
        raise TypeError(f"Expected a tuple of arrays, such as (x, y) or (x,), but got {found}.")
    lengths = []
    for position, array in enumerate(arrays):
        if not hasattr(array, "__len__") or getattr(array, "ndim", 1) == 0:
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


def as_numbers(array: Any, position: int) -> Any:
    """A Tensor as it is, and anything else as an array. Arrays and memory maps are not copied."""
    if isinstance(array, Tensor):
        return array
    try:
        return as_real(array)
    except (TypeError, ValueError) as error:
        if hasattr(array, "isna") and len(missing := np.argwhere(np.asarray(array.isna()))):
            raise ValueError(
                f"Row {missing[0][0]} of array {position} has a missing value. "
                "Drop that row, or fill in the value."
            ) from error
        kind = TypeError if isinstance(error, TypeError) else ShapeError
        raise kind(f"Array {position} must hold numbers, in rows of one shape. {error}") from error
