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
from autograd_nn.checks.layers.others import other_trials
from autograd_nn.checks.layers.parts import Network, Part
from autograd_nn.checks.layers.trial import BackwardError, Trial
from autograd_nn.checks.layers.verdict import Judged
from autograd_nn.checks.mistakes.code import definition_of, place_of_error
from autograd_nn.checks.mistakes.repairs import Repair, repairs_in
from autograd_nn.checks.mistakes.signatures import by_a_hair
from autograd_nn.checks.report import Culprit, Mistake, Report
from autograd_nn.switch import isolated
from autograd_nn.tracing import Source
from autograd_nn.tree import Tree


@isolated
def check_layer(
    layer: Any,
    inputs: Tree,
    raise_exception: bool = True,
    *,
    parameters: Mapping[str, str] | None = None,
    argnums: int | Sequence[int] | None = None,
    vary: bool = True,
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
    return report.require_pass() if raise_exception else report


@dataclass
class Check:
    layer: object
    inputs: Sequence[Any]
    parameters: Mapping[str, str] | None = None
    argnums: Sequence[int] | None = None
    vary: bool = False
    explains: bool = True
    trial: Trial | None = None  # the latest
    error: BaseException | None = None  # that the backward pass raised

    def run(self) -> Report:
        with borrowed(form_of(self.layer), self.inputs) as self.trial:
            try:
                judged = self._judge_all(self.trial)
                if not self.explains:
                    return judged.report
                self.trial = judged.trial
                return self._explained(judged)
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
        """The first trial that fails, or else the one that was asked for."""
        self.trial, notes = with_variables(bare, self.parameters, self.argnums)
        given, tried = Judged(self.trial), []
        given.report.notes[:0] = notes
        for guesses in other_trials(self.trial) if self.vary and given.report else ():
            found = self._best_of(guesses)
            if found and found.report:
                tried.append(found.trial.setting)
            elif found and found.report.verdict == "fail":
                misses = [by_a_hair(x.worst) for x in found.report.rows if x.verdict == "fail"]
                if not all(misses):
                    found.report.notes[:0] = notes
                    return found
                given.report.notes.append(f"{found.trial.setting.capitalize()}, {misses[0]}.")
                break
        if tried:
            given.report.notes.append(f"It is also right {listed(tried)}.")
        return given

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
            network = Network(judged.trial)
            if faulty := [
                network.name_of(x) for x in network.going_backward() if _alone(x).culprits
            ]:
                report.notes.append(
                    f"Checked alone, {listed(faulty)} would fail. That does not reach the "
                    "parameters' gradients, or is made up for by another layer."
                )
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
            if any(network.can_spoil(part, x, names) or not wrong for x in culprits):
                name = network.name_of(part)
                report.culprits = [replace(culprit, op=name) for culprit in culprits]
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


def _alone(part: Part) -> Report:
    try:
        return Check(part.layer, part.arguments).run()
    except (
        TypeError,
        ValueError,
    ) as error:  # It follows no convention, so the whole speaks for it.
        return Report("inconclusive", str(error))


def _shapes_of(trial: Trial) -> str:
    done = trial.forward(trial.points)
    inputs = ", ".join(
        str(x.shape) for x in done.arguments if isinstance(x, np.ndarray | np.generic)
    )
    outputs = ", ".join(str(x.shape) for x in trial.form.used_outputs(done.outputs))
    return f"with inputs of shape {inputs or ()} and an upstream gradient of {outputs}"
