"""Each recorded op, checked alone on the inputs that it really had, to find the wrong rule."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from autograd_nn import tree
from autograd_nn.checks.differences.comparison import FIRST_STEP, Comparison
from autograd_nn.checks.differences.diagnosis import worst_entry
from autograd_nn.checks.differences.directions import Lines, Pushforward, choose_lines
from autograd_nn.checks.differences.problem import (
    OP_COST,
    Points,
    Problem,
    as_point,
    point_like,
    tamed,
    weights,
)
from autograd_nn.checks.differences.richardson import KINK, NEGLIGIBLE, RIGHT, SMALL, UNSEEN, WRONG
from autograd_nn.checks.differences.rounding import reconsider
from autograd_nn.checks.differences.subgradients import excuse_ties, has_ties, shaken
from autograd_nn.checks.graph.evaluation import Evaluation, leaf, nodes_of
from autograd_nn.checks.graph.function import CheckedFunction
from autograd_nn.checks.mistakes.code import line_that_computes
from autograd_nn.checks.mistakes.signatures import STALE, Case, name_mistake
from autograd_nn.checks.mistakes.variations import batches
from autograd_nn.checks.report import Culprit, Kind
from autograd_nn.core import Op, Tensor, apply, value_of
from autograd_nn.core.arrays import is_complex, simplest
from autograd_nn.core.node import Node
from autograd_nn.core.primitives import SparseGradient, conj
from autograd_nn.core.tensor import backpropagate
from autograd_nn.ops.complex_parts import as_pairs, from_parts
from autograd_nn.protocols import Operand
from autograd_nn.tracing import Call, Source, State

MOST_THOROUGH_CALLS = 20  # of one user-defined op, when nothing is suspected
MOST_CULPRITS = 10


@dataclass
class Findings:
    """What the checks of the single ops found."""

    checked: int = 0
    faulty: list[Culprit] = field(default_factory=list)
    kinks: list[Culprit] = field(default_factory=list)
    unseen: list[Culprit] = field(default_factory=list)  # neither confirmed nor refuted
    confirmed_nearby: list[str] = field(default_factory=list)


def check_ops(evaluation: Evaluation, state: State, thorough: bool, tolerate_nan: bool) -> Findings:
    """Check every call. Unless `thorough`, one random direction is enough for a built-in op.

    `tolerate_nan` says that whatever inf or NaN the rules gave did not reach the gradient.
    """
    findings = Findings()
    examined: Counter[Op] = Counter()
    blamed: set[tuple[Op, Source | None]] = set()
    for call in evaluation.graph:
        if len(blamed) == MOST_CULPRITS:
            break
        findings.checked += 1
        op = call.op
        if (op, call.source) in blamed or op.singular == "factors":
            continue
        if op.singular == "kink":
            findings.kinks.append(Culprit(op.name, "kink", call.source, call.node, 0))
            continue
        check = OpCheck(call, evaluation, state)
        suspect = thorough or (not op.is_builtin and examined[op] < MOST_THOROUGH_CALLS)
        if suspect or not check.agrees_in_one_direction():
            examined[op] += 1
            if check.examine(tolerate_nan, findings):
                blamed.add((op, call.source))
    return findings


def rules_with_stale_caches(evaluation: Evaluation, state: State) -> list[Culprit]:
    """A user's op that keeps its cache in one place is right alone, and wrong if called twice."""
    calls: dict[Op, list[Call]] = {}
    for call in evaluation.graph:
        if not call.op.is_builtin:
            calls.setdefault(call.op, []).append(call)
    checks = [[OpCheck(x[i], evaluation, state) for i in (0, -1)] for x in calls.values() if x[1:]]
    return [culprit for first, last in checks if (culprit := first.depends_on(last))]


