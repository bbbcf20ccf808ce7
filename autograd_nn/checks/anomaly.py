"""`detect_anomaly`: where the inf or NaN that reached a result began.

Many never reach one, such as the NaN that `where` drops or the -inf that masks a softmax. So the
bad elements are followed through the graph, and nothing is raised until some arrive.
"""

from __future__ import annotations

import itertools
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autograd_nn.checks.advice import advice_for
from autograd_nn.checks.problem import OP_COST
from autograd_nn.core import Form, GraphError, Op, Tensor, value_of
from autograd_nn.core.arrays import ShapeDtype
from autograd_nn.core.mode import Interceptor, intercept
from autograd_nn.core.node import Node
from autograd_nn.core.primitives import SparseGradient, scatter_add
from autograd_nn.core.totals import unbroadcast
from autograd_nn.tracing import Source, calling_line

# Older lines and bad values are forgotten, so that a long run does not fill memory.
MOST_SOURCES = 1_000_000
MOST_ELEMENTS = 50_000_000


class AnomalyError(FloatingPointError, RuntimeError):
    """An inf or NaN reached a result. It began in `op`, called at `source`, during `phase`."""

    def __init__(
        self, what: str, op: str, source: Source | None, phase: str, advice: str | None
    ) -> None:
        super().__init__(what, op, source, phase, advice)
        self.op, self.source, self.phase, self.advice = op, source, phase, advice

    def __str__(self) -> str:
        place = "recorded before detect_anomaly() began"
        if self.source:
            place = f"at {self.source}\n        {self.source.code}".rstrip()
        return f"{self.args[0]}\n    {place}" + (f"\n    {self.advice}" if self.advice else "")


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raise `AnomalyError`, naming where it began, if an inf or NaN reaches a result.

    Results are the tensor that a backward pass starts from, the gradients that it ends with, and,
    when the block ends, the tensors that are still held and that no op has used.

    >>> import autograd_nn as ag
    >>> x = ag.Tensor([0.0, 0.0], requires_grad=True)
    >>> try:
    ...     with ag.detect_anomaly():
    ...         np.sqrt(np.sum(x * x)).backward()
    ... except FloatingPointError as error:
    ...     error.op, error.phase
    ('sqrt', 'backward')
    """
    detector = _Detector()
    with intercept(detector):
        yield
    detector.check_unused()


@dataclass(eq=False)
class _Step:
    """A call whose output or inputs hold inf or NaN."""

    node: Node  # a stand-in that keeps every value, whether or not the call was recorded
    recorded: Node | None
    source: Source
    makers: list[_Step | None]  # of the inputs
    result: weakref.ref[Tensor]
    used: bool = False


@dataclass(eq=False)
class _Origin:
    """A rule that gave inf or NaN from a finite gradient."""

    node: Node
    argument: int
    value: float
    number: int = field(default_factory=itertools.count().__next__)


def _bad(value: Any) -> Any:
    return ~np.isfinite(value)


def _is_finite(value: Any) -> bool:
    return bool(np.isfinite(value).all())


def _dense(share: Any, shape: tuple[int, ...]) -> Any:
    if type(share) is SparseGradient:
        return scatter_add(np.asarray(value_of(share.values)), indices=[share.at], shape=shape)
    return value_of(share)


def _reach(node: Node, mask: Any, argument: int, shape: tuple[int, ...]) -> Any:
    """The elements of an input that the masked elements of the output depend on."""
    assert node.op is not None
    if node.op.form is Form.POINTWISE and not node.op.drops:
        return unbroadcast(np.asarray(mask, float), ShapeDtype(shape, np.dtype(float))) != 0
    if (node.op.routes or node.op.drops) and node.op.rules:
        parents = [node if i == argument else None for i in range(len(node.inputs))]
        try:
            share = _dense(node.shares(np.asarray(mask, float), parents)[argument], shape)
        except GraphError:  # This input has no rule.
            return np.full(shape, mask.any())
        return unbroadcast(np.abs(share), ShapeDtype(shape, np.dtype(float))) != 0
    return np.full(shape, mask.any())


class _Detector(Interceptor):
    def __init__(self) -> None:
        self._sources: dict[int, Source] = {}  # by the node's number
        self._steps: dict[int, _Step] = {}  # by the id of the output, which the step keeps alive
        self._recorded: dict[Node, _Step] = {}
        self._awaited: dict[Node, dict[_Origin, Any]] = {}  # bad elements of gradients on the way
        self._history: deque[_Step] = deque()
        self._elements = 0
        self._raised = False

    def forward(
        self, proceed: Callable[..., Tensor], op: Op, inputs: tuple[Any, ...], settings: dict
    ) -> Tensor:
        with np.errstate(all="ignore"):
            result = proceed(op, *inputs, **settings)
        out, source = value_of(result), calling_line()
        if result.node is not None:
            self._sources[result.node.number] = source
            if len(self._sources) > MOST_SOURCES:
                self._sources = dict(list(self._sources.items())[MOST_SOURCES // 2 :])
        if out.dtype.kind != "f":
            return result
        values = [value_of(x) if isinstance(x, Tensor) else np.array(x) for x in inputs]
        makers = [self._steps.get(id(x)) for x in values]
        for maker in filter(None, makers):
            maker.used = True
        if any(makers) or not _is_finite(out):
            node = Node(out.shape, out.dtype, op, (), values, out, settings)
            self._remember(_Step(node, result.node, source, makers, weakref.ref(result)))
        return result

    def _remember(self, step: _Step) -> None:
        if not _is_finite(step.node.out):
            self._steps[id(step.node.out)] = step
        if step.recorded is not None:
            self._recorded[step.recorded] = step
        self._history.append(step)
        self._elements += step.node.size + OP_COST
        while self._elements > MOST_ELEMENTS and len(self._history) > 1:
            old = self._history.popleft()
            self._elements -= old.node.size + OP_COST
            self._steps.pop(id(old.node.out), None)
            if old.recorded is not None:
                del self._recorded[old.recorded]

    def check_unused(self) -> None:
        for step in self._steps.values():
            if not (self._raised or step.used or step.result() is None):
                raise self._forward_error(step, _bad(step.node.out))

    def backward(self, node: Node, g: Any, shares: Sequence[Any]) -> None:
        g = value_of(g)
        arrived = self._awaited.pop(node, None)
        step = self._recorded.get(node)
        if arrived is None and step and (mask := _bad(step.node.out) & (g != 0)).any():
            raise self._forward_error(step, mask)  # The pass starts here.
        arrived = {
            o: mask & _bad(g) for o, mask in (arrived or {}).items() if (mask & _bad(g)).any()
        }
        if arrived and all(share is None for share in shares):
            raise self._backward_error(min(arrived, key=lambda origin: origin.number))

        for i, (parent, share) in enumerate(zip(node.parents, shares, strict=False)):
            if parent is None or share is None:
                continue
            onward = self._awaited.setdefault(parent, {})
            if _is_finite(value_of(share.values if type(share) is SparseGradient else share)):
                continue
            share = _dense(share, parent.shape)
            fresh = _bad(share)
            for origin, mask in arrived.items():
                carried = _reach(node, mask, i, parent.shape) & _bad(share)
                onward[origin] = onward.get(origin, False) | carried
                fresh = fresh & ~carried
            if fresh.any():
                onward[_Origin(node, i, np.asarray(share)[fresh].flat[0])] = fresh

    def _backward_error(self, origin: _Origin) -> AnomalyError:
        node = origin.node
        assert node.op is not None
        if step := self._recorded.get(node):
            # The rule read an inf or NaN that the forward pass had left.
            for culprit in (step, *filter(None, step.makers)):
                if not _is_finite(culprit.node.out):
                    return self._forward_error(culprit, _bad(culprit.node.out), [node.op.name])
        self._raised = True
        self._awaited.clear()
        what = (
            f"{node.op.name} gave {origin.value} as the gradient of its input {origin.argument} "
            "in the backward pass, and that reached the result."
        )
        source = self._sources.get(node.number)
        return AnomalyError(what, node.op.name, source, "backward", advice_for(node.op, node, []))

    def _forward_error(self, last: _Step, mask: Any, later: Sequence[str] = ()) -> AnomalyError:
        """Follow the masked elements back to the oldest call that they came from."""
        self._raised = True
        self._awaited.clear()
        masks, after = {last: mask}, {last: list(later)}
        while masks:
            step = max(masks, key=lambda step: step.node.number)
            node, mask, given = step.node, masks.pop(step), None
            assert node.op is not None
            for i, (x, maker) in enumerate(zip(node.inputs, step.makers, strict=True)):
                if (
                    not _is_finite(x)
                    and (carried := _reach(node, mask, i, x.shape) & _bad(x)).any()
                ):
                    if maker is None:
                        given = i, np.asarray(x)[carried].flat[0]
                    else:
                        masks[maker] = masks.get(maker, False) | carried
                        after[maker] = [node.op.name, *after[step][:2]]
        assert node.op is not None
        if given:
            what = f"Input {given[0]} of {node.op.name} already held {given[1]}, which"
            advice: str | None = "Look at the data or the parameter that it was given."
        else:
            value = np.asarray(node.out)[mask].flat[0]
            what = f"{node.op.name} gave {value} in the forward pass, and that"
            advice = advice_for(node.op, step.recorded, after[step])
        what += " reached the result."
        return AnomalyError(what, node.op.name, step.source, "forward", advice)
