"""What nodes, edges and boxes say, as plain text."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from autograd_nn.viz.graph.layout.blocks import Block
from autograd_nn.viz.graph.layout.scene import Edge, Item, Scene
from autograd_nn.viz.graph.reading.values import Value, is_bad, kind_of
from autograd_nn.viz.graph.text import (
    count_text,
    number_text,
    printable,
    scalar_text,
    settings_text,
    shape_text,
    span,
)

LONGEST_DRAWN_SIDE = 4  # An array up to this size has its numbers in the picture,
MOST_ITEMS_WITH_NUMBERS = 24  # if the picture has room.
MOST_FINDINGS = 3
SHOWN_SETTINGS = ("index", "shape")  # A subscript and the edges already give these.

Flows = Sequence[tuple[Value, float | None]]


class Remarks(NamedTuple):
    """What a drawing says beside its picture."""

    verdict: list[str]  # of a gradient check
    marks: list[Value]
    notes: list[str]

    def footnotes(self) -> list[str]:
        marks = [
            line
            for x in self.marks[:MOST_FINDINGS]
            for line in (f"{x.title}: {x.alarm}. {' '.join(x.findings[:1])}", *x.findings[1:])
        ]
        if more := len(self.marks[MOST_FINDINGS:]):
            marks.append(f"The HTML page lists {count_text(more, 'more mark')}.")
        return [*self.verdict, *marks, *self.notes]


def value_text(value: Value) -> str:
    """A scalar's number, or an array's shape."""
    if value.is_tuple:
        return each_output(value, value_text)
    if value.number is not None:
        return scalar_text(value.number, value.precision)
    if not value.shape and value.elements is not None:
        return number_text(value.elements.item())
    return shape_text(value.shape) + (f" has {value.non_finite}" if value.non_finite else "")


def has_room_for_numbers(scene: Scene) -> bool:
    return len(scene.items) <= MOST_ITEMS_WITH_NUMBERS


def number_rows(value: Value, elements: np.ndarray | None) -> list[list[str]]:
    """The elements of a small vector or matrix, or of its gradient. Others have no rows."""
    if elements is None or len(value.shape) > 2 or max(value.shape, default=0) > LONGEST_DRAWN_SIDE:
        return []
    if not value.shape and elements is value.elements:
        return []  # It is the value's own text.
    rows = np.atleast_2d(elements.reshape(value.shape)).tolist() if elements.size else []
    return [[number_text(number, 3) for number in row] for row in rows]


def flow_elements(edge: Edge, value: Value) -> np.ndarray | None:
    """The elements of the gradient that comes back along an edge which carries just `value`."""
    if max(len(edge.uses), 1) == value.uses:
        return value.grad_elements
    shares = [user.share_elements[i] if user.share_elements else None for user, i in edge.uses]
    known = [share for share in shares if share is not None]
    return np.sum(known, 0) if known and len(known) == len(shares) else None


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
    if all(gradient is None for _, gradient in flows):
        return ""
    is_scalar = all(value.is_scalar for value, _ in flows)
    if is_scalar and len(flows) == 1:
        return f"← {scalar_text(flows[0][1], flows[0][0].precision)}"
    digits = (4 if is_scalar else 3) - (len(flows) > 1)
    return ("← " if is_scalar else "‖∇‖ ") + span(flows, lambda flow: number_text(flow[1], digits))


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
    """The op's symbol or name, its plain numbers, and the settings that differ between repeats."""
    changes = []
    for key in values[0].settings or ():
        settings = [(value.settings or {}).get(key) for value in values]
        if key not in SHOWN_SETTINGS and all(map(_is_plain, settings)) and len({*settings}) > 1:
            changes.append(f"{key} = {span(settings, printable)}")
    return ", ".join([_call_text(values), *changes])


def _is_plain(setting: object) -> bool:
    if type(setting) is tuple:
        return all(map(_is_plain, setting))
    return setting is None or isinstance(setting, int | float | str | np.number)


def _call_text(values: Sequence[Value]) -> str:
    first, op = values[0], values[0].op
    assert op is not None
    if op.is_subscript:
        return span(values, lambda value: settings_text(value.settings or {}) or "[ ]")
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
    if not all(source.is_literal for source in inputs):
        return ""
    is_one_number = len({source.number for source in inputs}) == 1
    return span(inputs[:1] if is_one_number else inputs, value_text)


def role_text(edge: Edge) -> str:
    """What the picture alone would leave unclear about an edge."""
    repeats = [text for text, _ in repeat_roles(edge)]
    return ", ".join(filter(None, [*repeats, tail_role(edge), head_role(edge)]))