class OpCheck:
    """One call, as a function from its inputs that require grad to its outputs that were used."""

    def __init__(self, call: Call, evaluation: Evaluation, state: State) -> None:
        assert call.node is not None
        self.call, self.op, self.node, self.state = call, call.op, call.node, state
        self.inputs, self.result = evaluation.inputs_of(call), evaluation.result_of(call)
        self.varied = [i for i, parent in enumerate(call.node.parents) if parent is not None]
        self.used = evaluation.used_outputs(call)
        self._used_part = partial(evaluation.used_part, call)

    def target(self, inputs: list[Operand]) -> CheckedFunction:
        def function(leaves: list[Tensor]) -> Tensor:
            given = _replaced(inputs, self.varied, leaves)
            return self._used_part(apply(self.op, *given, **self.call.settings))

        points = [as_point(inputs[i]) for i in self.varied]
        return CheckedFunction(function, [f"input {i}" for i in self.varied], points, self.state)

    def agrees_in_one_direction(self) -> bool:
        """A quick look, with one run of the rules and one central difference."""
        result, node = self.result, self.node
        g: Any
        if type(result) is tuple:
            each = [_weights_like(x, 30 + i) for i, x in enumerate(result)]
            g = tuple(part if i in self.used else None for i, part in enumerate(each))
        else:
            g = _weights_like(result, 1)
        ahead, behind, claim = list(self.inputs), list(self.inputs), 0.0
        try:
            shares = node.shares(g, node.parents, (result, *self.inputs))
            for i in self.varied:
                x, share = self.inputs[i], shares[i]
                # Zeros stay put under a relative step, which would hide their kinks.
                size = x if np.count_nonzero(x) == x.size else x + (x == 0)
                move = size * (FIRST_STEP * _weights_like(x, 2 + i))
                ahead[i], behind[i] = x + move, x - move
                if type(share) is SparseGradient:
                    share, move = share.values, move[share.at]
                is_alike = share.shape == move.shape
                claim += (np.vdot(share, move) if is_alike else (conj(share) * move).sum()).real
            change = np.vdot(self._used_part(g), self._forward(ahead) - self._forward(behind)) / 2
        except Exception:  # The step left the op's domain, which the thorough check can cope with.
            return False
        return bool(abs(change - claim) < NEGLIGIBLE * abs(claim))

    def examine(self, tolerate_nan: bool, findings: Findings) -> bool:
        """Check entry by entry, add to `findings`, and say whether a rule is wrong."""

        def leave_open(comparison: Comparison, advice: str | None = None) -> bool:
            findings.unseen.append(self._culprit("unseen", comparison, advice))
            return False

        comparisons = self._compare(self.inputs, tolerate_nan)
        points = comparisons[0].lines.problem.points
        if refuted := _refuted(comparisons):
            # LAPACK picks the vectors' signs and order, and may pick others after any step.
            if self.op.singular == "basis":
                advice = "its vectors may flip or swap here; make the result independent of that"
                return leave_open(refuted[0], advice)
            beside = self._compare_at(self.varied, shaken(points, 0)) if has_ties(points) else []
            if beside and not _refuted(beside):
                excuse_ties(comparisons, partial(self._lines, self.inputs))
        worst, refuted = max(c.worst for c in comparisons), _refuted(comparisons)
        # The rule 1 - (1 - tanh(x) ** 2) is right, although at 1e-8 none of its digits is.
        is_slight = refuted and not any(c.is_plainly_wrong(unit=1) for c in refuted)
        if is_slight and _is_confirmed(self._compare_nearby()):
            advice = "it is right at inputs of moderate size, so it may just lose its digits here"
            return leave_open(refuted[0], advice)
        may_hide = not self.op.is_builtin and any(c.may_hide_entries() for c in comparisons)
        doubtful = worst in (SMALL, UNSEEN) or (may_hide and not refuted)
        nearby = self._compare_nearby() if doubtful else []

        if faulty := refuted or _refuted(nearby):
            for comparison in faulty:
                culprit = self._culprit("rule", comparison, nearby=not refuted)
                case = Case(comparison, partial(self._compare_at, self.varied), self._resized)
                case.has_pairs = (
                    is_complex(self.inputs[culprit.argument or 0]),
                    is_complex(self.result),
                )
                findings.faulty.append(culprit.naming(name_mistake(case, culprit.worst)))
            return True
        if kinked := [c for c in comparisons if (c.status == KINK).any()]:
            findings.kinks.append(self._culprit("kink", kinked[0]))
        if coarse := [c for c in (*comparisons, *nearby) if c.is_coarse]:
            advice = "it loses digits on the inside, as float32 or float16 arithmetic would"
            return leave_open(coarse[0], advice)
        if worst in (SMALL, UNSEEN):
            seen_nearby = _is_confirmed(nearby)
            for comparison in comparisons:
                if comparison.worst > KINK and (not seen_nearby or _jumps(comparison)):
                    return leave_open(comparison)
            findings.confirmed_nearby.append(self.op.name)
        return False

    def depends_on(self, other: OpCheck) -> Culprit | None:
        """The culprit, if a rule reads what another call of the same op has left behind."""
        problem = self._problem(self.inputs)[0]
        seed = weights((problem.value.size,))
        own = problem.pullback(seed)
        other._forward(other.inputs)
        for i, before, after in zip(self.varied, own, problem.pullback(seed), strict=True):
            if not np.allclose(before, after, 1e-9, 0, equal_nan=True):
                culprit = Culprit(self.op.name, "rule", self.call.source, self.node, i)
                culprit.definition = line_that_computes(self.op.rules[i], 0)
                return culprit.naming(STALE)
        return None

    def _resized(self) -> Iterator[tuple[int, int, Problem]]:
        for batch in batches(self.inputs, [""] * len(self.inputs), self.varied, 0):
            rows = batch.other_rows(self.inputs)
            try:
                problem = self._problem(batch.taken(self.inputs, rows))[0]
                problem.pullback(weights((problem.value.size,)))
            except Exception:  # These inputs do not all hold samples.
                continue
            yield batch.size, len(rows), problem

    def _forward(self, inputs: list[Operand]) -> np.ndarray:
        return self._used_part(self.op.forward(*inputs, **self.call.settings))

    def _lines(self, inputs: list[Operand], beside: Points | None = None) -> list[Lines]:
        """The op's claims at `inputs`, or along the same lines at points `beside` them."""
        problem, evaluation = self._problem(inputs, beside)
        return choose_lines(problem, lambda: _forward_mode(problem, evaluation))

    def _problem(
        self, inputs: list[Operand], beside: Points | None = None
    ) -> tuple[Problem, Evaluation]:
        target = self.target(inputs)
        evaluation = target.evaluate(beside or target.points)
        problem = target.problem(evaluation)

        def on_arrays(points: Points) -> np.ndarray:
            self.state.restore()
            return self._forward(_replaced(inputs, self.varied, map(simplest, points)))

        problem.function = on_arrays
        if any(map(is_complex, tree.leaves(self.result))):
            # A part rounds as the whole number does. A constant of that size says so.
            given = _replaced(inputs, self.varied, map(simplest, problem.points))
            sizes = tree.map_leaves(_moduli, self.op.forward(*given, **self.call.settings))
            offset = np.copysign(np.nan_to_num(self._used_part(sizes), posinf=0), problem.value)
            problem.value = problem.value + offset
            problem.function = lambda points: on_arrays(points) + offset
        # A graph has many ops to check, so each may take only a part of the work.
        problem.cost = max(problem.cost, 100 * OP_COST)
        return problem, evaluation

    def _compare(self, inputs: list[Operand], tolerate_nan: bool) -> list[Comparison]:
        comparisons = list(map(Comparison, self._lines(inputs)))
        for comparison in comparisons:
            if tolerate_nan and comparison.worst:
                comparison.status[~np.isfinite(comparison.claims)] = RIGHT
            comparison.refine()
        # What the built-in ops get is widened, but nothing reaches into a user's own.
        disputed = (np.isin(c.status, (KINK, WRONG)).any() for c in comparisons)
        if not self.op.is_builtin and any(disputed):
            reconsider(comparisons, partial(self._lines, inputs))
        return comparisons

    def _compare_at(self, places: list[int], points: Points) -> list[Comparison]:
        """The comparison with other inputs in these places, or nothing if the op refuses them."""
        try:
            return self._compare(_replaced(self.inputs, places, points), True)
        except Exception:  # It may refuse any inputs that it was not given, in any way.
            return []

    def _compare_nearby(self) -> list[Comparison]:
        """The comparison at inputs of ordinary size, or nothing if the op has no value there."""
        floats = [i for i, x in enumerate(self.inputs) if np.asarray(x).dtype.kind in "fc"]
        # A rule may rely on its constants, or on ties, so these stay unless they block the view.
        for places, jitter in ((self.varied, 0), (floats, 0.02)):
            points = tamed([as_point(self.inputs[i]) for i in places])
            points = [x * (1 + jitter * weights(x.shape, i)) for i, x in enumerate(points)]
            found = self._compare_at(places, points)
            if not found or max(comparison.worst for comparison in found) != UNSEEN:
                break
        return found if all(np.isfinite(c.lines.value).any() for c in found) else []

    def _culprit(
        self, kind: Kind, comparison: Comparison, advice: str | None = None, nearby: bool = False
    ) -> Culprit:
        argument = self.varied[comparison.lines.argument]
        name = getattr(self.node.parents[argument], "name", None)
        entry, output = worst_entry(comparison, KINK if kind == "kink" else None), None
        if self.op.outputs > 1 and entry and entry.output_element is not None:
            output = self.used[0]
            if len(self.used) > 1:  # They were checked end to end.
                places = [
                    (i, at) for i in self.used for at in np.ndindex(as_pairs(self.result[i]).shape)
                ]
                output, element = places[entry.output_element[0]]
                entry = entry._replace(output_element=element)
        where = self.call.source, self.node, argument, name
        culprit = Culprit(self.op.name, kind, *where, entry, advice, nearby, output=output)
        if kind == "rule" and not self.op.joint:
            culprit.definition = line_that_computes(self.op.rules[argument], 0)
        return culprit


