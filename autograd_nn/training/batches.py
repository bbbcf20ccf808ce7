"""The data of a run, whichever way it was given, and which row of it is at fault."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from autograd_nn import nn
from autograd_nn.core import ShapeError, Tensor, as_tensor, no_grad, value_of, wrap
from autograd_nn.data import DataLoader
from autograd_nn.data.columns import Nesting, column_names, has_rows, unnest
from autograd_nn.nn import functional as F
from autograd_nn.nn.functional.classification import LabelError
from autograd_nn.training.inputs import FittedColumns, Inputs
from autograd_nn.tree import leaves, rebuild

Batch = Sequence[Any]  # a Tensor or `Inputs` for the model, and then Tensors for the loss
# Larger arrays are searched for NaN only once a result is not finite. Reading them an extra time
# would cost a small model a fifth of an epoch.
_CHECKED_AT_ONCE = 1 << 22
_CHUNK = 1 << 18


class Batches:
    """A tuple of arrays, a list of samples, a DataLoader, or any other iterable of batches.

    Args:
        name: For errors.
        batch_size: The one that the caller asked for, if any, and otherwise `usual_size` holds.
    """

    def __init__(
        self,
        data: Any,
        name: str,
        fitted: FittedColumns,
        batch_size: int | None,
        usual_size: int,
        shuffle: bool = False,
    ) -> None:
        size = usual_size if batch_size is None else batch_size
        if isinstance(data, list) and data and all(isinstance(item, tuple) for item in data):
            if _are_samples(data, name, batch_size):
                data = DataLoader(_stacked(data, name), size, shuffle)
        elif isinstance(data, tuple | list):
            data = DataLoader(tuple(data), size, shuffle)
        elif (
            hasattr(data, "shape")
            or isinstance(data, str | Mapping)
            or not isinstance(data, Iterable)
        ):
            raise TypeError(
                f"The {name} must be a tuple of arrays, such as (x, y), or a DataLoader, but got "
                f"a {type(data).__name__}."
            )
        self.source: Any = data
        self.name = name
        self._fitted = fitted
        # A subclass with its own way to iterate is an iterable like any other.
        indexed = type(data).__iter__ is DataLoader.__iter__
        self.arrays = tuple(map(value_of, data.arrays)) if indexed else ()
        self._nesting = data.nesting if indexed else Nesting()
        self.row_count = data.row_count if indexed else 0
        self.count = len(data) if isinstance(data, Sized) else None
        self.refuse_nan(largest=_CHECKED_AT_ONCE)
        if isinstance(data, DataLoader) and hasattr(data, "columns"):
            fitted.check(data.columns, data.nesting.inputs, name)

    def epoch(self, join_lone_row: bool = False) -> Iterator[Batch]:
        """The batches of one pass. A last batch of one row may join the one before it."""
        if not self.arrays:
            batches = self._foreign_batches()
            return map(_as_batch, _join_lone_row(batches) if join_lone_row else batches)
        groups = self.source.index_batches()
        if join_lone_row and len(groups) > 1 and len(groups[-1]) == 1:
            groups[-2:] = [np.concatenate(groups[-2:])]
        batches = map(self.source.gather, groups)
        return map(_as_batch, batches) if self._nesting.grouped else batches

    def _foreign_batches(self) -> Iterator[tuple[Any, ...]]:
        number = 0
        for number, given in enumerate(self.source, 1):
            name = f"batch {number} of the {self.name}"
            parts, nesting = unnest(tuple(given) if isinstance(given, tuple | list) else (given,))
            self._fitted.check(column_names(parts, nesting), nesting.inputs, name)
            tensors = list(map(as_tensor, parts))
            if not all(part.ndim for part in tensors[:1] + tensors[nesting.inputs :][:1]):
                raise ShapeError(
                    f"Expected a row for each sample, but {name} has the shapes "
                    f"{[part.shape for part in tensors]}. If it is one sample, pass the samples "
                    "as a list of tuples, or as arrays (x, y)."
                )
            _refuse_nan([part.numpy() for part in tensors], nesting.inputs, name)
            yield nesting.nest(tensors)
        if not number:
            raise ValueError(
                f"The {self.name} gave no batch. A generator serves only one epoch; pass a "
                "DataLoader, or an object whose __iter__ starts afresh."
            )

    def refuse_nan(self, largest: float = np.inf) -> None:
        """Raise for the first row with NaN or inf, in arrays of up to `largest` elements."""
        _refuse_nan(self.arrays, self._nesting.inputs, f"the {self.name}", largest)

    def refuse_bad_labels(self, loss: Callable[..., Any], output: Any, batch: Batch) -> None:
        """Raise for the first row of all the data whose label does not suit `loss`.

        `output`, the model's for `batch`, tells how many classes there are.
        """
        if len(self.arrays) <= self._nesting.inputs or not isinstance(output, Tensor):
            return
        labels = self.arrays[self._nesting.inputs]
        # With logits, labels of -1 would silently give a loss that falls without bound.
        if _is_binary(loss) and (place := _first(labels, lambda y: (y < 0) | (y > 1))):
            raise LabelError(
                f"Row {place[0]} of the {self.name} has the target {labels[place]}, but binary "
                "cross-entropy needs targets from 0 to 1."
            )
        axes = class_axes(output.shape, batch[1].shape)
        if labels.dtype.kind not in "iu" or not axes:
            return
        classes = output.shape[axes[0]]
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


def class_axes(scores: tuple[int, ...], labels: tuple[int, ...]) -> list[int]:
    """The axes along which the classes could lie, for scores and labels of these shapes."""
    return [axis for axis in range(1, len(scores)) if scores[:axis] + scores[axis + 1 :] == labels]


def _as_batch(parts: tuple[Any, ...]) -> Batch:
    return parts if isinstance(parts[0], Tensor) else (Inputs(parts[0]), *parts[1:])


def _are_samples(items: list[tuple[Any, ...]], name: str, batch_size: int | None) -> bool:
    """Whether `items` are like `list(zip(x, y))`, as opposed to `list(loader)`."""
    # The first input and the target tell. What follows them may be anything.
    shapes = [[np.shape(_first_array(part)) for part in item[:2]] for item in items]
    if not all(shape for pair in shapes for shape in pair):
        return True
    if any(pair[0][0] != pair[-1][0] for pair in shapes):
        time_first = all(len(x) > 2 and x[1] == y[0] for x, y in shapes)
        return batch_size is not None or (not time_first and shapes.count(shapes[0]) == len(shapes))
    *full, last = [pair[0][0] for pair in shapes]
    as_asked = set(full) <= {batch_size} and last <= (batch_size or 0)
    if batch_size is None or (as_asked and (len(shapes[0][0]) > 1 or last < batch_size)):
        return False
    raise ValueError(
        f"The {name} is a list of {len(items)} tuples with shapes such as {shapes[0]}, which could "
        f"be samples or batches. For batches, leave out batch_size={batch_size}. For samples, "
        "stack them into arrays and pass (x, y)."
    )


def _first_array(part: Any) -> Any:
    if isinstance(part, Mapping):
        return next(iter(part.values()), None)
    return part[0] if _is_group(part) else part


def _is_group(part: Any) -> bool:
    """Whether a sample's part is several arrays. A tuple of numbers is one."""
    return isinstance(part, Mapping) or (isinstance(part, tuple) and any(map(has_rows, part)))


