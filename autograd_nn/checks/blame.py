"""Each recorded op, checked alone on the inputs that it really had."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from autograd_nn.checks.comparison import FIRST_STEP, KINK, RIGHT, SMALL, UNSEEN, WRONG, Comparison
from autograd_nn.checks.entries import hint, worst_entry
from autograd_nn.checks.ladder import NEGLIGIBLE
from autograd_nn.checks.lines import Lines, Pushforward, choose_lines
from autograd_nn.checks.problem import FLOAT64, OP_COST, Points, Problem, leaf, tamed, weights
from autograd_nn.checks.report import Culprit
from autograd_nn.checks.rounding import reconsider
from autograd_nn.checks.subject import Subject
from autograd_nn.checks.tape import Call
from autograd_nn.checks.ties import excuse_ties, has_ties, shaken
from autograd_nn.core import Tensor, apply, value_of
from autograd_nn.core.arrays import simplest
from autograd_nn.core.node import Node
from autograd_nn.core.primitives import SparseGradient
from autograd_nn.core.tensor import backpropagate
from autograd_nn.tracing import State

MOST_THOROUGH_CALLS = 20  # of one user-defined op, when nothing is suspected
MOST_CULPRITS = 10
# These built-in ops copy their input, and their rules impose the slope chosen for a singular point.
MARKERS = ("cusp", "no_slope")
# LAPACK picks the signs and the order of these ops' vectors, and may pick others after any step.
FACTORIZATIONS = ("eig", "eigh", "qr", "svd")


@dataclass
class Findings:
    checked: int = 0
    faulty: list[Culprit] = field(default_factory=list)
    kinks: list[Culprit] = field(default_factory=list)
    unseen: list[Culprit] = field(default_factory=list)  # neither confirmed nor refuted
    confirmed_nearby: list[str] = field(default_factory=list)


def is_custom(call: Call) -> bool:
    return not call.op.is_builtin


def check_ops(graph: list[Call], state: State, thorough: bool, tolerate_nan: bool) -> Findings:
    """Check every call. Unless `thorough`, one random direction is enough for a built-in op.

    `tolerate_nan` says that whatever inf or NaN the rules gave did not reach the gradient.
    """
    findings = Findings()
    examined: Counter[Any] = Counter()
    blamed: set[Any] = set()
    for call in graph:
        if len(blamed) == MOST_CULPRITS:
            break
        findings.checked += 1
        if (call.op, call.source) in blamed:
            continue
        custom = is_custom(call)
        if not custom and call.op.name in MARKERS:
            findings.kinks.append(Culprit(call.op.name, "kink", call.source, call.node, 0))
            continue
        suspect = thorough or (custom and examined[call.op] < MOST_THOROUGH_CALLS)
        if suspect or not _agrees_in_one_direction(call):
            examined[call.op] += 1
            if _examine(call, state, tolerate_nan, findings):
                blamed.add((call.op, call.source))
    return findings


def _parents(call: Call) -> Any:
    assert call.node is not None
    return call.node.parents


def _agrees_in_one_direction(call: Call) -> bool:
    op, inputs, settings, out, node, _ = call
    assert node is not None
    g = weights(out.shape, 1)[()]
    ahead, behind, claim = list(inputs), list(inputs), 0.0
    try:
        for i, share in enumerate(node.shares(g, node.parents, (out, *inputs))):
            if share is not None:
                x = inputs[i]
                # Zeros stay put under a relative step, which would hide their kinks.
                size = x if np.count_nonzero(x) == x.size else x + (x == 0)
                move = size * (FIRST_STEP * weights(x.shape, 2 + i)[()])
                ahead[i], behind[i] = x + move, x - move
                if type(share) is SparseGradient:
                    share, move = share.values, move[share.at]
                claim += np.vdot(share, move) if share.shape == move.shape else (share * move).sum()
        change = np.vdot(g, op.forward(*ahead, **settings) - op.forward(*behind, **settings)) / 2
    except Exception:  # The step left the op's domain, which the thorough check can cope with.
        return False
    return bool(abs(change - claim) < NEGLIGIBLE * abs(claim))


def varied_inputs(call: Call) -> list[int]:
    return [i for i, parent in enumerate(_parents(call)) if parent is not None]


def op_subject(call: Call, state: State, inputs: list[Any]) -> Subject:
    """The op as a function of those of its inputs that require grad."""
    varied = varied_inputs(call)

    def function(leaves: list[Tensor]) -> Tensor:
        return apply(call.op, *_replaced(inputs, varied, leaves), **call.settings)

    points = [np.asarray(inputs[i], FLOAT64) for i in varied]
    return Subject(function, [f"input {i}" for i in varied], points, state)


def _replaced(inputs: list[Any], places: list[int], values: Any) -> list[Any]:
    inputs = list(inputs)
    for i, value in zip(places, values, strict=True):
        inputs[i] = value
    return inputs


def _lines(
    call: Call, state: State, inputs: list[Any], beside: Points | None = None
) -> list[Lines]:
    """The op's claims at `inputs`, or along the same lines at points `beside` them."""
    subject, varied = op_subject(call, state, inputs), varied_inputs(call)
    trace = subject.trace(beside or subject.points)
    problem = subject.problem(trace)

    def on_arrays(points: Points) -> Any:
        state.restore()
        return call.op.forward(*_replaced(inputs, varied, map(simplest, points)), **call.settings)

    problem.function = on_arrays
    # A graph has many ops to check, so each may take only a part of the work.
    problem.cost = max(problem.cost, 100 * OP_COST)
    return choose_lines(problem, lambda: _forward_mode(problem, trace.output, trace.leaves))


