"""DataLoader: a data set in mini-batches."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autograd_nn.core import ShapeError, Tensor, value_of, wrap
from autograd_nn.core.arrays import as_real
from autograd_nn.core.ownership import writable_array
from autograd_nn.data.columns import as_numbers, column_names, count_rows, unnest
from autograd_nn.protocols import ArrayLike
from autograd_nn.random import generator


class DataLoader:
    """Yields a tuple of Tensors for each mini-batch. One pass over it is one epoch.

    Only a batch's own rows are read, so a memory map may be larger than memory. The order and the
    augmentation come from the library's generator, and the loader itself never changes.

    Args:
        arrays: A tuple of arrays, memory maps, lists, DataFrames or Tensors of equal length. The
            first may be a tuple or dict of them, for a model with several inputs.
        batch_size: The rows in a batch. The last one may have fewer.
        shuffle: Draw a new order for each epoch.
        drop_last: Leave out a last batch that is short.
        transform: A function of the first array's batch, such as `data.RandomShift(2)`.

    >>> loader = DataLoader(([[0.0], [0.1], [0.2]], [7, 8, 9]), batch_size=2)
    >>> [y for x, y in loader]
    [Tensor([7, 8]), Tensor([9])]
    """

    def __init__(
        self,
        arrays: tuple[Any, ...],
        batch_size: int = 32,
        shuffle: bool = False,
        drop_last: bool = False,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        arrays, self.nesting = unnest(arrays)
        self.columns = column_names(arrays, self.nesting)
        self.row_count = count_rows(arrays)
        if not hasattr(batch_size, "__index__") or batch_size < 1:
            raise ValueError(f"batch_size must be a whole number above 0, but got {batch_size!r}.")
        if transform is not None and not callable(transform):
            raise TypeError(
                f"transform must be a function of a batch, but got {transform!r}. "
                "Join several with data.Compose."
            )
        self.arrays = tuple(as_numbers(array, position) for position, array in enumerate(arrays))
        self.batch_size = operator.index(batch_size)
        self.shuffle = shuffle
        self.drop_last = drop_last
        self.transform = transform
        if not self.row_count:
            raise ValueError("The arrays have no rows, so there would be no batch.")
        if not len(self):
            raise ValueError(
                f"drop_last=True would drop all {self.row_count} rows, as they do not fill a batch "
                f"of {batch_size}. Use a smaller batch_size."
            )

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        full, left_over = divmod(self.row_count, self.batch_size)
        return full + (left_over > 0 and not self.drop_last)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return map(self.gather, self.index_batches())

    def index_batches(self) -> list[np.ndarray]:
        """The row numbers of each batch of one epoch. With `shuffle`, each call draws an order."""
        count, size = self.row_count, self.batch_size
        order = generator().permutation(count) if self.shuffle else np.arange(count)
        return [order[start : start + size] for start in range(0, len(self) * size, size)]

    def gather(self, rows: Sequence[int] | np.ndarray) -> tuple[Any, ...]:
        """The batch of the given row numbers, with `transform` applied."""
        rows = np.asarray(rows)
        if rows.ndim != 1 or rows.dtype.kind not in "iu":
            raise TypeError(
                f"Expected a list of row numbers, but got {rows.dtype} of shape {rows.shape}."
            )
        first, *others = [_take(array, rows) for array in self.arrays]
        if self.transform is not None:
            first = _as_batch(self.transform(first), len(rows))
            if not first.requires_grad:
                writable_array(first)  # A copy, if the transform may write to its result again.
        return self.nesting.nest(
            [x if isinstance(x, Tensor) else wrap(x) for x in (first, *others)]
        )


def _take(array: Tensor | np.ndarray, rows: np.ndarray) -> Tensor | np.ndarray:
    """A new array of these rows, or a Tensor if gradients must flow back to them."""
    if isinstance(array, Tensor) and array.requires_grad:
        return array[rows]
    # np.take would first copy the whole of an array that is not contiguous.
    batch = value_of(array)[rows]
    return batch if batch.dtype.isnative else batch.astype(batch.dtype.newbyteorder("="))


def _as_batch(result: ArrayLike | None, row_count: int) -> Tensor:
    if result is None:
        raise TypeError("transform must return the new batch, but it returned None.")
    batch = result if isinstance(result, Tensor) else wrap(as_real(result))
    if batch.shape[:1] != (row_count,):
        raise ShapeError(
            f"transform turned a batch of {row_count} rows into shape {batch.shape}. "
            "It must return one row for each that it is given."
        )
    return batch
