"""Tensor, an array that remembers how it was made, and `apply`, which every op goes through."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy as np
from numpy import ndarray

from autograd_nn.core.array_methods import ArrayMethods, Operand, operators
from autograd_nn.core.arrays import as_real, read_only, require_real, simplest, snapshot_settings
from autograd_nn.core.errors import GraphCutError, GraphError, ShapeError
from autograd_nn.core.mode import MODE, changed_mode
from autograd_nn.core.node import Node
from autograd_nn.core.pending import TAPE, Pending

if TYPE_CHECKING:
    from autograd_nn.core.op import Op


class Tensor(ArrayMethods, Operand):
    """An array whose operations are recorded, so that `backward` can differentiate them.

    It behaves like a NumPy array, and `np.*` functions accept it. `data` is copied.
    Integers that require grad become float64.

    >>> x = Tensor([1.0, 2.0], requires_grad=True)
    >>> (x * x).sum().backward()
    >>> x.grad
    Tensor([2., 4.])
    """

    __slots__ = ("__weakref__", "_array", "_computed", "_name", "_node", "_view", "_views")

    _array: Any  # an ndarray, or a NumPy scalar if there are no axes
    _node: Node | None  # None unless the tensor requires grad
    _name: str | None
    _computed: bool  # made by an op
    _view: edits.View | None  # how it looks into its base
    _views: set[Any] | None  # weak references to the tensors that look into it

    def __init__(
        self, data: Any, requires_grad: bool = False, name: str | None = None, dtype: Any = None
    ) -> None:
        array = as_real(data, dtype, copy=True)
        if requires_grad and dtype is None and array.dtype.kind != "f":
            array = array.astype(np.float64)
        self._array = simplest(array)
        self._node = self._view = self._views = None
        self._computed = False
        self.name = name
        self.requires_grad = requires_grad

    # The graph

    def backward(
        self, gradient: Any = None, retain_graph: bool | None = None, create_graph: bool = False
    ) -> None:
        """Add this tensor's gradient to the `.grad` of every leaf that it depends on.

        Args:
            gradient: The gradient of this tensor itself. Needed unless it has one element.
            retain_graph: Keep the saved arrays for another pass. Defaults to `create_graph`.
            create_graph: Record the pass, so that the gradients can be differentiated.
        """
        retain_graph = create_graph if retain_graph is None else retain_graph
        backward.accumulate_grads(self, gradient, retain_graph, create_graph)

    @property
    def requires_grad(self) -> bool:
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        if bool(required) == self.requires_grad:
            return
        if not self.is_leaf:
            raise GraphError("Only a leaf can stop requiring grad. Use tensor.detach().")
        if required and self.dtype.kind != "f":
            raise TypeError(f"Only floats can require grad, not {self.dtype}. Use .astype(float).")
        self._node = Node(self.shape, self.dtype) if required else None
        self._computed = False
        self.name = self._name
        if self._view:
            self._view = self._view._replace(tracked=False)

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self) -> bool:
        return self._node is None or self._node.op is None

    @property
    def grad(self) -> Any:
        """The sum of the gradients from all `backward` calls, as a Tensor, or None."""
        return self._node and self._node.grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        if grad is not None:
            if self._node is None:
                raise GraphError("A tensor that does not require grad has no .grad to set.")
            if grad is self._node.grad:
                return
            grad = as_tensor(grad).astype(self.dtype)
            if grad.shape != self.shape:
                raise ShapeError(f".grad must have shape {self.shape}, but got {grad.shape}.")
        if self._node is not None:
            self._node.grad = grad

    def retain_grad(self) -> None:
        """Have `backward` fill this tensor's `.grad` although it is not a leaf."""
        if self._node is None:
            raise GraphError("retain_grad() needs a tensor that requires grad.")
        self._node.retains_grad = True

    @property
    def name(self) -> str | None:
        """The label in drawings and reports."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name
        if self._node is not None:
            self._node.name = name

    # Ways out of the graph that the user asks for

    def detach(self) -> Tensor:
        """The present value as a constant. Later edits of either tensor leave the other alone."""
        return wrap(self._array)

    def numpy(self) -> np.ndarray:
        """A read-only copy of the present value."""
        return read_only(np.asarray(self._array))

    def item(self, *index: Any) -> Any:
        return self._array.item(*index)

    def tolist(self) -> Any:
        return self._array.tolist()

    @property
    def data(self) -> Tensor:
        """This tensor outside the graph. Edits of it reach this tensor, and are not recorded."""
        return edits.link(wrap(self._array), self, None, {})

    @data.setter
    def data(self, value: Any) -> None:
        edits.overwrite(self, value)

    # Ways out that nobody asked for

    @property
    def _would_be_cut(self) -> bool:
        return self._node is not None and MODE.get().recording

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self._would_be_cut:
            raise GraphCutError(
                "Turning a tensor that requires grad into a NumPy array would lose its gradient. "
                "Use it as it is, join tensors with np.stack, fill np.zeros_like(tensor) in place "
                "of an array, or call .numpy() or .detach() if no gradient is needed."
            )
        if copy is False:
            raise ValueError("A Tensor gives only copies of its array. Leave out copy=False.")
        array = np.array(self._array, dtype=dtype)
        array.flags.writeable = bool(copy)  # An edit of np.asarray(tensor) would be lost.
        return array

    def __float__(self) -> float:
        if self._would_be_cut:
            raise GraphCutError(
                "Turning a tensor that requires grad into a float would lose its gradient. "
                "Use np.* in place of math.*, fill np.zeros_like(tensor) in place of an array, "
                "or call .item() if no gradient is needed."
            )
        return float(self.item())

    def __repr__(self) -> str:
        prefix = f"{type(self).__name__}("
        parts = [np.array2string(np.asarray(self._array), separator=", ", prefix=prefix)]
        if self.dtype not in (np.float64, np.int64, np.bool_):
            parts.append(f"dtype={self.dtype}")
        if self.requires_grad:
            parts.append("requires_grad=True")
        if self._name is not None:
            parts.append(f"name={self._name!r}")
        return f"{prefix}{', '.join(parts)})"

    def __format__(self, spec: str) -> str:
        return format(self.item() if self.size == 1 else self._array, spec) if spec else str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.is_leaf:
            raise GraphCutError(
                "A computed tensor cannot be pickled or deep-copied with its graph. "
                "Use .copy() to stay in the graph, or .detach() to leave it."
            )
        grad = None if self.grad is None else self.grad.detach()
        arguments = (self._array, self.requires_grad, self._name, self.dtype)
        return type(self), arguments, (None, {"grad": grad})

    # The operators that the rest of NumPy does not need to be asked about

    __add__, __radd__ = operators(np.add, lambda a, b: apply(primitives.add, a, b))
    __sub__, __rsub__ = operators(np.subtract, lambda a, b: apply(primitives.subtract, a, b))
    __mul__, __rmul__ = operators(np.multiply, lambda a, b: apply(primitives.multiply, a, b))
    __truediv__, __rtruediv__ = operators(np.divide, lambda a, b: apply(primitives.divide, a, b))

    def __neg__(self) -> Tensor:
        return apply(primitives.negative, self)

    def __getitem__(self, index: Any) -> Tensor:
        return apply(primitives.getitem, self, index=index)

    def __setitem__(self, index: Any, value: Any) -> None:
        edits.assign(self, index, value)

    def _update(self, ufunc: np.ufunc, other: Any) -> Tensor:
        return edits.update(self, ufunc, other)


def wrap(array: Any, node: Node | None = None, computed: bool = False) -> Tensor:
    """A Tensor on `array` itself, which nobody may write from now on."""
    tensor = _new(Tensor)
    tensor._array = array
    tensor._node = node
    tensor._computed = computed
    tensor._name = tensor._view = tensor._views = None
    if type(array) is Pending:
        array.holders.append(ref(tensor))
    return tensor


def as_tensor(value: Any) -> Tensor:
    """`value` if it is a Tensor, and otherwise a copy. Tensors in a list stay in the graph."""
    if isinstance(value, Tensor):
        return value
    try:
        return Tensor(value)
    except GraphCutError:
        if type(value) not in (list, tuple):
            raise
    return np.stack([as_tensor(item) for item in value])  # type: ignore[return-value]


def value_of(value: Any) -> Any:
    """A Tensor's array, to be read only; anything else as it is. This leaves the graph."""
    return value._array if isinstance(value, Tensor) else value


