"""An op's rules as formulas, found by running them on Tensors that hold text and no values."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from autograd_nn.core import Form, Op, Tensor, apply, primitives, value_of, wrap
from autograd_nn.core.arrays import ShapeDtype, StandIn
from autograd_nn.core.mode import Interceptor, Mode
from autograd_nn.core.node import Node
from autograd_nn.core.primitives import SparseGradient
from autograd_nn.core.totals import unbroadcast
from autograd_nn.nn.functional.rectifiers import gate
from autograd_nn.protocols import Settings, Shape
from autograd_nn.viz.graph.reading.values import Value
from autograd_nn.viz.graph.text import number_text, settings_text, shape_text

LONGEST = 90  # characters. A longer formula gets names for its parts,
LONGEST_PART = 32
PART_NAMES = ("t₁", "t₂", "t₃", "t₄", "t₅")  # and one with more parts says too little.
MOST_INPUTS = 8
TOO_LONG = "\0"  # A joint rule may make such a term for another input than the one in question.
# How tightly a term binds.
LOGIC, COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(7)
# How NumPy's operators are written, beyond those ops that have a symbol of their own.
OPERATORS = {
    "greater": ">",
    "greater_equal": "≥",
    "less": "<",
    "less_equal": "≤",
    "equal": "=",
    "not_equal": "≠",
    "bitwise_and": "and",
    "bitwise_or": "or",
}


class Formula(NamedTuple):
    """An input's share. `{0}`, `{1}`, ... stand for the inputs, `{y}` and `{g}` for the output."""

    text: str
    at: str = ""  # the index of the elements that get it; the others get 0
    glossary: Sequence[str] = ()  # its named parts, and what the less known functions compute


class Term(StandIn):
    """An array that is known only as a formula."""

    __slots__ = ("binding", "factors", "text")
    __apply_op__ = staticmethod(apply)  # A rule may take an array out of its Tensor.

    def __init__(self, shape: Shape, dtype: np.dtype, text: str, binding: int = ATOM) -> None:
        super().__init__(shape, dtype)
        self.text, self.binding = text, binding
        self.factors: tuple[Term, ...] = ()  # of a matrix product; or the one that this transposes

    def as_array(self, *args: object, **kwargs: object) -> NoReturn:
        raise LookupError("A rule that reads values has no one formula.")

    # Python's defaults would answer these, and send a rule down one of its branches.
    __bool__ = __array__ = as_array
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Any:
        return wrap(self) == other

    def __ne__(self, other: object) -> Any:
        return wrap(self) != other

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def input_letters(value: Value) -> list[str]:
    """What the op's own rule calls its inputs, or else letters."""
    count = len(value.inputs)
    names = ["x"] if count == 1 else ["a", "b"] if count == 2 else [f"x{i}" for i in range(count)]
    for rule in op.rules if (op := value.definition) and op.is_builtin and count > 1 else ():
        parameters = list(inspect.signature(rule).parameters.values())[2 : 2 + count]
        own = [x.name for x in parameters if x.kind is x.POSITIONAL_OR_KEYWORD]
        if len(own) == count and {"g", "y", "_", "own"}.isdisjoint(own):
            return own
    return [
        value.input_name(i) if count > 2 and value.input_name(i) else x for i, x in enumerate(names)
    ]


def formulas_of(value: Value) -> list[Formula | None]:
    """For each input that gets a gradient, its formula, if the rule gives a short one."""
    return [
        None
        if source.is_constant or len(value.inputs) > MOST_INPUTS
        else _formula(value, i, _Writer(False)) or _formula(value, i, _Writer(True))
        for i, source in enumerate(value.inputs)
    ]


def _formula(value: Value, position: int, writer: _Writer) -> Formula | None:
    try:
        with np.errstate(all="ignore"):
            term, at = writer.run(_share, value, position)
        return writer.finished(term.text, at)
    except Exception:  # The rule needs real arrays, or a setting that the graph has let go.
        return None


def _symbol(like: Value | np.ndarray, text: str) -> Tensor:
    return wrap(Term(like.shape, like.dtype or np.dtype(float), text))


def _share(value: Value, position: int) -> tuple[Term, str]:
    op, settings = value.definition, value.settings or {}
    assert op and value.dtype
    inputs = [
        x.number if x.is_literal else _symbol(x, f"{{{i}}}") for i, x in enumerate(value.inputs)
    ]
    g: object = _symbol(value, "{g}")
    out: object = _symbol(value, "{y}")
    if value.parts:
        # The graph knows the shapes of only those results that are used.
        results = _run_on_blanks(op, inputs, settings)
        used = {part.index for part in value.parts}
        subscripts = [f"[{i}]" * (op.outputs > 1) for i in range(op.outputs)]
        names = [f"{{y}}{x}" for x in subscripts] + [f"residual[{i}]" for i in range(op.residuals)]
        out = tuple(map(_symbol, results, names))
        g = tuple(
            _symbol(x, f"{{g}}{subscripts[i]}") if i in used else None
            for i, x in enumerate(results)
        )

    node = Node(value.shape, value.dtype, op, settings=settings)
    parents = [node if i == position else None for i in range(len(inputs))]
    share = node.shares(g, parents, [out, *inputs])[position]
    if type(share) is SparseGradient:
        return _term(share.values), settings_text({"index": share.at})
    return _term(unbroadcast(share, ShapeDtype(value.inputs[position].shape, share.dtype))), ""


def _term(x: object) -> Term:
    array = value_of(x)
    if isinstance(array, Term):
        return array
    array = np.asarray(array)
    if not array.size or (array != array.flat[0]).any():
        raise LookupError("An array that the rule makes has no name.")
    text = number_text(array.flat[0].item(), 7).replace("-", "−")
    text = f"({text})" if array.dtype.kind == "c" else text
    text = f"full({shape_text(array.shape)}, {text})" if array.ndim else text
    return Term(array.shape, array.dtype, text, SIGN if text.startswith("−") else ATOM)


