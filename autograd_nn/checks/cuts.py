"""Where a graph was cut: at a constant that is not one, as it changes with the inputs."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.checks.lines import random_directions
from autograd_nn.checks.problem import FLOAT64, leaf, pullback_of, weights
from autograd_nn.checks.report import Cut
from autograd_nn.checks.subject import Subject, Trace
from autograd_nn.checks.tape import Call
from autograd_nn.core import Form, GraphError, apply, value_of
from autograd_nn.core.arrays import simplest
from autograd_nn.core.tensor import backpropagate

NUDGE = 1e-7


def find_cut(subject: Subject, trace: Trace) -> Cut | None:
    """None if the recorded ops account for all that the inputs do to the output."""
    if not trace.graph and trace.output.node not in trace.leaves:
        return _locate(trace, None, None, value_of(trace.output))
    for sign in (1, -1):  # A step one way may leave the domain, or take another branch.
        points = [np.asarray(x + sign * NUDGE * random_directions(x)[0]) for x in subject.points]
        try:
            nudged = subject.trace(points)
        except Exception:
            continue
        if [call.op.name for call in nudged.calls] == [call.op.name for call in trace.calls]:
            return _compare_traces(trace, nudged)
    return Cut(None, None, None, None)


def _compare_traces(trace: Trace, nudged: Trace) -> Cut | None:
    root: Any = trace.output.node
    on_graph = {*trace.leaves, *(call.node for call in trace.graph if call.node)}
    grads = backpropagate([(root, simplest(weights(root.shape, 1)))], on_graph)

    suspects: list[tuple[float, Call, int]] = []
    total = scale = 0.0
    for call, other in zip(trace.calls, nudged.calls, strict=True):
        if call.node is None or call.node not in on_graph:
            continue
        if call.op is not other.op or _differ(call.settings, other.settings):
            # An op made anew in each call, or a setting, can carry the inputs' values as well.
            again = other.op.forward(*call.inputs, **other.settings)
            if not np.array_equal(again, call.out, equal_nan=True):
                return Cut(call.op.name, call.source, None, None)
        for i, parent in enumerate(call.node.parents):
            # Tensor(x.numpy(), requires_grad=True) has a node, but is as cut off as a constant.
            if parent not in on_graph and _differ(call.inputs[i], other.inputs[i]):
                terms = _effect(call, i, other.inputs[i], grads[call.node])
                total, scale = total + terms.sum(), scale + np.abs(terms).sum()
                suspects.append((abs(terms.sum()), call, i))
    # Some constants cancel, as the maximum that a stable softmax subtracts does.
    if abs(total) <= 1e-6 * scale:
        return None
    _, call, argument = max(suspects, key=lambda suspect: suspect[0])
    return _locate(trace, call, argument, call.inputs[argument])


def _differ(a: Any, b: Any) -> bool:
    """Whether floats differ. Masks and indices change only in jumps, and carry no gradient."""
    if isinstance(a, dict):
        return any(_differ(value, b.get(key)) for key, value in a.items())
    if isinstance(a, tuple | list):
        return len(a) != len(b) or any(map(_differ, a, b))
    return np.asarray(a).dtype.kind == "f" and not np.array_equal(a, b, equal_nan=True)


def _effect(call: Call, argument: int, moved: Any, g: np.ndarray) -> np.ndarray:
    """What a change of this constant does to the output, element by element."""
    constant = np.asarray(call.inputs[argument], FLOAT64)
    if np.shape(moved) != constant.shape:
        return np.array(np.nan)
    if call.op.form is Form.POINTWISE:  # The terms stay apart, so that it shows when they cancel.
        constant = np.broadcast_to(constant, call.out.shape)
    inputs = list(call.inputs)
    inputs[argument] = variable = leaf(constant)
    node: Any = variable.node
    try:
        # The rule sees an effect that rounding would hide from a difference.
        (share,) = pullback_of(apply(call.op, *inputs, **call.settings), [node])(np.ravel(g))
    except GraphError:  # There is no rule for this input.
        inputs[argument] = moved
        return np.nan_to_num(g * (call.op.forward(*inputs, **call.settings) - call.out))
    return np.nan_to_num(share * (moved - constant))


def _locate(trace: Trace, user: Call | None, argument: int | None, value: Any) -> Cut:
    """Follow a false constant back through unrecorded ops, to where it left the graph."""
    makers = {id(call.out): call for call in trace.calls}
    tracked = {id(call.out) for call in trace.calls if call.node} | set(map(id, trace.values))
    queue, seen = [(user, argument, value)], set()
    for call, position, x in queue:
        maker = makers.get(id(x))
        if id(x) in tracked:
            user, argument, value = call, position, x
            break
        if maker is not None and id(x) not in seen:
            seen.add(id(x))
            queue += [(maker, i, item) for i, item in enumerate(maker.inputs)]
    same = (c for c in trace.calls if c.node and np.array_equal(c.out, value))
    origin = next((f"{c.op.name} at {c.source}" for c in same), None)
    if user is None:
        return Cut(None, None, None, origin)
    return Cut(user.op.name, user.source, argument, origin)
