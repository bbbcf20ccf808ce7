"""The verdict on a graph, from the evidence on the whole, on each op, and on cuts."""

from __future__ import annotations

import numpy as np

from autograd_nn.checks.anomaly.detection import AnomalyError, detect_anomaly
from autograd_nn.checks.differences.comparison import Comparison
from autograd_nn.checks.differences.diagnosis import listed, row_of, seed_of
from autograd_nn.checks.differences.directions import choose_lines
from autograd_nn.checks.differences.richardson import EPS, KINK, RIGHT, UNSEEN, WRONG
from autograd_nn.checks.differences.subgradients import excuse_ties
from autograd_nn.checks.graph.cuts import find_cut
from autograd_nn.checks.graph.evaluation import Evaluation, leaf, nodes_of, pullback_of
from autograd_nn.checks.graph.function import CheckedFunction
from autograd_nn.checks.graph.single_ops import Findings, check_ops, rules_with_stale_caches
from autograd_nn.checks.picture import add_pictures
from autograd_nn.checks.report import Culprit, Report, Verdict
from autograd_nn.core.node import ancestors

SMALL_GRAPH = 1000  # ops, up to which each is checked even if the whole is right


def weigh(
    target: CheckedFunction, evaluation: Evaluation, whole: list[Comparison], order: int
) -> Report:
    """Check the ops as far as the comparisons of the whole call for, and reach a verdict."""
    worst = max(comparison.worst for comparison in whole)
    finite = worst == RIGHT or all(np.isfinite(c.claims).all() for c in whole)
    ops = Findings()
    if worst != RIGHT or (
        len(evaluation.graph) <= SMALL_GRAPH and not _is_one_op(evaluation, whole)
    ):
        thorough = worst != RIGHT and not whole[0].costly
        ops = check_ops(evaluation, target.state, thorough, tolerate_nan=finite)
    if worst != RIGHT and not ops.faulty:
        ops.faulty = rules_with_stale_caches(evaluation, target.state)
    report = Report("pass", "", culprits=ops.faulty, kinks=ops.kinks)

    if worst != RIGHT and not ops.faulty and finite:
        report.cut = find_cut(target, evaluation)
        for comparison in whole:
            if report.cut is None and ops.unseen:
                comparison.withdraw_refutations()
            elif report.cut is None:
                _excuse_rounding(comparison, evaluation)
            else:
                comparison.refine()
        if ops.kinks and report.cut is None and any(c.worst == WRONG for c in whole):
            excuse_ties(whole, lambda points: choose_lines(target.problem(target.evaluate(points))))
    report.rows = [row_of(name, c, order) for name, c in zip(target.names, whole, strict=True)]
    if ops.faulty and any(row.verdict == "inconclusive" for row in report.rows):
        _settle_rows(report, ops, target, evaluation)
    wrong = [row.name for row in report.rows if row.verdict == "fail"]
    unsure = [row.name for row in report.rows if row.verdict == "inconclusive"]

    if ops.faulty:
        report.verdict = "fail"
        report.reason = f"The derivative of {listed([c.op for c in ops.faulty])} is wrong"
        if wrong:
            report.reason += f", which spoils the gradient of {listed(wrong)}."
        else:
            report.reason += ", although that does not show in the whole at these inputs."
    elif not finite:
        broken = next(c for c in whole if not np.isfinite(c.claims).all())
        seed = seed_of(broken.lines, int(np.isfinite(broken.claims).all(0).argmin()))
        report.culprits = first_anomaly(target, seed)
        report.verdict = "fail" if wrong else "inconclusive"
        report.reason = f"The gradient of {listed(wrong or unsure or target.names)} holds "
        report.reason += "inf or NaN" + (
            " where the slope is finite."
            if wrong
            else ", and differences find no finite slope either."
        )
    elif wrong:
        _explain_failure(report, ops, listed(wrong))
    elif unsure and (report.cut or ops.unseen):
        report.verdict, report.culprits = "inconclusive", ops.unseen
        report.reason = (
            f"Differences can neither confirm nor refute the gradient of {listed(unsure)}: "
        )
        report.reason += "the function jumps here, or rounding hides its slope."
    elif report.cut and report.cut.op:
        report.verdict = "inconclusive"
        report.reason = (
            "The graph seems to be cut, but rounding or a kink hides what that does to the slope."
        )
    else:
        _explain_pass(report, ops, whole, evaluation)
    add_pictures(report, zip(report.rows, whole, strict=True))
    return report


def _settle_rows(
    report: Report, ops: Findings, target: CheckedFunction, evaluation: Evaluation
) -> None:
    """Judge the rows that differences left open by whether a wrong rule lies on their way."""
    fed = [c.node.parents[c.argument or 0] for c in ops.faulty if c.node]
    spoiled = set(ancestors(filter(None, fed)))
    sound = (
        ops.checked == len(evaluation.graph) and not ops.unseen and not find_cut(target, evaluation)
    )
    for i, (row, node) in enumerate(zip(report.rows, evaluation.leaves, strict=True)):
        if row.verdict == "inconclusive" and (sound or node in spoiled):
            verdict: Verdict = "fail" if node in spoiled else "pass"
            report.rows[i] = row._replace(verdict=verdict, method="op by op", worst=None)


