"""The register tile behind matrix products and all three passes of a convolution."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Any

from autograd_nn.kernels.native.jit import VECTOR_REGISTERS
from autograd_nn.kernels.native.vectors import Code, Int, kernel

# The most rows that a tile of 1, 2, ... vectors can have: its sums, one row of b and one element
# of a must fit the vector registers, and its row addresses the general ones.
MOST_ROWS = (10, 10, 8, 6) if VECTOR_REGISTERS == 32 else (8, 6)
BLOCK = 256  # terms
Span = tuple[Int, Int]  # a start and a length


@kernel
def tile(code: Code, height: int, vectors: int, ragged: bool, in_blocks: bool) -> None:
    """out[r, :] = start + sum over t and j of a[r, t, j] * b[t, j, :], for one panel of columns.

    Tables give the offset of each row r and each tap t, so `a` can be the windows of an image.
    The row tables are padded to whole tiles by repeating the last row. `start` is one row, or
    is laid out as `out` is. Then come ReLU, and zeroing where `gate` is not positive, if asked.

    With `in_blocks`, the registers sum `BLOCK` terms at a time from zero, and add those sums up.
    """
    build = code.builder
    if code.dtype == "float32":
        code.flush_denormals()
    a, b, out, start, gate, a_rows, out_rows, a_taps, b_taps = code.addresses(9)
    tiles, taps, depth, a_step, b_step, width, start_has_rows, relu, gated = code.integers(9)
    (taps_at_once,) = code.integers(1)
    last_mask = code.mask(width - (vectors - 1) * code.lanes) if ragged else None
    columns = [
        (v * code.lanes * code.itemsize, last_mask if v == vectors - 1 else None)
        for v in range(vectors)
    ]
    zero = code.constant(0)
    floor = build.select(relu > 0, zero, code.constant(float("-inf")))

    def add_terms(sums: list[Any], a_starts: list[Int], taps: Span, span: Span) -> None:
        for tap in code.loop(taps[1]):
            a_tap = a_taps[taps[0] + tap] + span[0] * a_step
            b_tap = b + b_taps[taps[0] + tap] + span[0] * b_step
            # Unrolled, it would need a register for each row twice over, and spill them.
            for j in code.loop(span[1], may_unroll=False):
                right = [code.load(b_tap + j * b_step + column, mask) for column, mask in columns]
                offset = a_tap + j * a_step
                for a_start, row_sums in zip(a_starts, sums, strict=True):
                    left = code.load_one(a_start + offset)
                    for total, vector in zip(row_sums, right, strict=True):
                        build.store(code.call("fmuladd", left, vector, build.load(total)), total)

    for index in code.loop(tiles):
        rows = [index * height + r for r in range(height)]
        totals = [
            [
                code.variable(code.load(start + out_rows[row] * start_has_rows + column, mask))
                for column, mask in columns
            ]
            for row in rows
        ]
        a_starts = [a + a_rows[row] for row in rows]
        if in_blocks:
            for some_taps in _blocks(code, taps, taps_at_once):
                for span in _blocks(code, depth, BLOCK):
                    sums = [[code.variable(zero) for _ in columns] for _ in rows]
                    add_terms(sums, a_starts, some_taps, span)
                    for total, own in zip(chain(*totals), chain(*sums), strict=True):
                        build.store(build.fadd(build.load(total), build.load(own)), total)
        else:
            add_terms(totals, a_starts, (taps * 0, taps), (depth * 0, depth))

        for row, row_sums in zip(rows, totals, strict=True):
            place = out_rows[row]
            with build.if_then(gated > 0):
                for total, (column, mask) in zip(row_sums, columns, strict=True):
                    shut = build.fcmp_ordered("<=", code.load(gate + place + column, mask), zero)
                    build.store(build.select(shut, zero, build.load(total)), total)
            for total, (column, mask) in zip(row_sums, columns, strict=True):
                value = build.load(total)
                value = build.select(build.fcmp_ordered("<", value, floor), floor, value)
                code.store(out + place + column, value, mask)


def _blocks(code: Code, length: Int, size: Int | int) -> Iterator[Span]:
    for block in code.loop((length + size - 1) // size):
        yield block * size, (length - block * size).at_most(size)
