"""The verdict on one trial of a layer."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from autograd_nn.checks.differences.comparison import Comparison
from autograd_nn.checks.differences.diagnosis import listed, row_of, unrepeatable
from autograd_nn.checks.differences.problem import weights
from autograd_nn.checks.differences.richardson import RESOLUTION, SMALL, UNSEEN
from autograd_nn.checks.differences.subgradients import has_ties
from autograd_nn.checks.layers import faults
from autograd_nn.checks.layers.comparing import compare
from autograd_nn.checks.layers.others import off_the_kinks, runs
from autograd_nn.checks.layers.trial import Trial, fits
from autograd_nn.checks.layers.variables import Variable
from autograd_nn.checks.mistakes.code import line_that_computes, lines_run
from autograd_nn.checks.mistakes.probe import Probe
from autograd_nn.checks.mistakes.signatures import by_a_hair
from autograd_nn.checks.picture import add_pictures
from autograd_nn.checks.report import Culprit, Entry, Mistake, Report
from autograd_nn.tracing import Source


class Judged:
    """A trial with its comparisons and a report, which `explain` completes if it is a failure."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.comparisons = trial, list[Comparison]()
        self.claims = trial.gradients(weights((trial.output(trial.points).size,)))
        if (changing := unrepeatable(trial.problem())) is not None:
            self.report = changing
            return
        self.report = report = Report("pass", "")
        self.comparisons = compare(trial)
        if any(c.worst == UNSEEN for c in self.comparisons) and runs(
            beside := off_the_kinks(trial)
        ):
            report.kinks = list(self._wrong_at_ties())
            self.trial, self.comparisons = beside, compare(beside, far=True)
            report.notes.append(
                "The check was made just beside these inputs, which lie on kinks or hide a slope."
            )
        for x, comparison, claim in zip(
            trial.variables, self.comparisons, self.claims, strict=True
        ):
            row = row_of(x.name, comparison, narrows=False)
            if not fits(claim, comparison.lines.point):
                row = row._replace(verdict="fail", method="its shape", worst=None)
            elif claim.shape != row.shape:
                report.notes.append(
                    f"The gradient of {x.name} has shape {claim.shape}, not {row.shape}. "
                    "An update in place may refuse that."
                )
            report.rows.append(row)
        self._weigh()

    @property
    def is_gross(self) -> bool:
        """Whether it fails by more than a hair."""
        return any(x.verdict == "fail" and not by_a_hair(x.worst) for x in self.report.rows)

    def _wrong_at_ties(self) -> Iterator[Culprit]:
        for i, (x, found) in enumerate(zip(self.trial.variables, self.comparisons, strict=True)):
            is_tied = x.is_input and found.worst == UNSEEN and has_ties([found.lines.point])
            if is_tied and (
                mistake := faults.of_ties(Probe(found.lines.problem, i, found.is_coarse))
            ):
                yield self._culprit(x, mistake)

    def _culprit(self, x: Variable, mistake: Mistake | None, worst: Entry | None = None) -> Culprit:
        position = x.keys[0] if x.is_input else None
        culprit = Culprit(self.trial.form.name, "backward", None, None, position, x.name, worst)
        culprit.definition = _line_of(self.trial, x, mistake)
        culprit.source = culprit.naming(mistake).definition
        return culprit

    def _weigh(self) -> None:
        report, name, setting = self.report, self.trial.form.name, self.trial.setting
        wrong, unsure = (
            [x.name for x in report.rows if x.verdict == verdict]
            for verdict in ("fail", "inconclusive")
        )
        if wrong:
            report.verdict, report.reason = (
                "fail",
                f"{name} gives a wrong gradient for {listed(wrong)}",
            )
            report.reason += f" {setting}, although not as it was given." if setting else "."
        elif unsure:
            report.verdict = "inconclusive"
            report.reason = (
                f"Differences can neither confirm nor refute the gradient of {listed(unsure)}: the "
                "layer jumps here, or rounding hides its slope. Try random inputs near 1 in size."
            )
        else:
            report.reason = f"The gradients of {name} agree with finite differences"
            if any(comparison.is_coarse for comparison in self.comparisons):
                report.reason += ", at float32's precision"
            if blur := max(map(_blur, self.comparisons)):
                report.notes.append(
                    "Rounding, or kinks close by, blur some slopes. They are confirmed to within "
                    f"{blur:.0e} of a gradient's size."
                )
            report.reason += "."

    def explain(self, names: bool = True) -> Report:
        """Find the line behind each wrong row, and with `names` its mistake."""
        trial, report, pictured = self.trial, self.report, []
        for i, (x, comparison) in enumerate(zip(trial.variables, self.comparisons, strict=True)):
            row = report.rows[i]
            if row.verdict != "fail":
                continue
            if fits(self.claims[i], comparison.lines.point):
                row = row_of(x.name, comparison)
                mistake = faults.wrong_values(trial, comparison, row.worst) if names else None
                pictured.append((row, comparison))
            else:
                probe = Probe(comparison.lines.problem, i, comparison.is_coarse)
                mistake = faults.wrong_shape(trial, probe, self.claims[i])
            # A loss that ignores its upstream gradient is right where that is 1.
            worst = row.worst if row.worst and row.worst.is_refuted else None
            report.rows[i] = row._replace(worst=worst).naming(mistake)
            report.culprits.append(self._culprit(x, mistake, worst))
        add_pictures(report, pictured)
        return report


def _blur(comparison: Comparison) -> float:
    errors = (comparison.misses + comparison.margins) / comparison.peers
    return np.max(errors, initial=0, where=(comparison.status == SMALL) & (errors > RESOLUTION))


def _line_of(trial: Trial, x: Variable, mistake: Mistake | None) -> Source | None:
    keys = x.returned or (x.stored[0] if x.stored else (None,))
    key, position, targets = keys[-1], None, []
    if x.returned and len(keys) == 1:
        # A loss that returns its gradients too has itself in the first place.
        position = key + (trial.form.forward == trial.form.backward)
    else:
        targets = [f"[{key!r}]"] * bool(x.returned or keys[1:]) + [f".{key}", f"d{x.name}"]
    seed = weights((trial.output(trial.points).size,))
    with lines_run() as run:
        trial.gradients(seed)
    is_reshaping = mistake is not None and mistake.name in ("transposition", "shape")
    return line_that_computes(trial.form.backward, position, targets, run, is_reshaping)
