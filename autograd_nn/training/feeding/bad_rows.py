"""Finding the row of a data set that is at fault: one with NaN, or with a label out of range."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from autograd_nn import nn
from autograd_nn.core import Tensor, no_grad, wrap
from autograd_nn.nn import functional as F
from autograd_nn.nn.functional.classification import LabelError
from autograd_nn.protocols import Shape

_CHUNK = 1 << 18


def refuse_nan(
    arrays: Sequence[np.ndarray],
    inputs: int,
    name: str,
    largest: float = np.inf,
    rows: np.ndarray | None = None,
) -> None:
    """The first `inputs` of `arrays` are for the model. Those above `largest` are passed over.

    `rows` has the rows' numbers, if the arrays are a batch of the data called `name`.
    """
    for position, array in enumerate(arrays):
        if array.dtype.kind in "fc" and array.ndim and array.size <= largest:
            place = _first(array, lambda chunk: ~np.isfinite(chunk))
            if place is not None:
                part = "target" if position == inputs else f"array {position}"
                if position < inputs:
                    part = "input" if inputs == 1 else f"input {position}"
                row = place[0] if rows is None or len(rows) != len(array) else int(rows[place[0]])
                raise ValueError(
                    f"Row {row} of {name} has {'NaN' if np.isnan(array[place]) else 'inf'} "
                    f"in its {part}, at {[row, *place[1:]]}. Drop that row, or fill in the value."
                )


def refuse_bad_labels(
    labels: np.ndarray,
    name: str,
    loss: Callable[..., Tensor],
    output: Tensor,
    targets: Sequence[Tensor],
) -> None:
    """Raise for the first of `labels` that does not suit `loss`, given one batch's arguments."""
    binary = F.binary_cross_entropy, F.binary_cross_entropy_with_logits
    is_binary = loss in binary or type(loss) in (nn.BCELoss, nn.BCEWithLogitsLoss)
    # With logits, labels of -1 would silently give a loss that falls without bound.
    if is_binary and (place := _first(labels, lambda y: (y < 0) | (y > 1))):
        raise LabelError(
            f"Row {place[0]} of {name} has the target {labels[place]}, but binary "
            "cross-entropy needs targets from 0 to 1."
        )
    axes = class_axes(output.shape, targets[0].shape)
    if labels.dtype.kind not in "iu" or not axes:
        return
    classes = output.shape[axes[0]]
    # Only the loss knows whether it takes labels, and which one value it ignores.
    allowed: list[int] = []
    while len(allowed) < 2 and (
        place := _first(labels, lambda y: ((y < 0) | (y >= classes)) & ~np.isin(y, allowed))
    ):
        label = int(labels[place])
        suspects = wrap(np.full(targets[0].shape, label, targets[0].dtype))
        try:
            with no_grad(), np.errstate(all="ignore"):
                loss(wrap(np.zeros(output.shape, output.dtype)), suspects, *targets[1:])
        except LabelError:
            raise LabelError(
                f"Row {place[0]} of {name} has the label {label}, but the model has "
                f"{classes} outputs, so labels run from 0 to {classes - 1}."
            ) from None
        allowed.append(label)


@lru_cache
def class_axes(scores: Shape, labels: Shape) -> tuple[int, ...]:
    """The axes along which the classes could lie, for scores and labels of these shapes."""
    return tuple(i for i in range(1, len(scores)) if scores[:i] + scores[i + 1 :] == labels)


def _first(array: np.ndarray, is_bad: Callable[[np.ndarray], np.ndarray]) -> tuple[int, ...] | None:
    """The index of the first bad element. Only a few rows are in memory at a time."""
    rows = max(1, _CHUNK * len(array) // max(1, array.size))
    for start in range(0, len(array), rows):
        bad = is_bad(array[start : start + rows])
        if bad.any():
            row, *rest = map(int, np.unravel_index(bad.argmax(), bad.shape))
            return (start + row, *rest)
    return None