def _replaced(inputs: list[Operand], places: list[int], values: Iterable[Operand]) -> list[Operand]:
    new = dict(zip(places, values, strict=True))
    return [point_like(new[i], x) if i in new else x for i, x in enumerate(inputs)]


def _moduli(x: np.ndarray) -> np.ndarray:
    return from_parts(abs(x), abs(x)) if is_complex(x) else np.zeros_like(x)


def _weights_like(x: np.ndarray, draw: int) -> Any:
    return point_like(weights(as_pairs(x).shape, draw), x)[()]


def _refuted(comparisons: list[Comparison]) -> list[Comparison]:
    return [comparison for comparison in comparisons if comparison.worst == WRONG]


def _is_confirmed(comparisons: list[Comparison]) -> bool:
    return bool(comparisons) and all(comparison.worst < UNSEEN for comparison in comparisons)


def _jumps(comparison: Comparison) -> bool:
    """Whether there is no slope at all, although the floats near the inputs are dense."""
    lost = np.isnan(comparison.numerical) & (comparison.status == UNSEEN)
    return bool((lost.any(1) & (np.abs(comparison.lines.places) < 1e9)).any())


def _forward_mode(problem: Problem, evaluation: Evaluation) -> Pushforward | None:
    """The rules' claim for every output along a direction, if they can be differentiated by g."""
    g, leaves = weights(evaluation.output.shape, 1), evaluation.leaves
    seed = leaf(g)
    (seed_node,) = nodes_of([seed])

    def pushforward(i: int, direction: np.ndarray) -> np.ndarray:
        node: Node | None = shares[leaves[i]].node
        grads = backpropagate([(node, simplest(direction))], [seed_node]) if node else {}
        return np.ravel(grads.get(seed_node, np.zeros(g.shape)))

    try:
        (root,) = nodes_of([evaluation.output])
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
