"""An Op: a forward function on arrays, its derivative rules, and all else that is known of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, NoReturn

from numpy import ndarray

from autograd_nn.core.errors import GraphError
from autograd_nn.protocols import Operand, Settings

Rule = Callable[..., Any]
SMALL = 256  # elements. Up to here, any cleverness about an array costs more than it saves.


class Form(Enum):
    """How an op's output elements depend on its inputs' elements.

    That tells `vmap` how to run the op on a batch, and the backward pass what an unused element of
    the output reaches.
    """

    POINTWISE = "each on those at its own place, after broadcasting"
    ALONG_AXIS = "on those along the setting `axis`: None, or one or several that are not negative"
    PER_MATRIX = "on its own matrices, which are the last two axes; the others broadcast"
    PER_SAMPLE = "on its own sample, along the first axis, and on the `shared` inputs"
    MOVING = "elements are only moved or copied"
    INDEXING = "elements are moved to or from the places that an index names"
    RANDOM = "on nothing: it is drawn, in the setting `shape`"
    OPAQUE = "in any other way"

    __hash__ = object.__hash__  # Enum's own is written in Python.


POINTWISE = Form.POINTWISE  # Looking up an Enum's member is slow, and every node asks for this one.


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Op:
    """A differentiable operation. Called on Tensors it is recorded; on arrays it just runs.

    Attributes:
        forward: `forward(*arrays, **settings)` gives an array, or a tuple of several.
        rules: One for each input: `rule(g, out, *inputs, **settings)` gives that input's *share*
            of the output's gradient `g`. The engine undoes broadcasting and casts. With several
            outputs, `g` and `out` are tuples, and `g` has None for an output that got no gradient.
            An op with no rules gives constants.
        joint: There is just one rule, which gives a list of all the inputs' shares.
        reads: The values that the rules need; of the rest they get only shape and dtype.
        residuals: So many values follow the outputs in `forward`'s tuple, for the rules alone.
            They are kept whatever `reads` says.
        on_complex: How the rules serve complex numbers, which are otherwise refused. Those of a
            "holomorphic" op multiply by its derivative, and the engine conjugates around them.
            "direct" ones give the share as it is: they only move `g`, or conjugate by themselves.
        routes, drops: The rules only hand `g` on to input elements; with `drops`, not to all.
        reach: Narrows the form: `reach(used, *inputs, **settings)` gives a mask for each input,
            of the elements that the `used` outputs depend on.
        batch: Takes the place of the form's batching: `batch(batched, *inputs, **settings)`, where
            the inputs for which `batched` is true have an extra first axis, as the result must.
        can_fail, rules_can_fail: It may raise an error for some values, not only for some shapes.
        fails_late: Its error is only a check of arguments, for which halves are always valid. So
            `compile` may put it off, and raise the error when the plan runs.
        kernel: What the accelerator is to do with large inputs.
        label, symbol, input_names: For drawings, where `name` would say too little.
        formula, gradient: For the page: a sentence on what it computes, and one on its rules.
        singular: For the checker: the rule imposes a slope at a "kink", the output's "basis" is
            arbitrary, or `forward` reads its matrix only through "factors" that are other inputs.
    """

    name: str
    forward: Callable[..., Any]
    rules: tuple[Rule, ...] = ()
    form: Form = Form.OPAQUE
    joint: bool = False
    reads: Literal["both", "inputs", "out", "shapes"] = "both"
    outputs: int = 1
    residuals: int = 0
    on_complex: Literal["", "holomorphic", "direct"] = ""
    shared: tuple[int, ...] = ()
    routes: bool = False
    drops: bool = False
    reach: Callable[..., list[Any]] | None = None
    batch: Callable[..., Any] | None = None
    makes_view: bool = False
    can_fail: bool = False
    rules_can_fail: bool = False
    fails_late: bool = False
    kernel: object = None
    label: str = ""
    symbol: str = ""
    formula: str = ""
    gradient: str = ""
    input_names: tuple[str, ...] = ()
    singular: Literal["", "kink", "basis", "factors"] = ""
    is_builtin: bool = False

    def __call__(self, *inputs: Any, **settings: Any) -> Any:
        out = self.bind(inputs, settings)
        return self.without_residuals(out) if self.residuals else out

    def bind(self, inputs: Sequence[Any], settings: Settings) -> Any:
        """All of `forward`'s results. A Tensor, or a stand-in for an array, has its own way."""
        for value in inputs:
            if type(value) is not ndarray and hasattr(value, "__apply_op__"):
                return value.__apply_op__(self, *inputs, **settings)
        return self.compute(self.forward, inputs, settings)

    def compute(self, function: Rule, values: Sequence[Operand], settings: Settings) -> Any:
        """Call `forward` or a rule on arrays. This is the only way from the engine to a kernel."""
        size = SMALL
        for value in values:
            if type(value) is ndarray and value.size > size:
                size = value.size
        if size > SMALL and _accelerators:
            return _accelerators[-1](self, function, values, settings, size)
        return function(*values, **settings)

    def without_residuals(self, results: tuple[Any, ...]) -> Any:
        return results[0] if self.outputs == 1 else results[: self.outputs]

    def refuse_complex(self) -> NoReturn:
        advice = "Pass it .real, .imag or abs() of them."
        if not self.is_builtin:
            advice = 'If its rules hold for them, say on_complex="holomorphic" or "direct".'
        raise TypeError(f"{self.name} works on real numbers, but met complex ones. {advice}")

    def __repr__(self) -> str:
        return f"<op {self.name}>"


BUILTIN_OPS: list[Op] = []  # so that tests can find an op that has none
_accelerators: list[Callable[..., Any]] = []


def accelerator(compute: Callable[..., Any]) -> Callable[..., Any]:
    """Register a faster `Op.compute` for large arrays, which is also told the largest one's size.

    The engine is whole without one.
    """
    _accelerators.append(compute)
    return compute


def builtin(name: str, forward: Callable[..., Any], *rules: Rule | None, **traits: Any) -> Op:
    """Define one of the library's own ops. `traits` are the other fields of `Op`.

    Unlike `primitive`, this trusts the functions to be pure and never to write to their arguments.
    """
    complete = tuple(rule or missing_rule(name, i) for i, rule in enumerate(rules))
    BUILTIN_OPS.append(Op(name, forward, complete, is_builtin=True, **traits))
    return BUILTIN_OPS[-1]


def missing_rule(name: str, position: int) -> Rule:
    """The rule for an input that must be a constant."""

    def refuse(*args: object, **settings: object) -> None:
        raise GraphError(
            f"{name} has no derivative rule for input {position}, which requires grad. "
            "Call .detach() on that input if it is meant as a constant."
        )

    return refuse