def _compare(call: Call, state: State, inputs: list[Any], tolerate_nan: bool) -> list[Comparison]:
    comparisons = list(map(Comparison, _lines(call, state, inputs)))
    for comparison in comparisons:
        if tolerate_nan and comparison.worst:
            comparison.status[~np.isfinite(comparison.claims)] = RIGHT
        comparison.climb()
    # The tape widens what the built-in ops get, but cannot reach into a user's own.
    if is_custom(call) and any(np.isin(c.status, (KINK, WRONG)).any() for c in comparisons):
        reconsider(comparisons, partial(_lines, call, state, inputs))
    return comparisons


def _forward_mode(problem: Problem, output: Tensor, leaves: list[Node]) -> Pushforward | None:
    """The rules' claim for every output along a direction, if they can be differentiated by g."""
    g = weights(output.shape, 1)
    seed = leaf(g)
    root: Any = output.node
    seed_node: Any = seed.node

    def pushforward(i: int, direction: np.ndarray) -> np.ndarray:
        node = shares[leaves[i]].node
        grads = backpropagate([(node, simplest(direction))], [seed_node]) if node else {}
        return np.ravel(grads.get(seed_node, np.zeros(g.shape)))

    try:
        shares = backpropagate([(root, seed)], leaves, create_graph=True)
        # This stands in for the ordinary pass only if the two make the same linear map.
        for i, plain in enumerate(problem.pullback(g.ravel())):
            direction = weights(plain.shape, 2)
            gap = np.vdot(plain, direction) - np.vdot(g, pushforward(i, direction))
            same = np.allclose(value_of(shares[leaves[i]]), plain, 1e-9, 0, equal_nan=True)
            if not same or abs(gap) > 1e-11 * np.abs(plain).sum():
                return None
    except Exception:  # A rule written for arrays alone is fine at first order.
        return None
    return pushforward


