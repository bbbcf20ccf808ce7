"""One step of training, which changes either everything or nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from autograd_nn import nn
from autograd_nn.core import Tensor, as_tensor
from autograd_nn.nn.normalization import BatchNorm
from autograd_nn.optim import LBFGS, Optimizer
from autograd_nn.training.callbacks import Run
from autograd_nn.training.compiling import USUAL_EPOCHS, compiled_if
from autograd_nn.training.feeding.batches import BatchSource
from autograd_nn.training.feeding.inputs import Minibatch
from autograd_nn.training.measuring.loss import BatchLoss, ProbedLoss
from autograd_nn.training.parallel import Team
from autograd_nn.training.step.accumulation import Accumulation, Forward, Report, snapshot
from autograd_nn.tree import Tree

Clip = float | Callable[[list[Tensor]], object] | None
Finish = Callable[[Tensor], None]  # from the gradients and their loss to new weights
Update = Callable[[Minibatch], tuple[BatchLoss, Tree]]


class TrainingStep:
    """Call it with one batch, or with several that count as one, to update the weights."""

    def __init__(
        self,
        run: Run,
        loss: ProbedLoss,
        sources: Sequence[BatchSource],
        team: Team,
        clip: Clip,
        keep_output: bool,
        accumulates: bool,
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
        optimizer, self._average, self._model = run.optimizer, run.average, run.model
        forward = _forward_of(run.model, loss, sources, team, self.needs_two_rows)
        finish = _finish_of(optimizer, team, clip)
        # L-BFGS goes over a batch as often as other optimizers do in so many epochs.
        repeats = optimizer.param_groups[0]["max_iter"] if isinstance(optimizer, LBFGS) else 1
        compiled = partial(
            compiled_if, compile, model=run.model, batches=sources[0], epochs=USUAL_EPOCHS * repeats
        )
        self._update: Callable[[Sequence[Minibatch], Report], bool]
        parts = run.model, optimizer, loss, team, forward, compiled, keep_output
        if isinstance(optimizer, LBFGS):
            if clip is not None:
                raise ValueError("LBFGS needs the true gradient of the loss. Leave out clip=.")
            self._update = partial(_search, run.model, optimizer, team, Accumulation(*parts))
        elif accumulates:
            self._update = partial(_accumulate, Accumulation(*parts), compiled(finish))
        else:
            update = _update_of(optimizer, loss, team, forward, finish, keep_output)
            self._update = partial(_single, compiled(update))
        if set(run.optimizer.parameters()).isdisjoint(own := list(run.model.parameters())) and own:
            raise ValueError(
                "The optimizer has none of the model's parameters, so nothing would be learnt. "
                "Build it from this model's parameters()."
            )

    def __call__(self, batches: Sequence[Minibatch], report: Report) -> bool:
        """Says whether there was anything to learn. `report` sees the losses and the outputs."""
        # The forward pass moves BatchNorm's statistics before the loss is known.
        before = [as_tensor(getattr(module, name)).detach() for module, name in self._buffers]
        try:
            has_learnt = self._update(batches, report)
        except Exception as error:
            self._restore(before)
            if isinstance(error, FloatingPointError):
                self._data.refuse_nan()
            raise
        if not has_learnt:
            self._restore(before)
        elif self._average is not None:
            self._average.update_parameters(self._model)
        return has_learnt

    def _restore(self, buffers: list[Tensor]) -> None:
        for (module, name), value in zip(self._buffers, buffers, strict=True):
            buffer = as_tensor(getattr(module, name))
            if buffer.shape == value.shape:
                buffer.data = value


def _single(update: Update, batches: Sequence[Minibatch], report: Report) -> bool:
    loss, output = update(batches[0])
    report(loss, output, batches[0])
    return not loss.is_idle


def _accumulate(
    gradient: Accumulation, finish: Finish, batches: Sequence[Minibatch], report: Report
) -> bool:
    if (loss := gradient(batches, report)) is not None:
        finish(Tensor(loss))
    return loss is not None


def _search(
    model: nn.Module,
    optimizer: LBFGS,
    team: Team,
    gradient: Accumulation,
    batches: Sequence[Minibatch],
    report: Report,
) -> bool:
    start, reports = snapshot(model), iter([report])

    def closure() -> float:
        # Each call must be of one function, so dropout repeats its draws and buffers move once.
        start.restore()
        loss = gradient(batches, next(reports, None))
        team.sum_gradients(optimizer.parameters())
        losses.append(loss)
        return loss or 0.0

    losses: list[float | None] = []
    optimizer.step(closure)
    return losses[0] is not None


# These functions reach no more than they need, as a replay has to watch all that.


def _forward_of(
    model: nn.Module,
    loss_of: ProbedLoss,
    sources: Sequence[BatchSource],
    team: Team,
    needs_two_rows: bool,
) -> Forward:
    unchecked = list(sources)

    def forward(batch: Minibatch) -> Tree:
        output = team.forward(model, batch, 2 if needs_two_rows else 1)
        while unchecked:
            unchecked.pop(0).check_labels_once(loss_of.function, output, batch)
        return output

    return forward


def _finish_of(optimizer: Optimizer, team: Team, clip: Clip) -> Finish:
    clipped = _as_function(clip)

    def finish(loss: Tensor) -> None:
        parameters = optimizer.parameters()  # A callback may have added a group.
        team.sum_gradients(parameters)
        if clipped:
            clipped(parameters)
        optimizer.step(only_if_finite=loss)

    return finish


def _update_of(
    optimizer: Optimizer,
    loss_of: ProbedLoss,
    team: Team,
    forward: Forward,
    finish: Finish,
    keep_output: bool,
) -> Update:
    def update(batch: Minibatch) -> tuple[BatchLoss, Tree]:
        optimizer.zero_grad()
        output = forward(batch)
        loss = loss_of(output, batch)
        # Even with no gradient, momentum and weight decay would move the weights.
        if not loss.is_idle:
            team.backward(loss.value)
            finish(loss.value)
        return loss, output if keep_output else None

    return update


def _as_function(clip: Clip) -> Callable[[list[Tensor]], object] | None:
    if clip is None or callable(clip):
        return clip
    if not clip > 0:
        raise ValueError(f"clip must be a norm above 0, or a function, but got {clip!r}.")
    return lambda parameters: nn.utils.clip_grad_norm_(parameters, clip)
