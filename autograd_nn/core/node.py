"""The graph: one Node for each value that requires grad."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd_nn.core.pending import Pending

if TYPE_CHECKING:
    from autograd_nn.core.mode import Scope
    from autograd_nn.core.op import Op
    from autograd_nn.core.tensor import Tensor

_next_number = itertools.count().__next__


class Node:
    """How one value was made. A leaf has no op.

    A node points to its parents and never to its Tensor, so the graph has no cycles, and editing
    a Tensor cannot reach it. Where `inputs` or `out` would hold an array that no rule needs any
    more, `out` is None and `inputs` holds an outline: a Node, with shape and dtype but no values.
    """

    __slots__ = (
        "__weakref__",
        "constant_names",
        "dtype",
        "edge_grads",
        "grad",
        "inputs",
        "last_grad",
        "name",
        "number",
        "op",
        "out",
        "parents",
        "released",
        "retains_grad",
        "scope",
        "settings",
        "shape",
    )

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype,
        op: Op | None = None,
        parents: Sequence[Node | None] = (),
        inputs: Sequence[Any] = (),
        out: Any = None,
        settings: Any = None,
        scope: Scope | None = None,
        constant_names: dict[int, str] | None = None,
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.op = op
        self.parents = parents  # one for each input; None where the input is a constant
        self.inputs = inputs
        self.out = out
        self.settings = settings
        self.scope = scope
        self.constant_names = constant_names  # by the input's position
        self.number = _next_number()  # always higher than the parents' numbers
        self.name: str | None = None
        self.retains_grad = op is None
        self.grad: Tensor | None = None  # what the user sees as `.grad`
        self.released = False
        # Gradients of one-element values from the latest `backward`, kept for drawings.
        self.last_grad: Any = None
        self.edge_grads: Sequence[Any] | None = None  # one for each input

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def shares(
        self, g: Any, parents: Sequence[Node | None], values: Sequence[Any] | None = None
    ) -> list[Any]:
        """Run the rule of each input that has a parent in `parents`. Others get None.

        `values` stands in for the saved output and inputs.
        """
        op = self.op
        if op is None or not parents:
            return []
        arguments = (g, self.out, *self.inputs) if values is None else (g, *values)
        if op.variadic:
            every = op.rules[0](*arguments, **self.settings)
            return [parent and share for parent, share in zip(parents, every, strict=True)]
        shares: list[Any] = []
        for parent in parents:
            shares.append(parent and op.rules[len(shares)](*arguments, **self.settings))
        return shares

    def keep_what_rules_read(self) -> None:
        reads = self.op.reads  # type: ignore[union-attr]
        if reads in ("inputs", "shapes"):
            self._forget_out()
        if reads in ("out", "shapes"):
            self.inputs = list(map(_outline, self.inputs, self.parents))

    def release(self) -> None:
        """Let go of every array of more than one element."""
        self.released = True
        for value in self.inputs:
            if type(value) in _ARRAYS:
                self.inputs = list(map(_outline, self.inputs, self.parents))
                break
        if type(self.out) in _ARRAYS:
            self._forget_out()
        if self.settings:
            self.settings = {key: item for key, item in self.settings.items() if _is_light(item)}

    def _forget_out(self) -> None:
        self.out = _outline(self.out, self) if math.prod(self.shape) == 1 else None


_ARRAYS = frozenset({np.ndarray, Pending})


def _outline(value: Any, parent: Node | None) -> Any:
    if type(value) not in _ARRAYS:
        return value
    if math.prod(value.shape) != 1:
        return parent or Node(value.shape, value.dtype)
    # A view of one element would keep a large array alive.
    return value.copy() if type(value) is np.ndarray else value


def _is_light(setting: Any) -> bool:
    if type(setting) is tuple:
        return all(map(_is_light, setting))
    return not isinstance(setting, np.ndarray | list | dict)


def ancestors(roots: Iterable[Node], oldest: int = 0) -> list[Node]:
    """The roots and all that they were made from, each node before its parents.

    Nodes numbered below `oldest` are left out.
    """
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for node in found:  # The list grows while it is read, so nothing recurses.
        for parent in node.parents:
            if parent is not None and parent not in seen and parent.number >= oldest:
                seen.add(parent)
                found.append(parent)
    found.sort(key=attrgetter("number"), reverse=True)
    return found
