"""Calling a library's function from a plan, with no Python in between."""

from __future__ import annotations

from llvmlite import ir

from autograd_nn.kernels.native.vectors import BYTE, Code, kernel


@kernel
def call_by_reference(code: Code, count: int) -> None:
    """function(*pointers), for a function that takes `count` of them, as Fortran's do."""
    function, *pointers = code.addresses(1 + count)
    kind = ir.FunctionType(ir.VoidType(), [BYTE.as_pointer()] * count)
    callee = code.builder.bitcast(function.value, kind.as_pointer())
    code.builder.call(callee, [pointer.value for pointer in pointers])