def repeat_roles(edge: Edge) -> list[tuple[str, Block]]:
    """Which repeats an edge joins, where it is not each to itself. Each text has its loop."""
    if edge.loop:
        return [("next repeat" if edge.lag == 1 else f"{edge.lag} repeats on", edge.loop)]
    roles = []
    sources = edge.head.values if not edge.uses else [user.inputs[i] for user, i in edge.uses]
    for loop in edge.tail.boxes if edge.tail.block else ():
        if loop.kind == "loop" and loop not in edge.head.boxes:
            repeats = _repeats_of(loop, sources)
            if len(repeats) == 1 and max(repeats) < min(loop.counts):
                roles.append((f"from repeat {max(repeats)}", loop))
    is_read_by_all = edge.head.kind == "op" and len(edge.uses) >= len(edge.head.values)
    for loop in () if is_read_by_all else edge.head.boxes:
        if loop.kind == "loop" and (loop not in edge.tail.boxes or not edge.tail.block):
            repeats = _repeats_of(loop, [user for user, _ in edge.uses])
            if repeats < _repeats_of(loop, edge.head.values):
                some = f"repeat {max(repeats)}" if len(repeats) == 1 else f"{len(repeats)} repeats"
                return [*roles, ("first repeat" if repeats == {1} else some, loop)]
    return roles


def _repeats_of(loop: Block, values: Sequence[Value]) -> set[int]:
    """The repeats that made `values`, counted from 1 in each run."""
    firsts = [run[0] for run in loop.runs]
    return {bisect_right(loop.runs[bisect_right(firsts, x.order) - 1], x.order) for x in values}


def tail_role(edge: Edge) -> str:
    if edge.tail.kind != "op":
        return ""
    return output_name(
        edge.uses[0][0].inputs[edge.uses[0][1]] if edge.uses else edge.head.values[0]
    )


def head_role(edge: Edge) -> str:
    if edge.head.kind != "op":
        return ""
    user, position = edge.uses[0]
    # In `1 −` the written number shows which side the edge is on.
    is_clear = user.op and user.op.symbol and any(source.is_literal for source in user.inputs)
    return "" if is_clear else user.input_name(position)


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


def telling_values(loop: Block) -> Sequence[Value]:
    """A value of each repeat: the body's last, unless the gradient changes far more elsewhere."""
    ops = [op.values for op in reversed(loop.ops())]
    ops = [values for values in ops if len(values) == sum(loop.counts)]  # not inner loops'
    # After backward() only the parameters' gradients are left.
    leaves = (
        sources
        for values in ops
        for sources in zip(*(value.inputs for value in values), strict=False)
        if sources[0].op is None and sources[0] is not sources[-1]
    )
    for candidates in ops, leaves:
        spreads = []
        for values in candidates:
            gradients = [value.grad for value in values]
            if None not in gradients and len(set(gradients)) > 1:
                sizes = np.abs(np.array(gradients, float))
                decades = np.log10(sizes[np.isfinite(sizes) & (sizes > 0)])
                spreads.append((np.ptp(decades) if decades.size else 0, values))
        for spread, values in spreads:
            if spread >= max(spread for spread, _ in spreads) / 2 - 1:
                return values
    return ops[0] if ops else ()


def title_of(item: Item) -> str:
    item.title = item.title or _title(item)
    return item.title


def _title(item: Item) -> str:
    if item.kind == "op":
        return op_text(item.values)
    if item.block is None:
        kind = "constant" if item.values[0].is_constant else "input"
        kind = "output" if item.kind == "output" else kind
        unnamed = kind if len(item.values) == 1 else count_text(len({*item.values}), kind)
        return name_text(item.values, item.boxes) or unnamed
    if item.kind == "module":
        return module_text(item.block)
    return f"{count_text(sum(len(op.values) for op in item.block.ops()), 'op')} summarised"


def parameter_rows(item: Item, most: int) -> list[tuple[str, str, list[float | None]]]:
    """(name, shape, gradients) of each parameter in a closed item; one row for over `most`."""
    if len(item.parameters) > most:
        # A module's are counted in one repeat, and a summary's all together.
        groups = (
            item.parameters
            if item.kind == "module"
            else [[x] for x in set().union(*item.parameters)]
        )
        ends = [[group[end].grad for group in groups] for end in (0, -1)]
        totals = [None if None in end else math.hypot(*filter(None, end)) for end in ends]
        return [
            (count_text(len(groups), "parameter" if item.kind == "module" else "input"), "", totals)
        ]
    inside = [item.block] if item.block else []
    return [
        (
            name_text(group, inside) or "input",
            span(group, value_text),
            [leaf.grad for leaf in group],
        )
        for group in item.parameters
    ]


def trouble_of(item: Item) -> tuple[str, bool]:
    """What is wrong at an item, or "", and whether it starts there."""
    if item.kind == "output":
        return "", False
    values = list(item.values)
    if item.block:
        values = [value for op in item.block.ops() for value in op.values]
        values += [leaf for group in item.parameters for leaf in group]
    for value in values:
        if value.alarm:
            is_box = item.kind in ("module", "summary")
            inner = (
                value.op.name
                if value.op
                else name_text([value], [item.block] if item.block else [])
            )
            return f"{inner}: {value.alarm}" if is_box and inner else value.alarm, True
    for value in values:
        if value.spoils:
            return value.non_finite, False
    # An op or a leaf shows a gradient that is not finite by its colour, but a box may hide one.
    for value in values if item.kind in ("module", "summary") else ():
        if is_bad(value.grad):
            return f"{kind_of(value.grad)} gradient", False
    return "", False
