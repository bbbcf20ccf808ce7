"""What all optimizers share: parameter groups, state, and applying an update."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from autograd_nn.core import StateError, Tensor, enable_grad, value_of
from autograd_nn.core.arrays import as_real
from autograd_nn.core.mode import MODE
from autograd_nn.core.ownership import is_linked, replace_array, writable_array
from autograd_nn.kernels.sizes import FLOATS
from autograd_nn.kernels.updates import Operands, Update, prepare_update
from autograd_nn.ops.arguments import as_saved
from autograd_nn.switch import all_or_nothing

if TYPE_CHECKING:
    from autograd_nn.compiler.deferring import Deferring


class Cohort(NamedTuple):
    """The parameters of one step that share a formula, its numbers and a dtype."""

    update: Update
    numbers: Sequence[float]
    # The arrays, gradients and state arrays of those that can be updated in place.
    arrays: list[Any]
    grads: list[Any]
    kept: list[Any]
    parameters: list[Tensor]
    others: list[Tensor]
    states: list[dict[str, Any]]  # of both kinds
    step: int  # their count after this step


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
        given = _in_order(params)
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
        params = [params] if isinstance(params, Tensor) else _in_order(params)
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
        """Refuse settings that make no sense, or that would be ignored."""
        if group.get("maximize") and "maximize" not in self.defaults:
            raise ValueError("maximize=True is not supported. Negate the loss, and leave it out.")
        for name in self.defaults:
            if not np.all(np.asarray(group[name]) >= 0):
                raise ValueError(f"{name} must be 0 or more, but got {group[name]!r}.")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, or with `set_to_none=False` make them zeros."""
        for group in self.param_groups:
            for parameter in group["params"]:
                node = parameter.node
                if node is not None and node.grad is not None:
                    node.grad = None if set_to_none else np.zeros_like(node.grad)

    def step(self, closure: Callable[[], Any] | None = None, *, only_if_finite: Any = None) -> Any:
        """Update each parameter that has a gradient. Returns what `closure`, run first, gives.

        With `only_if_finite=loss`, an inf or NaN in that loss or in a gradient raises
        FloatingPointError, and no parameter or state changes. After Ctrl-C the step has been
        taken wholly or not at all.
        """
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        backend = cast("Deferring | None", MODE.get().backend)
        cohorts = self._cohorts(backend.lent_arrays() if backend else ())

        def count() -> None:
            for cohort in cohorts:
                for state in cohort.states:
                    state["step"] = cohort.step

        guard = [] if only_if_finite is None else [value_of(only_if_finite)]
        if not (backend and backend.update(_in_place(cohorts), guard, count)):
            if backend:
                # What was pending has run, and a result may be a view of a parameter's array.
                cohorts.clear()
                cohorts += self._cohorts(())
            if only_if_finite is not None:
                _require_finite(only_if_finite, cohorts)
            all_or_nothing([*self._writes(cohorts), count])
        return loss

    def _cohorts(self, lent: Container[int]) -> list[Cohort]:
        """`lent` has the ids of arrays that a compiled step holds, and will be done with."""
        cohorts: list[Cohort] = []
        for group in self.param_groups:
            alike: dict[tuple[int, np.dtype], Cohort] = {}
            step = dtype = None
            for parameter in group["params"]:
                node = parameter.node
                if node is None or node.grad is None:
                    continue
                state = self.state.get(parameter) or self.state.setdefault(parameter, {"step": 0})
                if state["step"] != step or node.dtype is not dtype:
                    step, dtype = kind = state["step"], node.dtype
                    if kind not in alike:
                        alike[kind] = Cohort(
                            *self.update_for(group, step + 1), [], [], [], [], [], [], step + 1
                        )
                    update, _, arrays, grads, kept, parameters, others, states, _ = alike[kind]
                    suits_loop = dtype in FLOATS
                states.append(state)
                if not (suits_loop and node.shape) or is_linked(parameter):
                    others.append(parameter)
                    continue
                parameters.append(parameter)
                arrays.append(writable_array(parameter, id(value_of(parameter)) in lent))
                grads.append(value_of(node.grad))
                for name in update.state:
                    kept.append(state[name] if name in state else _start(state, name, parameter))
            cohorts += alike.values()
        return cohorts

    def _writes(self, cohorts: list[Cohort]) -> Iterator[Callable[[], object]]:
        for update, numbers, arrays, grads, kept, _, others, _, _ in cohorts:
            if arrays:
                yield prepare_update(update, numbers, arrays, list(map(as_real, grads)), kept)
            for parameter in others:
                yield self._prepare_with_numpy(update, list(map(float, numbers)), parameter)

    def _prepare_with_numpy(
        self, update: Update, numbers: Sequence[float], p: Tensor
    ) -> Callable[[], None]:
        old, grad, state = value_of(p), value_of(p.node.grad), self.state[p]  # type: ignore[union-attr]
        values = [old, grad] if old.itemsize > 2 else [old.astype("f4"), grad.astype("f4")]
        for name in update.state:
            values.append(state[name] if name in state else _start(state, name, p))
        new, *kept = update.run(*values, *numbers)

        def write() -> None:
            for name, array in zip(update.state, kept, strict=True):
                # A state that is the gradient itself must not be written to later.
                state[name] = np.array(array) if array is grad or not array.shape else array
            if not is_linked(p) and new.dtype is old.dtype:
                replace_array(p, new)
            else:
                p.data = new

        return write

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
                if state["step"]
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
        # PyTorch's Adagrad has a state before its first step, which here adds the starting sum.
        state = {parameter: own for parameter, own in state.items() if own["step"]}
        writes = [partial(setattr, self, "state", state)]
        for group, saved in zip(self.param_groups, saved_groups, strict=True):
            settings = group | copy.deepcopy(dict(saved)) | {"params": group["params"]}
            if hasattr(settings.get("lr"), "item"):  # PyTorch allows a tensor.
                settings["lr"] = settings["lr"].item()
            if "initial_lr" in saved and "scheduled_lr" not in saved:
                settings["scheduled_lr"] = settings["lr"]
            try:
                self.check(settings)
            except ValueError as error:
                raise StateError(f"The state's settings cannot be used: {error}") from None
            writes.append(partial(group.update, settings))
        all_or_nothing(writes)

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def __repr__(self) -> str:
        settings = [f"{name}={self.param_groups[0][name]!r}" for name in self.defaults]
        return f"{type(self).__name__}({', '.join(settings)})"


