"""How an op runs on a whole batch, by its form. What has no better way is looped over.

The inputs for which `batched` is true have an extra first axis, and so has the result.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd_nn import tree
from autograd_nn.core import Form, Op, ShapeError, primitives
from autograd_nn.core.arrays import ShapeDtype
from autograd_nn.ops.batching import Flags, aligned, batch_size, for_every_item
from autograd_nn.protocols import Array, Index, Settings

Result = Array | tuple[Array, ...]


def run_on_batch(op: Op, batched: Flags, inputs: Sequence[Any], settings: Settings) -> Result:
    out = None
    try:
        if op.batch:
            out = op.batch(batched, *inputs, **settings)
        elif rule := _BY_FORM.get(op.form):
            out = rule(op, batched, inputs, settings)
    except Exception:
        pass  # The loop raises it again, in terms of the shapes that the caller knows.
    return _looped(op, batched, inputs, settings) if out is None else out


def _looped(op: Op, batched: Flags, inputs: Sequence[Any], settings: Settings) -> Result:
    results = [
        op.bind([x[i] if own else x for x, own in zip(inputs, batched, strict=True)], settings)
        for i in range(batch_size(batched, inputs))
    ]
    if not results:
        raise ShapeError(f"{op.name} has no batch form, so vmap needs at least one item.")
    if type(results[0]) is tuple:
        return tuple(map(np.stack, zip(*results, strict=True)))
    return np.stack(results)


def _pointwise(op: Op, batched: Flags, inputs: Sequence[Any], settings: Settings) -> Result | None:
    if not op.is_builtin and any(map(np.ndim, tree.leaves(settings))):
        return None  # An array among the settings might be broadcast against the batch's axis.
    return op.bind(aligned(batched, inputs), settings)


def _per_matrix(op: Op, batched: Flags, inputs: Sequence[Any], settings: Settings) -> Result | None:
    are_matrices = all(np.ndim(x) - own >= 2 for x, own in zip(inputs, batched, strict=True))
    return _pointwise(op, batched, inputs, settings) if are_matrices else None


def _along_axis(op: Op, batched: Flags, inputs: Sequence[Any], settings: Settings) -> Result:
    inputs, axis = for_every_item(batched, inputs), settings["axis"]
    if axis is None:
        axis = tuple(range(inputs[0].ndim - 1))
    moved = axis + 1 if isinstance(axis, int) else tuple([i + 1 for i in axis])
    return op.bind(inputs, settings | {"axis": moved})


def _per_sample(op: Op, batched: Flags, inputs: Sequence[Any], settings: Settings) -> Result | None:
    """The items' samples make one long batch."""
    if any(batched[i] for i in op.shared if i < len(inputs)):
        return None
    places = [i for i in range(len(inputs)) if i not in op.shared]
    samples = for_every_item([batched[i] for i in places], [inputs[i] for i in places])
    size, count = samples[0].shape[:2]
    merged = list(inputs)
    for i, x in zip(places, samples, strict=True):
        merged[i] = primitives.reshape(x, shape=(size * count, *x.shape[2:]))
    out = op.bind(merged, settings)
    return tree.map_leaves(lambda y: primitives.reshape(y, shape=(size, count, *y.shape[1:])), out)


def _moving(op: Op, batched: Flags, inputs: Sequence[Any], settings: Settings) -> Result | None:
    """For the core's two. Every other such op has a `batch` of its own."""
    x, shape = inputs[0], settings.get("shape", ())
    if op is primitives.reshape:
        # Elements of no bytes take no memory, and NumPy works out a -1.
        return op(x, shape=(len(x), *np.empty(x.shape[1:], "V0").reshape(shape).shape))
    if op is primitives.broadcast_to:
        padded, _ = aligned([True, False], [x, ShapeDtype(shape, x.dtype)])
        return op(padded, shape=(len(x), *shape))
    return None


def _indexing(op: Op, batched: Flags, inputs: Sequence[Any], settings: Settings) -> Result | None:
    indices = [_in_every_item(index) for index in settings.get("indices") or [settings["index"]]]
    if not all(indices):
        return None
    if op is primitives.getitem:
        return op(*inputs, index=indices[0])
    items = for_every_item(batched, inputs)
    if op is primitives.scatter_add:
        return op(*items, indices=indices, shape=(len(items[0]), *settings["shape"]))
    x, value = items
    places = np.broadcast_to(False, x.shape[1:])[settings["index"]]
    value = aligned([True, False], [value, places])[0] if batched[1] else inputs[1]
    return op(x, value, index=indices[0]) if np.ndim(value) - batched[1] <= places.ndim else None


def _in_every_item(index: Index) -> tuple[Any, ...]:
    """Empty if arrays stand apart in the index: their axes would come before the batch's."""
    parts = index if type(index) is tuple else (index,)
    picks = [i for i, p in enumerate(parts) if not (p is None or p is ... or type(p) is slice)]
    has_array = any(type(parts[i]) is not int for i in picks)
    return () if has_array and picks[-1] - picks[0] >= len(picks) else (slice(None), *parts)


_BY_FORM: dict[Form, Callable[..., Result | None]] = {
    Form.POINTWISE: _pointwise,
    Form.PER_MATRIX: _per_matrix,
    Form.ALONG_AXIS: _along_axis,
    Form.PER_SAMPLE: _per_sample,
    Form.MOVING: _moving,
    Form.INDEXING: _indexing,
}
