"""The backward pass: the chain rule, from the newest node to the oldest."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

import numpy as np

from autograd_nn.core.arrays import all_values
from autograd_nn.core.errors import GraphError
from autograd_nn.core.hooks import has_hooks
from autograd_nn.core.mode import MODE, Route, Seeds, Watcher, with_recording
from autograd_nn.core.node import Node, Parents, ancestors
from autograd_nn.core.primitives import sum_
from autograd_nn.core.totals import Totals
from autograd_nn.core.unused import UsedElements
from autograd_nn.protocols import Array

Gradients = dict[Node, Any]
Shares = Callable[[Node, Any, Parents], list[Any]]  # as `Node.shares`


def sweep(
    route: Route,
    seeds: Seeds,
    wanted: Container[Node],
    shares_of: Shares = Node.shares,
    watchers: Sequence[Watcher] = (),
    run_hooks: Callable[[Node, Any], Any] | None = None,
) -> Gradients:
    """Visit each node after all that use it, and hand its gradient on to its parents."""
    grads, totals = {}, Totals(seeds)
    for node, parents in _with_saved_values(route):
        g = totals.pop(node)
        if run_hooks and node.hooks:
            g = run_hooks(node, g)
        if node in wanted:
            grads[node] = g
        shares = shares_of(node, g, parents)
        for i, parent in enumerate(parents):
            if parent is not None:
                shares[i] = totals.add(parent, shares[i])
        for watcher in watchers:
            watcher(node, g, shares)
    return grads


def _with_saved_values(route: Route) -> Iterator[tuple[Node, Parents]]:
    for visit in route.items():
        node, parents = visit
        if node.released and parents:
            raise GraphError(
                "This graph's saved arrays were released by an earlier backward(). Pass "
                "retain_graph=True to that call, add the losses and call backward() once, or "
                ".detach() what is carried over from an earlier step."
            )
        if node.recompute is None or not parents:
            yield visit
        else:
            with node.recompute(node):
                yield visit


def route_to(wanted: set[Node], roots: Sequence[Node]) -> Route:
    """The nodes and edges by which the roots depend on the wanted nodes."""
    oldest = min([node.number for node in wanted], default=0)
    route: Route = {}
    for node in reversed(ancestors(roots, oldest)):
        parents = node.parents
        for parent in parents:
            if parent is not None and parent not in route:
                parents = [parent if parent in route else None for parent in parents]
                break
        if any(parents):
            route[node] = parents
        elif node in wanted:
            route[node] = ()
    return dict(reversed(route.items()))


def has_builtin_rules(route: Route) -> bool:
    """A user's rule may read globals, and may work on real arrays alone."""
    return all(node.op.is_builtin for node, parents in route.items() if node.op and parents)


def differentiate(
    route: Route,
    seeds: Seeds,
    wanted: set[Node],
    as_tensors: Callable[[Node], list[Any]] | None = None,
    watchers: Sequence[Watcher] = (),
    notes: Sequence[Watcher] = (),
    shares_of: Shares = Node.shares,
    with_hooks: bool = True,
) -> Gradients:
    """The gradients of the `wanted` nodes, to which unused elements add nothing.

    With `as_tensors`, which gives a node's saved values as Tensors, the pass is itself recorded.
    Hooks and `watchers` see it once. `notes` may also see a first try, or nothing if it is put off.
    """
    _, interceptors, _, backend = MODE.get()
    if interceptors:
        watchers = [*watchers, *[x.backward for x in interceptors if x.backward]]
    is_ordinary = not (as_tensors or watchers)
    mode = with_recording(as_tensors is not None)
    if backend and not as_tensors:
        if is_ordinary and (later := backend.differentiate(route, seeds, wanted)) is not None:
            return later
        backend.flush("a backward pass could not wait")
        mode = mode._replace(backend=None)

    # Masks can only turn a NaN into a number, so an ordinary pass tries without. A recorded one
    # cannot: the NaN may first show in the next derivative. Nor can one with hooks.
    if is_ordinary and not has_hooks(route):
        grads = mode.run(_quiet_sweep, route, seeds, wanted, shares_of, notes)
        if not any(map(_has_nan, grads.values())):
            return grads
    return mode.run(masked_sweep, route, seeds, wanted, as_tensors, [*watchers, *notes], with_hooks)


def masked_sweep(
    route: Route,
    seeds: Seeds,
    wanted: set[Node],
    as_tensors: Callable[[Node], list[Any]] | None,
    watchers: Sequence[Watcher] = (),
    with_hooks: bool = True,
) -> Gradients:
    used = UsedElements(seeds, as_tensors)
    grads = _quiet_sweep(
        route, seeds, wanted, used.shares, watchers, used.hooked if with_hooks else None
    )
    return {node: used.result(g) for node, g in grads.items()}


# An inf or NaN on the way is dropped again, or shows in the result.
_quietly = np.errstate(all="ignore")
_quiet_sweep = _quietly(sweep)


def _has_nan(gradient: Array) -> bool:
    # The minimum is NaN if any element is. argmin is quicker to start, and slower to run. A large
    # sum runs on all cores, and if it is NaN for another reason, that only costs a second pass.
    g = all_values(gradient)
    if g.size > 1 << 18 and 0 in g.strides:  # One of each broadcast value is enough.
        return _has_nan(g[tuple([slice(None if step else 1) for step in g.strides])].squeeze())
    if g.size > 1 << 18:
        g = g.view(g.real.dtype) if g.flags.c_contiguous else g  # Real sums are the quicker.
        g = MODE.get().run(_quietly(sum_.bind), [g], {"axis": None, "keepdims": False})
    elif g.ndim:
        g = g.item(g.argmin()) if 0 < g.size < 2048 else np.minimum.reduce(g, None, initial=0)
    return g != g
