"""An op's rules as formulas, found by running them on Tensors that hold text and no values."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from autograd_nn.core import Form, Op, Tensor, primitives, value_of, wrap
from autograd_nn.core.arrays import ShapeDtype, StandIn
from autograd_nn.core.mode import Interceptor, Mode
from autograd_nn.core.node import Node
from autograd_nn.core.primitives import SparseGradient
from autograd_nn.core.totals import unbroadcast
from autograd_nn.nn.functional.rectifiers import gate
from autograd_nn.protocols import Settings, Shape
from autograd_nn.viz.graph.reading.values import Value
from autograd_nn.viz.graph.text import number_text, settings_text

LONGEST = 90  # characters. A longer formula gets names for its parts,
LONGEST_PART = 32
PART_NAMES = ("t₁", "t₂", "t₃", "t₄")  # and one with more parts says less than the op's own words.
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

    def __init__(self, shape: Shape, dtype: np.dtype, text: str, binding: int = ATOM) -> None:
        super().__init__(shape, dtype)
        self.text, self.binding = text, binding
        self.factors: tuple[Term, ...] = ()  # of a matrix product; or the one that this transposes

    def as_array(self, *args: object, **kwargs: object) -> NoReturn:
        raise LookupError("A rule that reads values has no one formula.")

    # Python's defaults would answer these, and send a rule down one of its branches.
    __bool__ = __eq__ = __ne__ = __array__ = as_array
    __hash__ = object.__hash__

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
        if source.is_constant or value.is_tuple or len(value.inputs) > 8
        else _formula(value, i, _Writer()) or _formula(value, i, _Writer(PART_NAMES))
        for i, source in enumerate(value.inputs)
    ]


def _formula(value: Value, position: int, writer: _Writer) -> Formula | None:
    def symbol(like: Value, name: object) -> Tensor:
        return wrap(Term(like.shape, like.dtype or np.dtype(float), f"{{{name}}}"))

    def share() -> Formula:
        op, source = value.definition, value.inputs[position]
        assert op and value.dtype and source.dtype and not op.residuals
        node = Node(value.shape, value.dtype, op, settings=value.settings or {})
        parents = [node if i == position else None for i in range(len(value.inputs))]
        inputs = [x.number if x.is_literal else symbol(x, i) for i, x in enumerate(value.inputs)]
        found = node.shares(symbol(value, "g"), parents, [symbol(value, "y"), *inputs])[position]
        if type(found) is SparseGradient:
            return Formula(_term(found.values).text, settings_text({"index": found.at}))
        term = _term(unbroadcast(found, ShapeDtype(source.shape, found.dtype)))
        return Formula(term.text, "", writer.glossary_of(term.text))

    try:
        with np.errstate(all="ignore"):
            return Mode(recording=False, interceptors=(writer,)).run(share)
    except Exception:  # The rule needs real arrays, or its formula is too long.
        return None


def _term(x: object) -> Term:
    array = value_of(x)
    if isinstance(array, Term):
        return array
    array = np.asarray(array)
    if not array.size or (array != array.flat[0]).any():
        raise LookupError("An array that the rule makes has no name.")
    text = number_text(float(array.flat[0]), 7).replace("-", "−")
    return Term(array.shape, array.dtype, text, SIGN if text.startswith("−") else ATOM)


class _Writer(Interceptor):
    """Gives the formula of each op in place of its result."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self._names = names  # for long parts
        self._parts: dict[str, str] = {}
        self._meanings: dict[str, str] = {}

    def forward(
        self, proceed: Callable[..., Any], op: Op, inputs: tuple[Any, ...], settings: Settings
    ) -> Tensor:
        if op is gate:  # It is no more than this, and its name would say nothing.
            return Mode(recording=False, interceptors=(self,)).run(op.forward, *inputs)
        arrays = [_blank(x, op) if isinstance(x, Term) else x for x in map(value_of, inputs)]
        out = op.compute(op.forward, arrays, settings)
        terms = [self._short(_term(x)) for x in inputs]
        term = _written(op, terms, settings, ShapeDtype(out.shape, out.dtype))
        if len(term.text) > LONGEST:
            raise OverflowError
        if op.formula:
            self._meanings[f"{op.name}("] = f"{op.name}: {op.formula}"
        return wrap(term)

    def _short(self, term: Term) -> Term:
        if not self._names or len(term.text) <= LONGEST_PART:
            return term
        if term.text not in self._parts:
            self._parts[term.text] = self._names[len(self._parts)]
        return Term(term.shape, term.dtype, self._parts[term.text])

    def glossary_of(self, text: str) -> list[str]:
        lines = []
        for part, name in reversed(self._parts.items()):
            if name in text:
                lines.append(f"{name} = {part}")
                text += part
        return lines + [line for call, line in self._meanings.items() if call in text]


def _blank(term: Term, op: Op) -> np.ndarray:
    """Any values that the op takes, to learn the shape of its result."""
    zeros = np.zeros(term.shape, term.dtype)
    is_matrix = op.form is Form.PER_MATRIX and term.ndim > 1
    return zeros + np.eye(*term.shape[-2:], dtype=term.dtype) if is_matrix else zeros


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
