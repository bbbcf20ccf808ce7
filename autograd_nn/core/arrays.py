"""How outside data becomes an array that only the engine can write."""

from __future__ import annotations

import sys
from array import ArrayType
from collections import deque
from copy import copy as shallow_copy
from typing import Any

import numpy as np


def as_real(data: Any, dtype: Any = None, copy: bool | None = None) -> Any:
    """`data` as an array of booleans, integers or floats."""
    if type(data) is np.ndarray and dtype is None and data.dtype.kind == "f":
        return data.copy("K") if copy else data
    if type(data) is not np.ndarray and isinstance(data, np.ndarray) and hasattr(data, "mask"):
        raise TypeError("A masked array would lose its mask. Use .filled(), or np.where.")
    array = np.asarray(data)
    if array.dtype.kind == "O" and array.ndim:
        # A DataFrame whose columns differ in type arrives as objects, though each is a number.
        array = np.array(array.tolist())
    require_real(array.dtype)
    if dtype is not None:
        require_real(np.dtype(dtype))
    return np.array(array, dtype=dtype, copy=copy)


def as_saved(data: Any, dtype: Any = None) -> np.ndarray:
    """An entry of a state dict as an array, also if it is PyTorch's and of a type NumPy lacks."""
    if hasattr(data, "is_floating_point"):
        data = data.detach().cpu()
        if data.is_floating_point() and data.element_size() < 4:
            data = data.float()  # It holds every bfloat16 and float8 exactly.
        data = data.numpy()
    elif str(getattr(data, "dtype", "")).startswith(("bfloat", "float8")):
        data = np.asarray(data, np.float32)
    return as_real(data, dtype)


def require_real(dtype: np.dtype) -> None:
    if dtype.kind == "c":
        raise TypeError(
            "Complex numbers are not supported. Keep the real and imaginary parts in two tensors."
        )
    if dtype.kind not in "fiub":
        raise TypeError(f"A Tensor holds booleans, integers or floats, but got dtype {dtype}.")


def simplest(array: Any) -> Any:
    """A 0-d array as a NumPy scalar, whose arithmetic is ten times as fast; others as they are."""
    return array[()] if type(array) is np.ndarray and not array.ndim else array


def read_only(value: Any) -> Any:
    """A read-only copy of an array, to hand out. Anything else is returned as it is.

    The flag makes an edit an error. It is no protection: `ufunc.at` ignores it.
    """
    if isinstance(value, np.ndarray):
        value = value.copy("K")
        value.flags.writeable = False
    return value


def snapshot(setting: Any) -> Any:
    """A copy of an index or other setting that no later edit of the original reaches."""
    kind = type(setting)
    if kind in _IMMUTABLE:
        return setting
    if kind is tuple or kind is list:
        return kind([item if type(item) in _IMMUTABLE else snapshot(item) for item in setting])
    if kind is slice:
        if _IMMUTABLE.issuperset((type(setting.start), type(setting.stop), type(setting.step))):
            return setting
        return slice(snapshot(setting.start), snapshot(setting.stop), snapshot(setting.step))
    if kind is dict:
        return {key: snapshot(item) for key, item in setting.items()}
    if hasattr(setting, "__array__") and not isinstance(setting, np.generic | type):
        return np.array(setting)
    if isinstance(setting, _OTHER_SEQUENCES):
        return np.array(setting) if kind is memoryview else shallow_copy(setting)
    return setting


def snapshot_settings(settings: dict[str, Any]) -> None:
    for key, setting in settings.items():
        if type(setting) not in _IMMUTABLE:
            settings[key] = snapshot(setting)


_IMMUTABLE = frozenset({int, float, bool, str, type(None), type(...)})
_OTHER_SEQUENCES = (list, ArrayType, deque, bytearray, memoryview)


def _references(holder: Any) -> int:
    return sys.getrefcount(holder._array)


class _SoleHolder:
    _array = np.empty(1)


# Interpreters differ in how many references a call itself holds, so the count is measured.
_SOLE = _references(_SoleHolder)


def is_unshared(tensor: Any, known: int = 0) -> bool:
    """Whether nothing can see `tensor`'s array (no graph, view or detached tensor) but the
    tensor itself and so many `known` references."""
    if _references(tensor) != _SOLE + known or type(tensor._array) is not np.ndarray:
        return False
    flags = tensor._array.flags
    return flags.owndata and flags.writeable
