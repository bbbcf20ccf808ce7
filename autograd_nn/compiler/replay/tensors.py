"""The Tensors that a rehearsal reaches, with their copies and their guards."""

from __future__ import annotations

from dataclasses import dataclass
from sys import getrefcount
from typing import Any
from weakref import ref

import numpy as np

from autograd_nn.compiler.replay.given import Given, Steps, layout_of
from autograd_nn.compiler.replay.script import Line, Script, Stale
from autograd_nn.core import Tensor, value_of, wrap
from autograd_nn.core.hooks import IN_USE, has_hooks
from autograd_nn.core.node import Node
from autograd_nn.core.ownership import is_shared, parts_of, twin_of, writable_array


@dataclass(eq=False)
class Reached:
    """A real Tensor, and its copy in the sandbox."""

    real: Tensor
    copy: Any
    path: str
    name: str  # in the script, as are the next two
    array: str
    node: str
    start: ref[Given]  # what the copy held at first
    before: tuple[Any, ...]  # its other parts then
    grad: Any = None  # the copy's at first
    is_grad: bool = False  # Its shape and dtype are its owner's, so it needs guards only if used.
    is_shared: bool = False  # the real one's array, so that an update has to copy it
    is_updated: bool = False  # in place

    @property
    def is_replaced(self) -> bool:
        return value_of(self.copy) is not self.start()


class Tensors:
    def __init__(self, steps: Steps) -> None:
        self.steps, self.script = steps, steps.script
        self.reached: dict[int, Reached] = {}  # by the id of the copy
        self.leaves: dict[Node, str] = {}  # the copies' nodes, with the names of the real ones
        self._arrays: dict[int, ref[Given]] = {}  # by the id of the real array
        self._alike: list[tuple[str, str]] = []

    def add(self, real: Tensor, name: str, path: str, is_grad: bool = False) -> Reached:
        array, node = self.script.variable(), self.script.variable()
        is_held = is_shared(real)
        known = self._arrays.get(id(value_of(real)))
        if known is not None and (given := known()) is not None and not is_grad:
            self._alike.append((array, given.use()))  # A plan counts on which arrays are one.
        else:
            given = self.steps.given(array, value_of(real), is_early=True)
            self._arrays.setdefault(id(value_of(real)), ref(given))
        copy = twin_of(real, given)
        before = parts_of(copy)[1:]
        entry = Reached(real, copy, path, name, array, node, ref(given), before, None, is_grad)
        self.reached[id(copy)], entry.is_shared = entry, is_held
        if copy.node:
            self.leaves[copy.node] = node
        return entry

    def unread_grads(self) -> list[Reached]:
        """The leaves whose first gradient has made way for another, and was never read."""
        return [
            x
            for x in self.reached.values()
            if x.grad is not None and x.copy.grad is not x.grad and self._is_unread(x.grad)
        ]

    def _is_unread(self, grad: object) -> bool:
        x = self.reached.get(id(grad))
        return x is not None and x.is_grad and not (x.is_replaced or value_of(grad).uses)

    def write_guards(self) -> None:
        """They come last, as only then is it known which Tensors are written to."""
        for x in self.reached.values():
            if not self._is_unread(x.copy):
                self._guard(x)
        nodes = [
            (x.node, x.real.node) for x in self.reached.values() if not self._is_unread(x.copy)
        ]
        if plain := "".join(f"{name}, " for name, node in nodes if node and not node.hooks):
            c = self.script.constant
            has_one = f"{c(IN_USE)} and {c(has_hooks)}(({plain}))"
            self.script.check(f"not ({has_one})", Stale("a Tensor has got a hook"))
        for a, b in self._alike:
            self.script.check(f"{a} is {b}", Stale("two Tensors no longer share an array"))

    def _guard(self, x: Reached) -> None:
        script, c = self.script, self.script.constant
        array, node, name, is_computed, _, _ = parts_of(x.real)
        stale = Stale(f"{x.path} has another shape, dtype or layout")
        parts = f"{x.array}, {x.node}, name, is_computed, view, views = {c(parts_of)}({x.name})"
        script.checks.append(Line(parts, stale))
        fits = f"type({x.array}) is {c(type(array))}"
        if type(array) is np.ndarray:
            fits += f" and {c(layout_of)}({x.array}) == {c(layout_of(array))}"
        if x.is_updated and array.flags.owndata:
            # Nobody can change the layout of a Tensor's array, or take its memory away.
            script.checks.append(Line(f"if not ({is_sole(script, x.array, array)}):", stale))
            script.checks.append(
                Line(f" del {x.array}; {x.array} = {c(writable_array)}({x.name})", stale)
            )
            script.checks.append(Line(f" if not ({fits}): raise LookupError", stale))
        elif x.is_updated:
            script.lacks_plan()
        else:
            script.check(fits, stale)
        same = [f"name == {c(name)}" if name else "name is None"]
        same += [f"{x.node}.op is None" if node else f"{x.node} is None"]
        if node:
            same += [f"{x.node}.grad is {'None' if node.grad is None else 'not None'}"]
        if not array.ndim:
            same += [f"is_computed is {is_computed} and view is None"]
        if x.is_updated or x.is_replaced:
            same += ["not (view or views)"]
        script.check(" and ".join(same), Stale(f"the graph, .grad or views of {x.path} differ"))


def is_sole(script: Script, name: str, array: np.ndarray) -> str:
    """The condition that a variable holds this very array, and that only its owner does too."""
    c = script.constant
    return f"{name} is {c(ref(array))}() and {c(getrefcount)}({name}) == {_SOLE}"


def _references_when_sole() -> int:
    """What a script counts for an array that only its Tensor has. Interpreters differ in this."""
    tensor = wrap(np.empty(1))
    array, _, _, _, _, _ = parts_of(tensor)
    return getrefcount(array)


_SOLE = _references_when_sole()
