"""What a classification loss took its mean over, for whoever joins the losses of batches.

With ignored labels or class weights that is not the number of rows. Only the loss knows it, and the
loss may be called from deep inside a function of the user's.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from autograd_nn.core import Tensor, all_values, as_tensor, value_of
from autograd_nn.protocols import ArrayLike, Shape
from autograd_nn.tracing.listeners import listener
from autograd_nn.transforms.batched import Batched

Loss = TypeVar("Loss", bound=Callable[..., Tensor])


class Tally(NamedTuple):
    """One call of a classification loss."""

    value: Tensor
    is_mean: bool
    divisor: float  # the labels that are not ignored, each by its class's weight
    ignore_index: int


_LISTENER: ContextVar[tuple[list[Tally], Sequence[float]] | None] = listener("terms")


def with_terms(
    function: Callable[..., Any], args: Sequence[Any], shifts: Sequence[float] = ()
) -> tuple[Any, list[Tally]]:
    """`function(*args)` and its terms, of which the first are raised by `shifts`.

    A mean over no labels is 0 here instead of NaN, so that the other terms still count.
    """
    terms: list[Tally] = []
    outer = _LISTENER.get()
    try:
        _LISTENER.set((terms, shifts))
        return function(*args), terms
    finally:
        _LISTENER.set(outer)


def tallied(loss: Loss) -> Loss:
    """Makes a loss with the arguments of `nll_loss` known to `with_terms`."""

    @wraps(loss)
    def noted(
        input: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None, **settings: Any
    ) -> Tensor:
        # Under `vmap` there is a loss for each item, which the function goes on to join itself.
        if (listener := _LISTENER.get()) is None or _is_mapped(input, target, weight):
            return loss(input, target, weight, **settings)
        terms, shifts = listener
        target, ignore_index = as_tensor(target), settings.get("ignore_index", -100)
        count = _count(as_tensor(input).shape, target, weight, ignore_index)
        is_mean = settings.get("reduction", "mean") == "mean"
        if is_mean and not count:
            settings["reduction"] = "sum"
        value = loss(input, target, weight, **settings)
        if len(terms) < len(shifts):
            value = value + shifts[len(terms)]
        terms.append(Tally(value, is_mean, count, ignore_index))
        return value

    return cast(Loss, noted)


def _is_mapped(*arguments: object) -> bool:
    return any(isinstance(value_of(x), Batched) for x in arguments)


def _count(shape: Shape, target: Tensor, weight: ArrayLike | None, ignore_index: int) -> float:
    if target.shape == shape:  # probabilities
        return math.prod(shape[:1] + shape[2:]) if len(shape) > 1 else 1
    labels = all_values(target)
    counts = labels != ignore_index
    if weight is None:
        return np.count_nonzero(counts)  # type: ignore[return-value]
    # The loss itself refuses labels that are out of range.
    weights = np.take(all_values(as_tensor(weight)), labels.astype(np.intp), mode="clip")
    return np.where(counts, weights, 0).sum(dtype=float).item()
