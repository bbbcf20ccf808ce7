"""What nodes, edges and boxes say, as plain text."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from autograd_nn.viz.graph.layout.blocks import Block
from autograd_nn.viz.graph.layout.scene import Edge, Item
from autograd_nn.viz.graph.reading.values import Value, is_bad, kind_of
from autograd_nn.viz.graph.text import count_text, number_text, shape_text, span

Flows = Sequence[tuple[Value, float | None]]


def value_text(value: Value) -> str:
    """A scalar's number, or an array's shape."""
    if value.is_tuple:
        return each_output(value, value_text)
    if value.number is not None:
        # A number that was typed in, such as 1.0001, is worth its few extra digits.
        exact = number_text(value.number, 12)
        return exact if len(exact) <= 8 else number_text(value.number)
    return shape_text(value.shape) + (f" has {value.non_finite}" if value.non_finite else "")


def each_output(value: Value, describe: Callable[[Value], str]) -> str:
    if not (value.is_tuple and value.op):
        return describe(value)
    texts = dict.fromkeys(range(value.op.outputs), "unused")
    texts |= {part.index: describe(part) for part in value.parts}
    return f"({', '.join(texts.values())})"


def output_name(value: Value) -> str:
    """Which of its op's results a value is, or "" if there is no choice."""
    if value.whole is None or value.op is None:
        return ""
    residual = value.index - value.op.outputs
    return f"output {value.index}" if residual < 0 else f"residual {residual}"


def gradient_text(flows: Flows) -> str:
    """The gradients that come back for some values, or "" if none is known."""
    known = [gradient for _, gradient in flows if gradient is not None]
    if not known:
        return ""
    is_scalar = all(value.is_scalar for value, _ in flows)
    digits = (4 if is_scalar else 3) - (len(known) > 1)
    return ("← " if is_scalar else "‖∇‖ ") + span(known, lambda g: number_text(g, digits))


def own_flows(values: Sequence[Value]) -> Flows:
    return [(value, value.grad) for value in values]


def total_text(item: Item) -> str:
    """The gradient of a scalar that fans out, since no edge shows the sum of what comes back."""
    results = item.values[0].results if len(item.values) == 1 else ()
    return ", ".join(
        f"{output_name(value)} {gradient_text(own_flows([value]))}".strip()
        for value in results
        if value.is_scalar and value.uses > 1 and value.grad is not None
    )


def name_text(values: Sequence[Value], inside: Sequence[Block] = ()) -> str:
    """The values' names. A parameter's leaves out the path of a module that it is `inside`."""
    paths = {path for box in inside for path in box.paths}

    def short_name(value: Value) -> str:
        parts = str(value.name).split(".")
        for cut in reversed(range(1, len(parts))):
            if value.is_parameter and ".".join(parts[:cut]) in paths:
                return ".".join(parts[cut:])
        return str(value.name)

    named = [value for value in values if value.name is not None]
    return span(named, short_name) if named else ""


def op_text(values: Sequence[Value]) -> str:
    """The op's symbol or name, with the plain numbers among its inputs."""
    first, op = values[0], values[0].op
    assert op is not None
    if op.is_subscript:
        return span(values, lambda value: value.settings or "[ ]")
    literals = [_literal(values, position) for position in range(len(first.inputs))]
    if op.symbol and len(literals) <= 2:
        return " ".join(filter(None, [*literals[:1], op.symbol, *literals[1:]]))
    named = {
        i: f"{name} = {x}" for i, x in enumerate(literals) if x and (name := first.input_name(i))
    }
    if named and not any(literals[: min(named)]):
        return ", ".join([op.label, *named.values()])
    if any(literals) and (len(literals) <= 3 or named):
        arguments = [named.get(i, literal or "·") for i, literal in enumerate(literals)]
        return f"{op.label}({', '.join(arguments)})"
    return op.label


def _literal(values: Sequence[Value], position: int) -> str:
    inputs = [value.inputs[position] for value in values if position < len(value.inputs)]
    return span(inputs, value_text) if all(source.is_literal for source in inputs) else ""


def role_text(edge: Edge) -> str:
    """What the picture alone would leave unclear about an edge."""
    roles = ["next repeat"] if edge.carried else ["first repeat"] if edge.starts_loop else []
    if edge.tail.kind == "op":
        roles.append(output_name(edge.flows()[0][0]))
    if edge.head.kind == "op":
        user, position = edge.uses[0]
        # In `1 −` the written number shows which side the edge is on.
        if not (user.op and user.op.symbol and any(source.is_literal for source in user.inputs)):
            roles.append(user.input_name(position))
    return ", ".join(filter(None, roles))


def module_text(module: Block) -> str:
    if not any(module.paths):
        return module.title
    parts = [path.split(".") for path in module.paths]
    if len(set(map(len, parts))) > 1:
        return f"{span(module.paths)}: {module.title}"
    # Only the part that changes from repeat to repeat is a range: blocks.0…5.norm.
    path = ".".join(span(part).replace(" … ", "…") for part in zip(*parts, strict=True))
    return f"{path}: {module.title}"


def loop_text(loop: Block) -> str:
    fewest, most = min(loop.counts), max(loop.counts)
    return f"x{most}" if fewest == most else f"x{fewest} to x{most}"


def title_of(item: Item) -> str:
    if item.kind == "op":
        return op_text(item.values)
    if item.block is None:
        kind = "constant" if item.values[0].is_constant else "input"
        kind = "output" if item.kind == "output" else kind
        unnamed = kind if len(item.values) == 1 else count_text(len(item.values), kind)
        return name_text(item.values, item.boxes) or unnamed
    if item.kind == "module":
        return module_text(item.block)
    return f"{count_text(sum(len(op.values) for op in item.block.ops()), 'op')} summarised"


def parameter_rows(item: Item, most: int) -> list[tuple[str, str, list[float]]]:
    """(name, shape, gradients) of each parameter in a closed item; one row for over `most`."""
    if len(item.parameters) > most:
        leaves = {leaf: leaf.grad for group in item.parameters for leaf in group}
        known = [gradient for gradient in leaves.values() if gradient is not None]
        noun = "parameter" if item.kind == "module" else "input"
        return [(count_text(len(leaves), noun), "", [math.hypot(*known)] if known else [])]
    inside = [item.block] if item.block else []
    return [
        (
            name_text(group, inside) or "input",
            span(group, value_text),
            [leaf.grad for leaf in group if leaf.grad is not None],
        )
        for group in item.parameters
    ]


def trouble_of(item: Item) -> tuple[str, bool]:
    """What is wrong at an item, or "", and whether it starts there."""
    if item.kind == "output":
        return "", False
    values = item.values
    if item.block:
        values = [value for op in item.block.ops() for value in op.values]
        values += [leaf for group in item.parameters for leaf in group]
    for value in values:
        if value.alarm:
            inner = item.kind in ("module", "summary") and value.op
            return f"{inner.name}: {value.alarm}" if inner else value.alarm, True
    for value in values:
        if value.non_finite:
            return value.non_finite, False
    # An op or a leaf shows a gradient that is not finite by its colour, but a box may hide one.
    for value in values if item.kind in ("module", "summary") else ():
        if is_bad(value.grad):
            return f"{kind_of(value.grad)} gradient", False
    return "", False
