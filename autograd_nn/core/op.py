"""An Op: a forward function on arrays, and its derivative rules."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from autograd_nn.core.array_methods import Operand
from autograd_nn.core.errors import GraphError

Rule = Callable[..., Any]


@dataclass(slots=True, eq=False, repr=False)
class Op:
    """A differentiable operation. Called on Tensors it is recorded; on arrays it just runs.

    Attributes:
        forward: `forward(*arrays, **settings)` gives one array.
        rules: One for each input: `rule(g, out, *inputs, **settings)` gives that input's share of
            the output's gradient `g`. Rules get arrays, or Tensors under `create_graph`. The
            engine undoes broadcasting and casts. An op with no rules gives constants.
        flow: How output elements depend on input elements, which tells the engine what an unused
            element reaches. "elementwise": each on the one at its place. "routing": elements are
            only moved, copied or added up. "selecting": as routing, but some may be dropped.
            "mixing": in any other way.
        reach: Narrows "mixing": `reach(used, *inputs, **settings)` gives a mask for each input, of
            the elements that the `used` outputs depend on.
        reads: The values that the rules need; of the rest they get only shape and dtype.
        variadic: The op takes any number of inputs, and its one rule gives a list of all shares.
        makes_view: The output may be a view of the only input.
        run_large: `run_large(function, *arguments)` is a faster way to call `forward` or a rule on
            large arrays.
    """

    name: str
    forward: Callable[..., Any]
    rules: tuple[Rule, ...]
    flow: Literal["elementwise", "routing", "selecting", "mixing"] = "mixing"
    reads: Literal["both", "inputs", "out", "shapes"] = "both"
    variadic: bool = False
    makes_view: bool = False
    run_large: Callable[..., Any] | None = None
    reach: Callable[..., list[Any]] | None = None

    def __call__(self, *inputs: Any, **settings: Any) -> Any:
        for value in inputs:
            if isinstance(value, Operand):
                return value._apply(self, *inputs, **settings)
        return self.forward(*inputs, **settings)

    def __repr__(self) -> str:
        return f"<op {self.name}>"


BUILTIN_OPS: dict[str, Op] = {}


def builtin(name: str, forward: Callable[..., Any], *rules: Rule | None, **traits: Any) -> Op:
    """Define one of the library's own ops. `traits` are the other fields of `Op`.

    Unlike `primitive`, this trusts the functions never to write to their arguments.
    """
    if name in BUILTIN_OPS:
        raise ValueError(f"There is already an op named {name}.")
    complete = tuple(rule or missing_rule(name, i) for i, rule in enumerate(rules))
    BUILTIN_OPS[name] = Op(name, forward, complete, **traits)
    return BUILTIN_OPS[name]


def missing_rule(name: str, position: int) -> Rule:
    """The rule for an input that must be a constant."""

    def refuse(*args: Any, **settings: Any) -> Any:
        raise GraphError(
            f"{name} has no derivative rule for input {position}, which requires grad. "
            "Call .detach() on that input if it is meant as a constant."
        )

    return refuse
