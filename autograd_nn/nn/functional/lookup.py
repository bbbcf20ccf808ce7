"""From whole numbers to rows: one-hot rows, and the rows of an embedding."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.core import ShapeError, Tensor, as_tensor, wrap
from autograd_nn.nn.arguments import as_input
from autograd_nn.nn.functional.classification import LabelError


def one_hot(tensor: Any, num_classes: int = -1) -> Tensor:
    """Labels of any shape as int64 rows with one 1. By default the largest label is the last class.

    >>> one_hot([2, 0]).tolist()
    [[0, 0, 1], [1, 0, 0]]
    """
    labels = _integers("one_hot", tensor)
    if num_classes == -1:
        num_classes = int(labels.max(initial=-1)) + 1
    _check_range("one_hot", labels, num_classes)
    return wrap((labels[..., None] == np.arange(num_classes)).astype(np.int64))


def embedding(input: Any, weight: Any, padding_idx: int | None = None) -> Tensor:
    """weight[input], from indices (...) to (..., size). Row `padding_idx` gets no gradient."""
    indices, weight = _integers("Embedding", input), as_input(weight)
    if weight.ndim != 2:
        raise ShapeError(f"embedding needs a weight of shape (rows, size), but got {weight.shape}.")
    _check_range("Embedding", indices, len(weight))
    rows = weight[indices]
    if padding_idx is None:
        return rows
    is_padding = indices[..., None] == padding_row(padding_idx, len(weight))
    return np.where(is_padding, rows.detach(), rows)


def padding_row(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:
        raise ValueError(f"padding_idx must name one of the {rows} rows, but is {padding_idx}.")
    return padding_idx % rows


def _integers(who: str, indices: Any) -> np.ndarray:
    array = as_tensor(indices).numpy()
    if array.dtype.kind not in "iu":
        raise TypeError(f"{who} needs integers, not {array.dtype}. Use .astype(int).")
    return array


def _check_range(who: str, indices: np.ndarray, count: int) -> None:
    # NumPy would read a negative index from the end.
    if indices.size and not 0 <= indices.min() <= indices.max() < count:
        place = np.argwhere(np.atleast_1d((indices < 0) | (indices >= count)))[0].tolist()
        raise LabelError(
            f"{who} got {np.atleast_1d(indices)[tuple(place)]} at position {place}; "
            f"it takes 0 to {count - 1}."
        )