def _examine(call: Call, state: State, tolerate_nan: bool, findings: Findings) -> bool:
    """Check one call entry by entry, add to `findings`, and say whether a rule is wrong."""
    comparisons = _compare(call, state, call.inputs, tolerate_nan)
    points = comparisons[0].lines.problem.points
    refuted = any(comparison.worst == WRONG for comparison in comparisons)
    if refuted and not is_custom(call) and call.op.name in FACTORIZATIONS:
        disputed = next(c for c in comparisons if c.worst == WRONG)
        advice = "its vectors may flip or swap here; make the result independent of that"
        findings.unseen.append(culprit(call, "unseen", disputed, advice))
        return False
    if refuted and has_ties(points) and _is_right_beside(call, state, points):
        excuse_ties(comparisons, partial(_lines, call, state, call.inputs))
    worst = max(comparison.worst for comparison in comparisons)
    if worst == WRONG and not any(c.is_plainly_wrong(unit=1) for c in comparisons):
        # The rule 1 - (1 - tanh(x) ** 2) is right, although at 1e-8 none of its digits is.
        nearby = _compare_nearby(call, state)
        if nearby and all(c.worst < UNSEEN for c in nearby):
            disputed = next(c for c in comparisons if c.worst == WRONG)
            advice = "it is right at inputs of moderate size, so it may just lose its digits here"
            findings.unseen.append(culprit(call, "unseen", disputed, advice))
            return False
    doubtful = worst in (SMALL, UNSEEN) or (is_custom(call) and any(map(may_hide, comparisons)))
    nearby = _compare_nearby(call, state) if doubtful and worst != WRONG else []

    def compare_at(points: Points) -> list[Comparison]:
        return _compare_at(call, state, varied_inputs(call), points)

    for found, moved in ((comparisons, False), (nearby, True)):
        faulty = [c for c in found if c.worst == WRONG]
        findings.faulty += [culprit(call, "rule", c, hint(c, compare_at), moved) for c in faulty]
        if faulty:
            return True
    kinked = [c for c in comparisons if (c.status == KINK).any()]
    if kinked:
        findings.kinks.append(culprit(call, "kink", kinked[0], status=KINK))
    if coarse := [c for c in (*comparisons, *nearby) if c.is_coarse]:
        advice = "it loses digits on the inside, as float32 or float16 arithmetic would"
        findings.unseen.append(culprit(call, "unseen", coarse[0], advice))
    elif worst in (SMALL, UNSEEN):
        seen_nearby = bool(nearby) and all(c.worst < UNSEEN for c in nearby)
        unseen = [c for c in comparisons if c.worst > KINK and (not seen_nearby or _jumps(c))]
        if unseen:
            findings.unseen.append(culprit(call, "unseen", unseen[0]))
        else:
            findings.confirmed_nearby.append(call.op.name)
    return False


def _compare_at(call: Call, state: State, places: list[int], points: Points) -> list[Comparison]:
    """The comparison with other inputs in these places, or nothing if the op refuses them."""
    try:
        return _compare(call, state, _replaced(call.inputs, places, points), True)
    except Exception:  # It may refuse any inputs that it was not given, in any way.
        return []


def _is_right_beside(call: Call, state: State, points: Points) -> bool:
    found = _compare_at(call, state, varied_inputs(call), shaken(points, 0))
    return bool(found) and all(c.worst != WRONG for c in found)


def _compare_nearby(call: Call, state: State) -> list[Comparison]:
    """The comparison at inputs of ordinary size, or nothing if the op has no value there."""
    floats = [i for i, x in enumerate(call.inputs) if np.asarray(x).dtype.kind == "f"]
    # A rule may rely on its constants, or on ties, so these stay unless they block the view.
    for places, jitter in ((varied_inputs(call), 0), (floats, 0.02)):
        points = tamed([np.asarray(call.inputs[i], FLOAT64) for i in places])
        points = [x * (1 + jitter * weights(x.shape, i)) for i, x in enumerate(points)]
        found = _compare_at(call, state, places, points)
        if not found or max(comparison.worst for comparison in found) != UNSEEN:
            break
    return found if all(np.isfinite(c.lines.value).any() for c in found) else []


def may_hide(comparison: Comparison) -> bool:
    """Whether an entry that seems to be 0 could be one that rounding or larger entries hide."""
    lines = comparison.lines
    sizes = np.abs(lines.point[lines.point != 0])
    uneven = sizes.size > 0 and sizes.max() > 1e6 * sizes.min()
    return bool(uneven or not comparison.peers.all())


def _jumps(comparison: Comparison) -> bool:
    """Whether there is no slope at all, although the floats near the inputs are dense."""
    lost = np.isnan(comparison.numerical) & (comparison.status == UNSEEN)
    return bool((lost.any(1) & (np.abs(comparison.lines.places) < 1e9)).any())


def culprit(
    call: Call,
    kind: Any,
    comparison: Comparison,
    advice: str | None = None,
    nearby: bool = False,
    status: int | None = None,
) -> Culprit:
    argument = varied_inputs(call)[comparison.lines.argument]
    entry = worst_entry(comparison, status)
    name = _parents(call)[argument].name
    return Culprit(
        call.op.name, kind, call.source, call.node, argument, name, entry, advice, nearby
    )
