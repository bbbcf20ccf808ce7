"""Calling a module with other tensors in place of its own."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from autograd_nn import tree
from autograd_nn.core import ShapeError, StateError, Tensor, as_tensor, value_of
from autograd_nn.core.ownership import path_to_root, rebind
from autograd_nn.nn.module import Module
from autograd_nn.protocols import ArrayLike
from autograd_nn.switch import all_or_nothing
from autograd_nn.transforms.variables import frozen

Values = Mapping[str, ArrayLike]


def functional_call(
    module: Module,
    values: Values | tuple[Values, ...] | list[Values],
    args: object = (),
    kwargs: Mapping[str, object] | None = None,
    *,
    strict: bool = False,
) -> Any:
    """`module(*args, **kwargs)`, with `values` in place of the parameters and buffers they name.

    That makes a module a function of its weights, for `ag.grad`, `ag.vmap` and the rest. Gradients
    go to the given tensors, and so do updates of the given buffers. Tied weights stay tied. With
    `strict`, all of them must be given. No other thread may use the module meanwhile.

    >>> import numpy as np
    >>> from autograd_nn import nn
    >>> functional_call(nn.Linear(2, 1), {"weight": [[1.0, 2.0]], "bias": [0.5]}, np.ones(2))
    Tensor([3.5])
    """
    given = _by_tensor(module, [values] if isinstance(values, Mapping) else values, strict)
    before, new = list(map(frozen, given)), list(map(frozen, given.values()))

    def own_value(x: object) -> object:
        """A result that is a weight, or a view of one, must not change back with it."""
        return frozen(x) if isinstance(x, Tensor) and path_to_root(x)[0] in given else x

    try:
        for own, x in zip(given, new, strict=True):
            rebind(own, value_of(x), x.node)
        result = module(*(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
        for (own, source), x in zip(given.items(), new, strict=True):
            if value_of(own) is not value_of(x):
                source.data = own.detach()
        return tree.map_leaves(own_value, result)
    finally:
        pairs = zip(given, before, strict=True)
        all_or_nothing([partial(rebind, own, value_of(x), x.node) for own, x in pairs])


def _by_tensor(module: Module, dicts: Any, strict: bool) -> dict[Tensor, Tensor]:
    """For each of the module's tensors that is named, the one that takes its place."""
    named, who = module.named_tensors(), type(module).__name__
    given: dict[Tensor, Tensor] = {}
    first: dict[Tensor, tuple[str, object]] = {}
    for key, value in [item for values in dicts for item in values.items()]:
        if key not in named:
            raise StateError(f"{who} has no parameter or buffer {key!r}. It has {list(named)}.")
        own = named[key]
        if first.setdefault(own, (key, value))[1] is not value:
            raise StateError(
                f"{first[own][0]} and {key} are one tensor in {who}, but got two values. Give one."
            )
        given[own] = as_tensor(value)
        if given[own].shape != own.shape:
            raise ShapeError(f"{key} has shape {own.shape} in {who}, but got {given[own].shape}.")
    if strict and (missing := [key for key, own in named.items() if own not in given]):
        raise StateError(f"With strict=True, {who} also needs {missing}.")
    return given
