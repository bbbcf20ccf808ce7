"""In-place edits, and views.

An edit gives a Tensor a new array and leaves the old one to whoever holds it, so no edit reaches a
graph. A view and its base therefore cannot agree by sharing memory. Instead a view remembers the
op that made it: an edit of the view is made in the base, and then every view is taken again.
"""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.core import primitives
from autograd_nn.core.arrays import as_real, is_unshared, simplest, snapshot
from autograd_nn.core.dispatch import call_ufunc
from autograd_nn.core.errors import GraphCutError, GraphError, ShapeError
from autograd_nn.core.mode import MODE, is_grad_enabled, set_grad_enabled
from autograd_nn.core.op import Op
from autograd_nn.core.pending import Pending, computed
from autograd_nn.core.tensor import Tensor, apply, as_tensor, value_of, wrap


class View(NamedTuple):
    base: Tensor
    op: Op | None  # None for `.data`
    settings: dict[str, Any]
    tracked: bool  # whether gradients flow from the view to its base


def link(view: Tensor, base: Tensor, op: Op | None, settings: dict[str, Any]) -> Tensor:
    tracked = op is not None and (view._node is not None or base._node is None)
    view._view = View(base, op, settings, tracked)
    if base._views is None:
        base._views = set()
    base._views.add(weakref.ref(view, base._views.discard))
    return view


def shares_memory(out: Any, source: Any) -> bool:
    """Whether an op's output is a view. An array that was made from a scalar counts as one."""
    return type(out) is np.ndarray and (not np.ndim(source) or np.may_share_memory(out, source))


def link_if_view(result: Tensor, is_view: bool, base: Any, op: Op, settings: dict) -> None:
    """Link `result` to `base` wherever NumPy would have had them share memory."""
    if not isinstance(base, Tensor):
        result._array = result._array.copy()
    elif is_view:
        if not _acts_as_number(base):
            link(result, base, op, settings)
    elif op is primitives.reshape and _is_relaid(base):
        link(result, base, op, settings)


def _is_relaid(tensor: Tensor) -> bool:
    """Weights and their gradients lie in memory as the kernels like them, not in C order. That
    must not turn `weight.data.reshape(-1)[i] += h` into an edit of a copy."""
    root, _ = _path_to_root(tensor)
    return not root._computed and root.ndim > 1 and not computed(root._array).flags.c_contiguous


def _acts_as_number(tensor: Tensor) -> bool:
    """NumPy's ops give immutable scalars, not 0-d arrays: `a = b = x.sum(); a += 1` leaves b."""
    return tensor._computed and not tensor.ndim and tensor._view is None


def update(target: Tensor, ufunc: np.ufunc, other: Any) -> Tensor:
    """`target += other` and its like."""
    if _acts_as_number(target):
        return call_ufunc(ufunc, "__call__", (target, other), {})
    root, steps = _path_to_root(target)
    shifts_leaf = (
        ufunc in (np.add, np.subtract)
        and root.requires_grad
        and root.is_leaf
        and not getattr(other, "requires_grad", False)
    )
    with set_grad_enabled(_is_recorded(steps) and not shifts_leaf):
        result = call_ufunc(ufunc, "__call__", (target, other), {})
        if result.shape != target.shape:
            raise ShapeError(
                f"An in-place {ufunc.__name__} would turn shape {target.shape} into "
                f"{result.shape}. Write `x = x + y` in place of `x += y`."
            )
        if not np.can_cast(result.dtype, target.dtype, "same_kind"):
            raise TypeError(
                f"An in-place {ufunc.__name__} gives {result.dtype}, which cannot be stored in a "
                f"tensor of {target.dtype}."
            )
        assign(target, ..., result, is_temporary=True)
    return target


def overwrite(target: Tensor, value: Any) -> None:
    """`target.data = value`, which keeps the shape and the dtype."""
    value = value if isinstance(value, Tensor) else as_real(value)
    old, new = target._array, value_of(value)
    if new.shape != old.shape:
        raise ShapeError(f".data must keep the shape {old.shape}, but got {new.shape}.")
    if new is not value and new.dtype == old.dtype and target._view is None:
        replace_array(target, new)
    else:
        with set_grad_enabled(False):
            del old  # It would make the array look shared.
            assign(target, ..., value)