def _stacked(samples: list[tuple[Any, ...]], name: str) -> tuple[Any, ...]:
    """The data set that has these rows."""
    if len(lengths := set(map(len, samples))) > 1:
        raise ShapeError(f"The samples of the {name} must be alike, but have {lengths} parts.")
    first, *others = map(list, zip(*samples, strict=True))
    if isinstance(first[0], Mapping):
        return ({key: [inputs[key] for inputs in first] for key in first[0]}, *others)
    return (tuple(map(list, zip(*first, strict=True))) if _is_group(first[0]) else first, *others)


def _is_binary(loss: Any) -> bool:
    functions = F.binary_cross_entropy, F.binary_cross_entropy_with_logits
    return loss in functions or type(loss) in (nn.BCELoss, nn.BCEWithLogitsLoss)


def _refuse_nan(arrays: Sequence[Any], inputs: int, name: str, largest: float = np.inf) -> None:
    for position, array in enumerate(arrays):
        if array.dtype.kind == "f" and array.ndim and array.size <= largest:
            place = _first(array, lambda chunk: ~np.isfinite(chunk))
            if place is not None:
                part = "target" if position == inputs else f"array {position}"
                if position < inputs:
                    part = "input" if inputs == 1 else f"input {position}"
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


def _join_lone_row(batches: Iterator[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    held = next(batches)
    for batch in batches:
        pairs = list(zip(leaves(held), leaves(batch), strict=True))
        alike = all(a.ndim and a.shape[1:] == b.shape[1:] for a, b in pairs)
        if len(pairs[0][1]) == 1 < len(pairs[0][0]) and alike:
            held = rebuild(held, [as_tensor(np.concatenate(pair)) for pair in pairs])
        else:
            yield held
            held = batch
    yield held
