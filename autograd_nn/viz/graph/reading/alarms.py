"""Where trouble starts: the first NaN or inf of either pass, and the culprits of a check."""

from __future__ import annotations

from autograd_nn.core.arrays import ShapeDtype
from autograd_nn.core.node import Node
from autograd_nn.viz.graph.reading.values import (
    Value,
    ValuesByNode,
    is_bad,
    kind_of,
    saved_values,
    wholes,
)

CULPRIT = "gradcheck culprit"


def mark_non_finite(values: ValuesByNode) -> None:
    if any(value.non_finite for value in values.values()):
        _look_at_dropped_arrays(values)
    tainted: set[Value] = set()
    for value in wholes(values).values():
        for part in value.parts:
            value.non_finite = value.non_finite or part.non_finite
        inherits = any(
            source in tainted or (source.non_finite and not source.is_literal)
            for source in value.inputs
        )
        if value.non_finite and not inherits:
            verb = "starts" if all(source.seen for source in value.inputs) else "first seen"
            value.alarm = value.alarm or f"{value.non_finite} {verb} here"
        # An array that is gone may have handed a NaN on unseen.
        bad = [x for x in value.results if x.non_finite or (inherits and not x.seen)]
        tainted.update(bad)
        if value.grad is not None and not (is_bad(value.grad) or value.alarm or bad):
            for share in filter(is_bad, value.shares):
                value.alarm = f"{kind_of(share)} gradient starts here"


def _look_at_dropped_arrays(values: ValuesByNode) -> None:
    """The graph drops the results that no rule reads. Compute them again where it can be done."""
    saved = {node: saved_values(node) for node in reversed(values)}
    arrays: dict[Node | None, object] = {
        place: array
        for node, held in saved.items()
        for place, array in zip((node, *node.parents), held, strict=True)
        if place and array is not None and type(array) is not ShapeDtype
    }
    for node, value in values.items():
        if node.op is None or not node.parents or node.released or node in arrays:
            continue
        inputs = list(map(arrays.get, node.parents, saved[node][1:]))
        if ShapeDtype not in map(type, inputs):
            arrays[node] = node.op.forward(*inputs, **node.settings)
            value.look_at(arrays[node])


def mark_culprits(values: ValuesByNode, report: object) -> list[str]:
    """Mark the nodes that a gradcheck report blames. Returns notes for the reader."""
    if not hasattr(report, "culprits"):
        raise TypeError(f"report= takes what gradcheck returns, not {type(report).__name__}.")
    notes = []
    for culprit in report.culprits:
        if culprit.node in values:
            blamed = [values[culprit.node].origin]
        else:
            blamed = [x for x in wholes(values).values() if x.op and x.op.name == culprit.op]
            if culprit.occurrence is not None:
                blamed = blamed[culprit.occurrence : culprit.occurrence + 1]
        for value in blamed:
            value.alarm = CULPRIT
        if not blamed:
            notes.append(f"The report's culprit, {culprit.op}, is not in this graph.")
    return list(dict.fromkeys(notes))
