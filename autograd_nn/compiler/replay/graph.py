"""The released graph behind a replayed result. It is built only if somebody looks at it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autograd_nn import tree
from autograd_nn.compiler.replay.given import is_given
from autograd_nn.core.node import Node, Scope, ancestors, next_number
from autograd_nn.tracing import Slot

# What a node holds beside its shape, dtype and name.
_STRUCTURE = ("op", "parents", "scope", "settings", "constant_names")
_VALUES = ("out", "inputs", "last_grad", "edge_grads")


class Template:
    """The nodes of a rehearsal's result, with slots for their leaves and one-element values."""

    def __init__(
        self, root: Node, leaves: dict[Node, str], original: Callable[[object], object]
    ) -> None:
        self.names: list[str] = []  # in the script, of what fills each slot
        scopes: dict[int, Scope] = {}
        nodes = [node for node in ancestors([root]) if node not in leaves]
        places = {node: i for i, node in enumerate(nodes)}
        self._nodes = []
        for node in nodes:
            parts = {key: getattr(node, key) for key in ("name", *_STRUCTURE, *_VALUES)}
            for key in _VALUES:
                parts[key] = tree.map_leaves(self._without_value, parts[key])
            parts["scope"] = _rebuilt(node.scope, scopes, original)
            parts["parents"] = [
                self._slot(leaves[x]) if x in leaves else places.get(x)  # type: ignore[arg-type]
                for x in node.parents
            ]
            self._nodes.append((node.shape, node.dtype, parts))

    def _slot(self, name: str) -> Slot:
        self.names.append(name)
        return Slot(len(self.names) - 1)

    def _without_value(self, x: Any) -> object:
        return self._slot(x.use()) if is_given(x) else x

    def fill(self, root: Node, values: Sequence[Any]) -> None:
        nodes = [root, *[Node(shape, dtype) for shape, dtype, _ in self._nodes[1:]]]

        scopes: dict[int, Scope] = {}

        def filled(x: object) -> object:
            return values[x] if type(x) is Slot else x

        for i, (node, (_, _, parts)) in enumerate(zip(nodes, self._nodes, strict=True)):
            own = parts | {key: tree.map_leaves(filled, parts[key]) for key in _VALUES}
            own["scope"] = _rebuilt(parts["scope"], scopes, lambda module: module)
            own["parents"] = [nodes[x] if type(x) is int else filled(x) for x in parts["parents"]]
            own["released"] = True
            # Between the root's number and the one before it, so that all stay in order.
            own["number"] = root.number - i / len(nodes)
            vars(node).update(own | vars(node) if node is root else own)


def _rebuilt(
    scope: Scope | None, known: dict[int, Scope], module_for: Callable[[object], object]
) -> Scope | None:
    """Each call of a module is known by the identity of its scope, and so needs its own."""
    if scope is not None and id(scope) not in known:
        known[id(scope)] = _rebuilt(scope[0], known, module_for), module_for(scope[1])
    return scope and known[id(scope)]


class _Part:
    """Once the graph is built, the node's own attribute hides this."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, node: Any, owner: type | None = None) -> Any:
        node.template.fill(node, node.values)
        return vars(node)[self._name]


class ReplayedNode(Node):
    released = True
    op, parents, scope, settings, constant_names = map(_Part, _STRUCTURE)
    out, inputs, last_grad, edge_grads = map(_Part, _VALUES)

    def __init__(self, like: Node, template: Template, values: Sequence[Any]) -> None:
        self.shape, self.dtype, self.name = like.shape, like.dtype, like.name
        self.template, self.values, self.number = template, values, next_number()
