"""The ways in which a symbol is made from its inputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np


class Argument(NamedTuple):
    """One of the arrays that the plan is given."""

    position: int


class Number(NamedTuple):
    """One of the Python numbers that the plan is given."""

    position: int


class Constant(NamedTuple):
    array: np.ndarray


class Map(NamedTuple):
    """An elementwise function, and the dtype to compute it in."""

    function: Callable[..., Any]
    dtype: np.dtype


class Reduce(NamedTuple):
    mode: str  # one of `loops.REDUCTIONS`
    axes: tuple[int, ...]


class ViewOf(NamedTuple):
    """`function(input, argument)`, which copies nothing if the layout allows."""

    function: Callable[..., np.ndarray]
    argument: tuple


class Emit(NamedTuple):
    """A tuned kernel: `emitter(schedule, *inputs, **settings)`."""

    emitter: Callable[..., Any]
    settings: dict[str, Any]
    gated: bool = False  # The last input goes to the emitter as `gate`.
    edits: bool = False  # The emitter writes to its first input, so it must have one to itself.


class Python(NamedTuple):
    """A call of NumPy code while the plan runs. It gives a list."""

    function: Callable[..., list]
    why: str  # it is no loop


class Output(NamedTuple):
    """One of the several results of its input."""

    position: int


Step: TypeAlias = Argument | Number | Constant | Map | Reduce | ViewOf | Emit | Python | Output
