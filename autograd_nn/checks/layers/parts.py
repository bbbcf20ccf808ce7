"""The layers that a network calls, found by watching it run."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np

from autograd_nn.checks.differences.diagnosis import listed
from autograd_nn.checks.layers.contents import Contents
from autograd_nn.checks.layers.trial import BackwardError, Trial, fresh
from autograd_nn.checks.layers.variables import follow
from autograd_nn.checks.mistakes.code import code_of, lines_run
from autograd_nn.checks.mistakes.signatures import STALE
from autograd_nn.checks.report import Culprit, Mistake, Report

_MOST_PARTS = 64


@dataclass(eq=False)
class Part:
    """One call of an inner layer."""

    layer: Any  # as `check_layer` takes it
    arguments: list[Any]
    originals: list[Any]  # the very arrays that it was given, which may be the network's parameters
    went_back: bool = False  # whether its backward pass ran
    is_overwritten: bool = False  # It was called again before that.

    @property
    def backward(self) -> Callable[..., Any]:
        return self.layer[1] if isinstance(self.layer, tuple) else self.layer.backward


class Network:
    """The outermost layers that a trial's forward pass calls, in order. A plain layer has none."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.parts = trial, list[Part]()
        self._frame: FrameType | None = None  # of the latest pass of a part
        seed = np.ones(trial.output(trial.points).size)
        with lines_run(self._note), suppress(BackwardError):
            trial.gradients(seed)
        self._paths = Contents(trial.form.owner).paths
        parameters = [x for x in trial.variables if not x.is_input]
        self._names = {id(follow(trial.form.owner, x.keys)): x.name for x in parameters}

    def _note(self, frame: FrameType) -> None:
        if self._frame and _is_inside(frame, self._frame):
            return
        code, form = frame.f_code, self.trial.form
        values = [frame.f_locals.get(name) for name in code.co_varnames[: code.co_argcount]]
        if code is code_of(form.forward) and not (values and _is_other(values[0], form.owner)):
            self.parts.clear()  # `gradient` makes a forward pass of its own.
        elif found := _layer_of(frame, values, form.owner):
            for earlier in self.parts:
                earlier.is_overwritten |= earlier.layer is found[0] and not earlier.went_back
            self.parts.append(Part(found[0], fresh(found[1]), found[1]))
            self._frame = frame
        elif waiting := [
            x for x in self.parts if not x.went_back and _is_backward(x, frame, values)
        ]:
            waiting[-1].went_back, self._frame = True, frame

    def going_backward(self) -> list[Part]:
        """Those whose backward pass is used, and a bounded number of a loop's many."""
        return [part for part in self.parts if part.went_back][::-1][:_MOST_PARTS]

    def name_of(self, part: Part) -> str:
        """Its key or attribute in the network, or else its own name."""
        if isinstance(part.layer, tuple):
            twins = [x for x in self.parts if x.layer == part.layer]
            return (
                part.backward.__name__
                + f" (call {twins.index(part) + 1} of the forward pass)" * bool(twins[1:])
            )
        path = self._paths.get(id(part.layer), type(part.layer).__name__)
        return re.sub(r"^\w+\['([^']*)'\]$", r"\1", path)

    def can_spoil(self, part: Part, culprit: Culprit, wrong: set[str]) -> bool:
        """Whether its fault shows in the whole. Some courses split a factor between two layers."""
        given = None if culprit.argument is None else part.originals[culprit.argument]
        if given is None or id(given) in self._names:
            own = self._parameters_of(part)
            return not own or bool(own & wrong)
        earlier = filter(None, map(self._parameters_of, self.parts[: self.parts.index(part)][::-1]))
        return bool(next(earlier, wrong - {*self._names.values()} or self._unowned()) & wrong)

    def is_unseen(self, part: Part, culprit: Culprit) -> bool:
        """Whether the faulty gradient is that of an input with no parameter before it."""
        if culprit.argument is None or id(part.originals[culprit.argument]) in self._names:
            return False
        earlier = self.parts[: self.parts.index(part)]
        return not (self._unowned() or any(map(self._parameters_of, earlier)))

    def _unowned(self) -> set[str]:
        return {*self._names.values()}.difference(*map(self._parameters_of, self.parts))

    def _parameters_of(self, part: Part) -> set[str]:
        held = [*Contents(part.layer).paths, *map(id, part.originals)]
        return {self._names[x] for x in held if x in self._names}

    def explain_joints(self, report: Report) -> None:
        """Say what may be wrong between layers that are not at fault themselves."""
        reused = [self.name_of(part) for part in self.parts if part.is_overwritten]
        skipped = [self.name_of(part) for part in self.parts if not part.went_back]
        report.reason += " None of its layers accounts for that alone, so look at what joins them."
        found = None
        if reused:
            advice = f"{listed(reused)} is called twice, and may keep only the second call's cache"
            found = STALE._replace(text=f"{advice}. Give each place an object of its own")
        elif skipped:
            found = Mistake(
                "layer skipped", f"the backward pass of {listed(skipped)} is never called"
            )
        if found and (unnamed := [x for x in report.culprits if x.mistake is None]):
            unnamed[-1].naming(found)
        report.culprits.reverse()


def _is_other(value: object, owner: object) -> bool:
    return value is not owner and type(value) is type(owner)


def _is_inside(frame: FrameType | None, outer: FrameType) -> bool:
    while frame and frame is not outer:
        frame = frame.f_back
    return frame is outer


def _layer_of(
    frame: FrameType, values: list[Any], whole: object
) -> tuple[object, list[Any]] | None:
    """The layer whose forward pass this is, and its arguments."""
    name = frame.f_code.co_name
    if name == "forward" and values and inspect.ismethod(getattr(values[0], "backward", None)):
        return None if values[0] is whole else (values[0], values[1:])
    pair = tuple(map(frame.f_globals.get, (name, name.replace("forward", "backward"))))
    if (
        "forward" in name
        and all(map(inspect.isfunction, pair))
        and code_of(pair[0]) is frame.f_code
    ):
        return pair, values
    return None


def _is_backward(part: Part, frame: FrameType, values: list[Any]) -> bool:
    is_own = isinstance(part.layer, tuple) or (bool(values) and values[0] is part.layer)
    return is_own and frame.f_code is code_of(part.backward)
