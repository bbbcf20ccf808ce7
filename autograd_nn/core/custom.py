"""`primitive`: users' own ops, fenced so that a slip in one gives an error, not a wrong number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_nn.core.arrays import as_real, read_only, simplest
from autograd_nn.core.errors import GraphError, ShapeError
from autograd_nn.core.op import Op, Rule, missing_rule
from autograd_nn.core.tensor import Tensor


def primitive(
    forward: Callable[..., Any],
    *rules: Rule | None,
    name: str | None = None,
    elementwise: bool | None = None,
) -> Op:
    """Make a differentiable op from a function on arrays and one rule for each input.

    `rule(g, out, *inputs, **settings)` gives the gradient of its input from `g`, the gradient of
    the output `out`. Written with operators and `np.*`, it serves every order. Give None for an
    input that is always a constant. Keyword arguments of a call are its settings.

    Say `elementwise=True` if each output element depends only on the input elements at its
    place. Elements that are dropped later then contribute zero even where the rule gives NaN.
    It is the default for a NumPy ufunc.

    >>> import autograd_nn as ag
    >>> cube = ag.primitive(lambda x: x**3, lambda g, out, x: 3 * x**2 * g, name="cube")
    >>> x = ag.Tensor(2.0, requires_grad=True)
    >>> cube(x).backward()
    >>> x.grad.item()
    12.0
    """
    label = name or str(getattr(forward, "__name__", "primitive")).strip("<>")
    if not rules or not all(rule is None or callable(rule) for rule in rules):
        raise TypeError(f"{label} needs a rule for each input: a function, or None for a constant.")
    if elementwise is None:
        elementwise = isinstance(forward, np.ufunc) and forward.signature is None

    def fenced_forward(*inputs: Any, **settings: Any) -> Any:
        if len(inputs) != len(rules):
            raise TypeError(
                f"{label} has {len(rules)} rule(s) but got {len(inputs)} input(s). Give it a rule "
                "for each input (None for a constant), and pass settings by keyword."
            )
        # The copy keeps a buffer that the function reuses out of the graph.
        return simplest(as_real(forward(*map(read_only, inputs), **settings), copy=True))

    fenced = tuple(
        _fence(rule, label, i) if rule else missing_rule(label, i) for i, rule in enumerate(rules)
    )
    return Op(label, fenced_forward, fenced, flow="elementwise" if elementwise else "mixing")


def _fence(rule: Rule, name: str, position: int) -> Rule:
    def fenced(g: Any, out: Any, *inputs: Any, **settings: Any) -> Any:
        share = rule(*map(read_only, (g, out, *inputs)), **settings)
        if share is None:
            raise GraphError(f"The rule for input {position} of {name} returned None.")
        if not isinstance(share, Tensor):
            share = simplest(as_real(share, copy=True))
        expected = np.shape(inputs[position])
        if share.ndim == 0 and expected:
            return np.broadcast_to(share, expected)
        if share.shape != expected and not _was_broadcast(expected, share.shape, out, inputs):
            raise ShapeError(
                f"The rule for input {position} of {name} returned shape {share.shape}; "
                f"that input has shape {expected}."
            )
        return share

    return fenced


def _was_broadcast(shape: tuple[int, ...], to: tuple[int, ...], out: Any, inputs: Any) -> bool:
    """Whether an input of `shape` can have been broadcast to `to` by the op's other values."""
    others = [np.shape(value)[::-1] for value in (out, *inputs)]
    padded = (*shape[::-1], *[None] * (len(to) - len(shape)))
    return len(to) >= len(shape) and all(
        own == length
        or (own in (1, None) and any(other[axis : axis + 1] == (length,) for other in others))
        for axis, (own, length) in enumerate(zip(padded, to[::-1], strict=True))
    )
