"""The gradient that several batches would give as one, with only one's graph in memory.

One of the library's losses is a sum, or a mean over a count that is known, so the batches'
gradients are added with those weights. A function of the user's may divide by anything, or couple
the rows. So the model first runs on all the batches without a graph, and the loss is taken of their
outputs together. Its gradient by those outputs then goes back through a second run on each batch.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from autograd_nn.core import Tensor, as_tensor, constant, no_grad, value_of, wrap
from autograd_nn.core.node import ancestors, next_number
from autograd_nn.nn import Module
from autograd_nn.optim import Optimizer
from autograd_nn.tracing import State
from autograd_nn.training.feeding.inputs import Minibatch
from autograd_nn.training.measuring.loss import BatchLoss, ProbedLoss
from autograd_nn.training.parallel import Team
from autograd_nn.tree import Tree, leaves, map_leaves, rebuild

Forward = Callable[[Minibatch], Tree]
Report = Callable[[BatchLoss, Tree, Minibatch], None]  # sees a loss, with its output and batch


class _Joint(NamedTuple):
    """How the batches' values of one output or target make that of a large batch."""

    axis: int | None  # that has the rows. Without one it is a mean over them, or a sum.
    is_sum: bool = False

    @classmethod
    def usual(cls, x: object) -> _Joint:
        return cls(0 if getattr(x, "ndim", 0) else None)

    def fits(self, parts: Sequence[Any]) -> bool:
        if not all(isinstance(x, Tensor) for x in parts):
            return False
        rests = {tuple(n for axis, n in enumerate(x.shape) if axis != self.axis) for x in parts}
        return len(rests) == len({x.ndim for x in parts}) == 1

    def join(self, parts: Sequence[Any], rows: Sequence[int]) -> Any:
        if self.axis is not None:
            return np.concatenate(parts, self.axis)
        if self.is_sum:
            return sum(parts)
        if not parts[0].requires_grad and all((part == parts[0]).all() for part in parts):
            return parts[0]
        return sum(part * (count / sum(rows)) for part, count in zip(parts, rows, strict=True))