class _Writer(Interceptor):
    """Gives the formula of each op in place of its result."""

    def __init__(self, names_parts: bool) -> None:
        self._names_parts = names_parts
        self._parts: dict[str, str] = {}  # the placeholder of each long text
        self._meanings: dict[str, str] = {}
        self.run = Mode(recording=False, interceptors=(self,)).run

    def forward(
        self, proceed: Callable[..., Any], op: Op, inputs: tuple[Any, ...], settings: Settings
    ) -> Tensor:
        if op is gate:  # It is no more than this, and its name would say nothing.
            return self.run(op.forward, *inputs)
        out = _run_on_blanks(op, inputs, settings)
        terms = [self._short(_term(x)) for x in inputs]
        term = _written(op, terms, settings, ShapeDtype(out.shape, out.dtype))
        if op.formula:
            self._meanings[f"{op.name}("] = f"{op.name}: {op.formula}"
        return wrap(term if len(term.text) <= LONGEST else Term(out.shape, out.dtype, TOO_LONG))

    def _short(self, term: Term) -> Term:
        if not self._names_parts or len(term.text) <= LONGEST_PART:
            return term
        return Term(
            term.shape, term.dtype, self._parts.setdefault(term.text, f"<{len(self._parts)}>")
        )

    def finished(self, text: str, at: str) -> Formula | None:
        """The formula with the parts that it uses, unless it is too long to help."""
        lines, used = [text], []
        for part, placeholder in reversed(self._parts.items()):
            if any(placeholder in line for line in lines):
                lines.append(f"{placeholder} = {part}")
                used.append(placeholder)
        if len(used) > len(PART_NAMES) or TOO_LONG in "".join(lines):
            return None
        for placeholder, name in zip(used, PART_NAMES, strict=False):
            lines = [line.replace(placeholder, name) for line in lines]
        meanings = [line for call, line in self._meanings.items() if call in "".join(lines)]
        return Formula(lines[0], at, lines[1:] + meanings)


def _run_on_blanks(op: Op, inputs: Sequence[object], settings: Settings) -> Any:
    """The op's result for any values that it takes, to learn its shape."""

    def blank(term: Term) -> np.ndarray:
        zeros = np.zeros(term.shape, term.dtype)
        is_matrix = op.form is Form.PER_MATRIX and term.ndim > 1
        return zeros + np.eye(*term.shape[-2:], dtype=term.dtype) if is_matrix else zeros

    arrays = [blank(x) if isinstance(x, Term) else x for x in map(value_of, inputs)]
    return op.compute(op.forward, arrays, settings)


def _written(op: Op, terms: list[Term], settings: Settings, like: ShapeDtype) -> Term:
    def made(text: str, binding: int = ATOM, *factors: Term) -> Term:
        term = Term(like.shape, like.dtype, text, binding)
        term.factors = factors
        return term

    first, last = terms[0], terms[-1]
    symbol = op.symbol or (OPERATORS.get(op.name, "") if op.is_builtin else "")
    is_same_shape = like.shape == first.shape
    if op in (primitives.astype, primitives.reshape, primitives.broadcast_to) and is_same_shape:
        return made(first.text, first.binding, *first.factors)
    if op is primitives.getitem:
        return made(first.within(ATOM) + settings_text(settings))
    swap = (*range(first.ndim - 2), first.ndim - 1, first.ndim - 2)
    if op.is_builtin and op.name == "transpose" and tuple(settings["axes"]) == swap:
        return made(*_transposed(first))
    if op is primitives.negative:
        return made(f"−{first.within(SIGN + 1)}", SIGN)
    if symbol == "^":
        if last.text == "1" and is_same_shape:
            return made(first.text, first.binding)
        raised = {"2": "²", "3": "³"}.get(last.text) or f"^{last.within(ATOM)}"
        return made(first.within(ATOM) + raised, POWER)
    if symbol == "@":
        factors = terms if min(first.ndim, last.ndim) > 1 else []
        return made(f"{first.within(SIGN)} · {last.within(POWER)}", PRODUCT, *factors)
    if symbol in ("×", "÷"):
        # A dot between two arrays is their matrix product.
        sign = "/" if symbol == "÷" else "⊙" if first.shape and last.shape else "·"
        left = first.within(SIGN if first.factors else PRODUCT)
        return made(f"{left} {sign} {last.within(POWER)}", PRODUCT)
    if symbol and len(terms) == 2:
        binding = SUM if symbol in "+−" else LOGIC if symbol.isalpha() else COMPARISON
        left = first.within(min(SUM, binding + 1))
        return made(f"{left} {symbol} {last.within(binding + 1)}", binding)
    if op.is_builtin and op.name == "invert":
        return made(f"not {first.within(ATOM)}", LOGIC)
    # Records such as a convolution's geometry are those of the forward op.
    words = [
        "…" if hasattr(x, "_fields") else settings_text({key: x}) for key, x in settings.items()
    ]
    return made(
        f"{op.name}({', '.join([term.text for term in terms] + list(filter(None, words)))})"
    )


def _transposed(term: Term) -> tuple[Any, ...]:
    """The text, the binding and the factors of a transpose, with (A · B)ᵀ as Bᵀ · Aᵀ."""
    if len(term.factors) == 1:
        return term.factors[0].text, term.factors[0].binding
    if not term.factors:
        return f"{term.within(ATOM)}ᵀ", POWER, term
    right, left = (Term(x.shape, x.dtype, *_transposed(x)[:2]) for x in term.factors)
    return f"{left.within(SIGN)} · {right.within(POWER)}", PRODUCT
