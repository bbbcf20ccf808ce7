"""Small edits of a backward pass that are tried for a moment, to see if one makes it right.

Numbers alone cannot show a transposition or a `+=` that is missing in the middle of a formula.
"""

from __future__ import annotations

import ast
import copy
import itertools
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from types import CodeType
from typing import Any, NamedTuple

from autograd_nn.checks.mistakes.code import functions_of, lines_run, statement_with
from autograd_nn.checks.report import Mistake
from autograd_nn.tracing.source import Source, is_installed

MOST_REPAIRS = 80
_NUMPY = "__import__('numpy')"
Edits = dict[ast.AST, str]  # the new text of some statements or expressions


class Repair(NamedTuple):
    mistake: Mistake
    function: Any  # whose code is swapped
    statement: ast.stmt  # that holds the function
    edits: Edits

    @contextmanager
    def made(self) -> Iterator[None]:
        old = self.function.__code__
        try:
            with suppress(SyntaxError):  # The edit makes no sense here, as for `*operands`.
                self.function.__code__ = self._code(old)
            yield
        finally:
            self.function.__code__ = old

    def _code(self, old: CodeType) -> CodeType:
        # With these in its memo, the copy has the new nodes in place of the old.
        memo: dict[int, Any] = {id(node): _parsed(x, node) for node, x in self.edits.items()}
        module = ast.Module([copy.deepcopy(self.statement, memo)], [])
        codes = [compile(module, old.co_filename, "exec")]
        for code in codes:
            codes += [x for x in code.co_consts if isinstance(x, CodeType)]
        # Two lambdas on one line have one name, but the edit has left only one of them as it was.
        namesakes = [x for x in codes if _place(x) == _place(old) and x.co_code != old.co_code]
        return next(iter(namesakes), old)


def _place(code: CodeType) -> tuple[object, ...]:
    return code.co_name, code.co_firstlineno, code.co_freevars, code.co_argcount


def repairs_of(backward: Callable[[], object], spared: Container[object]) -> Iterator[Repair]:
    """Edits of the lines that a call of `backward` runs, other than those of the `spared` code."""
    with lines_run() as lines:
        backward()
    found = (x for code in lines if code not in spared for x in repairs_in(code, set(lines[code])))
    return itertools.islice(found, MOST_REPAIRS)


def repairs_in(code: CodeType, lines: set[int]) -> Iterator[Repair]:
    statement = None if is_installed(code.co_filename) else statement_with(code)
    if statement is None:
        return
    nodes = [x for x in ast.walk(statement) if getattr(x, "lineno", None) in lines]
    trials = [*_transpositions(nodes), *_softmax_rules(nodes)]
    if not any(isinstance(x, ast.While) for x in nodes):  # The edit could keep it from ending.
        trials += _additions(nodes)
    functions = functions_of(code) if trials else []
    for (mistake, edits), function in itertools.product(trials, functions[-1:]):
        source = Source(code.co_filename, min(node.lineno for node in edits))  # type: ignore[attr-defined]
        yield Repair(mistake._replace(source=source), function, statement, edits)


def _transpositions(nodes: Sequence[ast.AST]) -> Iterator[tuple[Mistake, Edits]]:
    for node in nodes:
        operands: list[ast.expr] = []
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
            operands = [node.left, node.right]
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            is_product = node.func.attr in ("dot", "matmul")
            operands = [node.func.value, *node.args][-2:] if is_product else []
        for text, operand in [(ast.unparse(x), x) for x in operands]:
            advice = f"a matrix should be transposed: with the transpose of `{text}` it is right"
            yield Mistake("transposition", advice), {operand: f"({text}).swapaxes(-1, -2)"}


def _additions(nodes: Sequence[ast.AST]) -> Iterator[tuple[Mistake, Edits]]:
    by_target: dict[str, Edits] = {}
    for node in sorted(nodes, key=lambda node: node.lineno):  # type: ignore[attr-defined]
        if isinstance(node, ast.Assign) and len(node.targets) == 1:
            target, advice = node.targets[0], "overwrites a term that it should add to: write +="
        elif isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add):
            target, advice = node.target, "adds only once where an index repeats: use np.add.at"
        else:
            continue
        name, value = ast.unparse(target), ast.unparse(node.value)
        if name in map(ast.unparse, ast.walk(node.value)):
            continue
        if isinstance(target, ast.Subscript):
            whole = ast.unparse(target.value)
            index = ast.unparse(ast.Subscript(ast.Name("s_"), target.slice))
            text = f"{_NUMPY}.add.at({whole}, {_NUMPY}.{index}, {value})"
            if isinstance(node, ast.Assign) and ":" not in index:
                advice += ", or np.add.at if an index can repeat"
        elif isinstance(node, ast.Assign) and not isinstance(target, ast.Tuple | ast.List):
            text = f"{name} = {name} + ({value})"
        else:
            continue
        sign = "=" if isinstance(node, ast.Assign) else "+="
        mistake = Mistake("overwriting", f"`{name} {sign} ...` {advice}")
        yield mistake, {node: text}
        # The same slip is often made in each of the lines that follow the first.
        edits = by_target.setdefault(name, {})
        edits[node] = text
        if len(edits) > 2:
            yield mistake, dict([*edits.items()][1:])


def _softmax_rules(nodes: Sequence[ast.AST]) -> Iterator[tuple[Mistake, Edits]]:
    """`g * y * (1 - y)` is a sigmoid's rule, and the diagonal of a softmax's."""
    for node in nodes:
        factors = list(map(ast.unparse, _factors(node)))
        for y in factors:
            rest = [x for x in factors if x not in (y, f"1 - {y}", f"1.0 - {y}")]
            if rest and len(rest) == len(factors) - 2:
                g = "*".join(f"({x})" for x in rest)
                advice = (
                    f"only the diagonal of the softmax's Jacobian is used: `{y} * (1 - {y})` "
                    "leaves out how each input changes the other outputs. For the gradient g of "
                    "y = softmax(x), that of x is y * (g - sum(g * y))"
                )
                text = f"({y}) * ({g} - ({g} * ({y})).sum(-1, keepdims=True))"
                yield Mistake("diagonal", advice), {node: text}


def _factors(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return _factors(node.left) + _factors(node.right)
    return [node]


def _parsed(text: str, old: ast.AST) -> ast.AST:
    statement: Any = ast.parse(text).body[0]
    new = statement if isinstance(old, ast.stmt) else statement.value
    for node in ast.walk(new):
        ast.copy_location(node, old)
    return new
