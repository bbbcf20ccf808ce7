"""The end of a script: it builds the call's result, and makes the call's edits to real Tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.compiler.pending import computed
from autograd_nn.compiler.replay.given import is_given
from autograd_nn.compiler.replay.graph import ReplayedNode, Template
from autograd_nn.compiler.replay.purity import is_atom, is_ours, is_pure
from autograd_nn.compiler.replay.sandbox import Sandbox
from autograd_nn.core import Tensor, value_of, wrap
from autograd_nn.core.arrays import StandIn
from autograd_nn.core.node import Node, ancestors
from autograd_nn.core.ownership import parts_of, path_to_root, replace_array


class Results:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._script = sandbox, sandbox.script
        self._names: dict[int, tuple[object, str]] = {}
        self._roots: set[int] = set()  # of the Tensors that go out, by id

    def write_edits(self) -> None:
        script, edits = self._script, []
        for x in self._sandbox.tensors.reached.values():
            array, node, *others = parts_of(x.copy)
            if node is not x.before[0] or others[:3] != list(x.before[1:4]):
                script.doubt(f"it changes the graph or the name of {x.path}", has_line=False)
            if x.is_replaced:
                edits.append(f"{script.constant(replace_array)}({x.name}, {self._array(array)})")
            if node and node.grad is not x.grad:
                edits.append(f"{x.node}.grad = {self.name_of(node.grad)}")
        for edit in edits:
            script.end(edit)

    def name_of(self, value: Any) -> str:
        """The name of the real thing that the plain function would have made."""
        if is_given(value):
            return value.use()
        if is_atom(value) or is_pure(value):
            return self._script.constant(value)
        if id(value) in self._sandbox.originals:
            if id(value) in self._sandbox.tensors.reached and is_given(value_of(value)):
                value_of(value).use()
            return self._sandbox.name_of(value)
        if id(value) not in self._names:
            code, name = self._built(value), self._script.variable()
            self._script.end(f"{name} = {code}")
            self._names[id(value)] = value, name
        return self._names[id(value)][1]

    def _built(self, value: Any) -> str:
        c, kind = self._script.constant, type(value)
        if kind is Tensor:
            return self._tensor(value)
        handed_out = [array for array, _ in self._sandbox.steps.handed_out]
        if kind is np.ndarray and any(np.may_share_memory(value, x) for x in handed_out):
            self._script.doubt("it returns a view of an array", has_line=False)
        if kind is np.ndarray and not value.dtype.hasobject:
            return f"{c(value.copy('K'))}.copy('K')"
        if kind is dict:
            pairs = [f"{self.name_of(key)}: {self.name_of(x)}" for key, x in value.items()]
            return f"{{{', '.join(pairs)}}}"
        is_known = id(kind) in self._sandbox.originals or is_ours(kind.__module__)
        real = self._sandbox.original(kind) if is_known else None
        if kind in (tuple, list) or (real and issubclass(kind, tuple)):
            items = "".join(f"{self.name_of(x)}, " for x in value)
            if kind in (tuple, list):
                return f"({items})" if kind is tuple else f"[{items}]"
            if not hasattr(value, "__dict__"):
                return f"{c(tuple.__new__)}({c(real)}, ({items}))"
        elif real and hasattr(kind, "__dataclass_fields__") and not hasattr(kind, "__slots__"):
            return f"{c(_instance)}({c(real)}, {self.name_of(dict(vars(value)))})"
        self._script.doubt(f"it returns a new {kind.__name__}", has_line=False)

    def _tensor(self, tensor: Tensor) -> str:
        c, root = self._script.constant, path_to_root(tensor)[0]
        array, node, name, is_computed, view, _ = parts_of(tensor)
        # A view whose base nobody else holds is as good as a tensor of its own.
        if (
            id(root) in self._roots
            or id(root) in self._sandbox.originals
            or (view and not array.ndim)
        ):
            self._script.doubt("it returns a view of another Tensor", has_line=False)
        self._roots.add(id(root))
        code = (
            f"{c(wrap)}({self._array(array)}, {self._node(node) if node else None}, {is_computed})"
        )
        return code if name is None else f"{c(_named)}({code}, {c(name)})"

    def _array(self, array: Any) -> str:
        (array,) = computed([array])
        if is_given(array):
            return array.use() + "[()]" * (type(array.value) is np.ndarray and not array.ndim)
        if isinstance(array, StandIn):
            self._script.doubt("a Tensor has escaped from vmap", has_line=False)
        return self._script.constant(array)

    def _node(self, node: Node) -> str:
        c, leaves = self._script.constant, self._sandbox.tensors.leaves
        inner = [x for x in ancestors([node]) if x not in leaves]
        if not inner or not all(x.released and not x.retains_grad for x in inner):
            self._script.doubt("it gives a result that can still be differentiated", has_line=False)
        template = Template(node, leaves, self._sandbox.original)
        like = Node(node.shape, node.dtype)
        like.name = node.name
        values = "".join(f"{name}, " for name in template.names)
        return f"{c(ReplayedNode)}({c(like)}, {c(template)}, ({values}))"


def _named(tensor: Tensor, name: str) -> Tensor:
    tensor.name = name
    return tensor


def _instance(kind: type, attributes: dict[str, object]) -> object:
    instance: object = object.__new__(kind)
    vars(instance).update(attributes)
    return instance
