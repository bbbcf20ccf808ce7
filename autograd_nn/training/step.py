"""One step of training, which changes either everything or nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograd_nn import nn
from autograd_nn.core import Tensor, as_tensor
from autograd_nn.nn.normalization import BatchNorm
from autograd_nn.training.batches import Batch, Batches
from autograd_nn.training.inputs import caller
from autograd_nn.training.objective import Objective, Outcome
from autograd_nn.training.run import Run
from autograd_nn.training.running import USUAL_EPOCHS, compiled_if
from autograd_nn.training.team import Team

Clip = float | Callable[[list[Tensor]], Any] | None


class Step:
    """Call it with a batch to update the weights. It gives the loss and, if asked, the output."""

    def __init__(
        self,
        run: Run,
        objective: Objective,
        batches: Batches,
        held_out: Batches | None,
        team: Team,
        clip: Clip,
        keep_output: bool,
        compile: bool | None,
    ) -> None:
        modules = list(run.model.modules())
        self.needs_two_rows = any(isinstance(module, BatchNorm) for module in modules)
        self._buffers = [(module, name) for module in modules for name, _ in module._own_buffers()]
        self._optimizer, self._batches, self._team = run.optimizer, batches, team
        self.objective = objective
        self._forward = team.forward(caller(run.model), 2 if self.needs_two_rows else 1)
        self._clip = _as_function(clip)
        self._keep_output = keep_output
        self._unchecked = [batches] if held_out is None else [batches, held_out]
        self._update = compiled_if(compile, self._plain_update, run.model, batches, USUAL_EPOCHS)
        if set(run.optimizer.parameters()).isdisjoint(own := list(run.model.parameters())) and own:
            raise ValueError(
                "The optimizer has none of the model's parameters, so nothing would be learnt. "
                "Build it from this model's parameters()."
            )

    def __call__(self, batch: Batch) -> tuple[Outcome, Any]:
        # The forward pass moves BatchNorm's statistics before the loss is known.
        before = [as_tensor(getattr(module, name)).detach() for module, name in self._buffers]
        try:
            outcome, output = self._update(batch)
        except Exception as error:
            self._restore(before)
            if isinstance(error, FloatingPointError):
                self._batches.refuse_nan()
            raise
        if outcome.is_idle:
            self._restore(before)
        return outcome, output

    def _restore(self, buffers: list[Tensor]) -> None:
        for (module, name), value in zip(self._buffers, buffers, strict=True):
            buffer = as_tensor(getattr(module, name))
            if buffer.shape == value.shape:
                buffer.data = value

    def _plain_update(self, batch: Batch) -> tuple[Outcome, Any]:
        self._optimizer.zero_grad()
        output = self._forward(batch[0])
        while self._unchecked:
            self._unchecked.pop(0).refuse_bad_labels(self.objective.loss, output, batch)
        outcome = self.objective(output, batch)
        # Even with no gradient, momentum and weight decay would move the weights.
        if not outcome.is_idle:
            parameters = self._optimizer.parameters()  # A callback may have added a group.
            self._team.backward(outcome.loss, parameters)
            if self._clip:
                self._clip(parameters)
            self._optimizer.step(only_if_finite=outcome.loss)
        return outcome, output if self._keep_output else None


def _as_function(clip: Clip) -> Callable[[list[Tensor]], Any] | None:
    if clip is None or callable(clip):
        return clip
    if not clip > 0:
        raise ValueError(f"clip must be a norm above 0, or a function, but got {clip!r}.")
    return lambda parameters: nn.utils.clip_grad_norm_(parameters, clip)
