"""The user's function or Module, as a function of float64 arrays that always starts alike."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.checks.nests import branches, is_nest, rebuilt
from autograd_nn.checks.problem import FLOAT64, OP_COST, Points, Problem, leaf, pullback_of, weights
from autograd_nn.checks.tape import Call, InFloat64, Tape, keep_module
from autograd_nn.core import Tensor, as_tensor, value_of, wrap
from autograd_nn.core.arrays import as_real, simplest
from autograd_nn.core.mode import intercept
from autograd_nn.core.node import Node, ancestors
from autograd_nn.core.ownership import is_view, rebind
from autograd_nn.core.tensor import backpropagate
from autograd_nn.tracing import State

# From a leaf for each point to one output. It may put another Tensor in a leaf's place.
Function = Callable[[list[Tensor]], Tensor]


class Trace(NamedTuple):
    """One recorded call of the function."""

    output: Tensor
    leaves: list[Node]
    values: list[Any]  # the leaves' arrays
    calls: list[Call]  # every op, in order
    graph: list[Call]  # those on a path from a leaf to the output


class Subject:
    """A function with a name for each of its points."""

    def __init__(self, function: Function, names: list[str], points: Points, state: State) -> None:
        self.function, self.names, self.points, self.state = function, names, points, state
        self._narrow = False
        self.recording = True  # whether calls other than `trace` get leaves that require grad

    def trace(self, points: Points) -> Trace:
        self.state.restore()
        leaves = list(map(leaf, points))
        for tensor, name in zip(leaves, self.names, strict=True):
            tensor.name = name
        nodes: list[Any] = [tensor.node for tensor in leaves]
        values = [value_of(tensor) for tensor in leaves]
        tape = Tape(self.state, leaves)
        with intercept(tape):
            output = self.function(leaves)
        self._narrow |= tape.needed
        reached = set(nodes)
        for node in reversed(ancestors([output.node]) if output.node else ()):
            if not reached.isdisjoint(node.parents):
                reached.add(node)
        # The function may return a buffer, which the next call overwrites.
        output = wrap(value_of(output), output.node, True)
        graph = [call for call in tape.calls if call.node in reached]
        return Trace(output, nodes, values, tape.calls, graph)

    def __call__(self, points: Points) -> Any:
        self.state.restore()
        leaves = list(map(leaf, points)) if self.recording else [wrap(x[()]) for x in points]
        if not self._narrow:
            return value_of(self.function(leaves))
        with intercept(InFloat64()):
            return value_of(self.function(leaves))

    def problem(self, trace: Trace) -> Problem:
        cost = sum([OP_COST + call.out.size for call in trace.calls])
        cost += OP_COST + sum([point.size for point in self.points])
        value = np.asarray(value_of(trace.output), FLOAT64)
        return Problem(self.points, value, self, pullback_of(trace.output, trace.leaves), cost)

    def derivative(self, output_shape: tuple[int, ...]) -> Subject:
        """The backward pass as a function of the points and of its seed."""

        def backward(leaves: list[Tensor]) -> Tensor:
            *inputs, seed = leaves
            nodes: list[Any] = [tensor.node for tensor in inputs]
            root = self.function(inputs).node
            grads = backpropagate([(root, seed)], nodes, create_graph=True) if root else {}
            return joined([grads.get(node, np.zeros(node.shape)) for node in nodes])

        primes = "'" * sum(name.startswith("(seed") for name in self.names)
        names, points = [*self.names, f"(seed{primes})"], [*self.points, weights(output_shape, 5)]
        return Subject(backward, names, points, self.state)


def joined(result: Any) -> Tensor:
    """A function's result as one Tensor. Several are flattened and put end to end."""
    if type(result) is Tensor:
        return result
    parts = [as_tensor(part) for _, part in branches(result, "") if part is not None]
    if not parts:
        raise TypeError(f"The function returned {result!r}; it must return a Tensor, or several.")
    if len(parts) == 1:
        return parts[0]
    return as_tensor(np.concatenate([part.reshape(-1) for part in parts]))


