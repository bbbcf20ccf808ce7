"""The graph: one Node for each value that requires grad."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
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
        "is_large",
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
        inputs: Any = (),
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
        self.released = self.is_large = False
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
        if self.is_large and op.run_large and values is None:
            run = partial(op.run_large, **self.settings)
            rules = zip(op.rules, parents, strict=False)
            return [parent and run(rule, g, self.out, *self.inputs) for rule, parent in rules]
        if values is None and len(parents) < 3 and not (self.settings or op.variadic):
            # Spelling out the commonest calls halves their cost.
            if len(parents) == 1:
                return [parents[0] and op.rules[0](g, self.out, self.inputs[0])]
            (a, b), left, right = self.inputs, op.rules[0], op.rules[1]
            return [parents[0] and left(g, self.out, a, b), parents[1] and right(g, self.out, a, b)]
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
        if reads in ("inputs", "shapes") and self.size != 1:
            self.out = None
        if reads in ("out", "shapes"):
            self._outline_inputs()

    def release(self) -> None:
        """Let go of every array of more than one element."""
        self.released = True
        if self.shape or self.op.flow != "elementwise":  # type: ignore[union-attr]
            self._outline_inputs()
        if self.shape:
            self.out = self.out.copy() if self.size == 1 else None
        if self.settings and not all(map(_is_light, self.settings.values())):
            self.settings = {key: item for key, item in self.settings.items() if _is_light(item)}

    def _outline_inputs(self) -> None:
        i = 0
        for value in self.inputs:
            if type(value) in _ARRAYS and value.shape:
                # A view of one element would keep a large array alive, so that is copied.
                outline = self.parents[i] or outline_of(value.shape, value.dtype)
                self.inputs[i] = value.copy() if value.size == 1 else outline
            i += 1  # noqa: SIM113 (enumerate would double the cost for scalar ops)


_ARRAYS = frozenset({np.ndarray, Pending})
outline_of = lru_cache(maxsize=1024)(Node)  # by shape and dtype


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
