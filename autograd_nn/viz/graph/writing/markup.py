"""Labels in Graphviz's HTML-like markup. All text enters through `write`, which escapes it."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Sequence

import numpy as np

from autograd_nn.viz.graph.layout import labels
from autograd_nn.viz.graph.layout.blocks import Block
from autograd_nn.viz.graph.layout.scene import Edge, Item
from autograd_nn.viz.graph.reading.values import Value
from autograd_nn.viz.graph.text import LONGEST_NAME, number_text, printable, span
from autograd_nn.viz.graph.writing import colours
from autograd_nn.viz.graph.writing.colours import ALARM, FAINT, GRADIENT, INK, colour_of, decade

MOST_PARAMETER_ROWS = 4
STRIP_CELLS = 20
STRIP_WIDTH = 120
TITLE_WIDTH = 28  # characters


def write(
    text: str,
    size: int = 12,
    colour: str = INK,
    bold: bool = False,
    longest: int = 2 * LONGEST_NAME,
) -> str:
    if not text:
        return ""
    # Even here Graphviz would read \N as the node's name.
    escaped = html.escape(printable(text, longest)).replace("\\", "\\\\")
    styled = f"<b>{escaped}</b>" if bold else escaped
    return f'<font point-size="{size}" color="{colour}">{styled}</font>'


def _cell(content: str, **attributes: object) -> str:
    written = "".join(f' {key}="{item}"' for key, item in attributes.items())
    return f"<td{written}>{content}</td>"


def _table(rows: Sequence[str], padding: int = 0, spacing: int = 0) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table border="0" cellspacing="{spacing}" cellpadding="{padding}">{body}</table>'


def _stack(*lines: str, padding: int = 0) -> str:
    cells = [_cell(line) for line in lines if line]
    return f"<{_table(cells, padding)}>" if cells else ""


def fill_of(gradients: Sequence[float | None]) -> str:
    """A colour, which over the repeats of a loop shades from the first's to the last's."""
    ends = gradients or [None]
    return ":".join(dict.fromkeys([colour_of(ends[0]), colour_of(ends[-1])]))


def item_label(item: Item, is_alone: bool) -> str:
    """`is_alone` says that no edge shows the item's numbers."""
    trouble, starts_here = labels.trouble_of(item)
    warning = write(trouble, 12 if starts_here else 10, ALARM, bold=starts_here)
    title = labels.title_of(item)
    gradient = labels.gradient_text(labels.own_flows(item.values))
    first = item.values[0]
    if item.kind == "op":
        symbol = write(title, 20 if len(title) == 1 else 14)
        return _stack(symbol, write(labels.total_text(item), 11, GRADIENT), warning)
    if item.kind == "output":
        return _stack(write(title, 14, bold=True))
    if item.kind == "leaf":
        in_full = is_alone or not first.is_scalar
        return _stack(
            write(title, 14, FAINT if first.is_constant and first.name is None else INK),
            write(span(item.values, labels.value_text) if in_full else "", 11),
            write(gradient if in_full or first.uses > 1 else "", 11, GRADIENT),
            warning,
        )
    return _stack(write(title, 14, bold=True), _parameter_table(item), warning, padding=1)


def _parameter_table(item: Item) -> str:
    rows = []
    for name, shape, gradients in labels.parameter_rows(item, MOST_PARAMETER_ROWS):
        row = _cell(write(f"{name} {shape}".strip(), 11), align="left")
        if gradients:
            sign = "‖∇‖" if shape.startswith("(") or not shape else "←"
            sizes = span(gradients, lambda g: number_text(g, 2))
            text = write(f"{sign} {sizes}", 11, GRADIENT)
            row += _cell(text, align="left", bgcolor=fill_of(gradients))
        rows.append(row)
    return _table(rows, padding=1, spacing=1) if rows else ""


def edge_label(edge: Edge) -> str:
    flows = edge.flows()
    values = [value for value, _ in flows]
    is_from_leaf = edge.tail.kind == "leaf"
    role = labels.role_text(edge)
    if is_from_leaf and not values[0].is_scalar:
        return _stack(write(role, 10, FAINT), padding=4)
    name = "" if is_from_leaf or edge.head.kind == "output" else labels.name_text(values)
    size = 14 if len(values) == 1 and values[0].is_scalar else 11
    lines = [
        write(role, 10, FAINT),
        write(name, 11, FAINT),
        write(span(values, labels.value_text), size),
        write(labels.gradient_text(flows), size, GRADIENT),
    ]
    # A label sits on its edge. The margin above keeps it from seeming to hang from another.
    margin, side = _cell("", height=10, colspan=3), _cell("", width=4)
    rows = [side + _cell(line) + side for line in lines if line]
    return f"<{_table([margin, *rows, _cell('', height=2, colspan=3)])}>"


