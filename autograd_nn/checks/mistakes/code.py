"""The user's own code: which of its lines run, and which of them computes a gradient."""

from __future__ import annotations

import ast
import dis
import inspect
import linecache
import re
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from types import CodeType, FrameType
from typing import Any

from autograd_nn.tracing.source import Source, is_library

_parse = lru_cache(maxsize=4)(ast.parse)


@contextmanager
def lines_run(
    on_call: Callable[[FrameType], object] | None = None,
) -> Iterator[dict[CodeType, list[int]]]:
    """The lines that the calls in a `with` block run, outside this library and NumPy, in order."""
    lines: dict[CodeType, list[int]] = defaultdict(list)

    def trace(frame: FrameType, event: str, _: object) -> Any:
        if event == "line":
            lines[frame.f_code].append(frame.f_lineno)
        elif event == "call":
            if is_library(frame.f_code.co_filename):
                return None
            if on_call:
                on_call(frame)
        return trace

    debugger = sys.gettrace()
    sys.settrace(trace)
    try:
        yield lines
    finally:
        sys.settrace(debugger)


def code_of(function: Any) -> CodeType | None:
    """The Python behind a function, a method, a `partial` or a decorator."""
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    return getattr(function, "__code__", None)


def unread_arguments(function: object, count: int) -> list[int]:
    """Which of its first `count` arguments a function's code never looks at."""
    code = getattr(function, "__code__", None)
    if code is None or not {"locals", "vars", "eval"}.isdisjoint(code.co_names):
        return []
    read = set(code.co_cellvars)
    for instruction in dis.get_instructions(code):
        if "LOAD_FAST" in instruction.opname:
            names = instruction.argval
            read.update(names if isinstance(names, tuple) else [names])
    names = code.co_varnames[inspect.ismethod(function) : code.co_argcount]
    return [i for i, name in enumerate(names[:count]) if name not in read]


def statement_with(code: CodeType) -> ast.stmt | None:
    """The outermost statement of its file or notebook cell that holds this code."""
    try:
        module = _parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return None
    return next((x for x in module.body if (x.end_lineno or 0) >= code.co_firstlineno), None)


def definition_of(function: object) -> Source | None:
    code = code_of(function)
    if code is None or is_library(code.co_filename):
        return None
    return Source(code.co_filename, code.co_firstlineno)


def line_that_computes(
    function: object, position: int | None, targets: Sequence[str] = ()
) -> Source | None:
    """Where a function makes its result at `position`, or stores in a target that ends as given.

    Failing that, where the function begins.
    """
    start, code = definition_of(function), code_of(function)
    statement = statement_with(code) if start and code else None
    for node in ast.walk(statement) if statement else ():
        if start and isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(x.lineno for x in node.decorator_list)])
            if first == start.line:
                return start._replace(line=_computing_line(node, position, targets) or node.lineno)
    return start


def _computing_line(
    function: ast.FunctionDef, position: int | None, targets: Sequence[str]
) -> int | None:
    stores: list[tuple[int, str, ast.expr]] = []
    for node in ast.walk(function):
        if isinstance(node, ast.Assign | ast.AugAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            stores.append((node.lineno, ast.unparse(target), node.value))
        elif isinstance(node, ast.Return) and node.value and position is not None:
            parts = node.value.elts if isinstance(node.value, ast.Tuple) else [node.value]
            stores.append((node.lineno, "return", parts[min(position, len(parts) - 1)]))
    found, endings = None, [*targets, "return"]
    for line, place, value in sorted(stores, key=lambda store: -store[0]):
        if any(re.search(rf"(\b|(?=\W)){re.escape(x)}(\[.*\])?$", place) for x in endings):
            # A line that only hands a variable on, perhaps in another shape, computes nothing.
            handed = re.fullmatch(r"([\w.]+?)(\.(reshape|transpose)\(.*\))?", ast.unparse(value))
            found = line
            if handed is None:
                break
            endings = [handed[1]]
    return found


def place_of_error(error: BaseException) -> tuple[CodeType | None, int]:
    """The innermost code of the user's that an error passed through, and the line."""
    frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return next((x for x in frames[::-1] if not is_library(x[0].co_filename)), (None, 0))
