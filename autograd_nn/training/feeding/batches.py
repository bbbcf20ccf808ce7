"""The data of a run as minibatches, whichever way it was given."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sized
from contextlib import closing
from itertools import repeat
from typing import Any, TypeGuard

import numpy as np

from autograd_nn.core import ShapeError, Tensor, all_values, as_tensor, value_of
from autograd_nn.data import DataLoader
from autograd_nn.data.columns import as_numbers, column_names, has_rows, unnest
from autograd_nn.data.images import is_image
from autograd_nn.data.items import Dataset, is_dataset
from autograd_nn.tracing import State
from autograd_nn.tracing.generators import generators_in
from autograd_nn.training.feeding.bad_rows import refuse_bad_labels, refuse_nan
from autograd_nn.training.feeding.inputs import FittedColumns, Minibatch, inputs_and_targets
from autograd_nn.tree import Tree, leaves, rebuild

Data = tuple[Any, ...] | Dataset | Iterable[Any]
# Larger arrays are searched for NaN only once a result is not finite. Reading them an extra time
# would cost a small model a fifth of an epoch.
_CHECKED_AT_ONCE = 1 << 22


class BatchSource:
    """A tuple of arrays, a data set, a DataLoader, or any other iterable of batches.

    Args:
        name: For errors.
        batch_size: The one that the caller asked for, if any, and otherwise `usual_size` holds.
        has_targets: With False, all but the inputs is dropped from the items of a data set.
    """

    def __init__(
        self,
        data: Data,
        name: str,
        fitted: FittedColumns,
        batch_size: int | None,
        usual_size: int,
        shuffle: bool = False,
        has_targets: bool = True,
    ) -> None:
        size = usual_size if batch_size is None else batch_size
        if _is_read_by_item(data, name, batch_size):
            data = DataLoader(data, size, shuffle)
        elif isinstance(data, list) and data and all(isinstance(item, tuple) for item in data):
            if _are_samples(data, name, batch_size):
                data = DataLoader(_stacked(data, name), size, shuffle)
        elif isinstance(data, tuple | list) and not is_dataset(data):
            data = DataLoader(tuple(data), size, shuffle)
        elif (
            hasattr(data, "shape")
            or isinstance(data, str | Mapping)
            or not isinstance(data, Iterable)
        ):
            raise TypeError(
                f"The {name} must be a tuple of arrays, such as (x, y), a data set or a "
                f"DataLoader, but got a {type(data).__name__}."
            )
        self.source: Any = data
        self.name = name
        self._fitted, self._has_targets = fitted, has_targets
        # A subclass with its own way to iterate is an iterable like any other.
        loader: Any = data if type(data).__iter__ is DataLoader.__iter__ else None
        self._arrays = () if loader is None else tuple(map(value_of, loader.arrays))
        self._inputs = 0 if loader is None else loader.nesting.inputs
        self.row_count = 0 if loader is None else loader.row_count
        self._unchecked_labels = next(iter(self._arrays[self._inputs :]), None)
        self.count = len(data) if isinstance(data, Sized) else None
        self.refuse_nan(largest=_CHECKED_AT_ONCE)
        if isinstance(data, DataLoader) and hasattr(data, "columns"):
            fitted.check(data.columns, data.nesting.inputs, name)

    def epoch(self, join_lone_row: bool = False) -> closing[Generator[Minibatch]]:
        """The batches of one pass, for a `with` block, at whose end no thread is left reading.

        A last batch of one row may join the one before it.
        """
        return closing(self._batches(join_lone_row))

    def _batches(self, join_lone_row: bool) -> Generator[Minibatch]:
        if not self.row_count:
            batches = self._foreign_batches()
            with closing(batches):
                yield from map(_as_minibatch, _join_lone_row(batches) if join_lone_row else batches)
            return
        groups = self.source.index_batches()
        if join_lone_row and len(groups) > 1 and len(groups[-1]) == 1:
            groups[-2:] = [np.concatenate(groups[-2:])]
        with closing(self.source.gather_each(groups)) as batches:
            checked = map(self._checked, batches, repeat(f"the {self.name}"), groups)
            yield from map(_as_minibatch, batches if self._arrays else checked)

    def _foreign_batches(self) -> Generator[tuple[Any, ...]]:
        number = 0
        for number, given in enumerate(self.source, 1):
            yield self._checked(given, f"batch {number} of the {self.name}")
        if not number:
            raise ValueError(
                f"The {self.name} gave no batch. A generator serves only one epoch; pass a "
                "DataLoader, or an object whose __iter__ starts afresh."
            )

    def _checked(self, given: Tree, name: str, rows: np.ndarray | None = None) -> tuple[Any, ...]:
        """A batch that could not be looked at beforehand, as `(inputs, *targets)` of Tensors."""
        if isinstance(given, Mapping):
            given = inputs_and_targets(given, self._fitted.model, self.name)
        first, *others = given if isinstance(given, tuple | list) else (given,)
        # PyTorch's loader turns a tuple of inputs into a list.
        if isinstance(first, list) and all(hasattr(x, "is_floating_point") for x in first):
            first = tuple(first)
        parts, nesting = unnest((first, *others) if self._has_targets else (first,))
        self._fitted.check(column_names(parts, nesting), nesting.inputs, name)
        tensors = [_as_tensor(part, f"array {i} of {name}") for i, part in enumerate(parts)]
        if not all(part.ndim for part in tensors[:1] + tensors[nesting.inputs :][:1]):
            raise ShapeError(
                f"Expected a row for each sample, but {name} has the shapes "
                f"{[part.shape for part in tensors]}. If it is one sample, pass the samples "
                "as a list of tuples, or as arrays (x, y)."
            )
        refuse_nan(list(map(all_values, tensors)), nesting.inputs, name, rows=rows)
        return nesting.nest(tensors)

    def refuse_nan(self, largest: float = np.inf) -> None:
        """Raise for the first row with NaN or inf, in arrays of up to `largest` elements."""
        refuse_nan(self._arrays, self._inputs, f"the {self.name}", largest)

    def check_labels_once(
        self, loss: Callable[..., Tensor], output: Tree, batch: Minibatch
    ) -> None:
        """`output`, the model's for `batch`, tells how many classes there are."""
        if self._unchecked_labels is not None and isinstance(output, Tensor):
            labels, self._unchecked_labels = self._unchecked_labels, None
            refuse_bad_labels(labels, f"the {self.name}", loss, output, batch.targets)