def assign(target: Tensor, index: Any, value: Any, is_temporary: bool = False) -> None:
    """`target[index] = value`."""
    if type(value) in (list, tuple) and (joined := as_tensor(value)).requires_grad:
        value = joined
    root, steps = _path_to_root(target)
    recorded = _is_recorded(steps)
    if recorded and root.requires_grad and root.is_leaf:
        if not _is_shifted_item(value, target, index):
            raise GraphError(
                "Editing a leaf that requires grad leaves it unclear whether .grad is for the old "
                "value or the new. Edit it under ag.no_grad() or through .data, or edit a .copy()."
            )
        recorded = False
    differentiable = recorded and getattr(value, "requires_grad", False)
    if differentiable and root.dtype.kind != "f":
        raise GraphCutError(
            f"Storing a tensor that requires grad in a tensor of {root.dtype} would lose its "
            "gradient. Make the target with a float dtype."
        )
    recorded = recorded and (differentiable or root.requires_grad)

    with set_grad_enabled(recorded):
        if any(step.op for step in steps):
            places = _places(root, steps)[snapshot(index)]
            flat = apply(primitives.reshape, root, shape=(-1,))
            flat = apply(primitives.setitem, flat, value, index=places)
            edited = apply(primitives.reshape, flat, shape=root.shape)
        elif index is ... and _can_stand_for(value, root):
            edited = value
        elif not (recorded or MODE.get().interceptors) and is_unshared(root):
            root._array[snapshot(index)] = as_real(value) if np.ndim(value) else value_of(value)
            edited = root
        else:
            edited = apply(primitives.setitem, root, value, index=index)
        if recorded and edited is value and not is_temporary:
            # The two tensors need a node each, to have a name and a `.grad` each.
            edited = apply(primitives.astype, edited, dtype=root.dtype)
    if recorded:
        _adopt_node(root, edited)
    replace_array(root, edited._array, recorded)


def replace_array(root: Tensor, array: Any, recorded: bool = False) -> None:
    """Give a tensor that is no view a new array of its shape, and take all its views again."""
    if root._views:
        array = computed(array)
    root._array = array
    if type(array) is Pending:
        array.holders.append(weakref.ref(root))
    bases = [root] if root._views else []
    for base in bases:
        for reference in list(base._views or ()):
            view = reference()
            if view is None:
                continue
            _, op, settings, tracked = view._view
            view._array = simplest(op.forward(base._array, **settings)) if op else base._array
            if recorded and tracked and base.requires_grad:
                _adopt_node(view, apply(op, wrap(base._array, base._node), **settings))
            bases.append(view)


def change_dtype(leaf: Tensor, dtype: np.dtype) -> None:
    """Convert a leaf and its `.grad`. A graph that was built earlier keeps the old leaf."""
    if leaf.dtype != dtype:
        required, grad = leaf.requires_grad, leaf.grad
        leaf._node = leaf._view = None
        replace_array(leaf, leaf._array.astype(dtype))
        leaf.requires_grad = required
        leaf.grad = grad


def _adopt_node(tensor: Tensor, source: Tensor) -> None:
    old, new = tensor._node, source._node
    if old is not None and new is not None and old.retains_grad:
        new.retains_grad, old.retains_grad = True, False
    tensor._node = new
    tensor.name = tensor._name


def _can_stand_for(value: Any, root: Tensor) -> bool:
    return isinstance(value, Tensor) and value.shape == root.shape and value.dtype == root.dtype


def _path_to_root(tensor: Tensor) -> tuple[Tensor, list[View]]:
    """The tensor that owns the memory, and the views that lead from it to `tensor`."""
    steps = []
    while tensor._view is not None:
        steps.append(tensor._view)
        tensor = tensor._view.base
    return tensor, steps[::-1]


def _is_recorded(steps: list[View]) -> bool:
    if not is_grad_enabled() or any(step.op is None for step in steps):
        return False
    if not all(step.tracked for step in steps):
        raise GraphError(
            "This view is not connected to its base in the graph: it was made under no_grad(), or "
            "its requires_grad was set. Edit it under ag.no_grad(), or edit a .copy()."
        )
    return True


def _places(root: Tensor, steps: list[View]) -> np.ndarray:
    """For each element of a view, its position in the flattened root."""
    places = np.arange(root.size).reshape(root.shape)
    for step in steps:
        if step.op is not None:
            places = np.asarray(step.op.forward(places, **step.settings))
            if not places.flags.writeable:
                raise ValueError(f"The result of {step.op.name} is read-only. Edit a .copy().")
    return places


def _is_shifted_item(value: Any, target: Tensor, index: Any) -> bool:
    """Whether `value` is `target[index]` plus a constant, as in `leaf[i] += 1`.

    The gradients for the old and the new value are then the same, so the leaf can stay a leaf.
    """
    node = getattr(value, "_node", None)
    if node and node.op in (primitives.add, primitives.subtract) and node.parents[1] is None:
        node = node.parents[0]
    if not node or node.op is not primitives.getitem or node.parents[0] is not target._node:
        return False
    places = _places(target, [])
    return not node.released and np.array_equal(
        places[node.settings["index"]], places[snapshot(index)]
    )