def box_label(box: Block, continued: bool) -> str:
    if box.kind == "module":
        title = labels.module_text(box) + (", continued" if continued else "")
        # Graphviz can lose an edge beside a box whose title is far wider than its contents.
        path = printable(title, 2 * LONGEST_NAME).replace(".", ".\t")  # A line may end at a dot.
        lines = textwrap.wrap(path, TITLE_WIDTH, replace_whitespace=False, expand_tabs=False)
        return _stack(*(write(line.replace("\t", ""), 13, FAINT, bold=True) for line in lines))
    count = write(labels.loop_text(box), 22, bold=True)
    gradients = _telling_gradients(box)
    # Of a loop that ran several times, the first run is shown.
    gradients = gradients[: len(gradients) * box.counts[0] // sum(box.counts)]
    if len(set(map(number_text, gradients))) < 2:
        return f"<{_table([_cell(count, align='left', width=STRIP_WIDTH)], padding=2)}>"
    # Each cell takes its most extreme repeat, so that a spike is not lost.
    parts = np.array_split(gradients, min(STRIP_CELLS, len(gradients)))
    shades = [colour_of(max(part, key=lambda g: abs(decade(g)))) for part in parts]
    width = STRIP_WIDTH // len(shades)
    cells = "".join(_cell("", bgcolor=shade, width=width, height=12) for shade in shades)
    first, last = (write(number_text(gradients[i], 2), 11, GRADIENT) for i in (0, -1))
    strip = [
        _cell(write("gradient by repeat", 10, FAINT), colspan=2),
        _cell(_table([cells]), colspan=2, border=1, color=colours.LINE),
        _cell(first, align="left") + _cell(last, align="right"),
    ]
    return f"<{_table([_cell(count) + _cell(_table(strip))], padding=3)}>"


def _telling_gradients(loop: Block) -> list[float]:
    """The gradient in each repeat: at the body's end, unless it changes far more elsewhere."""
    ops = [op.values for op in reversed(loop.ops())]
    ops = [values for values in ops if len(values) == sum(loop.counts)] or ops  # not inner loops'
    # After backward() only the parameters' gradients are left.
    leaves: list[Sequence[Value]] = [
        sources
        for values in ops
        for sources in zip(*(value.inputs for value in values), strict=False)
        if sources[0].op is None and sources[0] is not sources[-1]
    ]
    for candidates in ops, leaves:
        series = [
            [value.grad for value in values if value.grad is not None] for values in candidates
        ]
        series = [gradients for gradients in series if len(set(gradients)) > 1]
        spreads = [np.ptp([decade(g) for g in gradients if g] or [0]) for gradients in series]
        for gradients, spread in zip(series, spreads, strict=True):
            if spread >= max(spreads) / 2 - 1:
                return gradients
    return []


def legend(notes: Sequence[str], has_scalars: bool, has_arrays: bool, has_bad: bool) -> str:
    keys = []
    if has_scalars:
        keys += [write("value", 11), write("← gradient", 11, GRADIENT)]
    if has_arrays:
        keys += [write("(shape)", 11), write("‖∇‖ gradient norm", 11, GRADIENT)]
    row = "".join(map(_cell, keys)) + _cell("", width=24) + _cell(write("vanishing", 11, FAINT))
    for power in range(colours.DECADES[0], colours.DECADES[-1] + 1, 2):
        tick = write(f"1e{power}" if power else "1", 10)
        row += _cell(tick, bgcolor=colour_of(10.0**power), width=32)
    row += _cell(write("exploding", 11, FAINT))
    if has_bad:
        row += _cell(write("NaN or inf", 10), bgcolor=colours.ALARM_FILL)
    lines = [write(note, 11, FAINT, longest=200) for note in notes]
    return _stack(write(" ", 6), _table([row], padding=3), *lines, padding=1)
