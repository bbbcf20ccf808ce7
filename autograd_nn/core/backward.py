"""The backward pass: the chain rule, from the newest node to the oldest."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from autograd_nn.core.arrays import simplest
from autograd_nn.core.errors import GraphError, ShapeError
from autograd_nn.core.mode import MODE, set_grad_enabled
from autograd_nn.core.node import Node, ancestors
from autograd_nn.core.pending import TAPE, Pending
from autograd_nn.core.primitives import Piece, sum_
from autograd_nn.core.switch import isolated
from autograd_nn.core.tensor import Tensor, as_tensor, value_of, wrap
from autograd_nn.core.totals import Totals, conform
from autograd_nn.core.unused import UsedElements

Seeds = Sequence[tuple[Node, Any]]
Watcher = Callable[[Node, Any, Sequence[Any]], None]
# The nodes to visit, in order, each with the parents that its gradient must go on to.
Route = dict[Node, Sequence[Node | None]]

_VALUES = (np.ndarray, np.generic, Pending)


@isolated
def accumulate_grads(root: Tensor, gradient: Any, retain_graph: bool, create_graph: bool) -> None:
    """What `Tensor.backward` does. If it fails, no `.grad` has changed."""
    if root._node is None:
        raise GraphError(
            "backward() needs a tensor that depends on one with requires_grad=True, and that was "
            "computed outside no_grad()."
        )
    tape = TAPE.get()
    is_plain = gradient is None and not create_graph
    grads = tape.backward_again(root._node, retain_graph) if tape and is_plain else None
    if grads is None:
        seeds = [(root._node, seed_for(root, gradient, create_graph))]
        route: Route = {node: node.parents for node in ancestors([root._node])}
        with set_grad_enabled(create_graph):
            found = differentiate(route, seeds, None, create_graph)
        # A new Tensor each time, so that editing one `.grad` leaves every other alone.
        grads = {
            node: wrap(g._array, g._node) if isinstance(g, Tensor) else wrap(simplest(g))
            for node, g in found.items()
        }
        if not retain_graph:
            for node in route:
                if node.op is not None:
                    node.release()
    for node, grad in grads.items():
        if node.grad is not None:
            with set_grad_enabled(create_graph):
                grad = grad + node.grad
            grad._computed = False
        node.grad = grad


@isolated
def backpropagate(
    seeds: Seeds,
    targets: Collection[Node],
    create_graph: bool = False,
    watcher: Watcher | None = None,
) -> dict[Node, Any]:
    """The gradient of each target that the seeded nodes depend on. The graph is left as it is.

    Seeds come from `seed_for`. Gradients are arrays that must not be written, or Tensors under
    `create_graph`. `watcher` is called as `Interceptor.backward` is.
    """
    wanted = set(targets)
    route = route_to(wanted, [node for node, _ in seeds])
    with set_grad_enabled(create_graph):
        return differentiate(route, seeds, wanted, create_graph, (watcher,) if watcher else ())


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


def seed_for(root: Tensor, gradient: Any, create_graph: bool) -> Any:
    """The gradient that a pass starts from at `root`, checked and in `root`'s dtype."""
    if gradient is None:
        if root.size != 1:
            raise ShapeError(
                f"backward() got a tensor of shape {root.shape}; without gradient= it needs one "
                "element. Reduce it first, as with .sum() or .mean()."
            )
        one = np.ones(root.shape, root.dtype) if root.ndim else root.dtype.type(1)
        return wrap(one) if create_graph else one
    seed = as_tensor(gradient)
    if seed.shape != root.shape:
        raise ShapeError(f"The gradient has shape {seed.shape}, but its tensor has {root.shape}.")
    with set_grad_enabled(True):
        return conform(seed if create_graph else seed._array, root.shape, root.dtype)


def differentiate(
    route: Route,
    seeds: Seeds,
    wanted: set[Node] | None,
    create_graph: bool = False,
    watchers: Sequence[Watcher] = (),
) -> dict[Node, Any]:
    """The gradients of the `wanted` nodes; if that is None, of all that retain theirs."""
    for interceptor in MODE.get().interceptors:
        watchers = [*watchers, interceptor.backward]
    tape = TAPE.get()
    if tape is not None and not create_graph:
        return tape.differentiate(route, seeds, wanted, watchers)
    # An inf or NaN on the way is either dropped again or shows in the result.
    with np.errstate(all="ignore"):
        # Tracking the unused elements can only turn a NaN into a number, so an ordinary pass tries
        # without. A recorded pass cannot: the NaN may first show in the next derivative.
        if not (create_graph or watchers):
            grads = sweep(route, seeds, wanted)
            if not any(map(_has_nan, grads.values())):
                return grads
        return sweep(route, seeds, wanted, create_graph, UsedElements(seeds), watchers)


def sweep(
    route: Route,
    seeds: Seeds,
    wanted: set[Node] | None,
    create_graph: bool = False,
    used: UsedElements | None = None,
    watchers: Sequence[Watcher] = (),
) -> dict[Node, Any]:
    """Visit each node after all that use it, and hand its gradient on to its parents."""
    grads = {}
    totals = Totals()
    for node, seed in seeds:
        totals.add(node, seed)

    for node, parents in route.items():
        g = totals.pop(node)
        if node.retains_grad if wanted is None else node in wanted:
            grads[node] = g
        if node.released and parents:
            raise GraphError(
                "This graph's saved arrays were released by an earlier backward(). Pass "
                "retain_graph=True to that call, add the losses and call backward() once, or "
                ".detach() what is carried over from an earlier step."
            )

        values = _recorded_values(node) if create_graph else None
        shares = used.shares(node, g, parents, values) if used else node.shares(g, parents, values)
        all_scalars, some_scalar = not node.shape, g.size == 1
        for i, parent in enumerate(parents):
            if parent is None:
                continue
            share = shares[i]
            if type(share) is Piece:
                all_scalars = False
                totals.add(parent, share)
                continue
            array = share._array if type(share) is Tensor else share
            if array.shape != parent.shape or array.dtype is not parent.dtype:
                share = shares[i] = conform(share, parent.shape, parent.dtype)
                array = share
            if array.size == 1:
                some_scalar = True
            if parent.shape:
                all_scalars = False
            totals.add(parent, share)

        for watcher in watchers:
            watcher(node, g, shares)
        if wanted is None:
            # Drawings show the gradients of one-element values.
            if all_scalars and not create_graph:
                node.last_grad, node.edge_grads = g, shares
            elif some_scalar:
                node.last_grad, *node.edge_grads = [
                    None if x is None or type(x) is Piece or x.size != 1 else value_of(x).flat[0]
                    for x in (g, *shares)
                ]
    return grads


def _recorded_values(node: Node) -> list[Any]:
    """The output and the inputs as Tensors in their old places in the graph."""
    values = [node.out, *node.inputs]
    if node.op is not None and node.op.reads != "shapes":
        for i, place in enumerate((node, *node.parents)):
            if isinstance(values[i], _VALUES):
                values[i] = wrap(values[i], place, True)
    return values


def _has_nan(g: Any) -> bool:
    # The minimum is NaN if any element is. argmin is quicker to start, and slower to run. A large
    # sum runs on all cores, and if it is NaN for another reason, that only costs a second pass.
    if g.size > 1 << 18:
        g = sum_(g, axis=None, keepdims=False)
    elif g.ndim:
        g = g.item(g.argmin()) if 0 < g.size < 2048 else np.minimum.reduce(g, None, initial=0)
    return g != g
