"""A backward pass that raises an error."""

from __future__ import annotations

import re
from collections.abc import Callable
from types import CodeType

import numpy as np

from autograd_nn.checks.layers.forms import Form
from autograd_nn.checks.layers.trial import Trial
from autograd_nn.checks.mistakes.code import definition_of, place_of_error
from autograd_nn.checks.mistakes.repairs import Repair, repairs_in
from autograd_nn.checks.mistakes.signatures import SUM_MISSING, by_a_hair
from autograd_nn.checks.report import Culprit, Mistake, Report
from autograd_nn.tracing import Source

# The same check again, and the error that the backward pass raised in it.
Rerun = Callable[[], tuple[Report, BaseException | None]]


def culprit_of(error: BaseException, form: Form, shapes: str, rerun: Rerun) -> Culprit:
    code, line = place_of_error(error)
    source = Source(code.co_filename, line) if code else definition_of(form.backward)
    culprit = Culprit(form.name, "backward", source, None, definition=source)
    text = f"{shapes} it raises {type(error).__name__}: {str(error).strip()}"
    if mistake := _missing_sum(error) or (code and _transposition(code, line, rerun)):
        return culprit.naming(Mistake(mistake.name, f"{mistake.text}. As it is, {text}"))
    return culprit.naming(Mistake("error", text))


def shapes_of(trial: Trial) -> str:
    done = trial.forward(trial.points)
    inputs = ", ".join(
        str(x.shape) for x in done.arguments if isinstance(x, np.ndarray | np.generic)
    )
    outputs = ", ".join(str(x.shape) for x in trial.form.used_outputs(done.outputs))
    return f"with inputs of shape {inputs or ()} and an upstream gradient of {outputs}"


def _transposition(
    code: CodeType, line: int, rerun: Rerun, earlier: Repair | None = None
) -> Mistake | None:
    """The one on this line that, with others on later lines, makes the layer right."""
    for repair in repairs_in(code, {line}):
        if repair.mistake.name == "transposition":
            both = repair._replace(edits=earlier.edits | repair.edits) if earlier else repair
            with both.made():
                report, error = rerun()
            if error is None:
                is_right = all(x.verdict == "pass" or by_a_hair(x.worst) for x in report.rows)
            else:
                there, later = place_of_error(error)
                is_later = there is not None and there.co_name == code.co_name and later > line
                is_right = is_later and bool(_transposition(code, later, rerun, both))
            if is_right:
                return repair.mistake
    return None


def _missing_sum(error: BaseException) -> Mistake | None:
    """NumPy refuses to store one gradient for each sample in the place of their sum."""
    text = str(error)
    shapes = [re.findall(r"\d+", x) for x in re.findall(r"\(([\d, ]*)\)", text)][:2]
    if len(shapes) == 2 and re.search("into shape|non-broadcastable output", text):
        small, large = sorted(shapes, key=len)
        if len(large) > len(small) and large[len(large) - len(small) :] == small:
            return SUM_MISSING
    return None
