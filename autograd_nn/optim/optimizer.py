"""What all optimizers share: parameter groups, state, and applying an update."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from autograd_nn.core import StateError, Tensor, enable_grad, value_of
from autograd_nn.core.arrays import as_real, is_unshared, simplest
from autograd_nn.core.edits import replace_array
from autograd_nn.core.pending import TAPE
from autograd_nn.kernels.loops import FLOATS, LARGE_ARRAY
from autograd_nn.kernels.updates import Update, update_in_place

# What a step does: a formula, its numbers, and the parameters of one dtype that share both.
Updates = list[tuple[Update, Sequence[float], list[Tensor]]]


class Optimizer:
    """The base of the optimizers. A subclass gives its `defaults` and defines `update_for`.

    `params` is an iterable of parameters, or of dicts with "params" and that group's own settings.
    `param_groups[i]["lr"]` and the other settings may be changed between steps.
    """

    def __init__(self, params: Iterable[Any], defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor | Mapping) or not isinstance(params, Iterable):
            raise TypeError(
                f"An optimizer takes a list of parameters or of groups, such as "
                f"model.parameters(), but got a {type(params).__name__}."
            )
        self.defaults = defaults
        self.param_groups: list[dict[str, Any]] = []
        # For each parameter: "step", and the arrays that its update names.
        self.state: dict[Tensor, dict[str, Any]] = {}
        given = list(params)
        for group in given if given and isinstance(given[0], Mapping) else [{"params": given}]:
            self.add_param_group(group)
        if not any(group["params"] for group in self.param_groups):
            raise ValueError("The optimizer got no parameters. Was the iterator already used up?")

    def update_for(self, group: dict[str, Any], step: int) -> tuple[Update, Sequence[float]]:
        """The formula for a group's parameters at their `step`, from 1, and its numbers."""
        raise NotImplementedError

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        """Add parameters with their own settings. The dict is copied."""
        params = group["params"]
        params = [params] if isinstance(params, Tensor) else list(params)
        for parameter in params:
            if not isinstance(parameter, Tensor) or not parameter.is_leaf:
                kind = (
                    "computed tensor" if isinstance(parameter, Tensor) else type(parameter).__name__
                )
                raise TypeError(f"An optimizer can update only leaf tensors, but got a {kind}.")
        if not set(params).isdisjoint(p for other in self.param_groups for p in other["params"]):
            raise ValueError("A parameter is in two groups, so it would be updated twice.")
        # A weight that is tied into two layers is updated once.
        complete = {**self.defaults, **group, "params": list(dict.fromkeys(params))}
        self.check(complete)
        self.param_groups.append(complete)

    def check(self, group: dict[str, Any]) -> None:
        """Refuse settings that make no sense."""
        for name in self.defaults:
            if not np.all(np.asarray(group[name]) >= 0):
                raise ValueError(f"{name} must be 0 or more, but got {group[name]!r}.")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, or with `set_to_none=False` make them zeros."""
        for group in self.param_groups:
            for parameter in group["params"]:
                node = parameter._node
                if node is not None and node.grad is not None:
                    node.grad = None if set_to_none else np.zeros_like(node.grad)

    def step(self, closure: Callable[[], Any] | None = None, *, only_if_finite: Any = None) -> Any:
        """Update each parameter that has a gradient. Returns what `closure`, run first, gives.

        With `only_if_finite=loss`, an inf or NaN in that loss or in a gradient raises
        FloatingPointError, and no parameter or state changes.
        """
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        updates = self._next_updates()
        tape = TAPE.get()
        if tape is None or not tape.update(self, updates, only_if_finite):
            if only_if_finite is not None:
                _require_finite(only_if_finite, updates)
            for update, numbers, parameters in updates:
                self._carry_out(update, numbers, parameters)
        for _, _, parameters in updates:
            for parameter in parameters:
                self.state[parameter]["step"] += 1
        return loss

    def _next_updates(self) -> Updates:
        updates = []
        for group in self.param_groups:
            alike: dict[tuple[int, np.dtype], list[Tensor]] = {}
            for parameter in group["params"]:
                node = parameter._node
                if node is not None and node.grad is not None:
                    step = self.state[parameter]["step"] if parameter in self.state else 0
                    alike.setdefault((step + 1, node.dtype), []).append(parameter)
            for (step, _), parameters in alike.items():
                updates.append((*self.update_for(group, step), parameters))
        return updates

    def _carry_out(self, update: Update, numbers: Sequence[float], tensors: list[Tensor]) -> None:
        if sum([parameter._array.size for parameter in tensors]) >= LARGE_ARRAY:
            if arrays := self.operands(update, tensors):
                update_in_place(update, numbers, arrays)
            tensors = [parameter for parameter in tensors if not _suits_loop(parameter)]
        for parameter in tensors:
            self._update_with_numpy(update, numbers, parameter)

    def operands(self, update: Update, parameters: list[Tensor], lent: Any = ()) -> list[Any]:
        """For each parameter that a loop can update in place: its array, gradient and state.

        `lent` has the ids of arrays that the caller itself holds once.
        """
        arrays = []
        for parameter in filter(_suits_loop, parameters):
            if not is_unshared(parameter, id(parameter._array) in lent):
                # The old array stays with whoever else holds it.
                parameter._array = np.array(parameter._array)
            arrays += (parameter._array, parameter._node.grad._array)  # type: ignore[union-attr]
            arrays += self._state_arrays(parameter, update)
        return arrays

    def _state_arrays(self, parameter: Tensor, update: Update) -> list[np.ndarray]:
        """The arrays that `update` keeps for a parameter. They start as zeros."""
        state = self.state.get(parameter) or self.state.setdefault(parameter, {"step": 0})
        dtype = parameter._array.dtype
        if dtype.itemsize == 2:  # Squared gradients and eps underflow in float16.
            dtype = FLOATS[0]
        arrays = []
        for name in update.state:
            array = state.get(name)
            if array is None or array.dtype != dtype:
                array = state[name] = np.full_like(parameter._array, state.get(name, 0), dtype)
            arrays.append(array)
        return arrays

    def _update_with_numpy(self, update: Update, numbers: Sequence[float], p: Tensor) -> None:
        values = [p._array, p.grad._array]
        dtype = values[0].dtype
        if dtype.itemsize == 2:
            values = [value.astype(np.float32) for value in values]
        new, *state = update.run(*values, *self._state_arrays(p, update), *map(float, numbers))
        # The copy keeps a state that is the gradient itself from being written later.
        self.state[p].update(zip(update.state, map(np.array, state), strict=True))
        if p._view is None and new.dtype == dtype:
            replace_array(p, simplest(new))
        else:
            p.data = new

    def state_dict(self) -> dict[str, Any]:
        """A copy of the settings and the state, with parameters by number, as PyTorch has it."""
        numbers = {p: i for i, p in enumerate(self._parameters())}
        return {
            "state": {
                numbers[p]: {
                    name: value if name == "step" else np.array(value, order="C")
                    for name, value in state.items()
                }
                for p, state in self.state.items()
            },
            "param_groups": [
                copy.deepcopy(group | {"params": [numbers[p] for p in group["params"]]})
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from a `state_dict()`. If it does not fit, nothing changes."""
        saved_groups = state_dict["param_groups"]
        ours, theirs = ([len(g["params"]) for g in gs] for gs in (self.param_groups, saved_groups))
        if ours != theirs:
            raise StateError(f"The state has groups of {theirs} parameters; the optimizer {ours}.")
        if missing := [name for name in self.defaults if name not in saved_groups[0]]:
            raise StateError(f"The state lacks {missing}. Is it from a {type(self).__name__}?")
        numbers = [number for group in saved_groups for number in group["params"]]
        state = {
            parameter: _loaded(state_dict["state"][number], parameter, number)
            for number, parameter in zip(numbers, self._parameters(), strict=True)
            if number in state_dict["state"]
        }
        self.state = state
        for group, saved in zip(self.param_groups, saved_groups, strict=True):
            group.update(copy.deepcopy(dict(saved)), params=group["params"])

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def __repr__(self) -> str:
        settings = [f"{name}={self.param_groups[0][name]!r}" for name in self.defaults]
        return f"{type(self).__name__}({', '.join(settings)})"


