"""Many parameters, or their gradients, as one vector."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from autograd_nn.core import Tensor, all_values
from autograd_nn.core.arrays import ShapeDtype, is_complex
from autograd_nn.kernels.schedule import memory_order


class Packing:
    """Where each array lies in the vector, and in which order of its axes.

    The vector is real, and has two elements for each complex number.
    """

    def __init__(self, likes: Sequence[ShapeDtype], orders: Sequence[Sequence[int]]) -> None:
        self._likes, self._orders = likes, orders
        self._ends = [0, *accumulate(x.size * (1 + is_complex(x)) for x in likes)]
        self.size = self._ends[-1]

    @classmethod
    def like(cls, tensors: Sequence[Tensor]) -> Packing:
        """Each keeps its order in memory, so that no copy transposes."""
        arrays = [np.asarray(all_values(x)) for x in tensors]
        return cls([ShapeDtype(x.shape, x.dtype) for x in arrays], list(map(memory_order, arrays)))

    def in_c_order(self) -> Packing:
        return Packing(self._likes, [range(x.ndim) for x in self._likes])

    def pack(self, parts: Sequence[Tensor | np.ndarray]) -> np.ndarray:
        vector = np.empty(self.size, vector_dtype(parts))
        for slot, part in zip(self.unpack(vector), parts, strict=True):
            slot[...] = all_values(part)
        return vector

    def unpack(self, vector: np.ndarray) -> list[np.ndarray]:
        """Views of it."""
        places = zip(pairwise(self._ends), self._likes, self._orders, strict=True)
        return [
            vector[start:stop]
            .view(np.result_type(vector, 1j) if is_complex(like) else vector.dtype)
            .reshape([like.shape[axis] for axis in order])
            .transpose(_inverse(order))
            for (start, stop), like, order in places
        ]


def vector_dtype(parts: Sequence[Tensor | np.ndarray]) -> np.dtype:
    return np.finfo(np.result_type(np.float32, *{part.dtype for part in parts})).dtype


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)
