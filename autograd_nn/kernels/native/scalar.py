"""Kernels whose next step depends on an index or on the step before."""

from __future__ import annotations

from autograd_nn.kernels.native.vectors import Code, Int, kernel


@kernel
def add_rows(code: Code) -> None:
    """out[rows[i]] += piece[i], for the rows from `first` up to `stop`. Negative ones wrap."""
    build = code.builder
    piece, rows, out = code.addresses(3)
    count, width, length, first, stop = code.integers(5)
    for i in code.loop(count):
        row = rows[i]
        row = Int(build, build.select(row < 0, (row + length).value, row.value))
        with build.if_then(build.and_(row > first - 1, row < stop)):
            source, target = piece + i * width * code.itemsize, out + row * width * code.itemsize
            with build.if_else(width > 1) as (wide, single):
                with wide:
                    for start, rest in code.spans(width):
                        at, mask = start * code.itemsize, code.mask(rest)
                        total = build.fadd(
                            code.load(target + at, mask), code.load(source + at, mask)
                        )
                        code.store(target + at, total, mask)
                with single:
                    a, b = (place.to(code.vector.element) for place in (target, source))
                    build.store(build.fadd(build.load(a), build.load(b, align=1)), a)


@kernel
def scan_rows(code: Code, multiplies: bool) -> None:
    """The running sum or product of each row."""
    build, element = code.builder, code.vector.element
    source, out = code.addresses(2)
    rows, length, row_step, step = code.integers(4)
    for row in code.loop(rows):
        total = code.variable(element(1.0 if multiplies else -0.0))
        for i in code.loop(length):
            value = build.load((source + row * row_step + i * step).to(element))
            value = (build.fmul if multiplies else build.fadd)(build.load(total), value)
            build.store(value, total)
            build.store(value, (out + (row * length + i) * code.itemsize).to(element))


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
