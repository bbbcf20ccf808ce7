"""`vmap`: a function of one item, applied to a batch of them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd_nn import tree
from autograd_nn.core import GraphCutError, ShapeError, Tensor, as_tensor, value_of
from autograd_nn.core.arrays import as_real
from autograd_nn.core.dispatch import has_own_rules
from autograd_nn.core.mode import intercept
from autograd_nn.tracing import State
from autograd_nn.transforms.batched import Batch, NeedsOneItem
from autograd_nn.transforms.variables import export, frozen, holds_tensor
from autograd_nn.transforms.wrapping import require_function
from autograd_nn.tree import Tree


class BatchedValueError(GraphCutError):
    """A function under `vmap` read a value that differs from item to item."""


def vmap(f: Callable[..., Any], in_axes: Tree = 0, out_axes: Tree = 0) -> Callable[..., Any]:
    """The function that gives `np.stack([f(x) for x in xs])`, with each op run once for all items.

    `in_axes` names the axis of the items in each argument: one number, or a tuple with an entry
    for each. An entry is None for an argument that all items share, or a container like that
    argument. Keyword arguments are mapped along axis 0. `out_axes` says the same of the result.

    >>> vmap(np.dot, in_axes=(0, None))(np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([1.0, 10.0]))
    array([21., 43.])
    """
    require_function(f, "vmap")

    @wraps(f, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Tree:
        given = tree.leaves((args, kwargs))
        axes = tree.broadcast_prefix(in_axes, args, "in_axes") + [0] * len(tree.leaves(kwargs))
        # As a Tensor, an array that the items share can be indexed by them.
        shared = [
            Tensor(x) if axis is None and _is_numbers(x) else x
            for x, axis in zip(given, axes, strict=True)
        ]
        batches = {
            i: _items_first(given[i], axis) for i, axis in enumerate(axes) if axis is not None
        }
        if len(sizes := {len(x) for x in batches.values()}) != 1:
            raise ShapeError(
                f"vmap needs mapped axes of one length, but with in_axes={in_axes} their lengths "
                f"are {[len(x) for x in batches.values()]}."
            )

        def call(item_of: Callable[[Tensor], Tensor]) -> Tree:
            items = [item_of(batches[i]) if i in batches else x for i, x in enumerate(shared)]
            own_args, own_kwargs = tree.rebuild((args, kwargs), items)
            return tree.map_leaves(as_tensor, f(*own_args, **own_kwargs))

        size, state = sizes.pop(), State(_generators_in([f, *given]))
        result = _all_at_once(call, size, state) or _one_by_one(call, size)
        template, outputs, differ = result
        places = tree.broadcast_prefix(out_axes, template, "out_axes")
        outputs = list(map(partial(_placed, size), outputs, differ, places))
        if holds_tensor(given) or any(y.requires_grad for y in outputs):
            return tree.rebuild(template, map(frozen, outputs))
        return export(template, outputs, as_tensors=False, connected=False)

    return mapped


Results = tuple[Tree, list[Tensor], list[bool]]  # containers, leaves, and which have a batch axis


def _all_at_once(call: Callable[..., Tree], size: int, state: State) -> Results | None:
    """None, with all put back, if only a loop would give what the items give one by one."""
    batch = Batch(size)
    try:
        with intercept(state), intercept(batch):
            result = call(batch.enter)
        outputs = tree.leaves(result)
        differ, outputs = list(map(batch.owns, outputs)), list(map(batch.leave, outputs))
        result = tree.map_leaves(lambda _: 0, result)
        if not (any(map(batch.owns, state.edited())) or state.has_drawn_elsewhere()):
            return result, outputs, differ
    except NeedsOneItem as need:
        if need.batch is not batch:
            raise
        if need.source:
            state.restore()
            raise BatchedValueError(
                f"Under vmap this line needs one value, where each of the {size} items has its "
                f"own:\n    at {need.source}\n        {need.source.code}\nChoose with np.where in "
                "place of `if`, join with np.stack, and make a Tensor of an array that you index."
            ) from None
    except BaseException:
        state.restore()  # No tensor may be left holding a stand-in.
        raise
    finally:
        batch.has_ended = True
    state.restore()
    return None


def _one_by_one(call: Callable[..., Tree], size: int) -> Results:
    if not size:
        raise ShapeError("vmap has to run this function item by item, so it needs at least one.")
    results = [tree.map_leaves(frozen, call(lambda x, i=i: frozen(x[i]))) for i in range(size)]
    columns = list(
        zip(*[tree.leaves_like(results[0], y, "a result") for y in results], strict=True)
    )
    for column in columns:
        if len(shapes := {y.shape for y in column}) > 1:
            raise ShapeError(f"vmap cannot stack the items' results, of shapes {sorted(shapes)}.")
    differ = [not all(_is_same(y, column[0]) for y in column) for column in columns]
    outputs: list[Any] = [
        np.stack(ys) if own else ys[0] for ys, own in zip(columns, differ, strict=True)
    ]
    return results[0], outputs, differ


def _is_same(a: Tensor, b: Tensor) -> bool:
    arrays = as_real(value_of(a)), as_real(value_of(b))
    is_real = all(isinstance(x, np.ndarray) for x in arrays)
    return a.node is b.node and is_real and np.array_equal(*arrays)


def _is_numbers(x: object) -> bool:
    return type(x) is np.ndarray and x.dtype.kind in "fiub"


def _items_first(x: object, axis: int) -> Tensor:
    has_own_rules(type(x))  # It refuses what would mean something else as a Tensor.
    tensor: Any = frozen(as_tensor(x))
    if not -tensor.ndim <= axis < tensor.ndim:
        raise ShapeError(
            f"vmap cannot map over axis {axis} of an argument of shape {tensor.shape}. Give None "
            "in in_axes for what all items share, and an array in place of a list of numbers."
        )
    return np.moveaxis(tensor, axis, 0) if axis else tensor


def _placed(size: int, y: Any, differs: bool, axis: int | None) -> Tensor:
    if axis is None:
        if differs:
            raise ValueError("out_axes has None for a result that differs from item to item.")
        return y
    y = y if differs else np.broadcast_to(y, (size, *y.shape)).copy()
    return np.moveaxis(y, 0, normalize_axis_index(axis, y.ndim, "out_axes")) if axis else y


def _generators_in(roots: Sequence[object]) -> list[np.random.Generator | np.random.RandomState]:
    """Those that the roots reach as closures, globals, defaults and attributes."""
    found, seen = list(roots), set(map(id, roots))
    for item in found:
        near: list[object] = []
        if inspect.isfunction(item):
            near += [cell.cell_contents for cell in item.__closure__ or () if _is_filled(cell)]
            near += [*map(item.__globals__.get, item.__code__.co_names), *(item.__defaults__ or ())]
        elif inspect.ismethod(item):
            near = [item.__self__, item.__func__]
        elif isinstance(item, partial):
            near = [item.func, *item.args, *item.keywords.values()]
        elif callable(item) and not (isinstance(item, type) or type(item) is np.ufunc):
            near = list(getattr(item, "__dict__", {}).values())
        found += [x for x in near if id(x) not in seen]
        seen.update(map(id, near))
    return [x for x in found if isinstance(x, (np.random.Generator, np.random.RandomState))]


def _is_filled(cell: object) -> bool:
    return cell != type(cell)()
