"""Where trouble starts: the first NaN or inf of either pass, and the culprits of a check."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.core.node import Node
from autograd_nn.viz.graph.values import Value, is_bad, kind_of

CULPRIT = "gradcheck culprit"


def mark_non_finite(values: dict[Node, Value]) -> None:
    if any(value.non_finite for value in values.values()):
        _look_at_dropped_arrays(values)
    tainted: set[Value] = set()
    for value in values.values():
        inherits = any(
            source in tainted or (source.non_finite and not source.is_literal)
            for source in value.inputs
        )
        if value.non_finite and not inherits:
            verb = "starts" if all(source.seen for source in value.inputs) else "first seen"
            value.alarm = value.alarm or f"{value.non_finite} {verb} here"
        # An array that is gone may have handed a NaN on unseen.
        if value.non_finite or (inherits and not value.seen):
            tainted.add(value)

    for value in values.values():
        if value.grad is not None and not (is_bad(value.grad) or value.alarm or value in tainted):
            for share in filter(is_bad, value.shares):
                value.alarm = f"{kind_of(share)} gradient starts here"


def _look_at_dropped_arrays(values: dict[Node, Value]) -> None:
    """The graph drops the results that no rule reads. Compute them again where it can be done."""
    arrays = {node: node.out for node in values if node.out is not None}
    for node in values:
        for parent, array in zip(node.parents, node.inputs, strict=True):
            if parent is not None and not isinstance(array, Node):
                arrays[parent] = array
    for node, value in values.items():
        if node.op is None or node.released or node in arrays:
            continue
        inputs = [arrays.get(x, x) if isinstance(x, Node) else x for x in node.inputs]
        if not any(isinstance(x, Node) for x in inputs):
            with np.errstate(all="ignore"):
                arrays[node] = node.op.forward(*inputs, **node.settings)
            value.look_at(arrays[node])


def mark_culprits(values: dict[Node, Value], report: Any) -> list[str]:
    """Mark the nodes that a gradcheck report blames. Returns notes for the reader."""
    if not hasattr(report, "culprits"):
        raise TypeError(f"report= takes what gradcheck returns, not {type(report).__name__}.")
    notes = []
    for culprit in report.culprits:
        if culprit.node in values:
            blamed = [values[culprit.node]]
        else:
            blamed = [value for value in values.values() if value.op and value.op == culprit.op]
            if culprit.occurrence is not None:
                blamed = blamed[culprit.occurrence : culprit.occurrence + 1]
        for value in blamed:
            value.alarm = CULPRIT
        if not blamed:
            notes.append(f"The report's culprit, {culprit.op}, is not in this graph.")
    return list(dict.fromkeys(notes))
