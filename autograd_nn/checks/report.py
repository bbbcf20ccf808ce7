"""What a gradient check found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from autograd_nn.checks import wording
from autograd_nn.core import Tensor
from autograd_nn.core.node import Node
from autograd_nn.tracing import Source

Verdict = Literal["pass", "fail", "inconclusive"]


class Entry(NamedTuple):
    """One claimed derivative beside the numerical one."""

    element: tuple[int, ...] | None  # the index in the input; None for a random direction
    output_element: tuple[int, ...] | None  # None for a random sum of the outputs
    at: float | None  # the value of the input's element
    claimed: float
    numerical: float
    margin: float  # of error in `numerical`


class Row(NamedTuple):
    """The result for one input or parameter, at one order."""

    name: str
    shape: tuple[int, ...]
    order: int
    verdict: Verdict
    method: str
    worst: Entry | None
    hint: str | None = None


@dataclass
class Culprit:
    """An op that is at fault, or that sits on a kink."""

    op: str
    kind: Literal["rule", "kink", "anomaly", "unseen"]
    source: Source | None
    node: Node | None = field(repr=False)
    argument: int | None = None  # the position among the op's inputs
    argument_name: str | None = None
    worst: Entry | None = None
    hint: str | None = None
    nearby: bool = False  # found at inputs of ordinary size, as rounding hid it at the real ones
    occurrence: int | None = None  # It is this op's k-th node in the graph, counting from 0.


class Cut(NamedTuple):
    """Where a value that depends on the inputs is used as a constant. Unknown parts are None."""

    op: str | None
    source: Source | None
    argument: int | None
    origin: str | None  # the recorded op that made the value


@dataclass(repr=False, eq=False)
class Report:
    """The verdict and its grounds. A report is true only if the verdict is "pass"."""

    verdict: Verdict
    reason: str
    rows: list[Row] = field(default_factory=list)
    culprits: list[Culprit] = field(default_factory=list)
    kinks: list[Culprit] = field(default_factory=list)
    cut: Cut | None = None
    notes: list[str] = field(default_factory=list)
    output: Tensor | None = None  # the Tensor whose graph was checked

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        return wording.as_text(self)

    def _repr_html_(self) -> str:
        return wording.as_html(self)

    def draw(self, **options: Any) -> Any:
        """The checked graph with the culprits marked. `options` go to `viz.draw`."""
        if self.output is None:
            raise ValueError("This check was made on arrays, so it has no graph to draw.")
        from autograd_nn import viz

        return viz.draw(self.output, report=self, **options)

    def require_pass(self) -> Report:
        """Return the report if it is a pass, and raise `GradcheckError` if not."""
        if not self:
            raise GradcheckError(self)
        return self


class GradcheckError(AssertionError):
    """A gradient check did not pass. `.report` has the details."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
