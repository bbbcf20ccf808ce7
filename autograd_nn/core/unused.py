"""Elements that the result never used contribute zero, even where their derivative is inf or NaN.

In `where(x > 0, sqrt(x), 0)` a negative x gets the gradient 0 from `where`, and `sqrt` would turn
that into 0 * NaN. So a mask of the used elements travels beside each gradient. Masks come from
selection and from the zeros of a constant seed, never from a computed zero: that one may stand
for a tiny number, which an infinite factor would have made large.

Under `compile` no mask may be read, so one that depends on values is a Tensor like any other.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from autograd_nn.core.arrays import ShapeDtype, StandIn, all_values, value_of
from autograd_nn.core.hooks import through_hooks
from autograd_nn.core.mode import MODE, Seeds
from autograd_nn.core.node import Node, Parents
from autograd_nn.core.op import Form, Op
from autograd_nn.core.primitives import SparseGradient, restore_axes, where
from autograd_nn.core.totals import Totals, unbroadcast
from autograd_nn.protocols import Array

_SMALL_COPY = 4096  # elements
# A Jacobian makes many passes over one graph, and no edit reaches what a node has saved.
_finite_inputs: WeakKeyDictionary[Node, set[int]] = WeakKeyDictionary()

# `where(mask, x, 0)`, under a name by which a plan knows it. A plan may take `x` in its place, if
# all that depends on it passes through `finite` and is found to be so.
masked: Op = dataclasses.replace(
    where,
    name="masked",
    rules=(where.rules[0], lambda g, out, mask, x, zero: masked(mask, g, 0), where.rules[2]),
)
finite = Op(
    "finite",
    lambda x: x,
    (lambda g, out, x: g,),
    Form.POINTWISE,
    reads="shapes",
    on_complex="direct",
    is_builtin=True,
)


class UsedElements:
    """The masks of one backward pass. A mask of None means that every element is used."""

    def __init__(self, seeds: Seeds, saved_of: Callable[[Node], list[Any]] | None) -> None:
        self._saved_of = saved_of or (lambda node: [node.out, *node.inputs])
        self._is_put_off = bool(saved_of and MODE.get().backend)
        self._has_masked = False
        self._uses = Totals()  # Masks add up as gradients do.
        self._wholly_used: set[Node | None] = set()
        for node, seed in seeds:
            self._send(node, None if getattr(seed, "requires_grad", False) else self._nonzero(seed))

    def shares(self, node: Node, g: Any, parents: Parents) -> list[Any]:
        """`node.shares`, with zeros for the unused elements. The parents are sent their masks."""
        op = node.op
        if op is None or not parents:
            return []
        used, saved = self._pop(node), self._saved_of(node)
        if used is None and not op.drops:
            self._wholly_used.update(parents)
            return node.shares(g, parents, saved)
        masks: list[Any] = [None] * len(parents)
        if not (op.routes or op.drops):
            masks = reach(op, used, node)
            if op.form not in (Form.POINTWISE, Form.PER_MATRIX):  # Their rules spread nothing.
                masks = list(map(_fitted, masks, node.inputs))
                for i, mask in enumerate(masks):
                    if self._may_spread(node, i, saved[i + 1], mask):
                        saved[i + 1] = self._masked(mask, saved[i + 1])
        shares = node.shares(g, parents, saved)

        # Indexing a leaf gives a sparse share, which has no unused elements; the mask ends there.
        ends_here = type(shares[0]) is SparseGradient and not (parents[0] and parents[0].parents)
        if (op.drops or op.routes) and not ends_here:
            # Such a rule only moves its gradient about, so it moves the mask the same way.
            ones = np.ones(node.shape, np.float32) if used is None else used.astype(np.float32)
            masks = node.shares(ones, parents, saved if self._is_put_off else None)

        for i, parent in enumerate(parents):
            if parent is not None:
                mask = masks[i]
                if type(mask) is SparseGradient:
                    mask = SparseGradient(self._nonzero(mask.values), mask.at)
                elif mask is not None and not _everywhere(mask := self._nonzero(mask)):
                    mask = np.broadcast_to(mask, shares[i].shape)
                    shares[i] = shares[i] if op.routes else self._masked(mask, shares[i])
                self._send(parent, mask)
        return shares

    def hooked(self, node: Node, g: Array) -> Array:
        """The gradient after the node's hooks. An element to which they give one is used."""
        g = through_hooks(node.hooks, self.result(g))
        if node.op is not None and node not in self._wholly_used:
            self._send(node, self._nonzero(g))
        return g

    def result(self, gradient: Array) -> Array:
        """A gradient as it leaves the pass, or goes to a hook."""
        return finite(gradient) if self._has_masked and self._is_put_off else gradient

    def _nonzero(self, x: Array) -> Array:
        """A real array counts as unknown too, so that the ops do not depend on its values."""
        waits = self._is_put_off and (x.ndim or _is_pending(x))
        values = x if waits else value_of(x)
        return values if x.dtype == bool else values != 0

    def _masked(self, mask: Array, x: Array) -> Array:
        self._has_masked = True
        return (masked if self._is_put_off else where)(mask, x, 0)

    def _may_spread(self, node: Node, i: int, x: Any, mask: Array) -> bool:
        """Whether the input `x` may have an inf or NaN that is unused: a rule would spread it."""
        if type(x) is ShapeDtype or _everywhere(mask) or i in _finite_inputs.get(node, ()):
            return False
        looks = not self._is_put_off or _is_worth_a_look(value_of(x), value_of(mask))
        if is_finite := looks and np.isfinite(all_values(x)).all():
            _finite_inputs.setdefault(node, set()).add(i)
        return not is_finite

    def _send(self, node: Node, mask: Any) -> None:
        if mask is None or (type(mask) is not SparseGradient and _everywhere(mask)):
            self._wholly_used.add(node)
        elif node.op is not None and node not in self._wholly_used:
            self._uses.add(node, mask)

    def _pop(self, node: Node) -> Any:
        if node in self._wholly_used:
            return None
        if type(uses := self._uses.pop(node)) is tuple:
            return uses
        return None if _everywhere(used := self._nonzero(uses)) else used


