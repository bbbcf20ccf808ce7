"""What the page says about a node: its details, and its part in each pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autograd_nn.viz.graph import labels
from autograd_nn.viz.graph.meanings import MEANINGS
from autograd_nn.viz.graph.scene import Edge, Item
from autograd_nn.viz.graph.text import SYMBOLS, number_text, shape_text, span
from autograd_nn.viz.graph.values import Value

MOST_ROWS = 8
UNKNOWN = "not kept"
Row = list[str]


def describe(item: Item, incoming: Sequence[Edge], outgoing: Sequence[Edge]) -> dict[str, Any]:
    """`backward` has rows of (input, upstream gradient, local derivative, their product)."""
    is_op = item.kind == "op"
    first = item.values[0]
    meaning, rule = (
        MEANINGS.get(str(first.op), ("", "")) if is_op and first.is_builtin else ("", "")
    )
    return {
        "meaning": meaning,
        "rule": rule,
        "title": item.values[0].op if is_op else labels.title_of(item),
        "kind": item.kind,
        "details": _details(item),
        "forward": _op_forward(item.values) if is_op else _box_forward(item, incoming),
        "sum": _sum_text(item, outgoing),
        "backward": _op_backward(item.values) if is_op else _box_backward(item, incoming),
    }


def _gradient(value: Value, gradient: float | None) -> str:
    if gradient is None:
        return UNKNOWN
    return number_text(gradient, 6) if value.is_scalar else f"‖∇‖ {number_text(gradient)}"


def _own_gradient(value: Value) -> str:
    return _gradient(value, value.grad)


def _details(item: Item) -> list[Row]:
    values, block = item.values, item.block
    rows = [
        ["name", labels.name_text(values)],
        ["in", " › ".join(map(_box_name, item.boxes))],
        ["settings", span(block.extras or [value.settings for value in values]) if block else ""],
        ["shape", span(values, lambda value: shape_text(value.shape))],
        ["dtype", str(values[0].dtype or "")],
        ["value", span(values, lambda v: "" if v.number is None else number_text(v.number, 12))],
        ["gradient", "" if values[0].is_constant else span(values, _own_gradient)],
        ["trouble", labels.trouble_of(item)[0]],
    ]
    for name, shape, gradients in labels.parameter_rows(item, MOST_ROWS):
        size = span(gradients, number_text) if gradients else UNKNOWN
        rows.append([name, f"{shape} gradient size {size}".strip()])
    return [row for row in rows if row[1]]


def _box_name(box: Any) -> str:
    return labels.module_text(box) if box.kind == "module" else f"loop {labels.loop_text(box)}"


def _ends(values: Sequence[Value]) -> list[tuple[str, Value]]:
    """The repeats that stand for a loop, each with a heading."""
    if len(values) == 1:
        return [("", values[0])]
    return [("first repeat: ", values[0]), ("last repeat: ", values[-1])]


def _op_forward(values: Sequence[Value]) -> list[str]:
    lines = []
    for heading, value in _ends(values):
        operands = [labels.value_text(source) for source in value.inputs[:MOST_ROWS]]
        if value.op in SYMBOLS and len(operands) == 2:
            operands = [f"({text})" if text.startswith("-") else text for text in operands]
            formula = f" {SYMBOLS[value.op]} ".join(operands)
        else:
            formula = f"{value.op}({', '.join(operands + ['…'] * (len(value.inputs) > MOST_ROWS))})"
        lines.append(
            f"{heading}{formula} {'=' if value.is_scalar else '→'} {labels.value_text(value)}"
        )
    return lines


def _op_backward(values: Sequence[Value]) -> list[Row]:
    rows = []
    for heading, value in reversed(_ends(values)):
        inputs = list(zip(value.inputs, value.slopes, value.shares, strict=True))
        for position, (source, slope, share) in enumerate(inputs[:MOST_ROWS], 1):
            if not source.is_constant:
                name = source.name or (
                    f"result of {source.op}" if source.op else f"input {position}"
                )
                local = f"Jacobian of {value.op}" if slope is None else number_text(slope, 6)
                rows.append([heading + name, _own_gradient(value), local, _gradient(source, share)])
    return rows


def _box_forward(item: Item, incoming: Sequence[Edge]) -> list[str]:
    inputs = [span([value for value, _ in edge.flows()], labels.value_text) for edge in incoming]
    return [f"{', '.join(dict.fromkeys(inputs))} → {span(item.values, labels.value_text)}"]


def _box_backward(item: Item, incoming: Sequence[Edge]) -> list[Row]:
    if item.block is None:
        return []
    targets = [(labels.title_of(edge.tail), edge.flows()) for edge in incoming]
    targets += [(labels.name_text(group), labels.own_flows(group)) for group in item.parameters]
    upstream = span(item.values, _own_gradient)
    local = f"Jacobian of {item.block.title or 'these ops'}"
    return [
        [name or "input", upstream, local, span(flows, lambda flow: _gradient(*flow))]
        for name, flows in targets[:MOST_ROWS]
        if not flows[0][0].is_constant
    ]


def _sum_text(item: Item, outgoing: Sequence[Edge]) -> str:
    """How the gradients of a value's uses add up, if it has several."""
    value = item.values[0]
    if value.uses == 1 or len(item.values) > 1 or value.grad is None or item.kind == "output":
        return ""
    parts = [share for edge in outgoing for source, share in edge.flows() if source is value]
    total = _own_gradient(value)
    if value.is_scalar and len(parts) == value.uses <= MOST_ROWS and None not in parts:
        total = f"{' + '.join(number_text(part, 6) for part in parts)} = {total}"
    return f"The gradients from its {value.uses:,} uses add up: {total}"
