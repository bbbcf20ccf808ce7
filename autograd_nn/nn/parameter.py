"""Parameter: a Tensor that a Module trains."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from autograd_nn.core import Tensor, value_of
from autograd_nn.core.arrays import as_real
from autograd_nn.protocols import ArrayLike
from autograd_nn.random import generator


class Parameter(Tensor):
    """A leaf that requires grad and that `Module.parameters()` finds.

    It is float32 unless `dtype` says otherwise, or `data` is a Tensor of floats.
    """

    __slots__ = ()

    def __init__(
        self,
        data: ArrayLike | np.ndarray,
        requires_grad: bool = True,
        name: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if dtype is None:
            dtype = (
                data.dtype if isinstance(data, Tensor) and data.dtype.kind == "f" else np.float32
            )
        super().__init__(as_real(value_of(data)), requires_grad, name, dtype)


def uniform_parameter(
    shape: Sequence[int], fan_in: int, dtype: DTypeLike | None, order: Sequence[int] | None = None
) -> Parameter:
    """PyTorch's default: uniform within ±1/sqrt(fan_in). `order` lays the axes out in memory."""
    bound = fan_in**-0.5
    values = generator().uniform(-bound, bound, shape)
    if order is not None:
        values = np.ascontiguousarray(values.transpose(order)).transpose(np.argsort(order))
    return Parameter(values, dtype=dtype)


def distinct_tensors(tensors: Tensor | Iterable[Tensor]) -> list[Tensor]:
    """One tensor or several as a list, in which a tied weight comes once."""
    listed = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    for tensor in listed:
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"Expected tensors, such as model.parameters(), but got a {type(tensor).__name__}."
            )
    return list(dict.fromkeys(listed))
