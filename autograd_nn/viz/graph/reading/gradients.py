"""The gradients of a drawing: from a pass of its own, or from what `backward` left behind."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from autograd_nn.core import Tensor, value_of
from autograd_nn.core.backward import differentiate, route_to, sweep
from autograd_nn.core.hooks import has_hooks
from autograd_nn.core.mode import Route, Seeds, changed_mode
from autograd_nn.core.node import SEVERAL, Node, Parents
from autograd_nn.core.primitives import SparseGradient, output
from autograd_nn.core.tensor import seed_for
from autograd_nn.protocols import Array, ArrayLike, Shape
from autograd_nn.viz.graph.reading.alarms import cause_of_gradient
from autograd_nn.viz.graph.reading.values import (
    FEW_ELEMENTS,
    Value,
    ValuesByNode,
    is_bad,
    measure,
    most_kept,
    norm,
    sample,
    saved_values,
    wholes,
)

Share = Array | SparseGradient | None
Causes = dict[Value, list[str]]


def fill_gradients(
    values: ValuesByNode, outputs: Sequence[Tensor], gradient: ArrayLike | None, causes: Causes
) -> list[str]:
    """Give each value the gradients that can be known. Returns notes for the reader.

    `causes` is told why a rule turned a finite gradient into NaN or inf.
    """
    roots = [(y.node, y) for y in outputs if y.node]
    if not roots:
        return ["Nothing was recorded: no input requires grad, or this ran under no_grad()."]
    is_released = all(node.released for node, _ in roots)
    if is_released and gradient is not None:
        raise ValueError(
            "gradient= needs a live graph, but backward() has released this one. "
            "Draw before backward(), or pass retain_graph=True to it."
        )
    recorded: dict[Value, float] = {}  # what the latest backward() noted of scalars' gradients
    for node, value in values.items():
        if node.last_grad is not None:
            recorded[value] = recorded.get(value, 0) + measure(node.last_grad)

    # Anomaly detection and the like must not take the drawing's pass for the user's.
    with changed_mode(interceptors=()):
        for node, value in reversed(wholes(values).items()):
            if value.op and value.is_scalar and all(source.is_scalar for source in value.inputs):
                value.slopes = _slopes(node, value, recorded.get(value))
        if is_released:
            notes = _read_records(values, recorded)
        else:
            seeds = [
                (node, seed_for(y, np.ones(y.shape) if gradient is None else gradient, False))
                for node, y in roots
            ]
            notes = _run_pass(values, seeds, causes)
            if has_hooks(values):
                notes.append(
                    "Gradients are without the tensors' hooks, which a drawing never runs."
                )
            if gradient is None and any(y.dtype.kind == "c" for _, y in roots):
                notes.append("Gradients are of the output's real part.")
            if len(roots) > 1:
                notes.append("Gradients are of the sum of all the outputs.")
            elif gradient is None and roots[0][1].size != 1:
                notes.append("Gradients are of the sum of the output's elements.")
    for value in values.values():
        if value.is_tuple:
            known = [part.grad for part in value.parts if part.grad is not None]
            value.grad = math.hypot(*known) if len(known) == len(value.parts) else None
    return notes


def _run_pass(values: ValuesByNode, seeds: Seeds, causes: Causes) -> list[str]:
    ahead, most = dict(values), most_kept(values)
    only_shares: dict[Value, float] = {}  # so that no array is measured twice
    for end in {values[node] for node, _ in seeds}:
        seed = np.sum([np.asarray(g) for node, g in seeds if values[node] is end], 0)
        end.seed, end.seed_elements = measure(seed), _few_elements(seed, end)

    def watch(node: Node, g: Array, shares: Sequence[Share]) -> None:
        value = ahead.pop(node)
        if node.op is output:
            return
        for result in value.results:
            own = g[result.index] if value.parts else g
            result.grad = only_shares.pop(result) if result in only_shares else measure(own)
            if not result.is_scalar:
                result.grad_elements = sample(own, most)
        value.shares = list(map(_measure_share, shares, node.parents))
        has_few = False
        for source, size in zip(value.inputs, value.shares, strict=True):
            if source.uses == 1 and size is not None:
                only_shares[source] = size
            elif not source.is_scalar and math.prod(source.shape) <= FEW_ELEMENTS:
                has_few = True
        if has_few:
            value.share_elements = list(map(_few_elements, shares, value.inputs))
        if any(map(is_bad, value.shares)) and not any(is_bad(x.grad) for x in value.results):
            causes[value] = cause_of_gradient(node, value, shares)

    try:
        leaves = {node for node in values if not node.parents}
        route = route_to(leaves, [node for node, _ in seeds])
        # A hook may do anything, such as update a weight, and a drawing must change nothing.
        differentiate(route, seeds, leaves, watchers=[watch], with_hooks=False)
    except Exception as error:  # A graph whose backward pass fails is worth seeing all the more.
        stop, value = ahead.popitem()
        _add_up_scalars(values, [(values[node], measure(seed)) for node, seed in seeds])
        if not stop.released:
            value.origin.mark("backward fails here", f"{type(error).__name__}: {error}")
            return [f"The backward pass stopped with {type(error).__name__}: {error}"]
        if any(value.grad is None and not value.is_tuple for value in values.values()):
            return ["An earlier backward() released part of this graph; its gradients are blank."]
    return []


def _few_elements(share: Share, source: Value) -> np.ndarray | None:
    if share is None or source.is_scalar or math.prod(source.shape) > FEW_ELEMENTS:
        return None
    dense = share.spelled_out(source.shape) if isinstance(share, SparseGradient) else share
    return np.asarray(dense).flatten()


def _measure_share(share: Share, parent: Node | None) -> float | None:
    if share is None or parent is None:
        return None
    if isinstance(share, float):
        return float(share)
    if not isinstance(share, SparseGradient):
        return measure(share)
    parts = share.at if type(share.at) is tuple else (share.at,)
    if parent.size > 1 and not any(isinstance(part, list | tuple | np.ndarray) for part in parts):
        return norm(share.values)  # No element is named twice, so the zeros need no spelling out.
    return measure(share.spelled_out(parent.shape))


def _read_records(values: ValuesByNode, recorded: dict[Value, float]) -> list[str]:
    for node, value in values.items():
        value.is_hooked |= bool(node.hooks)
        if value.op is not None or node.hooks:
            value.grad = recorded.get(value)
        if node.edge_grads and node.op is not output:
            value.shares = [None if share is None else measure(share) for share in node.edge_grads]
    # A leaf's own record may be from a later pass through another graph, but its edges' are not.
    _add_up_scalars(values, [])
    for node, value in values.items():
        if value.grad is None and value.is_scalar:
            value.grad = recorded.get(value)
        elif value.grad is None and node.grad is not None:
            value.grad = norm(value_of(node.grad))
            value.grad_elements = sample(value_of(node.grad), most_kept(values))
    if all(value.is_scalar or value.is_tuple for value in values.values()):
        return []
    return ["Drawn after backward(): an array's gradient norm is that of its .grad, if it has one."]


def _add_up_scalars(values: ValuesByNode, seeds: Sequence[tuple[Value, float]]) -> None:
    """Carry the chain rule on through scalars, which need no saved array.

    The engine refuses released nodes, so each value gets a new one that stands for its one number.
    """
    nodes = {value: Node((), np.dtype(float)) for value in values.values()}
    owners = {node: value for value, node in nodes.items()}
    incomplete: set[Value] = set()  # those of which some share is not known

    def shares_of(node: Node, g: np.float64 | None, parents: Parents) -> list[np.float64]:
        value = owners[node]
        if value.grad is None and value.is_scalar and g is not None and value not in incomplete:
            value.grad = float(g)
            value.shares = [None if slope is None else float(g) * slope for slope in value.slopes]
        pairs = zip(value.inputs, value.shares, strict=True)
        incomplete.update(source for source, share in pairs if share is None)
        return [np.float64(share or 0) for share in value.shares]

    route: Route = {
        node: list(map(nodes.get, value.inputs)) for node, value in reversed(owners.items())
    }
    sweep(route, [(nodes[value], np.float64(seed)) for value, seed in seeds], (), shares_of)


@cache
def _one(shape: Shape, dtype: np.dtype) -> Array:
    return np.broadcast_to(np.ones((), dtype), shape)[()]


def _slopes(node: Node, value: Value, g: float | None) -> Sequence[float | None]:
    """The local derivatives of a scalar op, whose gradient in the latest backward() was `g`."""
    if node.released and node.edge_grads and g and not is_bad(g) and abs(g) > 1e-30:
        return [None if share is None else float(share) / g for share in node.edge_grads]
    # A rule that fails is reported by the pass itself; a released node may lack a setting.
    with suppress(Exception):
        one = _one(value.shape, value.dtype)
        seed = (one, *[None] * (node.size - 1)) if node.dtype is SEVERAL else one
        shares = node.shares(seed, node.parents, saved_values(node))
        return list(map(_measure_share, shares, node.parents))
    return value.slopes
