"""What a call can change besides its result, kept so that every call starts alike."""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from autograd_nn.core import Tensor, generator
from autograd_nn.core.edits import replace_array


class State:
    """The three global random streams, and the tensors given to `keep`. Leaving restores them."""

    def __init__(self) -> None:
        self._library = generator().bit_generator
        self._library_state = self._library.state
        self._python_state = random.getstate()
        self._numpy_state: Any = np.random.get_state(legacy=False)
        # NumPy reads a key twenty times as fast from a list as from its own array.
        if "key" in self._numpy_state["state"]:
            self._numpy_state["state"]["key"] = self._numpy_state["state"]["key"].tolist()
        self._fresh = True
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

    def rewind(self) -> None:
        """Put everything back. Call this before each call of the function, the first too."""
        if self._fresh:  # Nothing has run yet.
            self._fresh = False
            return
        self._library.state = self._library_state
        np.random.set_state(self._numpy_state)
        random.setstate(self._python_state)
        for tensor, array, node, grad in self._tensors.values():
            if tensor._array is not array:
                replace_array(tensor, array)
            tensor._node = node
            if node is not None:
                node.grad = grad

    def __enter__(self) -> State:
        return self

    def __exit__(self, *exception: object) -> None:
        self.rewind()
