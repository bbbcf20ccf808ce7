"""How a batch reaches a model: as one input or several, with the columns that it was fitted on."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import NamedTuple

from autograd_nn.core import Tensor
from autograd_nn.data.columns import ColumnNames
from autograd_nn.data.items import TARGET_KEYS
from autograd_nn.nn import Module
from autograd_nn.tree import Tree, map_leaves

Inputs = Tensor | tuple[Tensor, ...] | dict[str, Tensor]


class Minibatch(NamedTuple):
    inputs: Inputs  # for the model
    targets: tuple[Tensor, ...]  # for the loss: the target, then any others, such as weights
    rows: int


def call_model(model: Module, inputs: Inputs) -> Tree:
    if isinstance(inputs, Tensor):
        return model(inputs)
    args, keywords = ((), inputs) if isinstance(inputs, dict) else (inputs, {})
    try:
        return model(*args, **keywords)
    except TypeError:
        try:
            inspect.signature(model.forward).bind(*args, **keywords)
        except TypeError as error:
            raise TypeError(
                f"{type(model).__name__}.forward does not take the inputs "
                f"{list(keywords) or f'of a tuple of {len(args)}'}: {error}. Each array of a "
                "tuple or dict of inputs is an argument, so leave the targets out of it."
            ) from None
        raise


def input_rows(inputs: Inputs, rows: slice) -> Inputs:
    return map_leaves(lambda tensor: tensor[rows], inputs)


def parameter_names(model: Module) -> list[str]:
    """Those of its `forward`, or of the model that it hands all its arguments to."""
    parameters = inspect.signature(model.forward).parameters.values()
    names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    inner = getattr(model, "module", None)
    return parameter_names(inner) if not names and isinstance(inner, Module) else names


def inputs_and_targets(batch: Mapping[str, Tree], model: Module, name: str) -> tuple[Tree, ...]:
    """A batch that is one dict, as `(inputs, *targets)`."""
    keywords = parameter_names(model)
    inputs = {key: part for key, part in batch.items() if key in keywords}
    targets = [part for key, part in batch.items() if key in TARGET_KEYS and key not in inputs]
    others = [part for key, part in batch.items() if key not in (*TARGET_KEYS, *inputs)]
    if inputs:
        return inputs, *targets, *others
    if len(others) == 1:
        return *others, *targets
    raise TypeError(
        f"The {name} has dicts with the keys {list(batch)}, which do not tell the inputs from the "
        f"targets. Name the inputs as {type(model).__name__}.forward does, {keywords}, or give "
        "tuples (inputs, target)."
    )


class FittedColumns:
    """The column names of the DataFrames that a model was fitted on. It keeps them when pickled."""

    def __init__(self, model: Module, learns: bool = False) -> None:
        self.model, self._learns = model, learns

    def check(self, columns: Mapping[int | str, ColumnNames], inputs: int, name: str) -> None:
        """`columns` is by keyword or by place in the data, in which `inputs` arrays come first."""
        for place, given in columns.items():
            part = self._part(place, inputs)
            known = vars(self.model).get("_fitted_columns", {}).get(part, given).names
            new = [column for column in given.names if column not in known]
            missing = [column for column in known if column not in given.names]
            # Training may go on with other features, and columns without names say nothing.
            named = all(any(isinstance(c, str) for c in cs) for cs in (known, given.names))
            if known != given.names and (not (new or missing) or (named and not self._learns)):
                fault = f"has {new} and lacks {missing}" if new or missing else "has another order"
                raise ValueError(
                    f"The {part} of the {name} has the columns {list(given.names)}, but the model "
                    f"was fitted on {list(known)}: it {fault}. Select the columns in that order, "
                    "or pass .to_numpy() to go by position."
                )
            if self._learns:
                vars(self.model).setdefault("_fitted_columns", {})[part] = given

    def pass_on(self, other: Module) -> None:
        """Have a model that takes the same inputs check them alike."""
        if known := vars(self.model).get("_fitted_columns"):
            vars(other)["_fitted_columns"] = dict(known)

    def _part(self, place: int | str, inputs: int) -> str:
        if isinstance(place, str):
            parameters = parameter_names(self.model)
            if place not in parameters:
                return f"input {place!r}"
            place, inputs = parameters.index(place), len(parameters)
        kind, number = ("input", place) if place < inputs else ("target", place - inputs)
        return f"{kind} at position {number}" if number else kind