class Accumulation:
    """Call it with batches to set the `.grad`s. It gives the loss, or None if nothing counts."""

    def __init__(
        self,
        model: Module,
        optimizer: Optimizer,
        loss_of: ProbedLoss,
        team: Team,
        forward: Forward,
        compiled: Callable[[Callable[..., Any]], Callable[..., Any]],
        keep_output: bool,
    ) -> None:
        self._model, self._optimizer, self._loss_of, self._team = model, optimizer, loss_of, team
        function = getattr(loss_of.function, "func", loss_of.function)
        is_ours = getattr(function, "__module__", "").startswith("autograd_nn.nn.")
        self._joins: bool | None = False if is_ours else None
        self._is_sum = False
        self._joints: list[_Joint] = []  # one for each of the model's outputs

        def add_weighted(batch: Minibatch, unit: float | None) -> tuple[BatchLoss, Tree]:
            output = forward(batch)
            loss = loss_of(output, batch)
            if not loss.is_idle:
                is_whole = unit is None or loss_of.is_sum
                team.backward(loss.value if is_whole else loss.value * (_count_of(loss) * unit))
            return loss, output if keep_output else None

        def add_seeded(batch: Minibatch, seeds: list[Tensor | None]) -> None:
            pairs = zip(leaves(forward(batch)), seeds, strict=True)
            terms = [(x * seed).sum() for x, seed in pairs if seed is not None and x.requires_grad]
            if terms:
                team.backward(sum(terms[1:], terms[0]))

        self._plain_forward, self._forward = forward, compiled(forward)
        self._add_weighted, self._add_seeded = compiled(add_weighted), compiled(add_seeded)

    def __call__(self, batches: Sequence[Minibatch], report: Report | None) -> float | None:
        self._optimizer.zero_grad()
        report = report or (lambda *_: None)
        try:
            if batches[1:] and self._should_join(batches):
                start = snapshot(self._model)
                outputs = self._outputs(batches)
                if _can_join(list(map(leaves, outputs)), self._joints):
                    return self._joined(batches, outputs, start, report)
                start.restore()
            return self._weighted(batches, report)
        finally:
            self._loss_of.forget()

    def _weighted(self, batches: Sequence[Minibatch], report: Report) -> float | None:
        # The counts come with the losses. Until their sum is known, the rows stand in for it.
        rows = sum(batch.rows for batch in batches)
        total, count, is_idle = 0.0, 0.0, True
        is_mean = bool(batches[1:]) and not self._is_sum
        for number, batch in enumerate(batches):
            self._team.begin_part(number)
            loss, output = self._add_weighted(batch, 1 / rows if is_mean else None)
            report(loss, output, batch)
            is_mean &= not self._loss_of.is_sum  # The first call may show that.
            weight = float(_count_of(loss)) if is_mean else 1
            total += weight * self._team.mean(loss.value.item())
            count, is_idle = count + weight, is_idle and loss.is_idle
        if is_mean and count:
            self._scale_gradients(rows / count)
            total /= count
        return None if is_idle else total

    def _outputs(self, batches: Sequence[Minibatch]) -> list[Tree]:
        outputs = []
        for number, batch in enumerate(batches):
            self._team.begin_part(number)
            with no_grad():
                outputs.append(self._forward(batch))
        return outputs

    def _joined(
        self, batches: Sequence[Minibatch], outputs: list[Tree], start: State, report: Report
    ) -> float | None:
        parts = [[_variable(x) for x in leaves(output)] for output in outputs]
        rows = [batch.rows for batch in batches]
        pairs = zip(self._joints, zip(*parts, strict=True), strict=True)
        output = rebuild(outputs[0], [joint.join(column, rows) for joint, column in pairs])
        columns = zip(*[batch.targets for batch in batches], strict=True)
        whole = Minibatch((), tuple(_Joint.usual(x[0]).join(x, rows) for x in columns), sum(rows))
        loss = self._loss_of(output, whole)
        report(loss, output, whole)
        if loss.is_idle:
            return None
        loss.value.backward()
        self._scale_gradients(self._team.share)  # Every rank has the whole of a penalty's.
        end = State()
        start.restore()
        for number, (batch, own) in enumerate(zip(batches, parts, strict=True)):
            self._team.begin_part(number)
            self._add_seeded(batch, [x.grad for x in own])
        end.restore()
        return self._team.mean(loss.value.item())

    def _should_join(self, batches: Sequence[Minibatch]) -> bool:
        if self._joins is None:
            self._team.begin_part(0)
            self._try_out(batches[0])
        joints = list(map(_Joint.usual, batches[0].targets))
        return bool(self._joins) and _can_join([batch.targets for batch in batches], joints)

    def _try_out(self, batch: Minibatch) -> None:
        """Find out what kind of loss it is. This leaves no trace in the run."""
        start = snapshot(self._model)
        if hasattr(self._loss_of.function, "__dict__"):
            start.keep_attributes(self._loss_of.function)
        with start.undone():
            output = map_leaves(constant, self._plain_forward(batch))
            first_number = next_number()
            loss = self._loss_of(output, batch)
        # A loss that reads what the model has left behind, such as `model.kl`, needs the graph.
        nodes = ancestors([loss.value.node]) if loss.value.node else []
        reads_more = any(node.op and node.number < first_number for node in nodes)
        self._joins = not (reads_more or _is_one_term(loss))
        self._joints = list(map(_Joint.usual, leaves(output)))
        if not _is_one_term(loss):
            # What grows with the batch has its rows, or is a sum. The model may refuse the size.
            with start.undone(), no_grad(), suppress(Exception):
                inputs, targets = map_leaves(_twice, batch[:2])
                doubled = Minibatch(inputs, targets, 2 * batch.rows)
                again = self._plain_forward(doubled)
                self._is_sum = self._joint(loss.value, self._loss_of(again, doubled).value).is_sum
                self._joints = list(map(self._joint, leaves(output), leaves(again)))

    def _joint(self, once: Tensor, twice: Tensor) -> _Joint:
        if once.shape != twice.shape:
            return _Joint(int(np.argmax(np.not_equal(once.shape, twice.shape))))
        before, after = (self._team.mean(abs(constant(x)).sum().item()) for x in (once, twice))
        return _Joint(None, after > 1.5 * before)

    @no_grad()
    def _scale_gradients(self, factor: float) -> None:
        if not math.isclose(factor, 1, rel_tol=1e-15):
            for parameter in self._optimizer.parameters():
                if parameter.grad is not None:
                    parameter.grad *= factor


def snapshot(model: Module) -> State:
    """What a forward pass may change: the random streams, buffers and attributes."""
    state = State()
    for module in model.modules():
        state.keep_attributes(module)
    for buffer in model.buffers():
        state.keep(buffer)
    return state


def _is_one_term(loss: BatchLoss) -> bool:
    return len(loss.terms) == 1 and loss.terms[0].value is loss.value


def _count_of(loss: BatchLoss) -> Any:
    """What it is a mean over."""
    return loss.terms[0].divisor if _is_one_term(loss) else loss.divisor


def _can_join(parts: Sequence[Sequence[object]], joints: Sequence[_Joint]) -> bool:
    """`parts` has each batch's outputs, or its targets."""
    columns = zip(*parts, strict=True)
    return {len(own) for own in parts} == {len(joints)} and all(map(_Joint.fits, joints, columns))


def _variable(x: Tensor) -> Tensor:
    return wrap(value_of(x)).requires_grad_(x.dtype.kind in "fc")


def _twice(x: Tensor) -> Tensor:
    return as_tensor(np.concatenate([x, x])) if x.ndim else x
