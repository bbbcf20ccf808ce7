"""`check_layer`: from a layer as it was written to a report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autograd_nn.checks.calling import plain_mode
from autograd_nn.checks.differences.diagnosis import listed
from autograd_nn.checks.layers import faults
from autograd_nn.checks.layers.borrowing import NoSlope, borrowed, with_variables
from autograd_nn.checks.layers.forms import Whole, form_of
from autograd_nn.checks.layers.guards import guards_of
from autograd_nn.checks.layers.others import other_trials
from autograd_nn.checks.layers.parts import Network, Part
from autograd_nn.checks.layers.trial import BackwardError, Trial
from autograd_nn.checks.layers.verdict import Judged
from autograd_nn.checks.mistakes.code import definition_of, place_of_error
from autograd_nn.checks.mistakes.repairs import Repair, repairs_in
from autograd_nn.checks.mistakes.signatures import by_a_hair, missing_by
from autograd_nn.checks.report import Culprit, Mistake, Report
from autograd_nn.switch import isolated
from autograd_nn.tracing import Source
from autograd_nn.tree import Tree

_BUT_FOR_A_HAIR = "All is right but for a small constant that the backward pass leaves out."


@isolated
def check_layer(
    layer: Any,
    inputs: Tree,
    raise_exception: bool = True,
    *,
    parameters: Mapping[str, str] | None = None,
    argnums: int | Sequence[int] | None = None,
    vary: bool = True,
    allow_hair: bool = False,
) -> Report:
    """Check a backward pass that was written by hand on plain arrays, and name the mistake.

    The layer, its inputs and the random state are left as they were.

    Args:
        layer: An object with `forward(*inputs)` and `backward(dout)`; a pair of functions, with
            `out, cache = forward(*inputs)` and `backward(dout, cache)`; or a network with `params`,
            `loss(*inputs)` and `gradient(*inputs)`.
        inputs: A tuple of arguments for the forward pass, labels and settings among them.
        raise_exception: Raise `GradcheckError` unless the verdict is "pass".
        parameters: The attribute of each parameter's gradient, as in `{"kernel": "change"}`, if
            they are not named like `W` and `dW`, or kept in `params` and `grads`.
        argnums: Check only the inputs at these positions.
        vary: Also try other values, a second call, another batch size and a non-square shape.
        allow_hair: Pass a layer that is right but for a small constant, as in `log(y + 1e-7)`.

    >>> class Square:
    ...     def forward(self, x):
    ...         self.x = x
    ...         return x**2
    ...     def backward(self, dout):
    ...         return 2 * self.x
    >>> report = check_layer(Square(), (np.array([1.0, -2.0]),), raise_exception=False)
    >>> report.verdict, report.rows[0].mistake
    ('fail', 'upstream ignored')
    """
    chosen = None if argnums is None else np.atleast_1d(argnums).tolist()
    with plain_mode():
        arguments = inputs if isinstance(inputs, tuple) else (inputs,)
        report = Check(layer, arguments, parameters, chosen, vary).run()
    if allow_hair and report.reason.endswith(_BUT_FOR_A_HAIR):
        rows = [row._replace(verdict="pass") for row in report.rows]
        report = Report("pass", _BUT_FOR_A_HAIR, rows, notes=report.notes)
    return report.require_pass() if raise_exception else report


@dataclass
class Check:
    layer: object
    inputs: Sequence[Any]
    parameters: Mapping[str, str] | None = None
    argnums: Sequence[int] | None = None
    vary: bool = False
    explains: bool = True
    is_unguarded: bool = False  # The code's small constants have been shrunk.
    asked: Trial | None = None
    given: Judged | None = None  # the verdict on that, which may be from other values
    trial: Trial | None = None  # the latest
    error: BaseException | None = None  # that the backward pass raised

    def run(self) -> Report:
        with borrowed(form_of(self.layer), self.inputs) as self.trial:
            try:
                judged = self._judge_all(self.trial)
                if not self.explains:
                    return judged.report
                self.trial = judged.trial
                unguarded = self._without_guards(judged)
                return self._explained(judged) if unguarded is None else unguarded
            except NoSlope:
                reason = "The forward pass gives inf or NaN at these inputs, so it has no slope."
                return Report("inconclusive", reason)
            except BackwardError as error:
                self.error, form = error.__cause__, self.trial.form
                report = Report("fail", f"The backward pass of {form.name} raises an error")
                report.reason += f" {self.trial.setting}." if self.trial.setting else "."
                if not self.explains or self._blames_a_part(report, Network(self.trial)):
                    return report
                shapes = _shapes_of(self.trial)
        report.culprits = [self._explained_error(form.name, shapes)]
        return report

    def _judge_all(self, bare: Trial) -> Judged:
        """The first trial that fails, by more than a hair if there is one, or else the given."""
        self.trial, notes = with_variables(bare, self.parameters, self.argnums)
        self.asked = self.trial
        given, hair, tried = Judged(self.trial), None, []
        given.report.notes[:0], self.given = notes, given
        is_open = self.vary and given.comparisons and not given.is_gross
        for guesses in other_trials(self.trial) if is_open else ():
            found = self._best_of(guesses)
            if found and found.report:
                tried.append(found.trial.setting)
                if given.report.verdict == "inconclusive":
                    hidden = "The given values hide some slopes, so these are for others."
                    given = found
                    given.report.notes += [*notes, hidden]
            elif found and found.report.verdict == "fail":
                found.report.notes[:0] = notes
                if found.is_gross:
                    return found
                hair = hair or found
        if tried and given.report:
            given.report.notes.append(f"It is also right {listed(tried)}.")
        return hair if hair and given.report else given

    def _without_guards(self, judged: Judged) -> Report | None:
        """The report, if the small constants in the code change what there is to say."""
        if judged.report.verdict != "fail" or self.is_unguarded:
            return None
        guards = guards_of(judged.trial)
        if not any(guards):
            return None
        assert self.given and self.asked
        self.asked.prepared(self.asked.points)
        with guards.shrunk():
            again = replace(self, is_unguarded=True).run()
        if not again:
            return (
                again
                if again.verdict == "fail" and "hair" not in {x.mistake for x in again.culprits}
                else None
            )
        if self.given.report:
            return self.given.report
        report = self.given.explain(names=False)
        gaps = [x.worst.gap for x in report.rows if x.verdict == "fail" and x.worst]
        hair = Mistake("hair", missing_by(max(gaps, default=0)))
        network = Network(self.given.trial)
        for part in network.going_backward():
            if culprits := [x for x in _alone(part).culprits if x.mistake == "hair"]:
                report.culprits = [replace(x, op=network.name_of(part)) for x in culprits]
                break
        report.rows = [x.naming(hair) if x.verdict == "fail" else x for x in report.rows]
        report.culprits = [culprit.naming(hair) for culprit in report.culprits]
        report.reason = f"{report.reason} {_BUT_FOR_A_HAIR}"
        report.notes.append(
            f"The gradient misses by {max(gaps, default=0):.0e} of its size. With the constants of "
            "1e-5 or less in the code all but 0, it passes. allow_hair=True accepts that."
        )
        return report

    def _best_of(self, guesses: list[Trial]) -> Judged | None:
        found = []
        for self.trial in guesses[::-1]:  # so that the likeliest guess is the last to go wrong
            try:
                found.append(Judged(self.trial))
            except BackwardError:
                if self.trial is guesses[0]:
                    raise
            else:
                if found[-1].report:
                    break
        return found[-1] if found else None

    def _explained(self, judged: Judged) -> Report:
        report = judged.report
        if report.verdict == "fail":
            network = Network(judged.trial)
            if not self._blames_a_part(report, network):
                judged.explain()
                if network.parts:
                    network.explain_joints(report)
        elif report and isinstance(judged.trial.form, Whole):
            _check_each_part(report, Network(judged.trial))
        return report

    def _blames_a_part(self, report: Report, network: Network) -> bool:
        """Find the first layer, going backward, whose fault accounts for the wrong gradients."""
        wrong = [row for row in report.rows if row.verdict == "fail"]
        gross = [row for row in wrong if not by_a_hair(row.worst)]
        names = {row.name for row in gross or wrong}
        for part in network.going_backward():
            alone = _alone(part)
            culprits = [
                x
                for x in alone.culprits or alone.kinks
                if x.mistake != "hair" or (wrong and not gross)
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

    def _explained_error(self, name: str, shapes: str) -> Culprit:
        assert self.error is not None and self.trial is not None
        error, (code, line) = self.error, place_of_error(self.error)
        source = Source(code.co_filename, line) if code else definition_of(self.trial.form.backward)
        mistake = faults.of_broadcasting(error)
        if mistake is None and code:
            mistake = self._transposition(code, line)
        text = f"{shapes} it raises {type(error).__name__}: {str(error).strip()}"
        culprit = Culprit(name, "backward", source, None, definition=source)
        return culprit.naming(
            Mistake(mistake.name, f"{mistake.text}. As it is, {text}")
            if mistake
            else Mistake("error", text)
        )

    def _transposition(self, code: Any, line: int, earlier: Repair | None = None) -> Mistake | None:
        """The one on this line that, with others on later lines, makes the layer right."""
        for repair in repairs_in(code, {line}):
            if repair.mistake.name == "transposition":
                both = repair._replace(edits=earlier.edits | repair.edits) if earlier else repair
                again = replace(self, explains=False, error=None)
                with both.made():
                    report = again.run()
                if again.error is None:
                    is_right = all(x.verdict == "pass" or by_a_hair(x.worst) for x in report.rows)
                else:
                    there, later = place_of_error(again.error)
                    is_later = there is not None and there.co_name == code.co_name and later > line
                    is_right = is_later and bool(self._transposition(code, later, both))
                if is_right:
                    return repair.mistake
        return None


def _check_each_part(report: Report, network: Network) -> None:
    """The parameters' gradients are right, which says nothing of the first layer's input."""
    excused = []
    for part in network.going_backward():
        # A first layer may well save itself that work.
        culprits = [
            x for x in _alone(part).culprits if x.mistake not in ("missing", "zero", "hair")
        ]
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


def _alone(part: Part) -> Report:
    try:
        return Check(part.layer, part.arguments).run()
    except (TypeError, ValueError) as error:
        # It follows no convention, so the whole speaks for it.
        return Report("inconclusive", str(error))


def _shapes_of(trial: Trial) -> str:
    done = trial.forward(trial.points)
    inputs = ", ".join(
        str(x.shape) for x in done.arguments if isinstance(x, np.ndarray | np.generic)
    )
    outputs = ", ".join(str(x.shape) for x in trial.form.used_outputs(done.outputs))
    return f"with inputs of shape {inputs or ()} and an upstream gradient of {outputs}"
