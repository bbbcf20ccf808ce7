"""What a plan needs for LU factors: a call of LAPACK, and substitution for small matrices."""

from __future__ import annotations

from llvmlite import ir

from autograd_nn.kernels.native.vectors import BYTE, INT32, INT64, Code, Int, kernel


@kernel
def call_by_reference(code: Code, count: int) -> None:
    """function(*pointers), for a function that takes `count` of them, as Fortran's do."""
    function, *pointers = code.addresses(1 + count)
    kind = ir.FunctionType(ir.VoidType(), [BYTE.as_pointer()] * count)
    callee = code.builder.bitcast(function.value, kind.as_pointer())
    code.builder.call(callee, [pointer.value for pointer in pointers])


@kernel
def swap_rows(code: Code, undoes: bool) -> None:
    """Swap each row of x in turn with the one that its pivot names, or undo that."""
    build = code.builder
    x, pivots = code.addresses(2)
    rows, columns = code.integers(2)
    for done in code.loop(rows):
        i = rows - done - 1 if undoes else done
        pivot = Int(build, build.sext(build.load((pivots + i * 4).to(INT32)), INT64)) - 1
        for start, rest in code.spans(columns):
            mask = code.mask(rest)
            own, other = (x + (row * columns + start) * code.itemsize for row in (i, pivot))
            first, second = code.load(own, mask), code.load(other, mask)
            code.store(own, second, mask)
            code.store(other, first, mask)


@kernel
def substitute(code: Code, divides: bool) -> None:
    """x = inverse(lower triangle) @ x. Unless it `divides`, the diagonal is taken to be 1."""
    build = code.builder
    triangle, x = code.addresses(2)
    rows, columns, down, across, x_down = code.integers(5)
    for start, rest in code.spans(columns):
        mask, top = code.mask(rest), x + start * code.itemsize
        for i in code.loop(rows):
            total = code.variable(code.load(top + i * x_down, mask))
            for k in code.loop(i):
                factor = code.load_one(triangle + i * down + k * across)
                term = build.fmul(factor, code.load(top + k * x_down, mask))
                build.store(build.fsub(build.load(total), term), total)
            row = build.load(total)
            if divides:
                row = build.fdiv(row, code.load_one(triangle + i * down + i * across))
            code.store(top + i * x_down, row, mask)
