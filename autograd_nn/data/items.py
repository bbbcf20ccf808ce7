"""Data sets that are read one item at a time, and how items become a batch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeGuard, TypeVar

import numpy as np

from autograd_nn.core import ShapeError, Tensor, value_of
from autograd_nn.data.columns import as_numbers, has_rows
from autograd_nn.data.images import ImageFolder, is_image, pixels
from autograd_nn.tree import Tree, describe, map_leaves

Item = TypeVar("Item", covariant=True)

# In an item that is a dict, these name what a model is to predict.
TARGET_KEYS = ("label", "labels", "target", "targets", "y", "mask", "masks")


class Dataset(Protocol[Item]):
    """What a `DataLoader` reads: any object with these two methods. It need not be a subclass.

    >>> from autograd_nn import data
    >>> class Squares(data.Dataset):
    ...     def __len__(self):
    ...         return 3
    ...     def __getitem__(self, index):
    ...         return index, index**2
    >>> list(data.DataLoader(Squares()))
    [(Tensor([0, 1, 2]), Tensor([0, 1, 4]))]
    """

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Item: ...


class Subset:
    """The items of `dataset` at `indices`. Each is read only when it is asked for.

    >>> list(Subset("abcd", [3, 0]))
    ['d', 'a']
    """

    def __init__(self, dataset: Dataset, indices: Sequence[int] | np.ndarray) -> None:
        self.dataset, self.indices = dataset, np.asarray(indices)
        if self.indices.ndim != 1 or (self.indices.size and self.indices.dtype.kind not in "iu"):
            raise TypeError(
                f"indices must be a list of item numbers, but got {self.indices.dtype} of shape "
                f"{self.indices.shape}. For a mask, pass np.flatnonzero(mask)."
            )

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> Tree:
        return self.dataset[int(self.indices[index])]


def is_dataset(data: object) -> TypeGuard[Dataset]:
    """Whether it holds items, as opposed to being one array or a tuple of arrays."""
    if isinstance(data, list):  # Its arrays could be items or columns.
        return bool(data) and (isinstance(data[0], tuple | Mapping) or is_image(data[0]))
    if isinstance(data, tuple | str | Mapping) or hasattr(data, "__array__"):
        return False
    # PyTorch's streams inherit a `__getitem__` that only raises.
    is_stream = any(kind.__name__ == "IterableDataset" for kind in type(data).__mro__)
    return hasattr(data, "__len__") and hasattr(data, "__getitem__") and not is_stream


def read_batch(
    dataset: Dataset, rows: list[int], collate: Callable[[list[Any]], Tree] | None
) -> Tree:
    """These items in the containers of one, with new arrays as leaves. Text stays in lists."""
    items = []
    for row in rows:
        try:
            item = dataset[row]
        except Exception as error:
            error.add_note(f"It was raised for {_name_of(dataset, row)} of the data set.")
            raise
        # A data set may fill one buffer again for each item.
        items.append(item if collate else _copied(item, is_whole=True))
    if collate:
        return map_leaves(_own_array, collate(items))
    return _stacked(items, "item", lambda i: _name_of(dataset, rows[i]))


def _own_array(part: object) -> object:
    is_array = hasattr(part, "__array__") and not isinstance(part, Tensor)
    return np.array(as_numbers(part, "what collate_fn gives")) if is_array else part


def _copied(part: Any, is_whole: bool = False, is_first: bool = True) -> Tree:
    """An item as tuples and dicts of arrays, numbers and text."""
    if type(part) is np.ndarray:
        return part.copy()
    if isinstance(part, int | float | str | np.generic):
        return part
    if isinstance(part, Mapping):
        keys = enumerate(sorted(part, key=TARGET_KEYS.__contains__))
        return {key: _copied(part[key], False, is_first and not i) for i, key in keys}
    if isinstance(part, tuple | list) and _is_several(part, is_whole):
        parts = [_copied(x, False, is_first and not i) for i, x in enumerate(part)]
        return getattr(part, "_make", tuple)(parts)
    if is_image(part):
        # After the first place, a palette's indices are labels, as segmentation masks are saved.
        return np.array(part, np.int64) if part.mode == "P" and not is_first else pixels(part)
    if hasattr(part, "__array__") or isinstance(part, tuple | list):
        return np.array(value_of(as_numbers(part, "a part of an item")))
    return part


def _is_several(part: Sequence[object], is_whole: bool) -> bool:
    """Whether it is several arrays. Within an item, numbers or lists of them make one."""
    if is_whole and isinstance(part, tuple):
        return True
    is_nested = isinstance(part, list) and not is_whole
    return any(is_image(x) or (has_rows(x) and not (is_nested and type(x) is list)) for x in part)


def _stacked(parts: list[Any], place: str, name: Callable[[int], str]) -> Tree:
    first = parts[0]
    forms = list(map(_form_of, parts))
    if forms.count(forms[0]) < len(forms):
        other = next(i for i, form in enumerate(forms) if form != forms[0])
        found = [describe(x) if isinstance(x, tuple | dict) else _form_of(x) for x in parts]
        raise ShapeError(
            f"The items of a batch must be alike, but {place} is {found[0]} in {name(0)} and "
            f"{found[other]} in {name(other)}. Bring them to one size, as ImageFolder's size= "
            "does, or pad them in a collate_fn."
        )
    if isinstance(first, dict):
        return {k: _stacked([x[k] for x in parts], f"{place}[{k!r}]", name) for k in first}
    if isinstance(first, tuple):
        columns = enumerate(zip(*parts, strict=True))
        stacked = [_stacked(list(column), f"{place}[{i}]", name) for i, column in columns]
        return getattr(first, "_make", tuple)(stacked)
    if isinstance(first, np.ndarray | np.number | np.bool_ | int | float):
        return as_numbers(np.array(parts), f"{place} of the batch that starts at {name(0)}")
    return parts


def _form_of(part: object) -> object:
    if isinstance(part, tuple | dict):
        return len(part) if isinstance(part, tuple) else part.keys()
    if isinstance(part, np.ndarray) and part.ndim:
        return f"of shape {part.shape}"
    is_number = isinstance(part, np.ndarray | np.number | np.bool_ | int | float)
    return "a number" if is_number else f"a {type(part).__name__}"


def _name_of(dataset: Dataset, row: int) -> str:
    if isinstance(dataset, Subset):
        return _name_of(dataset.dataset, int(dataset.indices[row]))
    file = f" ({dataset.samples[row][0]})" if isinstance(dataset, ImageFolder) else ""
    return f"item {row}{file}"
