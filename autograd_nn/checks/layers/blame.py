"""Which layer of a network is at fault."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from autograd_nn.checks.differences.diagnosis import listed
from autograd_nn.checks.layers.parts import Network, Part
from autograd_nn.checks.mistakes.signatures import by_a_hair
from autograd_nn.checks.report import Report

CheckAlone = Callable[[Part], Report]


def blames_a_part(report: Report, network: Network, check: CheckAlone) -> bool:
    """Find the first layer, going backward, whose fault accounts for the wrong gradients."""
    wrong = [row for row in report.rows if row.verdict == "fail"]
    gross = [row for row in wrong if not by_a_hair(row.worst)]
    names = {row.name for row in gross or wrong}
    for part in network.going_backward():
        alone = check(part)
        culprits = [
            x for x in alone.culprits or alone.kinks if x.mistake != "hair" or (wrong and not gross)
        ]
        if any(not wrong or network.can_spoil(part, x, names) for x in culprits):
            name = network.name_of(part)
            # Its positions are those of the layer's own inputs.
            report.culprits = [replace(x, op=name, argument=None) for x in culprits]
            report.gradients = alone.gradients
            kind = "" if name == culprits[0].op else f" ({culprits[0].op})"
            report.reason += f" Going backward, the first layer at fault is {name}{kind}."
            return True
    return False


def check_each_part(report: Report, network: Network, check: CheckAlone) -> None:
    """The parameters' gradients are right, which says nothing of the first layer's input."""
    excused = []
    for part in network.going_backward():
        # A first layer may well save itself that work.
        culprits = [x for x in check(part).culprits if x.mistake not in ("missing", "zero", "hair")]
        name = network.name_of(part)
        if culprits and all(network.is_unseen(part, x) for x in culprits):
            report.verdict = "fail"
            report.reason = (
                f"{name} gives a wrong gradient for its input, which no parameter needs."
            )
            report.culprits = [replace(x, op=name, argument=None) for x in culprits]
            return
        excused += [name] * bool(culprits)
    if excused:
        report.notes.append(
            f"Checked alone, {listed(excused)} would fail, but the others make up for that."
        )
