"""Where a graph was cut: at a constant that is not one, as it changes with the inputs."""

from __future__ import annotations

from itertools import takewhile

import numpy as np

from autograd_nn import tree
from autograd_nn.checks.differences.directions import random_directions
from autograd_nn.checks.differences.problem import point_like, weights
from autograd_nn.checks.graph.evaluation import Evaluation, leaf, nodes_of, pullback_of
from autograd_nn.checks.graph.function import CheckedFunction
from autograd_nn.checks.report import Cut
from autograd_nn.core import Form, GraphError, Op, apply
from autograd_nn.ops.arguments import double_type
from autograd_nn.ops.complex_parts import as_pairs
from autograd_nn.tracing import Call, Slot
from autograd_nn.tree import Tree

NUDGE = 1e-7


def find_cut(target: CheckedFunction, here: Evaluation) -> Cut | None:
    """None if the recorded ops account for all that the inputs do to the output."""
    if not here.route:
        return _locate(here, None, None, here.output_slot)
    for sign in (1, -1):  # A step one way may leave the domain, or take another branch.
        points = [np.asarray(x + sign * NUDGE * random_directions(x)[0]) for x in target.points]
        try:
            nudged = target.evaluate(points)
        except Exception:
            continue
        if _ops_of(nudged) == _ops_of(here):
            return _compare(here, nudged)
    return Cut(None, None, None, None)


def _ops_of(evaluation: Evaluation) -> list[Op | tuple[int, int]]:
    """A user's op may be made anew in each call, so it counts by its inputs and outputs."""
    calls = evaluation.trace.calls
    return [c.op if c.op.is_builtin else (len(c.inputs), len(c.outputs)) for c in calls]


def _compare(here: Evaluation, nudged: Evaluation) -> Cut | None:
    grads = here.gradients(weights(here.output.shape, 1))
    suspects: list[tuple[float, Call, int]] = []
    total = scale = 0.0
    # The library's residuals have no derivative to lose.
    residuals = {x for c in here.trace.calls if c.op.is_builtin for x in c.outputs[c.op.outputs :]}
    for call, other in zip(here.trace.calls, nudged.trace.calls, strict=True):
        if call.node is None or call.node not in here.route:
            continue
        inputs, moved = here.inputs_of(call), nudged.inputs_of(other)
        # An op made anew in each call, or a setting, can carry the inputs' values as well.
        is_other = call.op is not other.op or _differ(call.settings, other.settings)
        if is_other and _differ(here.result_of(call), other.op.forward(*inputs, **other.settings)):
            return Cut(call.op.name, call.source, None, None, call.node)
        for i, parent in enumerate(call.node.parents):
            # Tensor(x.numpy(), requires_grad=True) has a node, but is as cut off as a constant.
            is_constant = parent not in here.route and call.inputs[i] not in residuals
            if is_constant and _differ(inputs[i], moved[i]):
                terms = _effect(here, call, i, moved[i], here.used_part(call, grads[call.node]))
                total, scale = total + terms.sum(), scale + np.abs(terms).sum()
                suspects.append((abs(terms.sum()), call, i))
    # Some constants cancel, as the maximum that a stable softmax subtracts does.
    if abs(total) <= 1e-6 * scale:
        return None
    _, call, argument = max(suspects, key=lambda suspect: suspect[0])
    return _locate(here, call, argument, call.inputs[argument])


def _differ(first: Tree, second: Tree) -> bool:
    """Whether floats differ. Masks and indices change only in jumps, and carry no gradient."""
    ours, theirs = tree.leaves(first), tree.leaves(second)
    return len(ours) != len(theirs) or any(
        np.asarray(a).dtype.kind in "fc" and not np.array_equal(a, b, equal_nan=True)
        for a, b in zip(ours, theirs, strict=True)
    )


def _effect(
    here: Evaluation, call: Call, argument: int, moved: np.ndarray, g: np.ndarray
) -> np.ndarray:
    """What a change of this constant does to the output, element by element."""
    inputs, result = here.inputs_of(call), here.result_of(call)
    constant = np.asarray(inputs[argument], double_type(inputs[argument]))
    if np.shape(moved) != constant.shape:
        return np.array(np.nan)
    if call.op.form is Form.POINTWISE:  # The terms stay apart, so that it shows when they cancel.
        constant = np.broadcast_to(constant, here.trace.values[call.outputs[0]].shape)
    inputs[argument] = point_like(variable := leaf(as_pairs(constant)), constant)
    try:
        # The rule sees an effect that rounding would hide from a difference.
        out = here.used_part(call, apply(call.op, *inputs, **call.settings))
        (share,) = pullback_of(out, nodes_of([variable]))(np.ravel(g))
    except GraphError:  # There is no rule for this input.
        inputs[argument] = moved
        out = here.used_part(call, call.op.forward(*inputs, **call.settings))
        return np.nan_to_num(g * (out - here.used_part(call, result)))
    return np.nan_to_num(share * as_pairs(moved - constant))


def _locate(here: Evaluation, user: Call | None, argument: int | None, slot: Slot) -> Cut:
    """Follow a false constant back through unrecorded ops, to where it left the graph."""
    trace = here.trace
    makers = {made: call for call in trace.calls for made in call.outputs}
    recorded = {made: call for made, call in makers.items() if call.node}
    node, queue = user.node if user else None, [(user, argument, slot)]
    for call, position, x in queue:
        if x in recorded or x in trace.inputs.values():
            user, argument, slot = call, position, x
            break
        if maker := makers.pop(x, None):
            queue += [(maker, i, item) for i, item in enumerate(maker.inputs)]
    # An input or a later op may happen to hold the same numbers as an op that did not make them.
    earlier = takewhile(lambda call: call is not user, trace.calls)
    slots = [slot, *trace.inputs.values(), *(x for call in earlier for x in call.outputs)]
    known = (x for x in slots if x in recorded or x in trace.inputs.values())
    same = next((x for x in known if np.array_equal(trace.values[x], trace.values[slot])), None)
    origin = f"{recorded[same].op.name} at {recorded[same].source}" if same in recorded else None
    if user is None:
        return Cut(None, None, None, origin)
    return Cut(user.op.name, user.source, argument, origin, node)
