"""Cross-entropy."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.core import ShapeError, Tensor, apply, as_tensor, builtin, value_of
from autograd_nn.core.primitives import where, widened
from autograd_nn.kernels import FUSED
from autograd_nn.nn.arguments import as_input, probability
from autograd_nn.nn.functional.activations import log_softmax, log_softmax_op, softmax_op
from autograd_nn.nn.functional.dense import as_bias
from autograd_nn.nn.functional.losses import check_reduction, check_targets, reduce_loss, weighted
from autograd_nn.nn.tally import tallied
from autograd_nn.ops.indexing import pick


def _is_label(logits: Any, labels: Any) -> Any:
    # As floats, so that a compiled loop can compare them beside the logits.
    classes = logits.shape[1]
    dtype = logits.dtype if classes < 2**24 else np.float64
    return labels.astype(dtype)[:, None] == np.arange(classes, dtype=dtype)


def _cross_entropy(logits: Any, labels: Any, reduction: str) -> Any:
    chosen = np.where(_is_label(logits, labels), log_softmax_op(logits, axis=1), 0)
    if reduction == "none":
        return -chosen.sum(1)
    return chosen.sum() / (-len(logits) if reduction == "mean" else -1)


def _logits_share(g: Any, out: Any, logits: Any, labels: Any, reduction: str) -> Any:
    g = g[:, None] if reduction == "none" else g / len(logits) if reduction == "mean" else g
    # The label's own p - 1 is minus the sum of the others, which keeps its digits as p nears 1.
    is_label = _is_label(logits, labels)
    others = np.where(is_label, 0, softmax_op(logits, axis=1))
    return np.where(is_label, -others.sum(1, keepdims=True), others) * g


cross_entropy_op = builtin(
    "cross_entropy",
    _cross_entropy,
    _logits_share,
    None,
    reads="inputs",
    kernel=FUSED,
    formula="−log(softmax(logits)[label]) for each row, by default averaged over the rows.",
    gradient="g · (softmax(logits) − one-hot label), divided by the number of rows for a mean.",
)


@tallied
def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """-log(softmax(input)[target]), for logits of shape (N, C, ...) or (C,).

    `target` holds integer labels, of shape (N, ...), or probabilities of the logits' shape, such
    as one-hot rows. `weight` has one value for each class; a class of weight 0 costs nothing, even
    if a logit of -inf rules it out.

    >>> round(cross_entropy([[0.0, 0.0]], [1]).item(), 4)
    0.6931
    """
    logits, target = widened(as_input(input)), as_tensor(target)
    shape = logits.shape
    check_reduction(reduction)
    if not shape:
        raise ShapeError("cross_entropy needs logits of shape (N, C, ...) or (C,), not a scalar.")
    axis = min(1, len(shape) - 1)
    if target.shape == shape:
        _check_distributions(target, axis)
    else:
        has_ignored = check_labels(target, shape, ignore_index)
        if len(shape) == 2 and shape[0] and weight is None and not (has_ignored or label_smoothing):
            return apply(cross_entropy_op, logits, target, reduction=reduction)
    smoothing = probability("label_smoothing", label_smoothing)
    return weighted_nll(
        log_softmax(logits, axis), target, weight, ignore_index, reduction, smoothing
    )


@tallied
def nll_loss(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """-input[target], for log-probabilities of shape (N, C, ...) and integer labels."""
    log_p, target = widened(as_input(input)), as_tensor(target)
    has_ignored = check_labels(target, log_p.shape, ignore_index)
    if log_p.ndim == 2 and weight is None and not has_ignored:
        labels = target.astype(np.int64, copy=False)[:, None]
        return reduce_loss(-apply(pick, log_p, labels)[:, 0], check_reduction(reduction))
    return weighted_nll(log_p, target, weight, ignore_index, reduction, 0.0)


def weighted_nll(
    log_p: Any, target: Tensor, weight: Any, ignore_index: int, reduction: str, smoothing: float
) -> Tensor:
    axis = min(1, log_p.ndim - 1)
    classes = log_p.shape[axis]
    along = (classes, *[1] * (log_p.ndim - axis - 1))
    weight = as_bias(np.ones(classes) if weight is None else weight, classes, log_p.dtype, "weight")
    if target.shape != log_p.shape and not smoothing:
        counted = target != ignore_index
        labels = np.where(counted, target.astype(np.int64), 0)
        picked = np.take_along_axis(log_p, np.expand_dims(labels, axis), axis).squeeze(axis)
        weights = weight[labels] * counted
        losses = -weighted(where(counted, picked, 0), weights)
        return (
            losses.sum() / weights.sum() if reduction == "mean" else reduce_loss(losses, reduction)
        )
    weight = weight.reshape(along)
    if target.shape == log_p.shape:
        wanted = target.astype(log_p.dtype, copy=False)
        counted, total = np.True_, log_p.size // classes
    else:
        labels = np.expand_dims(value_of(target), axis)
        counted = labels != ignore_index
        wanted = ((labels == np.arange(classes).reshape(along)) & counted).astype(log_p.dtype)
        total = (wanted * weight).sum()
    if smoothing:
        wanted = (wanted * (1 - smoothing) + smoothing / classes) * counted
    losses = -weighted(log_p, wanted * weight).sum(axis)
    return losses.sum() / total if reduction == "mean" else reduce_loss(losses, reduction)


def _check_distributions(target: Tensor, axis: int) -> None:
    """Refuse a target of the logits' shape that was meant as something else than probabilities."""
    shape = target.shape
    if shape[axis] == 1:
        raise ShapeError(
            f"cross_entropy got logits and a target of shape {shape}. That is one class, whose "
            "loss is always 0. For one score and labels of 0 and 1 use "
            "binary_cross_entropy_with_logits; otherwise give each class a logit."
        )
    advice = (
        f"A target of the logits' shape {shape} holds probabilities along axis {axis}. Class "
        f"labels need shape {shape[:axis] + shape[axis + 1 :]}. For independent labels of 0 and 1 "
        "use binary_cross_entropy_with_logits."
    )
    check_targets("cross_entropy", target, advice)
    if target.dtype.kind != "f" and (value_of(target).sum(axis) != 1).any():
        raise ValueError(
            f"cross_entropy got a target of {target.dtype} whose rows are not one-hot. {advice}"
        )


def check_labels(target: Tensor, shape: tuple[int, ...], ignore_index: int) -> bool:
    """Refuse labels that do not fit scores of this shape. Returns whether any is ignored."""
    axis = 1 if len(shape) > 1 else 0
    classes, labels = shape[axis], value_of(target)
    if labels.shape != shape[:axis] + shape[axis + 1 :]:
        raise ShapeError(
            f"Scores of shape {shape} need labels of shape {shape[:axis] + shape[axis + 1 :]}, or "
            f"probabilities of shape {shape}, but the target has shape {labels.shape}."
        )
    if labels.dtype.kind not in "iub":
        raise TypeError(f"Class labels must be integers, not {labels.dtype}. Use .astype(int).")
    # Read as unsigned, a negative label is huge, so one maximum checks both ends.
    unsigned = labels.astype(np.uint64)
    if not labels.size or unsigned.item(unsigned.argmax()) < classes:
        return 0 <= ignore_index < classes
    bad = np.argwhere(np.atleast_1d((unsigned >= classes) & (labels != ignore_index)))
    if len(bad):
        raise LabelError(
            f"Row {bad[0][0]} has the label {np.atleast_1d(labels)[tuple(bad[0])]}, but with "
            f"{classes} classes labels run from 0 to {classes - 1}."
        )
    return True


class LabelError(ValueError, IndexError):
    """A class label is out of range."""
