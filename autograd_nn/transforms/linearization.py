"""One recorded call of a user's function, and the way from its Tensors back to arrays."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd_nn.core import ShapeError, Tensor, apply, as_tensor, value_of
from autograd_nn.core.arrays import ShapeDtype, as_numeric, require_room, simplest
from autograd_nn.core.dispatch import has_own_rules
from autograd_nn.core.loose import stacked
from autograd_nn.core.mode import enable_grad, is_grad_enabled
from autograd_nn.core.totals import unbroadcast
from autograd_nn.protocols import Array
from autograd_nn.transforms.linear import Ends, LinearMap, float_type
from autograd_nn.transforms.variables import export, frozen, holds_tensor, identity, variable
from autograd_nn.tree import Tree, leaves, leaves_like, map_leaves, rebuild

Argnums = int | tuple[int, ...] | list[int] | range
_SEVERAL = (tuple, list, range)


class Linearization:
    """`function(*args, **kwargs)`, run on new Tensors in place of the arguments at `argnums`.

    They are new even where the caller passed Tensors, so that a nested transform never confuses
    its argument with the same value reached through a closure.

    Attributes:
        primals, inputs: The chosen arguments as given, and a Tensor for each leaf of them.
        result, outputs: What the function returned, and a Tensor for each leaf of it.
        aux: With `has_aux`, the second of the two values that the function returned.
        gives_tensors: Some argument was a Tensor.
        is_connected: The result depends on a tensor outside this call that requires grad.
    """

    __slots__ = ("aux", "gives_tensors", "inputs", "is_connected", "outputs", "primals", "result")
    aux: Tree

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Tree],
        kwargs: dict[str, object],
        argnums: Argnums,
        has_aux: bool = False,
    ) -> None:
        self.gives_tensors = holds_tensor(args) or (bool(kwargs) and holds_tensor(kwargs))
        recording = is_grad_enabled()
        positions = _positions(argnums, len(args))
        chosen = [args[i] for i in positions]
        self.primals = tuple(chosen) if isinstance(argnums, _SEVERAL) else chosen[0]

        self.inputs: list[Tensor] = []
        args = list(args)
        for i in positions:
            given = [_as_input(x, recording) for x in leaves(args[i])]
            # The function may edit what it is given, which moves that Tensor to another node.
            self.inputs += map(frozen, given)
            args[i] = rebuild(args[i], given)
        if recording:
            result = function(*args, **kwargs)
        else:
            with enable_grad():
                result = function(*args, **kwargs)

        self.result, self.aux = _split_aux(result) if has_aux else (result, None)
        if self.result is None:
            raise TypeError("The function returned None. It must return what to differentiate.")
        self.outputs = list(map(_as_output, leaves(self.result)))
        self.is_connected = recording and self._reaches_outside()

    def _reaches_outside(self) -> bool:
        start = self.inputs[0].node.number if self.inputs else sys.maxsize  # type: ignore[union-attr]
        ends = [y for y in self.outputs + leaves(self.aux) if isinstance(y, Tensor)]
        found = [y.node for y in ends if y.node is not None]
        seen = {None, *found}
        for node in found:
            if node.number < start or node.op is None:
                return True
            for parent in node.parents:
                if parent not in seen:
                    seen.add(parent)
                    found.append(parent)  # type: ignore[arg-type]
        return False

    def derivative(self) -> LinearMap:
        return LinearMap(self.inputs, self.outputs, self.is_connected)

    def drop_graph(self, keep_values: bool = False) -> None:
        """Let go of what will not be returned, so that a compiled plan need not produce it."""
        if not self.is_connected:
            self.outputs = [y.detach() for y in self.outputs if keep_values]
            self.result = map_leaves(lambda _: 0, self.result)

    def export(self, template: Tree, values: Sequence[Array]) -> Tree:
        """`values` as the caller gets them, in containers like `template`'s."""
        return export(template, values, self.gives_tensors, self.is_connected)

    def exported_aux(self) -> Tree:
        found = leaves(self.aux)
        return rebuild(
            self.aux, [self.export(x, [x]) if isinstance(x, Tensor) else x for x in found]
        )

    def product(self, ends: Ends, vector: Tree, name: str, like: Tree) -> Callable[[Tree], Tree]:
        """A user's `vector`, with containers like `like`'s, pulled back from outputs to inputs.

        It gives the function that exports the result like a template, once the graph has gone.
        """
        given = list(map(stacked, leaves_like(like, vector, name)))
        create_graph = is_grad_enabled() and (
            self.is_connected or any(getattr(v, "requires_grad", False) for v in given)
        )
        seeds = checked_seeds(given, ends[1], name, create_graph)
        pulled = LinearMap(*ends, create_graph).pull(seeds)
        as_tensors = self.gives_tensors or holds_tensor(given)
        return lambda template: export(template, pulled, as_tensors, create_graph)


def checked_seeds(
    given: Sequence[object], outputs: Sequence[Tensor], name: str, create_graph: bool
) -> list[Array]:
    """A user's vector in the form that `LinearMap.pull` takes."""
    seeds = []
    for value, y in zip(given, outputs, strict=True):
        seed = as_tensor(value)
        if seed.shape != y.shape:
            raise ShapeError(f"Expected shape {y.shape} in {name}, but got {seed.shape}.")
        require_room(seed, float_type(y))
        seeds.append(
            unbroadcast(
                seed if create_graph else value_of(seed), ShapeDtype(y.shape, float_type(y))
            )
        )
    return seeds


def _as_input(x: object, recording: bool) -> Tensor:
    if isinstance(x := stacked(x), Tensor):
        if recording and x.node is not None:
            return apply(identity, x)
        array = value_of(x)
    else:
        has_own_rules(type(x))  # It refuses what would mean something else as a Tensor.
        array = as_numeric(x, copy=True)
    if array.dtype.kind not in "fc":
        array = array.astype(np.float64)
    return variable(simplest(array), is_number=not isinstance(x, np.ndarray))


def _as_output(y: object) -> Tensor:
    has_own_rules(type(y))
    return frozen(as_tensor(y))


def _positions(argnums: Argnums, count: int) -> list[int]:
    chosen = argnums if isinstance(argnums, _SEVERAL) else (argnums,)
    try:
        positions = [range(count)[i] for i in chosen]
    except IndexError:
        raise TypeError(
            f"argnums={argnums} names an argument that is not there: the call has {count} "
            "positional argument(s). Pass what is to be differentiated by position."
        ) from None
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums={argnums} names an argument twice.")
    return positions


def _split_aux(result: object) -> Sequence[Tree]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(
            f"With has_aux=True the function must return a pair, not a {type(result).__name__}."
        )
    return result[0], map_leaves(stacked, result[1])
