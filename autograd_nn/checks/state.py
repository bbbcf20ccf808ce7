"""What a call can change besides its result, kept so that every call starts alike."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_nn.core import Tensor, generator
from autograd_nn.core.edits import replace_array


def _set_library_stream(state: Any) -> None:
    generator().bit_generator.state = state


class State:
    """The three global random streams, and the tensors given to `keep`. Leaving restores them."""

    def __init__(self) -> None:
        self._streams: list[tuple[Callable[[Any], None], Any]] = [
            (_set_library_stream, generator().bit_generator.state),
            (np.random.set_state, np.random.get_state(legacy=False)),
            (random.setstate, random.getstate()),
        ]
        self._drawn_from = self._streams
        self._tensors: dict[int, tuple[Tensor, Any, Any, Any]] = {}
        self._modules: dict[int, Any] = {}

    def keep(self, tensor: Tensor) -> None:
        # Holding the array is enough: the engine never writes to one that is shared.
        while tensor._view is not None:
            tensor = tensor._view.base
        if id(tensor) not in self._tensors:
            self._tensors[id(tensor)] = (tensor, tensor._array, tensor._node, tensor.grad)

    def keep_module(self, module: Any) -> None:
        if id(module) not in self._modules:
            self._modules[id(module)] = module
            for _, tensor in (*module.named_parameters(), *module.named_buffers()):
                self.keep(tensor)

    def ignore_idle_streams(self) -> None:
        """From now on rewind only the streams that the calls so far have drawn from."""
        library, legacy, python = (state for _, state in self._streams)
        moved = (
            generator().bit_generator.state != library,
            not _same(np.random.get_state(legacy=False), legacy),
            random.getstate() != python,
        )
        self._drawn_from = [stream for stream, m in zip(self._streams, moved, strict=True) if m]

    def rewind(self) -> None:
        for restore, state in self._drawn_from:
            restore(state)
        for tensor, array, node, grad in self._tensors.values():
            if tensor._array is not array:
                replace_array(tensor, array)
            tensor._node = node
            if node is not None:
                node.grad = grad

    def __enter__(self) -> State:
        return self

    def __exit__(self, *exception: object) -> None:
        self.ignore_idle_streams()
        self.rewind()


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, dict):
        return all(_same(value, b[key]) for key, value in a.items())
    return a.tobytes() == b.tobytes() if isinstance(a, np.ndarray) else a == b
