"""The user's own code: which of its lines run, and which of them computes a gradient."""

from __future__ import annotations

import ast
import dis
import gc
import inspect
import linecache
import re
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from types import CodeType, FrameType, FunctionType, ModuleType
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


def functions_of(code: CodeType) -> list[FunctionType]:
    """Those that run this code."""
    # A module or a class at its top holds the only one. Others take a search through all objects.
    modules = [x for x in list(sys.modules.values()) if type(x) is ModuleType]
    holder: Any = next((x for x in modules if vars(x).get("__file__") == code.co_filename), None)
    for name in code.co_qualname.split("."):
        holder = getattr(holder, name, None)
    if type(holder) is FunctionType and holder.__code__ is code:
        return [holder]
    return [x for x in gc.get_referrers(code) if type(x) is FunctionType]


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
    function: object,
    position: int | None,
    targets: Sequence[str] = (),
    run: Mapping[CodeType, Container[int]] | None = None,
    is_reshaping: bool = False,
) -> Source | None:
    """Where a function makes its result at `position`, or stores in a target that ends as given.

    Failing that, where the function begins. With the lines that were `run`, it looks only at
    those, and follows calls. A line that only reshapes counts if the fault `is_reshaping`.
    """
    start, code = definition_of(function), code_of(function)
    if not (start and code):
        return None
    handing = r"([\w.]+?)" + r"(\.(reshape|transpose)\(.*\))?" * (not is_reshaping)
    helpers = {x.co_name: x for x in run or () if x is not code}
    found, endings = None, [*targets, *["return"] * (position is not None)]
    # A backward pass may leave the storing to a helper.
    codes = [code, *(helpers.values() if position is None else ())]
    while codes:
        code = codes.pop(0)
        for line, target, value in _stores(code, position or 0):
            is_run = run is None or line in run.get(code, ())
            if is_run and any(
                re.search(rf"(\b|(?=\W)){re.escape(x)}(\[.*\])?$", target) for x in endings
            ):
                found, codes = Source(code.co_filename, line), []
                callee = re.fullmatch(r"self\.(\w+)\([\w, ]*\)", value)
                if handed := re.fullmatch(handing, value):
                    endings = [handed[1]]
                    continue
                if callee and callee[1] in helpers:
                    codes, endings, position = [helpers.pop(callee[1])], ["return"], 0
                break
    return found or start


def _stores(code: CodeType, position: int) -> list[tuple[int, str, str]]:
    """The line, target and value of each assignment and return of a function, the last first."""
    statement = statement_with(code)
    last = max(line or 0 for _, _, line in code.co_lines())
    stores = []
    for node in ast.walk(statement) if statement else ():
        if isinstance(node, ast.Assign | ast.AugAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            stores.append((node.lineno, ast.unparse(target), ast.unparse(node.value)))
        elif isinstance(node, ast.Return) and node.value:
            parts = node.value.elts if isinstance(node.value, ast.Tuple) else [node.value]
            stores.append(
                (node.lineno, "return", ast.unparse(parts[min(position, len(parts) - 1)]))
            )
    return sorted([x for x in stores if code.co_firstlineno < x[0] <= last], reverse=True)


def place_of_error(error: BaseException) -> tuple[CodeType | None, int]:
    """The innermost code of the user's that an error passed through, and the line."""
    frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return next((x for x in frames[::-1] if not is_library(x[0].co_filename)), (None, 0))
