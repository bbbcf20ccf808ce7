"""In-place edits: `tensor[index] = value`, `tensor += value` and their like.

Each is an op that gives a new array. `core/ownership.py` then puts that in the old one's place.
"""

from __future__ import annotations

import operator

import numpy as np

from autograd_nn.core import (
    GraphCutError,
    GraphError,
    ShapeError,
    Tensor,
    apply,
    as_tensor,
    implements,
    is_grad_enabled,
    primitives,
    value_of,
)
from autograd_nn.core.arrays import StandIn, as_numeric, require_room, snapshot
from autograd_nn.core.dispatch import NUMPY
from autograd_nn.core.mode import MODE, with_recording
from autograd_nn.core.ownership import (
    View,
    acts_as_number,
    path_to_root,
    replace_array,
    writable_array,
)
from autograd_nn.ops.complex_parts import from_parts, imag
from autograd_nn.ops.shapes import transpose_op
from autograd_nn.protocols import ArrayLike, Index

_ONE_TO_ONE = (primitives.reshape, transpose_op)
_PARTS = (primitives.real, imag)
_LARGEST_COPY = 1 << 22  # bytes. Copying more costs more than splitting a compiled plan.


@implements(operator.iadd)
def update(target: Tensor, other: ArrayLike, ufunc: np.ufunc) -> Tensor:
    """`target += other`, or the like with another ufunc."""
    if not isinstance(target, Tensor) or acts_as_number(target):
        return NUMPY[ufunc](target, other)
    root, steps = path_to_root(target)
    shifts_leaf = (
        ufunc in (np.add, np.subtract)
        and root.requires_grad
        and root.is_leaf
        and not getattr(other, "requires_grad", False)
    )
    mode = with_recording(_is_recorded(steps) and not shifts_leaf)
    result = mode.run(NUMPY[ufunc], target, other)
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
    mode.run(assign, target, ..., result, is_temporary=True)
    return target


@implements(operator.setitem)
def assign(target: Tensor, index: Index, value: ArrayLike, is_temporary: bool = False) -> None:
    """`target[index] = value`."""
    if type(value) in (list, tuple) and (joined := as_tensor(value)).requires_grad:
        value = joined
    require_room(as_tensor(value) if type(value) in (list, tuple) else value, target.dtype)
    root, steps = path_to_root(target)
    recorded = _is_recorded(steps)
    if recorded and root.requires_grad and root.is_leaf:
        if not _is_shifted_item(value, target, index):
            raise GraphError(
                "Editing a leaf that requires grad leaves it unclear whether .grad is for the old "
                "value or the new. Edit it under ag.no_grad() or through .data, or edit a .copy()."
            )
        recorded = False
    differentiable = recorded and getattr(value, "requires_grad", False)
    if differentiable and root.dtype.kind not in "fc":
        raise GraphCutError(
            f"Storing a tensor that requires grad in a tensor of {root.dtype} would lose its "
            "gradient. Make the target with a float dtype."
        )
    recorded = recorded and (differentiable or root.requires_grad)
    edited = with_recording(recorded).run(_edited, target, index, value)
    if recorded and edited is value and not is_temporary:
        # The two tensors need a node each, to have a name and a `.grad` each.
        edited = apply(primitives.astype, edited, dtype=root.dtype)
    replace_array(root, value_of(edited), edited.node if recorded else None)


def _edited(target: Tensor, index: Index, value: ArrayLike) -> Tensor:
    """The new value of the target's root."""
    root, steps = path_to_root(target)
    moves = [step for step in steps if step.op]
    # Where a view has all of its base's elements, a whole new value goes back by the same moves.
    if all(step.op in _ONE_TO_ONE for step in moves) and _takes_place_of(target, index, value):
        for step in moves[::-1]:
            assert step.op is not None
            value = step.op.rules[0](value, None, step.base, **step.settings)
        return as_tensor(value)
    if any(step.op is not primitives.getitem for step in moves):
        places = _places(root, [step for step in steps if step.op not in _PARTS])[snapshot(index)]
        edited = next((step.op for step in moves if step.op in _PARTS), None)
        if edited is None:
            return _with_values(root, places, value)
        return from_parts(
            *[_with_values(p(root), places, value) if p is edited else p(root) for p in _PARTS]
        )
    if not moves and _may_overwrite(root, value):
        writable_array(root)[snapshot(index)] = (
            as_numeric(value) if np.ndim(value) else value_of(value)
        )
        return root
    # Edit the innermost part, and then put each part back into the one that it was cut from.
    parts, indices = [root], [step.settings["index"] for step in moves]
    for cut in indices:
        parts.append(parts[-1][cut])
    for part, at in zip(parts[::-1], [index, *indices[::-1]], strict=True):
        if not _takes_place_of(part, at, value):
            value = apply(primitives.setitem, part, value, index=at)
    return as_tensor(value)


def _with_values(x: Tensor, places: np.ndarray, value: ArrayLike) -> Tensor:
    flat = apply(primitives.reshape, x, shape=(-1,))
    flat = apply(primitives.setitem, flat, value, index=places)
    return apply(primitives.reshape, flat, shape=x.shape)


def _takes_place_of(target: Tensor, index: Index, value: ArrayLike) -> bool:
    if index is not ... or not isinstance(value, Tensor):
        return False
    if is_grad_enabled() and target.requires_grad and not value.requires_grad:
        return False  # A constant has no node that could take the place of the target's.
    return (value.shape, value.dtype) == (target.shape, target.dtype)


def _may_overwrite(root: Tensor, value: ArrayLike) -> bool:
    """Whether to write into the root's own array, where an op would make a new one."""
    if is_grad_enabled() or MODE.get().interceptors or type(value_of(root)) is not np.ndarray:
        return False
    # To write a value that is put off, its plan would have to run now.
    is_put_off = isinstance(value_of(value), StandIn)
    return not (is_put_off and root.dtype.kind == "f" and root.nbytes <= _LARGEST_COPY)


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


def _is_shifted_item(value: object, target: Tensor, index: Index) -> bool:
    """Whether `value` is `target[index]` plus a constant, as in `leaf[i] += 1`.

    The gradients for the old and the new value are then the same, so the leaf can stay a leaf.
    """
    node = value.node if isinstance(value, Tensor) else None
    if node and node.op in (primitives.add, primitives.subtract) and node.parents[1] is None:
        node = node.parents[0]
    if not node or node.op is not primitives.getitem or node.parents[0] is not target.node:
        return False
    places = _places(target, [])
    return not node.released and np.array_equal(
        places[node.settings["index"]], places[snapshot(index)]
    )
