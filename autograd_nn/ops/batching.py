"""Helpers for `Op.batch`, where the inputs for which `batched` is true have an extra first axis."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from autograd_nn.core.primitives import broadcast_to, reshape

Flags = Sequence[bool]


def batch_size(batched: Flags, inputs: Sequence[Any]) -> int:
    return inputs[batched.index(True)].shape[0]


def aligned(batched: Flags, inputs: Sequence[Any]) -> Sequence[Any]:
    """The inputs, with axes of length 1 after the batch's, so that the items broadcast."""
    ranks = list(map(operator.sub, map(getattr, inputs, repeat("ndim"), repeat(0)), batched))
    if (most := max(ranks)) == min(ranks):
        return inputs
    return [
        reshape(x, shape=(x.shape[0], *[1] * (most - rank), *x.shape[1:]))
        if own and rank < most
        else x
        for x, own, rank in zip(inputs, batched, ranks, strict=True)
    ]


def for_every_item(batched: Flags, inputs: Sequence[Any]) -> Sequence[Any]:
    """The inputs, all with the batch's axis."""
    if all(batched):
        return inputs
    size = batch_size(batched, inputs)
    return [
        x if own else broadcast_to(x, shape=(size, *np.shape(x)))
        for x, own in zip(inputs, batched, strict=True)
    ]
