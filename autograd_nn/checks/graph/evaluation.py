"""One traced call of the function that is being checked, with every op lifted to float64."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from autograd_nn.checks.differences.problem import FLOAT64, Points, Pullback
from autograd_nn.core import Op, Tensor, primitives, value_of, wrap
from autograd_nn.core.arrays import simplest
from autograd_nn.core.backward import route_to
from autograd_nn.core.mode import MODE, Interceptor, intercept
from autograd_nn.core.node import Node
from autograd_nn.core.tensor import backpropagate
from autograd_nn.ops.arguments import double_type
from autograd_nn.ops.complex_parts import as_pairs
from autograd_nn.protocols import Settings
from autograd_nn.tracing import Call, State, Tracer

# From a leaf for each point to one output. It may put another Tensor in a leaf's place.
Function = Callable[[list[Tensor]], Tensor]
Result = Tensor | tuple[Tensor, ...]


class Evaluation:
    """The function's trace at some points. The graph alone would not do: it keeps too few values.

    Attributes:
        leaves: The node of each point.
        route: The nodes on a path from a leaf to the output.
        graph: The calls that made those nodes, in order.
        was_widened: Whether the function has floats narrower than float64.
    """

    def __init__(self, function: Function, names: list[str], points: Points, state: State) -> None:
        tensors = list(map(leaf, points))
        for tensor, name in zip(tensors, names, strict=True):
            tensor.name = name
        self.points, self.leaves = points, nodes_of(tensors)
        tracer, widener = Tracer({str(i): x for i, x in enumerate(tensors)}), InFloat64()
        with intercept(_Keeper(state, tensors)), intercept(tracer), intercept(widener):
            output = function(tensors)
        self.trace, self.was_widened = tracer.trace, widener.was_needed
        # At other points the function may take a branch that edits what it only read here.
        for captured in self.trace.captured.values():
            if captured is not None:
                state.keep(captured)
        # The function may return a buffer, which the next call overwrites.
        self.output = wrap(value_of(output), output.node, True)
        self.output_slot = tracer.slot_of(self.output)
        self.route = route_to(set(self.leaves), nodes_of([self.output]))
        self.graph = [call for call in self.trace.calls if call.node in self.route]
        self._used: dict[Node | None, set[int]] = {}
        for node in self.route:
            if node.op is primitives.output:
                self._used.setdefault(node.parents[0], set()).add(node.settings["index"])

    def inputs_of(self, call: Call) -> list[Any]:
        return call.arguments(self.trace.values)[0]

    def result_of(self, call: Call) -> Any:
        """What the op's `forward` gave: an array, or a tuple of several."""
        results = tuple([self.trace.values[slot] for slot in call.outputs])
        return results if len(results) > 1 else results[0]

    def used_outputs(self, call: Call) -> list[int]:
        """The positions of those of a call's outputs that lead to the function's."""
        return sorted(self._used.get(call.node, [0]))

    def used_part(self, call: Call, result: Any) -> Any:
        """The used outputs of a result like this call's, or their gradients, as one real array."""
        if type(result) is not tuple:
            return as_pairs(result)
        return end_to_end([as_pairs(result[i]) for i in self.used_outputs(call)])

    def gradients(self, seed: np.ndarray) -> dict[Node | None, Any]:
        """The gradient of every node on the route. For several outputs it is a tuple."""
        grads: dict[Node | None, Any] = {}
        seeds = [(root, simplest(seed.reshape(root.shape))) for root in nodes_of([self.output])]
        backpropagate(seeds, self.leaves, watcher=lambda node, g, _: grads.update({node: g}))
        return grads


def end_to_end(parts: Sequence[Any]) -> Any:
    """One array as it is, and several flattened and joined."""
    return parts[0] if len(parts) == 1 else np.concatenate([part.reshape(-1) for part in parts])


def leaf(point: np.ndarray) -> Tensor:
    """A new leaf on a float64 array that nobody writes."""
    return wrap(simplest(point), Node(point.shape, FLOAT64))


def nodes_of(tensors: Sequence[Tensor]) -> list[Node]:
    return [tensor.node for tensor in tensors if tensor.node]


def pullback_of(output: Tensor, leaves: Sequence[Node]) -> Pullback:
    """The engine's backward pass from `output` to `leaves`, as a function of a flat seed."""
    root, shape = output.node, output.shape

    def pullback(seed: np.ndarray) -> list[np.ndarray]:
        grads = backpropagate([(root, simplest(seed.reshape(shape)))], leaves) if root else {}
        return [grads[node] if node in grads else np.zeros(node.shape) for node in leaves]

    return pullback


class InFloat64(Interceptor):
    """Widens the floats that a function closes over, and undoes its casts to narrower ones."""

    was_needed = False

    def forward(
        self, proceed: Callable[..., Any], op: Op, inputs: tuple[object, ...], settings: Settings
    ) -> Result:
        if op is primitives.astype:
            if _is_narrow(like := np.empty(0, settings["dtype"])):
                self.was_needed, settings["dtype"] = True, double_type(like)
        elif not op.makes_view and any(map(_is_narrow, inputs)):  # A view must keep its base.
            self.was_needed = True
            inputs = tuple(
                proceed(primitives.astype, x, dtype=double_type(x)) if _is_narrow(x) else x
                for x in inputs
            )
        result = proceed(op, *inputs, **settings)
        if self.was_needed:
            # A checkpoint would compute the values again in narrow floats. This keeps it away.
            for node in nodes_of(_each(result)):
                whole = node.parents[0] if type(result) is tuple else None
                (whole or node).recompute = lambda node: nullcontext()
        return result


class _Keeper(Interceptor):
    """Hands to `state` the modules that run, and the tensors from outside that are edited."""

    def __init__(self, state: State, leaves: list[Tensor]) -> None:
        self._state = state
        self._own = {id(tensor): tensor for tensor in leaves}

    def forward(
        self, proceed: Callable[..., Any], op: Op, inputs: tuple[object, ...], settings: Settings
    ) -> Result:
        scope = MODE.get().scope
        while scope is not None:
            scope, module = scope
            self._state.keep_attributes(module)
        result = proceed(op, *inputs, **settings)
        self._own.update({id(tensor): tensor for tensor in _each(result)})
        return result

    def before_edit(self, target: Tensor | Node) -> None:
        if id(target) not in self._own:
            self._state.before_edit(target)


def _each(result: Result) -> tuple[Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)


def _is_narrow(value: object) -> bool:
    dtype = getattr(value, "dtype", FLOAT64)
    return dtype is not FLOAT64 and getattr(dtype, "char", "") in ("e", "f", "F")
