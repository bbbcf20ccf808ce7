"""The data of a run, whichever way it was given, and which row of it is at fault."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any

import numpy as np

from autograd_nn import nn
from autograd_nn.core import Tensor, as_tensor, no_grad, value_of, wrap
from autograd_nn.data import DataLoader
from autograd_nn.nn import functional as F
from autograd_nn.nn.functional.classification import LabelError

Batch = Sequence[Tensor]
# Larger arrays are searched for NaN only once a result is not finite. Reading them an extra time
# would cost a small model a fifth of an epoch.
_CHECKED_AT_ONCE = 1 << 22
_CHUNK = 1 << 18


class Batches:
    """A tuple of arrays, a DataLoader, or any other iterable of batches. `name` is for errors."""

    def __init__(self, data: Any, name: str, batch_size: int, shuffle: bool = False) -> None:
        if isinstance(data, tuple | list) and not _is_list_of_batches(data):
            data = DataLoader(tuple(data), batch_size, shuffle)
        elif hasattr(data, "shape") or isinstance(data, str) or not isinstance(data, Iterable):
            raise TypeError(
                f"The {name} must be a tuple of arrays, such as (x, y), or a DataLoader, but got "
                f"a {type(data).__name__}."
            )
        self.source: Any = data
        self.name = name
        # A subclass with its own way to iterate is an iterable like any other.
        indexed = type(data).__iter__ is DataLoader.__iter__
        self.arrays = tuple(map(value_of, data.arrays)) if indexed else ()
        self.row_count = data.row_count if indexed else 0
        self.count = len(data) if isinstance(data, Sized) else None
        self.refuse_nan(largest=_CHECKED_AT_ONCE)

    def epoch(self, join_lone_row: bool = False) -> Iterator[Batch]:
        """The batches of one pass. A last batch of one row may join the one before it."""
        if not self.arrays:
            batches = self._foreign_batches()
            return _join_lone_row(batches) if join_lone_row else batches
        groups = self.source.index_batches()
        if join_lone_row and len(groups) > 1 and len(groups[-1]) == 1:
            groups[-2:] = [np.concatenate(groups[-2:])]
        return map(self.source.gather, groups)

    def _foreign_batches(self) -> Iterator[Batch]:
        number = 0
        for number, given in enumerate(self.source, 1):
            parts = given if isinstance(given, tuple | list) else (given,)
            batch = tuple(map(as_tensor, parts))
            _refuse_nan([part.numpy() for part in batch], f"batch {number} of the {self.name}")
            yield batch
        if not number:
            raise ValueError(
                f"The {self.name} gave no batch. A generator serves only one epoch; pass a "
                "DataLoader, or an object whose __iter__ starts afresh."
            )

    def refuse_nan(self, largest: float = np.inf) -> None:
        """Raise for the first row with NaN or inf, in arrays of up to `largest` elements."""
        _refuse_nan(self.arrays, f"the {self.name}", largest)

    def refuse_bad_labels(self, loss: Callable[..., Any], output: Any, batch: Batch) -> None:
        """Raise for the first row of all the data whose label does not suit `loss`.

        `output`, the model's for `batch`, tells how many classes there are.
        """
        if len(self.arrays) < 2 or not isinstance(output, Tensor):
            return
        labels = self.arrays[1]
        # With logits, labels of -1 would silently give a loss that falls without bound.
        if _is_binary(loss) and (place := _first(labels, lambda y: (y < 0) | (y > 1))):
            raise LabelError(
                f"Row {place[0]} of the {self.name} has the target {labels[place]}, but binary "
                "cross-entropy needs targets from 0 to 1."
            )
        if labels.dtype.kind not in "iu" or labels.ndim != output.ndim - 1:
            return
        classes = output.shape[1]
        # Only the loss knows whether it takes labels, and which one value it ignores.
        allowed: list[int] = []
        while len(allowed) < 2:
            place = _first(labels, lambda y: ((y < 0) | (y >= classes)) & ~np.isin(y, allowed))
            if place is None:
                return
            label = int(labels[place])
            suspects = wrap(np.full(batch[1].shape, label, batch[1].dtype))
            try:
                with no_grad(), np.errstate(all="ignore"):
                    loss(wrap(np.zeros(output.shape, output.dtype)), suspects, *batch[2:])
            except LabelError:
                raise LabelError(
                    f"Row {place[0]} of the {self.name} has the label {label}, but the model has "
                    f"{classes} outputs, so labels run from 0 to {classes - 1}."
                ) from None
            allowed.append(label)


def _is_list_of_batches(data: Sequence[Any]) -> bool:
    """Such as `list(loader)`, as opposed to `[x, y]`."""
    if not (isinstance(data, list) and data and all(isinstance(item, tuple) for item in data)):
        return False
    return all(getattr(part, "ndim", 0) for item in data for part in item)


def _is_binary(loss: Any) -> bool:
    functions = F.binary_cross_entropy, F.binary_cross_entropy_with_logits
    return loss in functions or type(loss) in (nn.BCELoss, nn.BCEWithLogitsLoss)


def _refuse_nan(arrays: Sequence[Any], name: str, largest: float = np.inf) -> None:
    for position, array in enumerate(arrays):
        if array.dtype.kind == "f" and array.ndim and array.size <= largest:
            place = _first(array, lambda chunk: ~np.isfinite(chunk))
            if place is not None:
                part = {0: "input", 1: "target"}.get(position, f"array {position}")
                raise ValueError(
                    f"Row {place[0]} of {name} has {'NaN' if np.isnan(array[place]) else 'inf'} "
                    f"in its {part}, at {list(place)}. Drop that row, or fill in the value."
                )


def _first(array: Any, is_bad: Callable[[Any], Any]) -> tuple[int, ...] | None:
    """The index of the first bad element. Only a few rows are in memory at a time."""
    rows = max(1, _CHUNK * len(array) // max(1, array.size))
    for start in range(0, len(array), rows):
        bad = is_bad(array[start : start + rows])
        if bad.any():
            row, *rest = map(int, np.unravel_index(bad.argmax(), bad.shape))
            return (start + row, *rest)
    return None


def _join_lone_row(batches: Iterator[Batch]) -> Iterator[Batch]:
    held = next(batches)
    for batch in batches:
        alike = all(a.shape[1:] == b.shape[1:] for a, b in zip(held, batch, strict=True))
        if len(batch[0]) == 1 < len(held[0]) and alike:
            held = [as_tensor(np.concatenate(pair)) for pair in zip(held, batch, strict=True)]
        else:
            yield held
            held = batch
    yield held
