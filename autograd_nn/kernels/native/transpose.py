"""Copying between two layouts, a square of vectors at a time."""

from __future__ import annotations

from autograd_nn.kernels.native.vectors import Code, Int, kernel


@kernel
def transpose(code: Code) -> None:
    """out[k, j, i] = source[k, i, j], where the last axis of each is adjacent in memory."""
    source, out = code.addresses(2)
    count, rows, columns, source_step, out_step, source_row, out_row = code.integers(7)
    half = code.lanes // 2
    low = [i // 2 + i % 2 * code.lanes for i in range(code.lanes)]
    high = [i + half for i in low]

    def clamped(index: int, rest: Int | None) -> Int | int:
        return index if rest is None else (rest - 1).at_most(index)

    for k in code.loop(count):
        for i, rows_left in code.spans(rows):
            for j, columns_left in code.spans(columns):
                corner = source + k * source_step + i * source_row + j * code.itemsize
                square = [
                    code.load(corner + source_row * clamped(r, rows_left), code.mask(columns_left))
                    for r in range(code.lanes)
                ]
                # Interleaving the two halves log2(lanes) times transposes the square.
                for _ in range(half.bit_length()):
                    square = [
                        code.shuffle(square[r], square[r + half], order)
                        for r in range(half)
                        for order in (low, high)
                    ]
                corner = out + k * out_step + j * out_row + i * code.itemsize
                # Backwards, so that the true last row overwrites those clamped onto it.
                for c in reversed(range(code.lanes)):
                    place = corner + out_row * clamped(c, columns_left)
                    code.store(place, square[c], code.mask(rows_left))
