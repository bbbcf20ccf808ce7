"""Kernels whose next step depends on an index or on the step before."""

from __future__ import annotations

from collections.abc import Iterator

from llvmlite import ir

from autograd_nn.kernels.native.vectors import BIT, Code, Int, kernel


def _along_row(code: Code, width: Int, is_single: bool) -> Iterator[tuple[Int, ir.Value]]:
    """The offset and the mask of each vector in a row. LLVM makes scalar code of a single lane."""
    if is_single:
        yield width * 0, ir.VectorType(BIT, code.lanes)([1] + [0] * (code.lanes - 1))
    else:
        for start, rest in code.spans(width):
            yield start * code.itemsize, code.mask(rest)


@kernel
def move_rows(code: Code, puts: bool, is_single: bool) -> None:
    """few[k, i] = table[k, rows[i]], or with `puts`, the other way round."""
    table, few, rows = code.addresses(3)
    stack, count, width, table_step, few_step = code.integers(5)
    for k in code.loop(stack):
        for i in code.loop(count):
            row = table + k * table_step + rows[i] * width * code.itemsize
            item = few + k * few_step + i * width * code.itemsize
            source, target = (item, row) if puts else (row, item)
            for at, mask in _along_row(code, width, is_single):
                code.store(target + at, code.load(source + at, mask), mask)


@kernel
def link_repeats(code: Code) -> None:
    """firsts[row] is the first i with rows[i] == row, and following[i] the next one, or -1."""
    rows, firsts, following = code.addresses(3)
    (count,) = code.integers(1)
    for i in code.loop(count):
        firsts[rows[i]] = -1
    for done in code.loop(count):
        i = count - done - 1
        following[i] = firsts[rows[i]]
        firsts[rows[i]] = i


@kernel
def sum_repeats(code: Code, is_single: bool) -> None:
    """table[k, row] = the sum of all few[k, i] with rows[i] == row, taken in float64.

    It does so for the rows that are first named by one of the `count` places from `start` on.
    """
    build = code.builder
    table, few, rows, firsts, following = code.addresses(5)
    stack, start, count, width, table_step, few_step = code.integers(6)
    for k in code.loop(stack):
        for i in code.loop(count):
            row = rows[start + i]
            with build.if_then(firsts[row] > start + i - 1):
                for at, mask in _along_row(code, width, is_single):
                    total = code.variable(code.convert(code.constant(0), "float64"))
                    for j in code.chain(start + i, following):
                        term = code.load(few + k * few_step + j * width * code.itemsize + at, mask)
                        term = code.convert(term, "float64")
                        build.store(build.fadd(build.load(total), term), total)
                    place = table + k * table_step + row * width * code.itemsize + at
                    code.store(place, code.convert(build.load(total)), mask)


@kernel
def mix_rows(code: Code, wide: str) -> None:
    """out[k, i] = the sum of weights[j] * table[k, places[j]], for j from starts[i] to the next."""
    build = code.builder
    table, out, starts, places, weights = code.addresses(5)
    stack, count, width, table_step, out_step = code.integers(5)
    for k in code.loop(stack):
        for i in code.loop(count):
            first, stop = starts[i], starts[i + 1]
            for at, mask in _along_row(code, width, False):
                total = code.variable(code.convert(code.constant(0), wide))
                for j in code.loop(stop - first, may_unroll=False):
                    row = table + k * table_step + places[first + j] * width * code.itemsize
                    weight = code.load_one(weights + (first + j) * code.itemsize)
                    term = code.convert(build.fmul(weight, code.load(row + at, mask)), wide)
                    build.store(build.fadd(build.load(total), term), total)
                place = out + k * out_step + i * width * code.itemsize + at
                code.store(place, code.convert(build.load(total)), mask)


@kernel
def scan_rows(code: Code, multiplies: bool, is_long: bool) -> None:
    """The running sum or product of each row. With `is_long`, it runs in float64."""
    build, element = code.builder, code.vector.element
    wide = ir.DoubleType() if is_long else element
    source, out = code.addresses(2)
    rows, length, row_step, step = code.integers(4)
    for row in code.loop(rows):
        total = code.variable(wide(1.0 if multiplies else -0.0))
        for i in code.loop(length):
            value = build.fpext(build.load((source + row * row_step + i * step).to(element)), wide)
            value = (build.fmul if multiplies else build.fadd)(build.load(total), value)
            build.store(value, total)
            place = out + (row * length + i) * code.itemsize
            build.store(build.fptrunc(value, element), place.to(element))


@kernel
def along_rows(code: Code, adds: bool) -> None:
    """few[i, j] = wide[i, picks[i, j]], or with `adds`, wide[i, picks[i, j]] += few[i, j]."""
    build, element = code.builder, code.vector.element
    wide, few, picks = code.addresses(3)
    rows, width, count = code.integers(3)
    for row in code.loop(rows):
        for j in code.loop(count):
            at = row * count + j
            place = (wide + (row * width + picks[at]) * code.itemsize).to(element)
            item = (few + at * code.itemsize).to(element)
            if adds:
                build.store(build.fadd(build.load(place), build.load(item)), place)
            else:
                build.store(build.load(place), item)