def _suits_loop(parameter: Tensor) -> bool:
    array = parameter._array
    is_plain = type(array) is np.ndarray and parameter._view is None and not parameter._views
    return is_plain and array.dtype in FLOATS


def _require_finite(loss: Any, updates: Updates) -> None:
    if not np.isfinite(value_of(loss)).all():
        raise FloatingPointError(f"The loss is {value_of(loss)}, so no step was taken.")
    for parameter in (parameter for _, _, parameters in updates for parameter in parameters):
        grad = parameter.grad._array
        # The extremes take no temporary array, and NaN shows in both.
        if grad.size and not (math.isfinite(grad.min()) and math.isfinite(grad.max())):
            raise FloatingPointError(
                f"The gradient of a parameter of shape {parameter.shape} is not finite, so no "
                "step was taken."
            )


def _loaded(saved: Mapping[str, Any], parameter: Tensor, number: int) -> dict[str, Any]:
    # PyTorch's SGD counts no steps, and has a state only after the first.
    state: dict[str, Any] = {"step": int(saved.get("step", 1))}
    for name, value in saved.items():
        if name != "step" and value is not None:
            value = as_real(value_of(value))
            if value.shape != parameter.shape:
                raise StateError(
                    f"{name} of parameter {number} has shape {value.shape}, not {parameter.shape}."
                )
            state[name] = np.full_like(parameter._array, value, value.dtype)
    return state
