"""One step of training, which changes either everything or nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from autograd_nn import nn
from autograd_nn.core import Tensor, as_tensor
from autograd_nn.nn.normalization import BatchNorm
from autograd_nn.training.callbacks import Run
from autograd_nn.training.compiling import USUAL_EPOCHS, compiled_if
from autograd_nn.training.feeding.batches import BatchSource
from autograd_nn.training.feeding.inputs import Minibatch
from autograd_nn.training.measuring.loss import BatchLoss, ProbedLoss
from autograd_nn.training.parallel import Team
from autograd_nn.tree import Tree

Clip = float | Callable[[list[Tensor]], object] | None


class TrainingStep:
    """Call it with a batch to update the weights. It gives the loss and, if asked, the output."""

    def __init__(
        self,
        run: Run,
        loss: ProbedLoss,
        sources: Sequence[BatchSource],
        team: Team,
        clip: Clip,
        keep_output: bool,
        compile: bool | None,
    ) -> None:
        """`sources` has the training data, and then any other whose labels are to be checked."""
        self._data = sources[0]
        modules = list(run.model.modules())
        self.needs_two_rows = any(isinstance(module, BatchNorm) for module in modules)
        # By name, as a layer may assign a new tensor to its buffer.
        self._buffers = [
            (m, name) for m in modules for name, _ in m.named_buffers() if "." not in name
        ]
        update = _update_of(run, loss, sources, team, clip, keep_output, self.needs_two_rows)
        self._update = compiled_if(compile, update, run.model, sources[0], USUAL_EPOCHS)
        if set(run.optimizer.parameters()).isdisjoint(own := list(run.model.parameters())) and own:
            raise ValueError(
                "The optimizer has none of the model's parameters, so nothing would be learnt. "
                "Build it from this model's parameters()."
            )

    def __call__(self, batch: Minibatch) -> tuple[BatchLoss, Tree]:
        # The forward pass moves BatchNorm's statistics before the loss is known.
        before = [as_tensor(getattr(module, name)).detach() for module, name in self._buffers]
        try:
            loss, output = self._update(batch)
        except Exception as error:
            self._restore(before)
            if isinstance(error, FloatingPointError):
                self._data.refuse_nan()
            raise
        if loss.is_idle:
            self._restore(before)
        return loss, output

    def _restore(self, buffers: list[Tensor]) -> None:
        for (module, name), value in zip(self._buffers, buffers, strict=True):
            buffer = as_tensor(getattr(module, name))
            if buffer.shape == value.shape:
                buffer.data = value


def _update_of(
    run: Run,
    loss_of: ProbedLoss,
    sources: Sequence[BatchSource],
    team: Team,
    clip: Clip,
    keep_output: bool,
    needs_two_rows: bool,
) -> Callable[[Minibatch], tuple[BatchLoss, Tree]]:
    """The step itself. It reaches no more than it needs, as a replay has to watch all that."""
    model, optimizer, clipped = run.model, run.optimizer, _as_function(clip)
    unchecked = list(sources)

    def update(batch: Minibatch) -> tuple[BatchLoss, Tree]:
        optimizer.zero_grad()
        output = team.forward(model, batch, 2 if needs_two_rows else 1)
        while unchecked:
            unchecked.pop(0).check_labels_once(loss_of.function, output, batch)
        loss = loss_of(output, batch)
        # Even with no gradient, momentum and weight decay would move the weights.
        if not loss.is_idle:
            parameters = optimizer.parameters()  # A callback may have added a group.
            team.backward(loss.value, parameters)
            if clipped:
                clipped(parameters)
            optimizer.step(only_if_finite=loss.value)
        return loss, output if keep_output else None

    return update


def _as_function(clip: Clip) -> Callable[[list[Tensor]], object] | None:
    if clip is None or callable(clip):
        return clip
    if not clip > 0:
        raise ValueError(f"clip must be a norm above 0, or a function, but got {clip!r}.")
    return lambda parameters: nn.utils.clip_grad_norm_(parameters, clip)
