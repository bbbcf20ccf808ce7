"""Functions that choose between their inputs."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_nn.core import Op, builtin, implements, primitives, value_of


@implements(np.where)
def where(condition: Any, x: Any, y: Any) -> Any:
    if getattr(condition, "requires_grad", False):
        condition = condition != 0
    return primitives.where(condition, x, y)


def is_chosen(x: Any, out: Any) -> Any:
    """Where a maximum or minimum `out` took its value from `x`, be that value NaN."""
    x, out = value_of(x), value_of(out)
    return (x == out) | ((x != x) & (out != out))


def _extreme(ufunc: np.ufunc) -> Op:
    def share(g: Any, out: Any, own: Any, other: Any) -> Any:
        mine = is_chosen(own, out)
        tied = mine & is_chosen(other, out)
        return np.where(mine, np.where(tied, g / 2, g) if tied.any() else g, 0)

    op = builtin(
        ufunc.__name__, ufunc, share, lambda g, out, a, b: share(g, out, b, a), flow="selecting"
    )
    return implements(ufunc)(op)


maximum = _extreme(np.maximum)
minimum = _extreme(np.minimum)