def constant(value: Any) -> Any:
    """A Tensor detached, and anything else as it is. Rules use it for what they only compare."""
    return value.detach() if isinstance(value, Tensor) else value


_new = object.__new__
SMALL = 256  # elements. Sorting out which such arrays the rules read costs more than keeping all.
# Python's numbers stay as they are, so that `float32_tensor * 0.5` is float32, as in NumPy.
_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.bool_})


def apply(op: Op, /, *inputs: Any, **settings: Any) -> Tensor:
    """Run `op` on Tensors, arrays or numbers, and record it if an input requires grad."""
    recording, interceptors, scope = mode = MODE.get()
    if interceptors:
        with changed_mode(interceptors=interceptors[:-1]):
            return interceptors[-1].forward(apply, op, inputs, settings)
    if (tape := TAPE.get()) is not None:
        return tape.apply(op, inputs, settings, mode)

    # Take the arrays out of the Tensors. An array that came bare is `borrowed` from the caller.
    values: list[Any] = []
    parents = []
    needs_grad = borrowed = large = False
    names = None
    for x in inputs:
        parent = None
        if isinstance(x, Tensor):
            parent = x._node
            if parent is not None:
                needs_grad = True
            elif x._name is not None:
                names = names or {}
                names[len(values)] = x._name
            x = x._array
            if x.size > SMALL:
                large = True
        elif type(x) not in _NUMBERS:
            x = as_real(x)
            borrowed = True
        values.append(x)
        parents.append(parent)

    # Compute.
    if settings:
        snapshot_settings(settings)
    if large and op.run_large:
        raw = op.run_large(op.forward, *values, **settings)
    elif settings:
        raw = op.forward(*values, **settings)
    else:
        raw = op.forward(*values)
    out = raw[()] if type(raw) is ndarray and not raw.ndim else raw
    is_view = op.makes_view and edits.shares_memory(raw, values[0])

    # Record.
    node = None
    dtype = out.dtype
    if dtype.kind != "f":
        require_real(dtype)
    elif needs_grad and recording and op.rules:
        node = Node(out.shape, dtype, op, parents, values, out, settings, scope, names)
        if large or borrowed or out.size > SMALL:
            node.is_large = True
            node.keep_what_rules_read()
            if borrowed:
                _copy_borrowed(node, inputs)

    result = wrap(out, node, True)
    if op.makes_view:
        edits.link_if_view(result, is_view, inputs[0], op, settings)
    return result


Tensor._apply = staticmethod(apply)


def _copy_borrowed(node: Node, given: tuple[Any, ...]) -> None:
    """The caller may still write to an array that it passed, so the graph takes a copy."""
    node.inputs = [
        value if isinstance(x, Tensor) or type(value) is not ndarray else value.copy("K")
        for x, value in zip(given, node.inputs, strict=True)
    ]


# These modules build on Tensor and apply, while Tensor's methods call them.
from autograd_nn.core import backward, edits, primitives  # noqa: E402