def reach(op: Op, used: Any, node: Node) -> list[Array]:
    """For each input, a mask that broadcasts to the elements which the `used` outputs depend on."""
    inputs = node.inputs
    if type(used) is tuple:
        each = [reach(op, part, node) for part in used if part is not None]
        return [functools.reduce(operator.or_, masks) for masks in zip(*each, strict=True)]
    if op.reach:
        return op.reach(used, *inputs, **node.settings)
    if op.form is Form.POINTWISE or not used.ndim:
        return [used] * len(inputs)
    if op.form is Form.ALONG_AXIS:
        axis = node.settings["axis"]
        axis = (axis,) if isinstance(axis, int) else axis
        return [restore_axes(used, x.shape, axis).any(axis, keepdims=True) for x in inputs]
    if op.form is Form.PER_MATRIX:
        stack = max(x.ndim for x in inputs) - 2
        return [_any_beyond(used, stack, stack + 2)] * len(inputs)
    own = op.form is Form.PER_SAMPLE
    return [
        _any_beyond(used, 1, x.ndim) if own and i not in op.shared else used.any()
        for i, x in enumerate(inputs)
    ]


def _everywhere(mask: Array) -> bool:
    if _is_pending(mask):
        return False
    values = all_values(mask)
    return values.all() if values.ndim else values  # A scalar's methods are slow.


def _is_pending(x: object) -> bool:
    return isinstance(value_of(x), StandIn) and MODE.get().backend is not None


def _is_worth_a_look(x: Any, mask: Any) -> bool:
    """A mask for each item of a batch would make a copy for each of an input that they share.

    That is better than to split a plan only if the input is small, or a vector.
    """
    is_shared = hasattr(mask, "batch") and not hasattr(x, "batch")
    return is_shared and not (getattr(x, "backend", None) and (x.ndim < 2 or x.size <= _SMALL_COPY))


def _any_beyond(used: Array, kept: int, ndim: int) -> Array:
    """Whether any is used, for each place on the first axes, with axes of length 1 up to `ndim`."""
    return used.any(tuple(range(kept, used.ndim))).reshape(used.shape[:kept] + (1,) * (ndim - kept))


def _fitted(mask: Array, x: object) -> Array:
    """The mask of an input that the op may have broadcast."""
    shape = getattr(x, "shape", ())
    spread = np.broadcast_to(mask, np.broadcast_shapes(mask.shape, shape))
    return unbroadcast(spread, ShapeDtype(shape, mask.dtype))