def _in_place(cohorts: list[Cohort]) -> list[Operands]:
    """The updates as a plan takes them, or none if any must be made by NumPy."""
    return [] if any(cohort.others for cohort in cohorts) else [cohort[:5] for cohort in cohorts]


def _in_order(params: Iterable[Any]) -> list[Any]:
    if isinstance(params, set | frozenset):
        raise TypeError(
            "An optimizer got a set, whose order changes from run to run, so that a saved state "
            "would go to the wrong parameters. Give a list, such as "
            "[p for p in model.parameters() if p in chosen]."
        )
    return list(params)


def _start(state: dict[str, Any], name: str, parameter: Tensor) -> np.ndarray:
    # Squared gradients and eps underflow in float16.
    state[name] = np.zeros_like(parameter.numpy(), np.promote_types(parameter.dtype, np.float32))
    return state[name]


def _require_finite(loss: Any, cohorts: list[Cohort]) -> None:
    if not np.isfinite(value_of(loss)).all():
        raise FloatingPointError(f"The loss is {value_of(loss)}, so no step was taken.")
    for parameter in (p for cohort in cohorts for p in (*cohort.parameters, *cohort.others)):
        grad = value_of(parameter.grad)
        # The extremes take no temporary array, and NaN shows in both.
        if grad.size and not (math.isfinite(grad.min()) and math.isfinite(grad.max())):
            raise FloatingPointError(
                f"The gradient of a parameter of shape {parameter.shape} is not finite, so no "
                "step was taken."
            )


def _loaded(saved: Mapping[str, Any], parameter: Tensor, number: int) -> dict[str, Any]:
    # PyTorch's SGD counts no steps, and has a state only after the first.
    has_begun = any(value is not None for value in saved.values())
    state: dict[str, Any] = {"step": int(saved.get("step", has_begun))}
    for name, value in saved.items():
        if name != "step" and value is not None:
            value = as_saved(value_of(value))
            if value.shape != parameter.shape:
                raise StateError(
                    f"{name} of parameter {number} has shape {value.shape}, not {parameter.shape}."
                )
            _start(state, name, parameter)[...] = value
    return state
