"""The gradients of a drawing: from a pass of its own, or from what `backward` left behind."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from autograd_nn.core import Tensor, value_of
from autograd_nn.core.mode import changed_mode
from autograd_nn.core.node import Node
from autograd_nn.core.primitives import SparseGradient, scatter_add
from autograd_nn.core.tensor import backpropagate, seed_for
from autograd_nn.viz.graph.values import Value, is_bad, measure, norm

Values = dict[Node, Value]


def fill_gradients(values: Values, outputs: Sequence[Tensor], gradient: Any) -> list[str]:
    """Give each value the gradients that can be known. Returns notes for the reader."""
    roots = [(y.node, y) for y in outputs if y.node]
    if not roots:
        return ["Nothing was recorded: no input requires grad, or this ran under no_grad()."]
    # Anomaly detection and the like must not take the drawing's pass for the user's.
    with changed_mode(interceptors=()), np.errstate(all="ignore"):
        for node, value in values.items():
            if value.op is not None and value.is_scalar:
                value.slopes = _slopes(node, value)
        if all(node.released for node, _ in roots):
            if gradient is not None:
                raise ValueError(
                    "gradient= needs a live graph, but backward() has released this one. "
                    "Draw before backward(), or pass retain_graph=True to it."
                )
            return _read_records(values, [node for node, _ in roots])
        seeds = [
            (node, seed_for(y, np.ones(y.shape) if gradient is None else gradient, False))
            for node, y in roots
        ]
        notes = _run_pass(values, seeds)
    if len(roots) > 1:
        notes.append("Gradients are of the sum of all the outputs.")
    elif gradient is None and roots[0][1].size != 1:
        notes.append("Gradients are of the sum of the output's elements.")
    return notes


def _run_pass(values: Values, seeds: list[tuple[Node, Any]]) -> list[str]:
    def watch(node: Node, g: Any, shares: Sequence[Any]) -> None:
        values[node].grad = measure(g)
        values[node].shares = list(map(_measure_share, shares, node.parents))

    try:
        backpropagate(seeds, [node for node in values if node.op is None], watcher=watch)
    except Exception as error:  # A graph whose backward pass fails is worth seeing all the more.
        stop = next(node for node in reversed(values) if values[node].grad is None)
        _add_up_scalars(values, {node: measure(seed) for node, seed in seeds})
        if not stop.released:
            values[stop].alarm = "backward fails here"
            return [f"The backward pass stopped with {type(error).__name__}: {error}"]
        if any(value.grad is None for value in values.values()):
            return ["An earlier backward() released part of this graph; its gradients are blank."]
    return []


def _measure_share(share: Any, parent: Node | None) -> float | None:
    if share is None or parent is None:
        return None
    if type(share) is not SparseGradient:
        return measure(share)
    parts = share.at if type(share.at) is tuple else (share.at,)
    if parent.size > 1 and not any(isinstance(part, list | tuple | np.ndarray) for part in parts):
        return norm(share.values)  # No element is named twice, so the zeros need no spelling out.
    return measure(scatter_add(share.values, indices=[share.at], shape=parent.shape))


def _read_records(values: Values, roots: list[Node]) -> list[str]:
    for node, value in values.items():
        if node.op is not None:
            value.grad = _as_float(node.last_grad)
            value.shares = list(map(_as_float, node.edge_grads or value.shares))
    # A leaf's own record may be from a later pass through another graph, but its edges' are not.
    _add_up_scalars(values, {})
    for node, value in values.items():
        if value.grad is None and value.is_scalar:
            value.grad = _as_float(node.last_grad)
        elif value.grad is None and node.grad is not None:
            value.grad = norm(value_of(node.grad))
    if all(value.is_scalar for value in values.values()):
        return []
    return ["Drawn after backward(): an array's gradient norm is that of its .grad, if it has one."]


def _add_up_scalars(values: Values, seeds: dict[Node, float]) -> None:
    """Carry the chain rule on through scalars, which need no saved array."""
    arriving: dict[Value, list[Any]] = defaultdict(list)
    for node, value in reversed(values.items()):
        parts = arriving.pop(value, []) + ([seeds[node]] if node in seeds else [])
        if value.grad is None and value.is_scalar and parts and None not in parts:
            value.grad = g = sum(parts)
            value.shares = [None if slope is None else g * slope for slope in value.slopes]
        for source, share in zip(value.inputs, value.shares, strict=True):
            arriving[source].append(share)


def _slopes(node: Node, value: Value) -> Sequence[float | None]:
    if not all(source.is_scalar for source in value.inputs):
        return value.slopes
    g = _as_float(node.last_grad)
    if node.released and node.edge_grads and g and not is_bad(g) and abs(g) > 1e-30:
        return [None if share is None else float(share) / g for share in node.edge_grads]
    # A rule that fails is reported by the pass itself; a released node may lack a setting.
    with suppress(Exception):
        one = np.ones(node.shape, node.dtype)[()]
        return list(map(_measure_share, node.shares(one, node.parents), node.parents))
    return value.slopes


def _as_float(number: Any) -> float | None:
    return None if number is None else float(number)