def _as_tensor(part: object, name: str) -> Tensor:
    has_tensors = isinstance(part, list | tuple) and any(isinstance(x, Tensor) for x in part)
    return as_tensor(part if has_tensors else as_numbers(part, name))


def _is_read_by_item(data: Data, name: str, batch_size: int | None) -> TypeGuard[Dataset]:
    """Whether it is a data set, as opposed to batches that can be indexed, or a list of arrays."""
    if not is_dataset(data):
        return False
    if not (isinstance(data, Iterable) and len(data)):
        return True
    if isinstance(data, list):
        if any(map(is_image, leaves(data[0]))):
            return True
        # Stacked at once, its tuples can all be checked before training.
        is_stacked = isinstance(data[0], tuple)
        return not is_stacked and (batch_size is not None or _is_sample(data[0], name, None))
    if isinstance(data, Iterator):
        return False
    # A loader of the user's own may give samples by index, and batches of them in a loop.
    with State(generators_in([data]) or ()):  # Looking takes none of the run's draws.
        item = data[0]
        if not _is_sample(item, name, batch_size):
            return False
        looped = next(iter(data), None)
    shapes = [[np.ndim(x) for x in leaves(first)[:1]] for first in (item, looped)]
    return shapes[0] == shapes[1]


def _is_sample(first: Tree, name: str, batch_size: int | None) -> bool:
    """Whether the first item of what can be both indexed and looped over is no batch."""
    if any(map(is_image, leaves(first))):
        return True
    is_dict = isinstance(first, Mapping)
    parts = tuple(first.values()) if is_dict else first
    parts = tuple(parts) if isinstance(parts, tuple | list) else (parts,)
    if len(parts) == 1:
        return is_dict or np.ndim(_first_array(parts[0])) < 2
    if (is_dict and batch_size is not None) or _are_samples([parts], name, None):
        return True
    if batch_size is None:
        return False
    raise ValueError(
        f"The {name} has items whose input and target have one length, so they could be samples or "
        f"batches. For batches, leave out batch_size={batch_size}. For samples, pass a DataLoader."
    )


def _as_minibatch(parts: tuple[Any, ...]) -> Minibatch:
    first = parts[0] if isinstance(parts[0], Tensor) else leaves(parts[0])[0]
    return Minibatch(parts[0], parts[1:], len(first))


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


def _first_array(part: object) -> Tree:
    if isinstance(part, Mapping):
        return next(iter(part.values()), None)
    return part[0] if isinstance(part, tuple) and _is_group(part) else part


def _is_group(part: object) -> bool:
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
