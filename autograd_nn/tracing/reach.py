"""Following single elements back through an op."""

from __future__ import annotations

import numpy as np

from autograd_nn.core import Form, GraphError
from autograd_nn.core.arrays import ShapeDtype
from autograd_nn.core.node import Node
from autograd_nn.core.primitives import SparseGradient
from autograd_nn.core.totals import unbroadcast
from autograd_nn.core.unused import reach
from autograd_nn.protocols import Shape


def elements_reached(call: Node, mask: np.ndarray, position: int, shape: Shape) -> np.ndarray:
    """The elements of an input, of `shape`, that the masked elements of the output depend on.

    If the rule that would tell is missing, or a released node lacks what it needs, that is all.
    """
    op = call.op
    assert op is not None
    try:
        if op.rules and (op.drops or (op.routes and op.form is not Form.POINTWISE)):
            # Such a rule only moves its gradient about, so it moves the mask the same way.
            parents = [call if i == position else None for i in range(len(call.inputs))]
            share = call.shares(np.asarray(mask, float), parents)[position]
            reached = np.asarray(
                share.spelled_out(shape) if type(share) is SparseGradient else share
            )
        else:
            reached = np.asarray(reach(op, mask, call)[position])
    except (GraphError, TypeError, KeyError, AttributeError):
        reached = np.asarray(np.any(mask))
    if reached.shape != shape:
        spread = np.broadcast_to(reached != 0, np.broadcast_shapes(reached.shape, shape))
        reached = np.asarray(unbroadcast(spread.astype(float), ShapeDtype(shape, np.dtype(float))))
    return reached != 0
