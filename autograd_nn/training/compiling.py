"""Whether a job is large enough for `ag.compile` to pay."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from autograd_nn import compiler
from autograd_nn.kernels.sizes import LARGE_PRODUCT
from autograd_nn.nn import Module
from autograd_nn.training.feeding.batches import BatchSource

Result = TypeVar("Result")

# The real number of epochs has no say, so that a resumed run computes as its first part did.
USUAL_EPOCHS = 10
FORWARD_ONLY = 1 / 3  # of the work of an epoch of training

# Rough costs and savings, in seconds.
_PLANNING, _LOADING_NUMBA = 0.1, 0.5
_SAVED_PER_STEP, _SAVED_PER_WEIGHT_AND_ROW = 1e-4, 3e-11


def is_worth_compiling(model: Module, rows: int, steps: int, epochs: float) -> bool:
    """Whether compiling saves more than it costs, over epochs of so many rows and steps."""
    if steps * epochs < 1:
        return False
    sizes = [parameter.size for parameter in model.parameters()]
    saved = epochs * (steps * _SAVED_PER_STEP + sum(sizes) * rows * _SAVED_PER_WEIGHT_AND_ROW)
    loads_anyway = max(sizes, default=0) * rows > LARGE_PRODUCT * steps
    return saved >= _PLANNING + (0 if loads_anyway else _LOADING_NUMBA)


def compiled_if(
    wanted: bool | None,
    function: Callable[..., Result],
    model: Module,
    batches: BatchSource,
    epochs: float,
) -> Callable[..., Result]:
    """`function`, compiled if that is `wanted` or, given None, worth it."""
    if wanted is None and batches.row_count:
        wanted = is_worth_compiling(model, batches.row_count, len(batches.source), epochs)
    # With its first call run eagerly, a resumed run would round differently from an unbroken one.
    return compiler.compile(function, at_once=True) if wanted else function