def make_subject(
    function: Callable[..., Any], inputs: Any, argnums: Any, parameters: Any, state: State
) -> Subject:
    """Decide which inputs and parameters are checked, and bind the rest."""
    if not callable(function):
        raise TypeError(f"Expected a function or a Module, but got {type(function).__name__}.")
    inputs = inputs if isinstance(inputs, tuple) else (inputs,)
    if parameters is None and hasattr(function, "named_parameters"):
        parameters = function
    owned = _named_parameters(parameters, state)

    positions = range(len(inputs))
    if argnums is not None:
        wanted = [argnums] if isinstance(argnums, int) else list(argnums)
        if not all(-len(inputs) <= i < len(inputs) for i in wanted):
            raise ValueError(f"argnums is {argnums}, but there are {len(inputs)} input(s).")
        wanted = [positions[i] for i in wanted]
    found = [
        (name, value, argnums is None or i in wanted)
        for i, label in enumerate(argument_names(function, len(inputs)))
        for name, value in branches(inputs[i], label)
    ]
    constants = [value for _, value, _ in found]
    arrays: list[Any] = [_numbers(value) if allowed else None for _, value, allowed in found]
    checked = [i for i, array in enumerate(arrays) if array is not None]
    if argnums is None:
        floats = [i for i in checked if arrays[i].dtype.kind == "f"]
        # Integers are labels or indices, unless there is nothing else to check.
        checked = floats if floats or owned else checked
        if owned or any(getattr(value, "requires_grad", False) for value in constants):
            checked = [i for i in checked if getattr(constants[i], "requires_grad", True)]
    if not checked and not owned:
        raise ValueError(
            "There is nothing to check. Give a tuple of float arrays or Tensors as inputs, or "
            "name what the function closes over with parameters=."
        )
    for i, value in enumerate(constants):
        if isinstance(value, Tensor) and i not in checked:
            constants[i] = value.detach().astype(
                FLOAT64 if value.dtype.kind == "f" else value.dtype
            )
            state.keep(constants[i])
    given = {id(constants[i]) for i in checked}
    owned = {name: p for name, p in owned.items() if id(p) not in given}
    # The function may reach a leaf that it was given by another way, as it does a parameter.
    originals = [*(constants[i] for i in checked), *owned.values()]
    stand_ins = [(i, x) for i, x in enumerate(originals) if _is_variable(x)]
    for _, original in stand_ins:
        state.keep(original)
    nested = any(map(is_nest, inputs))

    plain = len(checked) == len(inputs) and not (nested or stand_ins)

    def bound(leaves: list[Tensor]) -> Tensor:
        if plain:
            return joined(function(*leaves))
        arguments = list(constants)
        for i, tensor in zip(checked, leaves, strict=False):
            arguments[i] = tensor
        for i, original in stand_ins:
            rebind(original, value_of(leaves[i]), leaves[i].node)
        return joined(function(*(rebuilt(inputs, iter(arguments)) if nested else arguments)))

    names = [*(found[i][0] for i in checked), *owned]
    values = [*(arrays[i] for i in checked), *map(value_of, owned.values())]
    return Subject(bound, names, [np.array(value, FLOAT64) for value in values], state)


def argument_names(function: Any, count: int) -> list[str]:
    """The names of a function's first `count` positional parameters, as far as it has any."""
    function = getattr(function, "forward", None) if hasattr(function, "modules") else function
    code = getattr(function, "__code__", None)
    names = code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
    return [names[i] if i < len(names) else f"input {i}" for i in range(count)]


def _is_variable(value: Any) -> bool:
    return (
        isinstance(value, Tensor) and value.requires_grad and value.is_leaf and not is_view(value)
    )


def _named_parameters(parameters: Any, state: State) -> dict[str, Tensor]:
    if parameters is None:
        return {}
    if hasattr(parameters, "named_parameters"):
        keep_module(state, parameters)
        return {name: p for name, p in parameters.named_parameters() if p.requires_grad}
    if not isinstance(parameters, Mapping):
        listed = [parameters] if isinstance(parameters, Tensor) else parameters
        parameters = {f"parameter {i}": p for i, p in enumerate(listed)}
    for name, tensor in parameters.items():
        if not _is_variable(tensor):
            raise TypeError(f"parameters= takes leaves that require grad, and {name} is not one.")
    return dict({id(p): (name, p) for name, p in parameters.items()}.values())


def _numbers(value: Any) -> Any:
    """An input as an array, or None if it is a flag, a string or some other setting."""
    value = value_of(value)
    if not (isinstance(value, int | float | list) or hasattr(value, "__array__")):
        return None
    if np.asarray(value).dtype.kind in "bUS":
        return None
    return simplest(as_real(value))
