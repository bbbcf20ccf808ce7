"""How a model is run: in which mode, and whether compiled."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from autograd_nn import compiler
from autograd_nn.nn import Module


def require_module(model: Any) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"The model must be an nn.Module, but got a {type(model).__name__}.")


@contextmanager
def mode(model: Module, training: bool) -> Iterator[None]:
    """Train or evaluate inside a `with` block, and then give each layer its own mode back."""
    before = [(module, module.training) for module in model.modules()]
    try:
        # In a model that is already training, a layer in eval mode was frozen on purpose.
        if not (training and model.training):
            model.train(training)
        yield
    finally:
        for module, was_training in before:
            module.training = was_training


def is_worth_compiling(parameters: int, rows: int) -> bool:
    """Whether a pass of a model over so many rows is a large enough job to load Numba for.

    The number of epochs has no say, so that a resumed run computes as the first part did.
    """
    return rows >= 20_000 or parameters * rows >= 1_000_000_000


def compiled_if(
    wanted: bool | None, function: Callable[..., Any], model: Module, rows: int
) -> Callable[..., Any]:
    """`function`, compiled if that is `wanted` or, given None, worth it."""
    if wanted is None:
        wanted = is_worth_compiling(sum(p.size for p in model.parameters()), rows)
    # With its first call run eagerly, a resumed run would round differently from an unbroken one.
    return compiler.compile(function, at_once=True) if wanted else function
