"""What a call can change besides its result, kept so that it can be put back."""

from __future__ import annotations

import random
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from autograd_nn.core import Form, Op, Tensor, value_of
from autograd_nn.core.mode import Interceptor, intercept
from autograd_nn.core.node import Node
from autograd_nn.core.ownership import path_to_root, rebind
from autograd_nn.protocols import Settings
from autograd_nn.random import finish_reading, generator
from autograd_nn.tracing.generators import Generator

Stream = tuple[Callable[[], object], Callable[[Any], None]]  # to get its state, and to set it


class State(Interceptor):
    """The random streams as they are now, and each tensor and `.grad` as it is before its edit.

    Edits are seen while this intercepts, and `keep` names a tensor beforehand. The streams are
    the library's, NumPy's and Python's global ones, and those of the given `generators`.
    """

    reads_values = False

    def __init__(self, generators: Sequence[Generator] = ()) -> None:
        finish_reading()  # Rewinding must not take back a draw of theirs.
        self._streams: list[Stream] = [_stream_of(x) for x in (generator(), *generators)]
        self._streams += [(_numpy_state, np.random.set_state), (random.getstate, random.setstate)]
        self._states = [get() for get, _ in self._streams]
        self._after_ops = self._states[0]  # the library's stream, if only ops have drawn from it
        self.made: set[int] = set()  # the ids of the ops' results, which no older tensor can have
        # Weakly, as what nobody else holds needs no putting back.
        self._tensors: dict[int, tuple[weakref.ref[Tensor], object, Node | None]] = {}
        self._grads: weakref.WeakKeyDictionary[Node, Tensor | None] = weakref.WeakKeyDictionary()
        self._attributes: dict[int, tuple[dict[str, object], dict[str, object]]] = {}

    def forward(
        self, proceed: Callable[..., Any], op: Op, inputs: tuple[Any, ...], settings: Settings
    ) -> Tensor | tuple[Tensor, ...]:
        get = self._streams[0][0]
        follows = op.form is Form.RANDOM and get() == self._after_ops
        result = proceed(op, *inputs, **settings)
        self._after_ops = get() if follows else self._after_ops
        self.made.add(id(result))
        return result

    def keep(self, tensor: Tensor) -> None:
        # Holding the array is enough: the engine never writes to one that is shared.
        root, _ = path_to_root(tensor)
        if id(root) not in self._tensors or self._tensors[id(root)][0]() is None:
            self._tensors[id(root)] = weakref.ref(root), value_of(root), root.node
        if root.node:
            self.before_edit(root.node)

    def keep_attributes(self, owner: object) -> None:
        self._attributes.setdefault(id(vars(owner)), (vars(owner), dict(vars(owner))))

    def before_edit(self, target: Tensor | Node) -> None:
        if isinstance(target, Tensor):
            self.keep(target)
        else:
            self._grads.setdefault(target, target.grad)

    def edited(self) -> list[tuple[Tensor, object, Node | None]]:
        """The kept tensors that are still alive and have changed, each with what it had."""
        kept = [(reference(), array, node) for reference, array, node in self._tensors.values()]
        return [
            (tensor, array, node)
            for tensor, array, node in kept
            if tensor is not None and (value_of(tensor) is not array or tensor.node is not node)
        ]

    def has_new_grads(self) -> bool:
        return any(node.grad is not grad for node, grad in self._grads.items())

    def has_drawn_elsewhere(self) -> bool:
        """Whether a stream has moved, other than by the ops that were intercepted."""
        pairs = zip(self._streams, [self._after_ops, *self._states[1:]], strict=True)
        return any(get() != state for (get, _), state in pairs)

    def restore(self) -> None:
        for (_, put), state in zip(self._streams, self._states, strict=True):
            put(state)
        for edit in self.edited():
            rebind(*edit)
        for node, grad in self._grads.items():
            node.grad = grad
        for present, saved in self._attributes.values():
            present.update(saved)  # First, as another thread may be reading them.
            for name in present.keys() - saved.keys():
                del present[name]

    def __enter__(self) -> State:
        return self

    def __exit__(self, *exception: object) -> None:
        self.restore()

    @contextmanager
    def undone(self) -> Iterator[None]:
        """Put back, afterwards, all that a `with` block has changed."""
        try:
            with intercept(self):
                yield
        finally:
            self.restore()


def _stream_of(source: Generator) -> Stream:
    if isinstance(source, random.Random):
        return source.getstate, source.setstate
    if isinstance(source, np.random.RandomState):
        return partial(_numpy_state, source), source.set_state
    bits = source.bit_generator
    return lambda: _with_lists(bits.state), partial(setattr, bits, "state")


def _numpy_state(source: Any = None) -> object:
    return _with_lists((source or np.random).get_state(legacy=False))


def _with_lists(state: Any) -> Any:
    """Lists can be compared, and NumPy reads a key twenty times as fast from one."""
    if isinstance(state, dict):
        return {key: _with_lists(item) for key, item in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state
