"""Ctrl-C can come at any line of a compiled call, and must leave nothing wrong behind."""

import contextlib
import itertools
import sys

import numpy as np
import pytest

import autograd_nn as ag
from autograd_nn import optim
from tests.compiler.inside import FILES, ops_are_waiting


@contextlib.contextmanager
def interrupted_at(line):
    """Raise KeyboardInterrupt at that line of the compiler's, counted as they are run."""
    lines, before = itertools.count(), sys.gettrace()

    def trace(frame, event, _):
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace

    sys.settrace(lambda frame, *_: trace if frame.f_code.co_filename.endswith(FILES) else None)
    try:
        yield
    finally:
        sys.settrace(before)


@pytest.mark.parametrize("goes_on", [False, True], ids=["leaving", "caught inside"])
def test_the_weights_take_one_step_or_none(goes_on, calls):
    w, x = ag.Tensor([1.0, 2.0], requires_grad=True), ag.Tensor([3.0, 4.0])
    optimizer = optim.SGD([w], lr=0.125)

    def step(found):
        try:
            found["loss"] = (w * w * x * 0.5).sum()
            found["loss"].backward()
            optimizer.step()
            found["finished"] = True
        except KeyboardInterrupt:
            if not goes_on:
                raise
            found["later"] = x * 2 + np.ones(2)

    step = ag.compile(step, at_once=True)
    for line in itertools.chain([-1, -1], itertools.count()):
        found = {}
        w.data, w.grad = [1.0, 2.0], None
        with contextlib.suppress(KeyboardInterrupt), interrupted_at(line):
            step(found)
        assert not ops_are_waiting()
        assert x.tolist() == [3, 4]
        assert w.tolist() in ([1, 2], [0.625, 1])
        assert w.grad is None or w.grad.tolist() == [3, 8]
        assert "loss" not in found or found["loss"].item() == 9.5
        assert "later" not in found or found["later"].tolist() == [7, 9]
        if "finished" in found and line >= 0:
            break
    assert line > 100
    assert calls[1].is_whole and calls[-1].is_planned
