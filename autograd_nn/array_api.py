"""The array API standard's namespace, which `tensor.__array_namespace__()` gives.

NumPy's functions follow the standard and take Tensors, so most names here are NumPy's. They give
Tensors even if they get none, since a library may go on to write a Tensor into `zeros(3)`.

>>> x = asarray([3.0, 1.0, 2.0]).requires_grad_()
>>> x.__array_namespace__().sort(x, descending=True)
Tensor([3., 2., 1.], requires_grad=True)
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn import tree
from autograd_nn.core import Tensor, as_tensor
from autograd_nn.core.namespaces import require_cpu
from autograd_nn.ops import creation
from autograd_nn.ops.arguments import cast
from autograd_nn.protocols import ArrayLike, Method


def _as_result(x: object) -> object:
    return as_tensor(x) if isinstance(x, np.ndarray | np.generic) else x


@functools.cache
def _giving_tensors(function: Method) -> Method:
    def call(*args: object, device: str | None = None, **kwargs: object) -> object:
        require_cpu(device)
        return tree.map_leaves(_as_result, function(*args, **kwargs))

    return functools.update_wrapper(call, function, updated=())


def _attribute(module: str, name: str) -> Any:
    # Without these two, SciPy turns to `gammainc`, which has rules.
    if name in ("chdtr", "chdtrc") or (name.startswith("_") and not name.startswith("__array_")):
        raise AttributeError(f"The array API has no attribute {name!r}.")
    found = getattr(import_module(module), name)
    if module == "scipy.special":
        found = inspect.unwrap(found)  # Its wrapper would come back here.
    return _giving_tensors(found) if callable(found) and not isinstance(found, type) else found


class _Extension:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return _attribute(self._module, name)


__getattr__: Callable[[str], Any] = functools.partial(_attribute, "numpy")
linalg, fft, special = map(_Extension, ("numpy.linalg", "numpy.fft", "scipy.special"))


def asarray(
    obj: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Tensor:
    require_cpu(device)
    tensor = cast(as_tensor(obj), dtype)
    if copy is False and tensor is not obj:
        raise ValueError("A Tensor shares no memory with other data. Leave out copy=False.")
    return tensor.copy() if copy and tensor is obj else tensor


full = creation.full


def sort(x: Tensor, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Any:
    return np.flip(np.sort(x, axis), axis).copy() if descending else np.sort(x, axis)


def argsort(x: Tensor, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Any:
    if not descending:
        return np.argsort(x, axis, stable=stable)
    # Equal elements keep their order.
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=stable), axis)
