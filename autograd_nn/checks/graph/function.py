"""The user's function or Module, as a function of float64 arrays that always starts alike."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autograd_nn import tree
from autograd_nn.checks.calling import is_one_value, named_arguments
from autograd_nn.checks.differences.problem import (
    FLOAT64,
    OP_COST,
    Points,
    Problem,
    as_point,
    point_like,
    weights,
)
from autograd_nn.checks.graph.evaluation import (
    Evaluation,
    Function,
    InFloat64,
    end_to_end,
    leaf,
    nodes_of,
    pullback_of,
)
from autograd_nn.core import Tensor, as_tensor, value_of, wrap
from autograd_nn.core.arrays import as_numeric, is_complex, simplest
from autograd_nn.core.mode import intercept
from autograd_nn.core.ownership import is_view, rebind
from autograd_nn.core.tensor import backpropagate
from autograd_nn.ops.arguments import double_type
from autograd_nn.ops.complex_parts import as_pairs
from autograd_nn.tracing import State
from autograd_nn.tree import Tree


class CheckedFunction:
    """A function of float64 arrays, the `points` and `names` of its inputs, and its start state."""

    def __init__(self, function: Function, names: list[str], points: Points, state: State) -> None:
        self.function, self.names, self.points, self.state = function, names, points, state
        self._narrow = False
        self.recording = True  # whether calls other than `evaluate` get leaves that require grad

    def evaluate(self, points: Points) -> Evaluation:
        self.state.restore()
        evaluation = Evaluation(self.function, self.names, points, self.state)
        self._narrow |= evaluation.was_widened
        return evaluation

    def __call__(self, points: Points) -> np.ndarray:
        self.state.restore()
        leaves = list(map(leaf, points)) if self.recording else [wrap(x[()]) for x in points]
        if not self._narrow:
            return value_of(self.function(leaves))
        with intercept(InFloat64()):
            return value_of(self.function(leaves))

    def problem(self, evaluation: Evaluation) -> Problem:
        trace, output = evaluation.trace, evaluation.output
        cost = sum([OP_COST + trace.values[x].size for call in trace.calls for x in call.outputs])
        cost += OP_COST + sum([point.size for point in self.points])
        value = np.asarray(value_of(output), FLOAT64)
        return Problem(self.points, value, self, pullback_of(output, evaluation.leaves), cost)

    def derivative(self, output_shape: tuple[int, ...]) -> CheckedFunction:
        """The backward pass as a function of the points and of its seed."""

        def backward(leaves: list[Tensor]) -> Tensor:
            *inputs, seed = leaves
            nodes = nodes_of(inputs)
            root = self.function(inputs).node
            grads = backpropagate([(root, seed)], nodes, create_graph=True) if root else {}
            return joined([grads.get(node, np.zeros(node.shape)) for node in nodes])

        primes = "'" * sum(name.startswith("(seed") for name in self.names)
        names, points = [*self.names, f"(seed{primes})"], [*self.points, weights(output_shape, 5)]
        return CheckedFunction(backward, names, points, self.state)


def joined(result: Tree) -> Tensor:
    """A function's result as one real Tensor. Several are flattened and put end to end."""
    if type(result) is Tensor:
        return as_pairs(result)
    parts = [as_pairs(as_tensor(part)) for part in tree.leaves(result, is_one_value)]
    if not parts:
        raise TypeError(f"The function returned {result!r}; it must return a Tensor, or several.")
    return end_to_end(parts)


def checked_function(
    function: Callable[..., Tree],
    inputs: Tree,
    argnums: int | Sequence[int] | None,
    parameters: object,
    state: State,
) -> CheckedFunction:
    """Decide which inputs and parameters are checked, and bind the rest."""
    if not callable(function):
        raise TypeError(f"Expected a function or a Module, but got {type(function).__name__}.")
    inputs = inputs if isinstance(inputs, tuple) else (inputs,)
    if parameters is None and hasattr(function, "named_parameters"):
        parameters = function
    owned = _named_parameters(parameters, state)

    count = len(inputs)
    wanted = range(count) if argnums is None else np.atleast_1d(argnums).tolist()
    if not all(-count <= i < count for i in wanted):
        raise ValueError(f"argnums is {argnums}, but there are {count} input(s).")
    found = named_arguments(function, inputs)
    constants: list[Any] = [value for _, _, value in found]
    arrays: list[Any] = [
        _numbers(value) if i in wanted or i - count in wanted else None for i, _, value in found
    ]
    checked = [i for i, array in enumerate(arrays) if array is not None]
    if argnums is None:
        floats = [i for i in checked if arrays[i].dtype.kind in "fc"]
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
                double_type(value) if value.dtype.kind in "fc" else value.dtype
            )
            state.keep(constants[i])
    given = {id(constants[i]) for i in checked}
    owned = {name: p for name, p in owned.items() if id(p) not in given}
    # The function may reach a leaf that it was given by another way, as it does a parameter.
    originals = [*(constants[i] for i in checked), *owned.values()]
    stand_ins = [(i, x) for i, x in enumerate(originals) if _is_variable(x)]
    for _, original in stand_ins:
        state.keep(original)
    nested = any(tree.children(x, is_one_value) is not None for x in inputs)

    values = [*(arrays[i] for i in checked), *map(value_of, owned.values())]
    has_pairs = any(map(is_complex, values))
    plain = len(checked) == len(inputs) and not (nested or stand_ins)

    def bound(leaves: list[Tensor]) -> Tensor:
        if has_pairs:
            leaves = list(map(_standing_for, leaves, values))
        if plain:
            return joined(function(*leaves))
        arguments = list(constants)
        for i, tensor in zip(checked, leaves, strict=False):
            arguments[i] = tensor
        for i, original in stand_ins:
            rebind(original, value_of(leaves[i]), leaves[i].node)
        return joined(function(*tree.rebuild(inputs, arguments, is_one_value)))

    names = [*(found[i][1] for i in checked), *owned]
    return CheckedFunction(bound, names, list(map(as_point, values)), state)


def _standing_for(point: Tensor, value: np.ndarray) -> Tensor:
    tensor = point_like(point, value)
    tensor.name = point.name
    return tensor


def _is_variable(value: object) -> bool:
    return (
        isinstance(value, Tensor) and value.requires_grad and value.is_leaf and not is_view(value)
    )


def _named_parameters(parameters: Any, state: State) -> dict[str, Tensor]:
    if parameters is None:
        return {}
    if hasattr(parameters, "named_parameters"):
        state.keep_attributes(parameters)
        return {name: p for name, p in parameters.named_parameters() if p.requires_grad}
    if not isinstance(parameters, Mapping):
        listed = [parameters] if isinstance(parameters, Tensor) else parameters
        parameters = {f"parameter {i}": p for i, p in enumerate(listed)}
    for name, tensor in parameters.items():
        if not _is_variable(tensor):
            raise TypeError(f"parameters= takes leaves that require grad, and {name} is not one.")
    return dict({id(p): (name, p) for name, p in parameters.items()}.values())


def _numbers(given: object) -> np.ndarray | None:
    """An input as an array, or None if it is a flag, a string or some other setting."""
    value = value_of(given)
    if not (isinstance(value, int | float | complex | list) or hasattr(value, "__array__")):
        return None
    if np.asarray(value).dtype.kind in "bUS":
        return None
    return simplest(as_numeric(value))
