"""Labels in Graphviz's HTML-like markup. All text enters through `write`, which escapes it."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Sequence

import numpy as np

from autograd_nn.viz.graph.layout import labels
from autograd_nn.viz.graph.layout.blocks import Block
from autograd_nn.viz.graph.layout.scene import Edge, Item
from autograd_nn.viz.graph.reading.values import is_bad
from autograd_nn.viz.graph.text import LONGEST_NAME, number_text, printable, span
from autograd_nn.viz.graph.writing import colours
from autograd_nn.viz.graph.writing.colours import ALARM, FAINT, GRADIENT, INK, colour_of, decade

MOST_PARAMETER_ROWS = 4
STRIP_CELLS = 20
STRIP_WIDTH = 120
STRIP_HEIGHT = 24
NOTE_WIDTH = 130  # characters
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


def _grid(rows: list[list[str]], colour: str = INK) -> str:
    def cell(text: str) -> str:
        return _cell(f'<font face="Courier">{write(text, 11, colour)}</font>', align="right")

    return (
        _table([_cell("", width=4).join(map(cell, row)) for row in rows], padding=1) if rows else ""
    )


def item_label(item: Item, is_alone: bool, with_numbers: bool) -> str:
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
        with_numbers &= len(item.values) == 1
        return _stack(
            write(title, 14, FAINT if first.is_constant and first.name is None else INK),
            write(span(item.values, labels.value_text) if in_full else "", 11),
            _grid(labels.number_rows(first, first.elements) if with_numbers else []),
            write(gradient if in_full or first.uses > 1 else "", 11, GRADIENT),
            _grid(labels.number_rows(first, first.grad_elements) if with_numbers else [], GRADIENT),
            warning,
        )
    return _stack(write(title, 14, bold=True), _parameter_table(item), warning, padding=1)


def _parameter_table(item: Item) -> str:
    rows = []
    described = labels.parameter_rows(item, MOST_PARAMETER_ROWS)
    for (name, shape, gradients), group in zip(described, item.parameters, strict=False):
        row = _cell(write(f"{name} {shape}".strip(), 11), align="left")
        if any(gradient is not None for gradient in gradients):
            sign = (
                "‖∇‖"
                if len(item.parameters) > MOST_PARAMETER_ROWS or not group[0].is_scalar
                else "←"
            )
            sizes = span(gradients, lambda g: number_text(g, 2))
            text = write(f"{sign} {sizes}", 11, GRADIENT)
            row += _cell(text, align="left", bgcolor=fill_of(gradients))
        rows.append(row)
    return _table(rows, padding=1, spacing=1) if rows else ""


def edge_label(edge: Edge, with_numbers: bool) -> str:
    flows = edge.flows()
    values = [value for value, _ in flows]
    is_from_leaf = edge.tail.kind == "leaf"
    role = labels.role_text(edge)
    if is_from_leaf and not values[0].is_scalar:
        return _stack(write(role, 10, FAINT), padding=4)
    name = "" if is_from_leaf or edge.head.kind == "output" else labels.name_text(values)
    size = 14 if len(values) == 1 and values[0].is_scalar else 11
    first, with_numbers = values[0], with_numbers and len(values) == 1
    gradient_rows = (
        labels.number_rows(first, labels.flow_elements(edge, first)) if with_numbers else []
    )
    lines = [
        write(role, 10, FAINT),
        write(name, 11, FAINT),
        write(span(values, labels.value_text), size),
        _grid(labels.number_rows(first, first.elements) if with_numbers else []),
        write(labels.gradient_text(flows), size, GRADIENT),
        _grid(gradient_rows, GRADIENT),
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
    count = write(labels.loop_text(box), 22, bold=True) + write(
        ", continued" * continued, 13, FAINT
    )
    # Of a loop that ran several times, the first run is shown.
    values = labels.telling_values(box)[: box.counts[0]]
    gradients = [value.grad for value in values if value.grad is not None]
    if (
        continued
        or len(gradients) < len(values)
        or span(gradients or [0], number_text).count("…") == 0
    ):
        return f"<{_table([_cell(count, align='left', width=STRIP_WIDTH)], padding=2)}>"
    cells = _bars(gradients)
    first, last = (write(number_text(gradients[i], 2), 11, GRADIENT) for i in (0, -1))
    strip = [
        _cell(write("gradient by repeat", 10, FAINT), colspan=2),
        _cell(_table([cells]), colspan=2, border=1, sides="b", color=colours.LINE),
        _cell(first, align="left") + _cell(last, align="right"),
    ]
    return f"<{_table([_cell(count) + _cell(_table(strip))], padding=3)}>"


def _bars(gradients: list[float]) -> str:
    """The gradients' sizes, on a logarithmic scale from the least of them to the greatest."""
    parts = np.array_split(gradients, min(STRIP_CELLS, len(gradients)))
    # Each bar takes its most extreme repeat, so that a spike is not lost.
    shown = [max(part.tolist(), key=lambda g: abs(decade(g)) if g else -1) for part in parts]
    decades = [decade(g) for g in shown if g and np.isfinite(g)] or [0]
    cells = []
    for g in shown:
        height = (
            round(np.interp(decade(g), (min(decades), max(decades)), (3, STRIP_HEIGHT))) if g else 1
        )
        width = STRIP_WIDTH // len(shown)
        above = _cell("", height=STRIP_HEIGHT + 1 - height, width=width)
        bar = _cell("", bgcolor=colour_of(g), height=height, border=1, sides="t", color=FAINT)
        cells.append(_cell(_table([above, bar])))
    return "".join(cells)


def legend(notes: Sequence[str], scalars: set[bool], gradients: list[float | None]) -> str:
    """`scalars` has True if the picture has a scalar, and False if it has an array."""
    keys = []
    if True in scalars:
        keys += [write("value", 11), write("← gradient", 11, GRADIENT)]
    if False in scalars:
        keys += [write("(shape)", 11), write("‖∇‖ gradient norm", 11, GRADIENT)]
    row = "".join(map(_cell, keys)) + _cell("", width=24) + _cell(write("vanishing", 11, FAINT))
    for power in range(colours.DECADES[0], colours.DECADES[-1] + 1, 2):
        tick = write(f"1e{power}" if power else "1", 10)
        row += _cell(tick, bgcolor=colour_of(10.0**power), width=32)
    row += _cell(write("exploding", 11, FAINT))
    if 0 in gradients:
        row += _cell(write("exactly 0", 10), bgcolor=colours.ZERO)
    if any(map(is_bad, gradients)):
        row += _cell(write("NaN or inf", 10), bgcolor=colours.ALARM_FILL)
    lines = [line for note in notes for line in textwrap.wrap(printable(note, 1000), NOTE_WIDTH)]
    written = [write(line, 11, FAINT, longest=NOTE_WIDTH) for line in lines]
    return _stack(write(" ", 6), _table([row], padding=3), *written, padding=1)
