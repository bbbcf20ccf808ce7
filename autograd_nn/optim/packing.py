"""Many parameters, or their gradients, as one vector."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from autograd_nn.core import Tensor, all_values
from autograd_nn.kernels.schedule import memory_order
from autograd_nn.protocols import Shape


class Packing:
    """Where each array lies in the vector, and in which order of its axes."""

    def __init__(self, shapes: Sequence[Shape], orders: Sequence[Sequence[int]]) -> None:
        self._shapes, self._orders = shapes, orders
        self._ends = [0, *accumulate(map(math.prod, shapes))]
        self.size = self._ends[-1]

    @classmethod
    def like(cls, tensors: Sequence[Tensor]) -> Packing:
        """Each keeps its order in memory, so that no copy transposes."""
        arrays = [np.asarray(all_values(x)) for x in tensors]
        return cls([x.shape for x in arrays], list(map(memory_order, arrays)))

    def in_c_order(self) -> Packing:
        return Packing(self._shapes, [range(len(shape)) for shape in self._shapes])

    def pack(self, parts: Sequence[Tensor | np.ndarray]) -> np.ndarray:
        vector = np.empty(self.size, np.result_type(np.float32, *{part.dtype for part in parts}))
        for slot, part in zip(self.unpack(vector), parts, strict=True):
            slot[...] = all_values(part)
        return vector

    def unpack(self, vector: np.ndarray) -> list[np.ndarray]:
        """Views of it."""
        places = zip(pairwise(self._ends), self._shapes, self._orders, strict=True)
        return [
            vector[start:stop].reshape([shape[axis] for axis in order]).transpose(_inverse(order))
            for (start, stop), shape, order in places
        ]


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)