def _is_one_op(evaluation: Evaluation, whole: list[Comparison]) -> bool:
    """Whether checking the whole was already the check of its only op."""
    if len(evaluation.graph) != 1 or whole[0].lines.directions is not None:
        return False
    (call,) = evaluation.graph
    varied = list(filter(None, call.node.parents if call.node else ()))
    if len(varied) > 1 and len(evaluation.leaves) == 1:  # as in x * x
        return False
    return call.op.is_builtin or not any(comparison.may_hide_entries() for comparison in whole)


def _explain_failure(report: Report, ops: Findings, wrong: str) -> None:
    """Say why the whole is wrong when no rule is."""
    report.verdict = "fail"
    if report.cut and (report.cut.op or not ops.kinks):
        report.reason = (
            f"The gradient of {wrong} is wrong although every op is right, so the graph was cut. "
            "Look for .detach(), .item(), .numpy(), .data or no_grad()."
        )
    elif ops.kinks:
        report.cut, report.culprits = None, ops.kinks
        report.reason = (
            f"The gradient of {wrong} is not the slope, because of the kinks in "
            f"{listed([kink.op for kink in ops.kinks])}. Each takes a valid slope for itself, but "
            "together these are not a slope of the whole. Move the inputs off the kinks, or write "
            "the function without them."
        )
    else:
        report.verdict = "inconclusive"
        report.reason = (
            f"The gradient of {wrong} disagrees with differences, yet each op is right and the "
            "graph is whole. An op may depend on something besides its inputs, or the function "
            "may pick a special case at exactly this point."
        )
        report.rows = [
            row._replace(verdict="inconclusive") if row.verdict == "fail" else row
            for row in report.rows
        ]


def _explain_pass(
    report: Report, ops: Findings, whole: list[Comparison], evaluation: Evaluation
) -> None:
    report.cut = None
    report.reason = "The gradient agrees with finite differences"
    report.reason += f", as does each of its {ops.checked} ops." if ops.checked > 1 else "."
    by_ops = [i for i, comparison in enumerate(whole) if comparison.worst > KINK]
    for i in by_ops:
        report.rows[i] = report.rows[i]._replace(verdict="pass", method="op by op", worst=None)
    if by_ops:
        report.notes.append(
            "Rounding or nearby bends hide some entries from differences of the whole. They follow "
            "by the chain rule, as every op is right and the graph is whole."
        )
    if ops.confirmed_nearby:
        report.notes.append(
            f"Some slopes of {listed(ops.confirmed_nearby)} are too fine for differences here. "
            "The rules behind them were confirmed at inputs of moderate size."
        )
    if ops.kinks or any(comparison.worst == KINK for comparison in whole):
        report.notes.append(
            "At a kink there is no one slope. Any value from the left slope to the right passes."
        )
    # The rows of a higher order may well be constant, as a linear function's are.
    rows = zip(report.rows, evaluation.leaves, strict=True)
    if idle := [row.name for row, node in rows if node not in evaluation.route and row.order == 1]:
        report.notes.append(f"The result does not depend on {listed(idle)}.")


def _excuse_rounding(comparison: Comparison, evaluation: Evaluation) -> None:
    """Withdraw the refutations that rounding inside the graph can account for.

    Each value is off by up to EPS of its size, which reaches the output times its gradient.
    """
    lines = comparison.lines
    values = {
        call.node: evaluation.used_part(call, evaluation.result_of(call))
        for call in evaluation.graph
    }
    while comparison.worst == WRONG:
        _, reading = comparison.worst_entry()
        grads = evaluation.gradients(seed_of(lines, reading))
        terms = [
            evaluation.used_part(call, grads[call.node]) * values[call.node]
            for call in evaluation.graph
        ]
        terms += [
            grads.get(node, 0) * x
            for node, x in zip(evaluation.leaves, evaluation.points, strict=True)
        ]
        noise = EPS * sum(np.nansum(np.abs(term)) for term in terms)
        # A miss is beyond doubt if it shows at a step far shorter than any bend in an op.
        reach = 1e-6 * np.where(lines.places != 0, np.abs(lines.places), lines.scales)
        wrong = comparison.status[:, reading] == WRONG
        plain = comparison.misses[:, reading] * np.minimum(reach, 1e-3) > 10 * noise
        if (wrong & plain).any():
            return
        comparison.status[wrong, reading] = UNSEEN
        comparison.worst = int(comparison.status.max())


def first_anomaly(target: CheckedFunction, seed: np.ndarray | None) -> list[Culprit]:
    """Where the inf or NaN began, in the result or else in the gradient for this seed."""
    target.state.restore()
    leaves = list(map(leaf, target.points))
    nodes = nodes_of(leaves)
    try:
        with detect_anomaly():
            output = target.function(leaves)
            if seed is not None:
                pullback_of(output, nodes)(seed)
    except AnomalyError as error:
        return [Culprit(error.op, "anomaly", error.source, None, hint=error.advice)]
    return []
