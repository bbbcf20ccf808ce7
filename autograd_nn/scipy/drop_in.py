"""A function that is SciPy's own on plain arrays, and ours once a Tensor is among its arguments."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from autograd_nn import tree
from autograd_nn.core import Tensor
from autograd_nn.core.loose import is_loose
from autograd_nn.ops.arguments import operand
from autograd_nn.protocols import ArrayLike, Method
from autograd_nn.tree import Tree


def has_tensor(values: Tree) -> bool:
    return any(isinstance(x, Tensor) or is_loose(x) for x in tree.leaves(values))


def drop_in(theirs: Method) -> Callable[[Method], Method]:
    def decorate(ours: Method) -> Method:
        @wraps(ours)
        def call(*args: object, **kwargs: object) -> object:
            return (ours if has_tensor((args, kwargs)) else theirs)(*args, **kwargs)

        return call

    return decorate


def inexact(*values: ArrayLike) -> list[Any]:
    """The values in one dtype that LAPACK and the FFT have. Integers count as float64."""
    arrays = list(map(operand, values))
    kinds = [x.dtype if x.dtype.kind in "fc" else np.float64 for x in arrays]
    dtype = np.result_type(np.float32, *kinds)
    return [x if x.dtype == dtype else x.astype(dtype) for x in arrays]
